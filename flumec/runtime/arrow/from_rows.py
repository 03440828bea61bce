"""Makes Arrow tables of rows.

Left to itself, pyarrow takes its columns from the first row, and turns 1.5 into 1, True into 1.0 or a datetime into a
date to fit a column. So the values are checked first, a column at a time.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, groupby
from numbers import Integral, Real
from typing import Any

from flumec.runtime.arrow.schemas import ColumnError, are_comparable, conform, family
from flumec.runtime.errors import show_record
from flumec.runtime.formats.base import RefusedRecordError
from flumec.runtime.memory import is_arrow

_FAMILIES: dict[str, Any] = {
    "boolean": bool,
    "integer": Integral,
    "floating": Real,
    "decimal": Decimal,
    "string": str,
    "binary": bytes | bytearray,
    "timestamp": datetime,
    "date": date,
    "time": time,
    "duration": timedelta,
    "struct": dict,
    "list": list | tuple,
    "set": set | frozenset,
}
_MICROSECONDS = {"s": 1_000_000, "ms": 1000}


def tables_of(records: list[Any], schema: Any = None) -> Iterator[Any]:
    """For records that may be rows, batches or both."""
    import pyarrow as pa

    for whole, run in groupby(records, is_arrow):
        if whole:
            tables = (each if isinstance(each, pa.Table) else pa.Table.from_batches([each]) for each in run)
            yield from (table if schema is None else conform(table, schema) for table in tables)
        else:
            yield _table_of(list(run), schema)


def _table_of(records: list[Any], schema: Any) -> Any:
    rows = records if set(map(type, records)) == {dict} else list(map(as_dict, records))
    try:
        return _convert(rows, schema)
    except ColumnError as error:
        refusal = error
    good, bad = 0, len(rows)
    while bad - good > 1:  # a row may be wrong only beside earlier ones, so look for the shortest start that fails
        middle = (good + bad) // 2
        try:
            _convert(rows[:middle], schema)
            good = middle
        except ColumnError as error:
            refusal, bad = error, middle
    raise RefusedRecordError(str(refusal), records[good])


def as_dict(record: Any) -> Mapping[Any, Any]:
    if isinstance(record, Mapping):
        return record
    if isinstance(record, tuple) and hasattr(record, "_fields"):
        return dict(zip(record._fields, record, strict=True))
    if dataclasses.is_dataclass(record) and not isinstance(record, type):
        return dataclasses.asdict(record)
    kind = type(record).__name__
    raise RefusedRecordError(f"a row must be a dict, a dataclass or a named tuple, not of type {kind}", record)


def _convert(rows: list[Any], schema: Any) -> Any:
    import pyarrow as pa

    arrays = {name: _array(values, kind, name) for name, values, kind in _columns(rows, schema, "")}
    if not arrays:
        return pa.table({"": pa.nulls(len(rows))}).select([])  # keeps the number of rows
    return pa.table(arrays) if schema is None else conform(pa.table(arrays), schema)


def _columns(rows: list[Any], fields: Any, prefix: str) -> Iterator[tuple[str, list[Any], Any]]:
    kinds = {field.name: field.type for field in fields or ()}
    for name in dict.fromkeys(chain(kinds, chain.from_iterable(rows))):
        if not isinstance(name, str):
            hint = "Name columns with strings, or declare a map type in a schema"
            raise ColumnError(f"{prefix}{name}", f"has a name of type {type(name).__name__}. {hint}")
        if fields is not None and name not in kinds:
            raise ColumnError(prefix + name, f"is not in the schema, which has {', '.join(kinds)}")
        yield name, [row.get(name) for row in rows], kinds.get(name)


def _array(values: list[Any], kind: Any, column: str) -> Any:
    import pyarrow as pa

    _check(values, kind, column)
    try:
        array = pa.array(values, kind)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise ColumnError(column, f"has a value that {kind or 'Arrow'} cannot hold: {error}") from None
    if kind is None and pa.types.is_decimal128(array.type):  # or each batch would have a precision of its own
        return array.cast(pa.decimal128(38, array.type.scale))
    return array


def _families(values: list[Any], column: str) -> set[str]:
    kinds = set(map(type, values))
    found = {next((name for name, base in _FAMILIES.items() if issubclass(kind, base)), "") for kind in kinds} - {""}
    if found == {"timestamp"} and len(kinds) == 1:
        return {"zoned timestamp" if zoned else "timestamp" for zoned in {v.tzinfo is not None for v in values}}
    if "set" in found:
        raise ColumnError(column, "holds a set, which Arrow has no type for. Make it a list")
    if found == {"time"} and any(getattr(value, "tzinfo", None) for value in values):
        raise ColumnError(column, "holds a time with a zone, which Arrow has no type for")
    return found


def _check(values: list[Any], kind: Any, column: str) -> None:
    values = [value for value in values if value is not None]
    found, wanted = sorted(_families(values, column)), kind and family(kind)
    if wanted == "map":
        pairs = [pair for value in values for pair in (value.items() if isinstance(value, dict) else value)]
        _check([key for key, _ in pairs], kind.key_type, column)
        _check([item for _, item in pairs], kind.item_type, column)
        return
    if not all(are_comparable(one, other) for one in found for other in found):
        raise ColumnError(column, f"holds both {' and '.join(found)} values. Give it one type")
    if wanted and wanted.rpartition(" ")[2] in _FAMILIES:
        _check_fit(values, found, kind, column)
    if found == ["struct"]:
        for name, inner, inner_kind in _columns([v for v in values if isinstance(v, dict)], kind, f"{column}."):
            _check(inner, inner_kind, f"{column}.{name}")
    elif found == ["list"]:
        _check(list(chain.from_iterable(values)), getattr(kind, "value_type", None), column)


def _check_fit(values: list[Any], found: list[str], kind: Any, column: str) -> None:
    wanted = family(kind)
    for each in found:
        if not are_comparable(each, wanted):
            raise ColumnError(column, f"holds {each} values, but the schema says {kind}")
    if wanted == "integer" and found != ["integer"]:
        cut = [value for value in values if value % 1]
    elif tick := _MICROSECONDS.get(getattr(kind, "unit", "")):
        cut = [v for v in values if (v.microseconds if isinstance(v, timedelta) else v.microsecond) % tick]
    else:
        return
    if cut:
        raise ColumnError(column, f"has a value that {kind} cannot hold: {show_record(cut[0])}")
