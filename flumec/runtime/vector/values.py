"""A vector holds one Python value for each record of a batch, as a tree over flat Arrow arrays.

Tuples and dicts are only the shape of that tree, so taking one apart or building one moves no data. No vector ever
changes, and `to_python` makes new containers each time, so steps that share a vector cannot disturb each other.
"""

from __future__ import annotations

import decimal
from collections.abc import Hashable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import cached_property
from itertools import islice, repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flumec.runtime.arrow import nesting
from flumec.runtime.arrow.rows import values_of
from flumec.runtime.expressions.inert import SCALAR_TYPES
from flumec.runtime.expressions.needs import WHOLE, Need
from flumec.runtime.formats.base import Columns
from flumec.runtime.memory import weigh_items
from flumec.runtime.mutation import snapshot
from flumec.runtime.vector.arrays import INT64, Array, integer, offsets_of, row_numbers, rows_where, take
from flumec.runtime.vector.packing import Packed

_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
_LEAST_SHARED = 64
_MOST_RECORDS, _MOST_BYTES = 8192, 1 << 18
"""So much becomes Python objects at once. They take many times the memory of their columns."""
_MOST_WEIGHT, _ALWAYS_FIT = 8 << 20, 16

Parts = list[tuple[Array, "Vector"]]
"""Each part has the numbers of some rows, in order, and their values."""


class UnsuitedError(Exception):
    """These values cannot be held or computed in columns as Python would have them."""


class Absent(Enum):
    """Stands in a `Record` for a field that some of its dicts lack."""

    FIELD = 0


class Vector(Columns):
    @property
    def layout(self) -> Hashable:
        """Vectors of one layout can be joined end to end without becoming `Variants`."""
        return type(self).__name__

    @property
    def nbytes(self) -> int:
        raise NotImplementedError

    def take(self, rows: Array) -> Vector:
        raise NotImplementedError

    def slice(self, start: int, count: int) -> Vector:
        return self.take(row_numbers(min(count, self.size - start), start))

    def slices(self, count: int) -> Iterator[Vector]:
        if self.size <= count:
            yield self
        else:
            yield from (self.slice(start, count) for start in range(0, self.size, count))

    def in_python(self) -> Iterator[list[Any]]:
        batch = self.compact()
        count = min(_MOST_RECORDS, _MOST_BYTES * batch.size // (batch.nbytes + 1))
        if batch.size > _ALWAYS_FIT:  # a constant takes no room in columns, but each record gets a copy of it
            count = min(count, _MOST_WEIGHT // (weigh_items(batch.slice(0, 1).to_python()) + 1))
        return (each.to_python() for each in batch.slices(max(1, count)))

    def parts(self) -> Parts | None:
        """If its values are of several types, or some are None, return those of each type."""
        return None

    def compact(self) -> Vector:
        """Return the same values, holding nothing of the rows that were filtered out."""
        return self

    def narrowed(self, need: Need) -> Vector:
        """Do what `needs.narrower` does to Python values."""
        return self


class Same(Vector):
    """Has one value in every row."""

    def __init__(self, value: Any, size: int) -> None:
        self.value, self.size = value, size

    @property
    def layout(self) -> Hashable:
        return Same, id(self.value)

    @property
    def nbytes(self) -> int:
        return 0

    def take(self, rows: Array) -> Vector:
        return Same(self.value, len(rows))

    def to_python(self) -> list[Any]:
        if type(self.value) in SCALAR_TYPES:
            return [self.value] * self.size
        return [snapshot(self.value) for _ in range(self.size)]


class Column(Vector):
    """Has values of the Python type `kind`, or None, in one array. Strings may be dictionary-encoded.

    A Decimal is held as its digits, a 64-bit integer, and all have `scale` places after the point.
    """

    def __init__(self, array: Array, kind: type, scale: int = 0) -> None:
        self.array, self.kind, self.scale, self.size = array, kind, scale, len(array)

    @property
    def is_encoded(self) -> bool:
        return isinstance(self.array, pa.DictionaryArray)

    @property
    def has_nulls(self) -> bool:
        return bool(self.array.null_count)

    @property
    def layout(self) -> Hashable:
        return self.kind, self.scale, self.array.type if self.kind is datetime else None

    @property
    def nbytes(self) -> int:
        return int(self.array.nbytes)

    def holding(self, array: Array) -> Column:
        return Column(array, self.kind, self.scale)

    def decoded(self) -> Column:
        return self.holding(self.array.dictionary_decode()) if self.is_encoded else self

    def take(self, rows: Array) -> Column:
        return self.holding(take(self.array, rows))

    def slice(self, start: int, count: int) -> Vector:
        return self.holding(self.array.slice(start, count))

    def parts(self) -> Parts | None:
        if not self.has_nulls:
            return None
        missing, present = rows_where(self.array.is_null()), rows_where(self.array.is_valid())
        return [(missing, Same(None, len(missing))), (present, self.take(present))]

    def compact(self) -> Column:
        return self.decoded() if self.is_encoded and len(self.array.dictionary) > self.size else self

    def to_python(self) -> list[Any]:
        # Values that repeat are made once: a Decimal or a date takes ten times as long to make as to share.
        shares = self.kind in (Decimal, date) and self.size > _LEAST_SHARED
        if shares or (self.is_encoded and len(self.array.dictionary) <= self.size):
            encoded = self.array if self.is_encoded else pc.dictionary_encode(self.array)
            distinct = [*self._values(encoded.dictionary), None]
            places = pc.fill_null(encoded.indices.cast(INT64), integer(-1))
            return list(map(distinct.__getitem__, places.to_pylist()))
        return self._values(self.decoded().array)

    def _values(self, array: Array) -> list[Any]:
        values: list[Any] = array.to_pylist()
        if self.kind is not Decimal:
            return values
        unit = Decimal(1).scaleb(-self.scale, _EXACT)
        if array.null_count:
            return [None if digits is None else _EXACT.multiply(digits, unit) for digits in values]
        return list(map(_EXACT.multiply, values, repeat(unit)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (Packed(self.compact().array), self.kind, self.scale)


class Foreign(Vector):
    """Carries an array of a type that no kernel takes."""

    def __init__(self, array: Array) -> None:
        self.array, self.size = array, len(array)

    @property
    def layout(self) -> Hashable:
        return Foreign, self.array.type

    @property
    def nbytes(self) -> int:
        return int(self.array.nbytes)

    def take(self, rows: Array) -> Vector:
        return Foreign(nesting.take(self.array, rows))

    def to_python(self) -> list[Any]:
        return values_of(self.array)

    def __reduce__(self) -> tuple[Any, ...]:
        return Foreign, (nesting.take(self.array, row_numbers(self.size)),)


class Objects(Vector):
    """Has Python values that cannot change and that no array holds exactly, such as very large integers."""

    def __init__(self, values: list[Any]) -> None:
        self.values, self.size = values, len(values)

    @property
    def nbytes(self) -> int:
        return weigh_items(self.values)

    def take(self, rows: Array) -> Vector:
        return Objects(list(map(self.values.__getitem__, rows.to_pylist())))

    def to_python(self) -> list[Any]:
        return list(self.values)


class Record(Vector):
    """Has a tuple, a named tuple, a list of fixed length or a dict in every row.

    Taking rows waits until an item is asked for, so a filter does not copy the fields that nothing reads afterwards.
    """

    def __init__(self, kind: type, items: Sequence[Vector], size: int, names: tuple[str, ...] = ()) -> None:
        self.kind, self.names, self.size, self.width = kind, names, size, len(items)
        self._sources = items
        self._rows: Array | None = None
        self._taken: dict[int, Vector] = {}

    @property
    def layout(self) -> Hashable:
        return self.kind, self.width, self.names

    @property
    def nbytes(self) -> int:
        return sum(item.nbytes for item in self.items)

    @property
    def items(self) -> list[Vector]:
        return list(map(self.item, range(self.width)))

    def item(self, position: int) -> Vector:
        if self._rows is None:
            return self._sources[position]
        if position not in self._taken:
            self._taken[position] = self._sources[position].take(self._rows)
        return self._taken[position]

    def holding(self, items: Sequence[Vector], size: int | None = None) -> Record:
        return Record(self.kind, items, self.size if size is None else size, self.names)

    def take(self, rows: Array) -> Record:
        taken = self.holding(self._sources, len(rows))
        taken._rows = rows if self._rows is None else take(self._rows, rows)
        return taken

    def slice(self, start: int, count: int) -> Vector:
        if self._rows is not None:
            return super().slice(start, count)
        return self.holding([item.slice(start, count) for item in self._sources], min(count, self.size - start))

    def compact(self) -> Record:
        return self.holding([item.compact() for item in self.items])

    def narrowed(self, need: Need) -> Vector:
        if need.is_whole or self.kind not in (dict, tuple, list):
            return self
        if self.kind is dict:
            kept = need.kept_fields(self.names)
            if need.sees_emptiness and all(may_be_absent(self.item(self.names.index(name))) for name in kept):
                kept = list(self.names)
            items = [self.item(self.names.index(name)).narrowed(need.of_field(name) or WHOLE) for name in kept]
            return Record(dict, items, self.size, tuple(kept))
        needs = map(need.of_position, range(self.width))
        nothing = Same(None, self.size)
        return self.holding([self.item(at).narrowed(each) if each else nothing for at, each in enumerate(needs)])

    def to_python(self) -> list[Any]:
        items = self.items
        rows = zip(*(item.to_python() for item in items), strict=True) if items else repeat((), self.size)
        if self.kind is tuple:
            return list(rows)
        if self.kind is list:
            return list(map(list, rows))
        if self.kind is not dict:
            return list(map(tuple.__new__, repeat(self.kind), rows))
        fields = map(zip, repeat(self.names), rows)
        if any(map(may_be_absent, items)):
            return [{name: value for name, value in row if value is not Absent.FIELD} for row in fields]
        return list(map(dict, fields))

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (self.kind, self.items, self.size, self.names)


class DecodedLines(Record):
    """Has some fields of lines of JSON. The lines are kept, so that an error can show its record whole."""

    def __init__(self, items: Sequence[Vector], size: int, names: tuple[str, ...], lines: bytes) -> None:
        super().__init__(dict, items, size, names)
        self.lines = lines


class Lists(Vector):
    """Has a list of any length in every row, as the numbers of some rows of `items`."""

    def __init__(self, places: Array, items: Vector, *, is_compact: bool = False) -> None:
        self.places, self.items, self.size, self._is_compact = places, items, len(places), is_compact

    @staticmethod
    def of(lengths: Array, items: Vector) -> Lists:
        """Deal `items` out in their order."""
        places = pa.LargeListArray.from_arrays(offsets_of(lengths), row_numbers(items.size))
        return Lists(places, items, is_compact=True)

    @property
    def layout(self) -> Hashable:
        return Lists

    @property
    def lengths(self) -> Array:
        return pc.list_value_length(self.places)

    @property
    def owners(self) -> Array:
        """Each of the flattened items comes from the row that has its number here."""
        return pc.list_parent_indices(self.places)

    @property
    def nbytes(self) -> int:
        return int(self.places.nbytes) + self.items.nbytes

    def flattened(self) -> Vector:
        return self.items if self._is_compact else self.items.take(self.places.flatten())

    def take(self, rows: Array) -> Lists:
        return _TakenLists(self, rows)

    def compact(self) -> Lists:
        items = self.flattened().compact()
        return Lists(self.places, items, is_compact=True) if self._is_compact else Lists.of(self.lengths, items)

    def narrowed(self, need: Need) -> Vector:
        return Lists(self.places, self.items.narrowed(need.of_any_item), is_compact=self._is_compact)

    def to_python(self) -> list[Any]:
        items = iter(self.flattened().to_python())
        return [list(islice(items, length)) for length in self.lengths.to_pylist()]

    def __reduce__(self) -> tuple[Any, ...]:
        return Lists.of, (Packed(self.lengths), self.flattened())


class _TakenLists(Lists):
    """Some rows of other lists. A comprehension takes a row for each item, and often asks only for its length."""

    def __init__(self, source: Lists, rows: Array) -> None:
        self._source, self._rows, self.size, self._is_compact = source, rows, len(rows), False
        self.items = source.items

    @cached_property
    def places(self) -> Array:
        return take(self._source.places, self._rows)

    @property
    def lengths(self) -> Array:
        return take(self._source.lengths, self._rows)

    def take(self, rows: Array) -> Lists:
        return _TakenLists(self._source, take(self._rows, rows))


class Variants(Vector):
    """Has values of several layouts. Each row has the number of a member in `tags`, and its row there in `places`."""

    def __init__(self, tags: Array, places: Array, members: Sequence[Vector]) -> None:
        self.tags, self.places, self.members, self.size = tags, places, members, len(tags)

    @property
    def nbytes(self) -> int:
        return 16 * self.size + sum(member.nbytes for member in self.members)

    def take(self, rows: Array) -> Vector:
        return Variants(take(self.tags, rows), take(self.places, rows), self.members)

    def parts(self) -> Parts:
        found = []
        for tag, member in enumerate(self.members):
            if len(rows := rows_where(pc.equal(self.tags, integer(tag)))):
                found.append((rows, member.take(take(self.places, rows))))
        return found

    def compact(self) -> Vector:
        parts = [(rows, member.compact()) for rows, member in self.parts()]
        if len(parts) < 2:
            return parts[0][1] if parts else Same(None, 0)
        order = pc.inverse_permutation(pa.concat_arrays([rows for rows, _ in parts]))
        return side_by_side([member for _, member in parts]).take(order)

    def narrowed(self, need: Need) -> Vector:
        return Variants(self.tags, self.places, [member.narrowed(need) for member in self.members])

    def to_python(self) -> list[Any]:
        values: list[Any] = [None] * self.size
        for rows, member in self.parts():
            for row, value in zip(rows.to_pylist(), member.to_python(), strict=True):
                values[row] = value
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        compact = self.compact()
        if isinstance(compact, Variants):
            return Variants, (compact.tags, compact.places, compact.members)
        return _itself, (compact,)


def _itself(vector: Vector) -> Vector:
    return vector


def side_by_side(members: Sequence[Vector]) -> Variants:
    """Return the values of vectors of different layouts, one vector after the other."""
    tags = [pa.repeat(integer(tag), member.size) for tag, member in enumerate(members)]
    places = [row_numbers(member.size) for member in members]
    return Variants(pa.concat_arrays(tags), pa.concat_arrays(places), members)


def may_be_absent(item: Vector) -> bool:
    if isinstance(item, Variants):
        return any(map(may_be_absent, item.members))
    return isinstance(item, Same) and item.value is Absent.FIELD


def pairs_of(keys: Vector, values: Vector) -> Record:
    return Record(tuple, [keys, values], keys.size)
