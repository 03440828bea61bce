"""Joins columns. Only row numbers are matched, so the values may have any shape, and None matches None."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from flumec.runtime.memory import TASK_BUDGET
from flumec.runtime.records import dataclass
from flumec.runtime.vector.arrays import INT64, Array, extremes, integer, positions, row_numbers, rows_where, take
from flumec.runtime.vector.building import concatenated
from flumec.runtime.vector.kernels.containers import as_lists, as_sequence
from flumec.runtime.vector.keys import Codes, Runs, codes_of
from flumec.runtime.vector.values import Column, Lists, Record, Same, Vector, pairs_of

_ROWS_AT_ONCE = 1 << 16
_BATCH_SHARE, _INDEX_SHARE = 8, 4
"""A batch of joined rows, and an index by value, each take at most one part in so many of the task's budget."""
_MOST_INDEX_BYTES = 32 << 20
"""Integer keys are looked up by their value, if an array with a place for each value in their span is this small."""
_PLACE = pa.int32()


class _RowIndex:
    """Finds the rows of one side that have a code. A null code matches nothing."""

    def __init__(self, codes: Array, bound: int) -> None:
        self._places = positions(codes, bound, _PLACE)
        self._runs: Runs | None = None
        if bound - self._places.null_count < len(codes) - codes.null_count:  # some key has several rows
            self._runs = Runs.of(codes)
            self._places = positions(self._runs.codes, bound, _PLACE)

    @property
    def has_repeats(self) -> bool:
        return self._runs is not None

    def unmatched(self, codes: Array) -> Array:
        return rows_where(take(self._places, codes).is_null())

    def matches(self, codes: Array, most: int) -> Iterator[tuple[Array, Array]]:
        """Yield rows of `codes` and the rows here that they match, at `most` so many at once."""
        places = take(self._places, codes)
        rows = rows_where(places.is_valid())
        places = take(places, rows).cast(INT64)
        if self._runs is None:
            for start in range(0, len(rows), most):
                yield rows.slice(start, most), places.slice(start, most)
        elif len(rows):
            # The matches are numbered in order. Each row has one run of those numbers, and its partners one of `order`.
            ends = pc.cumulative_sum(take(self._runs.lengths, places))
            shifts, total = pc.subtract(take(self._runs.offsets[1:], places), ends), ends[-1].as_py()
            kind, children = pa.run_end_encoded(INT64, INT64), [ends, row_numbers(len(rows))]
            runs = pa.RunEndEncodedArray.from_buffers(kind, total, [None], children=children)
            for start in range(0, total, most):
                owners = pc.run_end_decode(runs.slice(start, most))
                partners = pc.add(row_numbers(len(owners), start), take(shifts, owners))
                yield take(rows, owners), take(self._runs.order, partners)


@dataclass(frozen=True)
class Sides:
    """Holds the pairs of two tables, and codes that are equal where their keys are."""

    left: Record
    right: Record
    codes: Codes
    """The left's rows come first."""

    @staticmethod
    def of(left: Record, right: Record) -> Sides:
        return Sides(left, right, codes_of(concatenated([left.item(0), right.item(0)])))

    @staticmethod
    def of_groups(groups: Record) -> Sides:
        """Undo `as_groups`."""
        keys, sides = groups.item(0), [as_lists(each) for each in as_sequence(groups.item(1)).items]
        left, right = (pairs_of(keys.take(each.owners), each.flattened()) for each in sides)
        return Sides(left, right, Codes(pa.concat_arrays([each.owners for each in sides]), groups.size))

    def as_groups(self) -> Record:
        """Return `(key, (left values, right values))` for each key."""
        keys, lists = grouped_values([self.left, self.right], self.codes)
        return pairs_of(keys, Record(tuple, lists, keys.size))

    def joined(self, keeps: tuple[bool, bool]) -> Iterator[Vector]:
        left_codes, right_codes = self.codes.array[: self.left.size], self.codes.array[self.left.size :]
        holds_left = self.left.size < self.right.size
        held, probing = (self.left, self.right) if holds_left else (self.right, self.left)
        held_codes, probing_codes = (left_codes, right_codes) if holds_left else (right_codes, left_codes)
        keeps_held, keeps_probing = keeps if holds_left else reversed(keeps)
        index = _RowIndex(held_codes, self.codes.bound)
        most = _rows_at_once(_row_bytes(held) + _row_bytes(probing))
        yield from _probed(index, probing, probing_codes, held.item(1), keeps_probing, most, held_is_left=holds_left)
        if keeps_held:
            alone = held.take(rows_where(take(positions(probing_codes, self.codes.bound), held_codes).is_null()))
            yield _rows(alone, Same(None, alone.size), other_is_left=not holds_left)


def grouped_values(sides: list[Record], codes: Codes) -> tuple[Vector, list[Lists]]:
    """Return each key once, and for each side the lists of those keys' values. `codes` has one side after the other."""
    last = positions(codes.array, codes.bound)
    present, lists, start = rows_where(last.is_valid()), list[Lists](), 0
    for side in sides:
        runs = Runs.of(codes.array.slice(start, side.size))
        lengths = pc.fill_null(take(runs.lengths, take(positions(runs.codes, codes.bound), present)), integer(0))
        lists.append(Lists.of(lengths, side.item(1).take(runs.order)))
        start += side.size
    return concatenated([side.item(0) for side in sides]).take(take(last, present)), lists


def _row_bytes(pairs: Vector) -> int:
    return pairs.nbytes // max(1, pairs.size)


def _rows_at_once(row_bytes: int) -> int:
    """A row is copied for each of its partners, so a batch of matches can be far larger than either side."""
    return max(1, min(_ROWS_AT_ONCE, TASK_BUDGET.get() // _BATCH_SHARE // (row_bytes + 1)))


def _probed(
    index: _RowIndex, pairs: Record, codes: Array, held: Vector, keeps: bool, most: int, *, held_is_left: bool
) -> Iterator[Vector]:
    for rows, partners in index.matches(codes, most):
        is_every_row = len(rows) == pairs.size and not index.has_repeats
        yield _rows(pairs if is_every_row else pairs.take(rows), held.take(partners), other_is_left=held_is_left)
    if keeps:
        alone = pairs.take(index.unmatched(codes))
        yield _rows(alone, Same(None, alone.size), other_is_left=held_is_left)


def _rows(pairs: Record, other: Vector, *, other_is_left: bool) -> Vector:
    key, own = pairs.items
    return pairs_of(key, pairs_of(other, own) if other_is_left else pairs_of(own, other))


class HeldTable:
    """The small side of a broadcast join."""

    def __init__(self, pairs: Record) -> None:
        self.pairs, self._least, self._row_bytes = pairs, 0, _row_bytes(pairs)
        self._by_value: _RowIndex | None = None
        keys = pairs.item(0)
        if _has_plain_integers(keys) and isinstance(keys, Column):
            self._least, self._most = extremes(keys.array)
            span = self._most - self._least + 1
            if span * _PLACE.byte_width <= min(_MOST_INDEX_BYTES, TASK_BUDGET.get() // _INDEX_SHARE):
                self._by_value = _RowIndex(pc.subtract(keys.array, integer(self._least)), span)

    def is_quick_for(self, keys: Vector) -> bool:
        """Otherwise each call of `probe` goes through the table again, and should be given many pairs."""
        return self._by_value is not None and _has_plain_integers(keys)

    def probe(self, pairs: Record, keeps: bool, *, held_is_left: bool) -> Iterator[Vector]:
        """The keys are compared before this returns, so the iterator raises nothing on account of them."""
        keys = pairs.item(0)
        if self._by_value and self.is_quick_for(keys) and isinstance(keys, Column):
            least, most = integer(self._least), integer(self._most)
            is_within = pc.and_(pc.greater_equal(keys.array, least), pc.less_equal(keys.array, most))
            index, codes = (
                self._by_value,
                pc.if_else(is_within, pc.subtract(keys.array, least), pa.nulls(1, least.type)[0]),
            )
        else:
            own_codes, codes, bound = _matching_codes(self.pairs.item(0), keys)
            index = _RowIndex(own_codes, bound)
        # Measuring the batch copies the fields that a filter has left untouched, so it is done only if rows can repeat.
        most = _rows_at_once(self._row_bytes + (_row_bytes(pairs) if index.has_repeats else 0))
        return _probed(index, pairs, codes, self.pairs.item(1), keeps, most, held_is_left=held_is_left)


def _matching_codes(one: Vector, other: Vector) -> tuple[Array, Array, int]:
    """Return the codes of each side, and their bound. Only the smaller is hashed, as that takes the most memory."""
    if one.size > other.size:
        other_codes, codes, bound = _matching_codes(other, one)
        return codes, other_codes, bound
    both = codes_of(concatenated([one, other]), among=one.size)
    return both.array[: one.size], both.array[one.size :], both.bound


def _has_plain_integers(keys: Vector) -> bool:
    return isinstance(keys, Column) and keys.kind is int and not keys.array.null_count and keys.size > 0
