"""Makes Arrow tables of rows, and arrays of their values. `rows` is the way back.

Left to itself, pyarrow goes by the first values, and turns 1.5 into 1, True into 1.0 or a datetime into a date to fit.
Here the values are sorted by kind, each kind gets an array, and `widen` joins those. It also joins the arrays of
different batches and tasks, so a column's type does not depend on where its values were divided.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, groupby, repeat
from operator import attrgetter
from types import NoneType
from typing import Any
from uuid import UUID

import msgspec

from flumec.runtime.arrow import pa, pc
from flumec.runtime.arrow.casts import cast, conform, demand_of
from flumec.runtime.arrow.nesting import put_together, take, whole
from flumec.runtime.arrow.rows import in_microseconds
from flumec.runtime.arrow.schemas import (
    DECIMAL_DIGITS,
    NESTED,
    ColumnError,
    extension_name,
    family,
    filled,
    members,
    plain,
    widen,
    with_members,
)
from flumec.runtime.formats.base import RefusedRecordError
from flumec.runtime.map_items import MapItems
from flumec.runtime.memory import is_arrow
from flumec.runtime.nanoseconds import NanoDatetime, NanoTime, NanoTimedelta, total_nanoseconds
from flumec.runtime.plain import PLAIN_TYPES, as_row, to_plain
from flumec.runtime.records import dataclass

_NANO_TYPES = frozenset({NanoDatetime, NanoTime, NanoTimedelta})
_KINDS: dict[type, type] = {NanoDatetime: datetime, NanoTime: time, NanoTimedelta: timedelta, tuple: list}
"""The values of each of these classes share an array with those of another."""


@dataclass(frozen=True)
class ColumnOfRows:
    name: str
    preferred: Any = None
    """The values get this type if they all come back from it unchanged."""
    is_declared: bool = False
    """The array will be cast to the preferred type in any case, so that type says how to read a dict or a tuple."""

    @property
    def family(self) -> str:
        return "" if self.preferred is None else family(self.preferred)

    def members(self) -> Callable[[str], ColumnOfRows]:
        inner = {} if self.preferred is None else members(self.preferred)
        return lambda member: ColumnOfRows(self.name + member, inner.get(member), self.is_declared)


def array_of(values: list[Any], column: ColumnOfRows) -> Any:
    """Return an array with exactly these values, or raise `ColumnError`. With only None, it has the null type."""
    try:
        classes = set(map(type, values)) - {NoneType}
        if not classes <= PLAIN_TYPES:
            values = [_prepared(value, column) for value in values]
            classes = set(map(type, values)) - {NoneType}
        if not classes:
            return pa.nulls(len(values))
        kinds = {_KINDS.get(each, each) for each in classes}
        if len(kinds) > 1:
            return _joined(values, lambda value: _KINDS.get(type(value), type(value)), column)
        return _array_of_kind(values, kinds.pop(), classes, column)
    except ColumnError:
        raise
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        holder = column.preferred if column.is_declared and column.preferred is not None else "Arrow"
        raise ColumnError(column.name, f"has a value that {holder} cannot hold: {error}") from None


def _prepared(value: Any, column: ColumnOfRows) -> Any:
    """Make a value plain, but keep intervals, and numpy's numbers and vectors of them, which know their own type."""
    if type(value) in PLAIN_TYPES or type(value) is pa.MonthDayNano:
        return value
    if (numpy := sys.modules.get("numpy")) and not column.is_declared:
        is_vector = type(value) is numpy.ndarray and value.ndim == 1 and value.dtype.isnative
        if (is_vector or isinstance(value, numpy.number)) and value.dtype.kind in "iuf" and value.dtype.itemsize <= 8:
            return value
    if isinstance(value, tuple) and column.is_declared and column.family == "list":
        return list(value)
    return to_plain(value)


def _joined(values: list[Any], kind_of: Callable[[Any], Hashable], column: ColumnOfRows) -> Any:
    """Make an array for each kind of value, and interleave them."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for place, value in enumerate(values):
        if value is not None:
            groups[kind_of(value)].append(place)
    arrays = [array_of([values[place] for place in places], column) for places in groups.values()]
    if column.is_declared and column.preferred is not None:
        kind = column.preferred
    else:
        kind, demand = pa.null(), demand_of(lambda: [pa.table({column.name: array}) for array in arrays])
        for array in arrays:
            kind = widen(kind, array.type, column.name, demand)
    order: list[int | None] = [None] * len(values)
    for number, place in enumerate(chain.from_iterable(groups.values())):
        order[place] = number
    return take(pa.concat_arrays([cast(array, kind, column.name) for array in arrays]), pa.array(order, pa.int64()))


def _array_of_kind(values: list[Any], kind: type, classes: set[type], column: ColumnOfRows) -> Any:
    if kind is dict:
        return _from_dicts(values, column)
    if kind in (list, MapItems):
        return _from_lists(values, column, are_maps=kind is MapItems)
    if kind in (datetime, time, timedelta):
        return _from_times(values, kind, column, has_nanoseconds=not classes.isdisjoint(_NANO_TYPES))
    if kind is int:
        return _from_integers(values, column)
    if kind is Decimal:
        return _from_decimals(values, column)
    if kind is UUID:
        storage = pa.array([value and value.bytes for value in values], pa.binary(16))
        is_bytes = column.is_declared and column.family == "binary"
        return storage if is_bytes else pa.ExtensionArray.from_storage(pa.uuid(), storage)
    simple = {str: pa.string(), float: pa.float64(), bool: pa.bool_(), bytes: pa.binary(), date: pa.date32()}
    simple[pa.MonthDayNano] = pa.month_day_nano_interval()
    if kind in simple:
        return as_preferred(whole(pa.array(values, simple[kind])), column)
    if kind is set:
        raise ColumnError(column.name, "holds a set, which Arrow has no type for. Make it a list")
    numpy = sys.modules.get("numpy")
    if numpy and kind is numpy.ndarray:
        return _from_vectors(values, column)
    if numpy and issubclass(kind, numpy.integer | numpy.floating):
        numbers = pa.array([None if value is None else value.item() for value in values], _widest(numpy.dtype(kind)))
        return as_preferred(numbers.cast(pa.from_numpy_dtype(kind)), column)
    raise ColumnError(column.name, f"holds a {kind.__qualname__}, which Arrow has no type for")


def _widest(dtype: Any) -> Any:
    return {"i": pa.int64(), "u": pa.uint64(), "f": pa.float64()}[dtype.kind]


def as_preferred(array: Any, column: ColumnOfRows) -> Any:
    """Cast an array that is not nested to the preferred type, if that keeps every value."""
    if column.family != family(array.type) or column.preferred == array.type:
        return array
    with suppress(ValueError, msgspec.DecodeError):
        if extension_name(column.preferred) == "arrow.json":
            for text in array.drop_null().to_pylist():
                msgspec.json.decode(text)
        result = cast(array, column.preferred, column.name)
        if not pa.types.is_floating(array.type):
            return result
        before, after = (cast(each, pa.float64(), column.name) for each in (array, result))
        if pc.all(pc.or_(pc.equal(before, after), pc.is_nan(before))).as_py():
            return result
    return array


def _from_integers(values: list[Any], column: ColumnOfRows) -> Any:
    with suppress(OverflowError):
        return as_preferred(pa.array(values, pa.int64()), column)
    if column.is_declared and column.family == "decimal":
        return _from_decimals([None if value is None else Decimal(value) for value in values], column)
    try:
        return as_preferred(pa.array(values, pa.uint64()), column)
    except OverflowError:
        problem = "holds integers that no 64-bit type can. Make them Decimals, or declare a decimal type in a schema"
        raise ColumnError(column.name, problem) from None


def _from_decimals(values: list[Any], column: ColumnOfRows) -> Any:
    if not all(map(Decimal.is_finite, filter(None, values))):
        raise ColumnError(column.name, "holds a Decimal that is not finite, which Arrow has no type for")
    if column.family == "decimal":
        with suppress(pa.ArrowInvalid):
            return as_preferred(pa.array(values, plain(column.preferred)), column)
    array = pa.array(values)
    scale = max(array.type.scale, 0)
    # The precision is the greatest, or each batch would have one of its own.
    fits = array.type.precision - array.type.scale + scale <= DECIMAL_DIGITS
    kind = pa.decimal128(DECIMAL_DIGITS, scale) if fits else pa.decimal256(2 * DECIMAL_DIGITS, scale)
    if column.family == "decimal" and not column.is_declared:  # as if other values had fitted
        kind = widen(kind, column.preferred, column.name, demand_of(lambda: [pa.table({column.name: array})]))
    return cast(array, kind, column.name)


def _from_times(values: list[Any], kind: type, column: ColumnOfRows, *, has_nanoseconds: bool) -> Any:
    zones = [None] if kind is timedelta else _zones_of(values)
    if kind is time and zones != [None]:
        raise ColumnError(column.name, "holds a time with a zone, which Arrow has no type for")
    if len(zones) > 1:
        return _joined(values, lambda value: _zone_key(value.tzinfo), column)
    if kind is not datetime:
        finest = pa.time64("ns") if kind is time else pa.duration("ns")
    elif (zone := zones[0]) is None:
        finest = pa.timestamp("ns")
    else:
        finest = pa.timestamp("ns", _zone_name(zone, column))
        if column.family == "zoned timestamp" and not column.is_declared:  # its unit is preferred, but in this zone
            column = ColumnOfRows(column.name, pa.timestamp(plain(column.preferred).unit, finest.tz))
    if not has_nanoseconds:
        return as_preferred(pa.array(values, in_microseconds(finest)), column)
    return pa.array([None if value is None else total_nanoseconds(value) for value in values], pa.int64()).view(finest)


def _zones_of(values: list[Any]) -> list[Any]:
    zones = [value.tzinfo for value in values if value is not None]
    if zones.count(zones[0]) == len(zones):
        return zones[:1]
    return list({_zone_key(zone): zone for zone in zones}.values())


def _zone_key(zone: Any) -> Hashable:
    return zone if isinstance(zone, Hashable) else repr(zone)  # dateutil's zones have no hash


def _zone_name(zone: Any, column: ColumnOfRows) -> str:
    try:
        name = pa.lib.tzinfo_to_string(zone)
    except pa.ArrowException:  # a zone with no name, whose instants are still exact
        return "UTC"
    if column.family == "zoned timestamp":
        preferred = plain(column.preferred).tz
        if pa.lib.tzinfo_to_string(pa.lib.string_to_tzinfo(preferred)) == name:
            return str(preferred)
    return str(name)


def _named_columns(rows: list[dict[Any, Any]], prefix: str) -> dict[str, list[Any]]:
    """Return the values under each key that any of the dicts has."""
    names = dict.fromkeys(chain.from_iterable(rows))
    for name in names:
        if not isinstance(name, str):
            hint = "Name columns with strings, or declare a map type in a schema"
            raise ColumnError(f"{prefix}{name}", f"has a name of type {type(name).__name__}. {hint}")
    return {to_plain(name): list(map(dict.get, rows, repeat(name))) for name in names}


def _from_dicts(values: list[Any], column: ColumnOfRows) -> Any:
    if column.is_declared and column.family == "map":
        return _from_lists([None if each is None else list(each.items()) for each in values], column, are_maps=True)
    present, member = [value for value in values if value is not None], column.members()
    columns = _named_columns(present, f"{column.name}.")
    inner = {name: array_of(each, member(f".{name}")) for name, each in columns.items()}
    kind = pa.struct([(name, array.type) for name, array in inner.items()])
    lengths = pa.array([None if value is None else 1 for value in values], pa.int64())
    return _as_extension(put_together(lengths, list(inner.values()), kind), column)


def _is_map(items: Any, *, may_be_lists: bool) -> bool:
    classes = (tuple, list) if may_be_lists else (tuple,)
    return bool(items) and all(type(item) in classes and len(item) == 2 and item[0] is not None for item in items)


def _from_lists(values: list[Any], column: ColumnOfRows, *, are_maps: bool) -> Any:
    present, member = [value for value in values if value is not None], column.members()
    items = list(chain.from_iterable(present))
    lengths = pa.array([None if value is None else len(value) for value in values], pa.int64())
    if (are_maps or column.family == "map") and _is_map(items, may_be_lists=column.is_declared):
        keys = array_of([key for key, _ in items], member("[].key"))
        if keys.null_count:
            raise ColumnError(column.name, "holds a map with a key that is missing")
        inner = [keys, array_of([value for _, value in items], member("[].value"))]
        return put_together(lengths, inner, pa.map_(keys.type, inner[1].type))
    return _list_array(lengths, array_of(items, member("[]")), column)


def _from_vectors(values: list[Any], column: ColumnOfRows) -> Any:
    if len({value.dtype for value in values if value is not None}) > 1:
        return _joined(values, attrgetter("dtype"), column)
    items = pa.array(sys.modules["numpy"].concatenate([value for value in values if value is not None]))
    lengths = pa.array([None if value is None else len(value) for value in values], pa.int64())
    return _list_array(lengths, as_preferred(items, column.members()("[]")), column)


def _list_array(lengths: Any, items: Any, column: ColumnOfRows) -> Any:
    if column.family == "list":
        with suppress(ValueError):  # the lists are not of its fixed size
            kind = with_members(column.preferred, {"[]": items.type})
            return _as_extension(put_together(lengths, [items], kind), column)
    return put_together(lengths, [items], pa.list_(items.type))


def _as_extension(array: Any, column: ColumnOfRows) -> Any:
    """Give a nested array the preferred extension type, such as a tensor, if it is just what that type stores."""
    if column.family in NESTED and extension_name(column.preferred):
        storage = plain(column.preferred)
        if filled(array.type, storage) == with_members(storage, members(storage)):
            return cast(array, column.preferred, column.name)
    return array


def tables_of(records: list[Any], schema: Any = None, preferred: Any = None) -> Iterator[Any]:
    """Yield tables for records that may be rows, batches or both.

    They must fit `schema`. Without one, each column of rows gets its type in `preferred` if its values fit that.
    """
    runs = [(False, records)] if set(map(type, records)) == {dict} else groupby(records, is_arrow)
    for are_batches, run in runs:
        if are_batches:
            tables = (each if isinstance(each, pa.Table) else pa.Table.from_batches([each]) for each in run)
            yield from (table if schema is None else conform(table, schema) for table in tables)
        else:
            yield _table_of(list(run), schema, preferred)


def _table_of(records: list[Any], schema: Any, preferred: Any) -> Any:
    rows = records if set(map(type, records)) == {dict} else list(map(as_row, records))
    try:
        return _convert(rows, schema, preferred)
    except ColumnError as error:
        refusal = error
    good, bad = 0, len(rows)
    while bad - good > 1:  # a row may be wrong only beside earlier ones, so look for the shortest start that fails
        middle = (good + bad) // 2
        try:
            _convert(rows[:middle], schema, preferred)
            good = middle
        except ColumnError as error:
            refusal, bad = error, middle
    raise RefusedRecordError(str(refusal), records[good])


def _convert(rows: list[Any], schema: Any, preferred: Any) -> Any:
    kinds = {field.name: field.type for field in schema or preferred or ()}
    arrays = {
        name: array_of(values, ColumnOfRows(name, kinds.get(name), is_declared=schema is not None))
        for name, values in _named_columns(rows, "").items()
    }
    table = pa.table(arrays) if arrays else pa.table({"": pa.nulls(len(rows))}).select([])  # keeps the number of rows
    return table if schema is None else conform(table, schema)
