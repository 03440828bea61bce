"""Tells which keys of a vector are one, and hashes them, just as `runtime/keys.py` does for Python values."""

from __future__ import annotations

import sys
from datetime import date
from typing import Any
from zlib import crc32

import pyarrow as pa
import pyarrow.compute as pc

from flumec.runtime.expressions.inert import SCALAR_TYPES
from flumec.runtime.keys import are_plain, box, stable_hashes
from flumec.runtime.records import dataclass
from flumec.runtime.vector.arrays import (
    INT64,
    Array,
    extremes,
    holds_anywhere,
    integer,
    integers,
    positions,
    real,
    repeated,
    rows_where,
    sorted_rows,
    take,
)
from flumec.runtime.vector.building import EPOCH, spread_out
from flumec.runtime.vector.values import Column, Record, Same, UnsuitedError, Vector

_PRIMES = 11400714785074694791, 14029467366897019727, 2870177450012600261
"""CPython hashes a tuple with xxHash's first, second and fifth."""
_DENSE = 4
"""Integers that span at most this many times their count are their own codes."""


@dataclass(frozen=True)
class Codes:
    """Numbers each row so that equal keys, and only they, have the same number."""

    array: Array
    bound: int
    """Every number is below this, though some may not occur."""


def codes_of(keys: Vector, among: int | None = None) -> Codes:
    """With `among`, only so many of the first rows are hashed, and a key that none of them has may get a null."""
    columns = comparable_columns(keys)
    if columns is None:
        numbers: dict[Any, int] = {}
        return Codes(integers([numbers.setdefault(key, len(numbers)) for key in _boxed(keys)]), len(numbers))
    codes = Codes(repeated(0, keys.size), 1)
    for position, values in enumerate(columns):
        own = _encoded(values, among)
        if position:
            own = _encoded(pc.add(pc.multiply(codes.array, integer(own.bound)), own.array), among)
        codes = own
    return codes


def _encoded(values: Array, among: int | None) -> Codes:
    if pa.types.is_integer(values.type) and len(values) and not values.null_count:
        least, most = extremes(values)
        if most - least < _DENSE * len(values):
            return Codes(pc.subtract(values.cast(INT64), integer(least)), most - least + 1)
    if among is not None:
        return Codes(pc.index_in(values, values[:among]).cast(INT64), among)
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    return Codes(encoded.indices.cast(INT64), len(encoded.dictionary))


def comparable_columns(keys: Vector) -> list[Array] | None:
    """Return arrays in which two rows are equal just if their keys are one, or None if only Python can tell."""
    if isinstance(keys, Same):
        return [] if type(keys.value) in SCALAR_TYPES else None
    if isinstance(keys, Record) and issubclass(keys.kind, tuple):
        nested = list(map(comparable_columns, keys.items))
        return None if any(each is None for each in nested) else [array for each in nested for array in each or ()]
    if not isinstance(keys, Column):
        return None
    if keys.is_encoded:  # a dictionary may have a string twice
        spellings = pc.dictionary_encode(keys.array.dictionary).indices
        return [take(spellings, keys.array.indices)]
    if keys.kind is float:  # Arrow compares their bits, so -0.0 becomes 0.0 and all NaNs one
        return [pc.if_else(pc.is_nan(keys.array), real(float("nan")), pc.add(keys.array, real(0.0)))]
    return [keys.array.view(pa.int32()) if keys.kind is date else keys.array]


def range_numbers(keys: Vector, ranges: int) -> Array:
    """Return the keys of a grouping with `ranges`, or raise if Python would refuse one."""
    column = spread_out(keys) if isinstance(keys, Same) else keys
    if isinstance(column, Column) and column.kind is int and not column.has_nulls:
        least, most = extremes(column.array)
        if 0 <= least <= most < ranges:
            return column.array
    raise UnsuitedError("the keys are not the numbers of ranges")


def one_row_each(codes: Codes) -> Array:
    """Return the number of one row for each key, in the order of their codes."""
    last = positions(codes.array, codes.bound)
    return take(last, rows_where(last.is_valid()))


def _boxed(keys: Vector) -> list[Any]:
    values = keys.to_python()
    return values if are_plain(values) else list(map(box, values))


def hashes_of(keys: Vector, *, are_distinct: bool = False) -> Array:
    """Return the `stable_hash` of each key, so that it meets the equal keys of batches that ran in Python."""
    if isinstance(keys, Record) and issubclass(keys.kind, tuple) and sys.hash_info.width == 64:
        return tuple_hashes(list(map(hashes_of, keys.items)), keys.size)
    if isinstance(keys, Column) and keys.kind in (int, bool):
        return _integer_hashes(pc.fill_null(keys.array.cast(INT64), integer(0)))
    if isinstance(keys, Column) and keys.kind is date:
        days = keys.array.view(pa.int32()).cast(INT64)
        return pc.fill_null(pc.add(days, integer(EPOCH.toordinal())), integer(0))
    if isinstance(keys, Column) and keys.kind is str and not keys.has_nulls:
        texts = keys.compact().array
        if are_distinct and not isinstance(texts, pa.DictionaryArray):
            return _text_hashes(texts)
        encoded = pc.dictionary_encode(texts)
        return take(_text_hashes(encoded.dictionary), encoded.indices)
    if isinstance(keys, Same | Column):
        codes = codes_of(keys)
        rows = one_row_each(codes)
        distinct = integers(stable_hashes(_boxed(keys.take(rows))))
        return take(distinct, take(positions(take(codes.array, rows), codes.bound), codes.array))
    return integers(stable_hashes(_boxed(keys)))


def _text_hashes(texts: Array) -> Array:
    return integers(map(crc32, texts.view(pa.binary()).to_pylist()))


def _integer_hashes(numbers: Array) -> Array:
    least, most = extremes(numbers)
    if least is None:
        return numbers
    if max(-least, most) >= sys.hash_info.modulus:  # Arrow's division keeps the sign, as Python's hash does
        modulus = integer(sys.hash_info.modulus)
        numbers = pc.subtract(numbers, pc.multiply(pc.divide(numbers, modulus), modulus))
    return numbers if least >= 0 else pc.if_else(pc.equal(numbers, integer(-1)), integer(-2), numbers)


def _unsigned(number: int) -> Any:
    return integers([number - (number >> 63 << 64)]).view(pa.uint64())[0]


def tuple_hashes(items: list[Array], size: int) -> Array:
    """Return Python's hash of the tuple of each row's integers. The arithmetic wraps around, as CPython's does."""
    first, second, fifth = _PRIMES
    mixed = pa.repeat(_unsigned(fifth), size)
    for item in items:
        mixed = pc.add(mixed, pc.multiply(_integer_hashes(item).view(pa.uint64()), _unsigned(second)))
        mixed = pc.bit_wise_or(pc.shift_left(mixed, _unsigned(31)), pc.shift_right(mixed, _unsigned(33)))
        mixed = pc.multiply(mixed, _unsigned(first))
    hashes = pc.add(mixed, _unsigned(len(items) ^ fifth ^ 3527539)).view(INT64)
    is_reserved = pc.equal(hashes, integer(-1))
    return pc.if_else(is_reserved, integer(1546275796), hashes) if holds_anywhere(is_reserved) else hashes


@dataclass(frozen=True)
class Runs:
    """Sorts rows by their code, so that those of each key are together."""

    order: Array
    codes: Array
    """Each run has its code here."""
    offsets: Array
    """Each run starts at this place in `order`, and one more offset ends the last."""

    @staticmethod
    def of(codes: Array) -> Runs:
        order = sorted_rows(codes)
        runs = pc.run_end_encode(take(codes, order), run_end_type=INT64)
        return Runs(order, runs.values, pa.concat_arrays([repeated(0, 1), runs.run_ends]))

    @property
    def lengths(self) -> Array:
        return pc.subtract(self.offsets[1:], self.offsets[:-1])

    @property
    def lists(self) -> Array:
        """Each run has the list of its rows here."""
        return pa.LargeListArray.from_arrays(self.offsets, self.order)
