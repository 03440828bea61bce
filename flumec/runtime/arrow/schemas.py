"""Brings Arrow data of different types together, refusing whatever would change a value."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date, datetime
from typing import Any

_NUMBERS = ({"integer", "floating"}, {"integer", "decimal"})
_FAMILIES = {
    "null": ("null",),
    "boolean": ("boolean",),
    "integer": ("integer",),
    "floating": ("floating",),
    "decimal": ("decimal",),
    "string": ("string", "large_string", "string_view"),
    "binary": ("binary", "large_binary", "binary_view", "fixed_size_binary"),
    "date": ("date",),
    "time": ("time",),
    "duration": ("duration",),
    "struct": ("struct",),
    "map": ("map",),
    "list": ("list", "large_list", "fixed_size_list"),
}


class ColumnError(ValueError):
    def __init__(self, column: str, problem: str) -> None:
        super().__init__(f"the column {column!r} {problem}")


def as_type(given: Any) -> Any:
    """An Arrow type, from one, from its name or from a Python type."""
    import pyarrow as pa

    names = {str: "string", int: "int64", float: "float64", bool: "bool", bytes: "binary"}
    name = {**names, date: "date32", datetime: "timestamp[us]"}.get(given) if isinstance(given, type) else given
    if not isinstance(name, str | pa.DataType):
        raise ValueError(f"{given!r} is not an Arrow type")
    return pa.type_for_alias(name) if isinstance(name, str) else name


def plain(kind: Any) -> Any:
    """The type of the values, whatever their encoding. Arrow's kernels take few of the other encodings."""
    import pyarrow as pa

    if pa.types.is_dictionary(kind):
        return plain(kind.value_type)
    return pa.string() if kind == pa.string_view() else pa.binary() if kind == pa.binary_view() else kind


def family(kind: Any) -> str:
    """Types of one family come out as one Python type."""
    import pyarrow as pa

    kind = plain(kind)
    if pa.types.is_timestamp(kind):
        return "zoned timestamp" if kind.tz else "timestamp"
    found = (name for name, tests in _FAMILIES.items() if any(getattr(pa.types, f"is_{t}")(kind) for t in tests))
    return next(found, None) or str(kind)


def are_comparable(first: str, second: str) -> bool:
    return first == second or "null" in (first, second) or {first, second} in _NUMBERS


def widen(first: Any, second: Any, column: str) -> Any:
    """A type for the values of both."""
    import pyarrow as pa

    if first == second:
        return first
    first, second = plain(first), plain(second)
    one, other = family(first), family(second)
    if not are_comparable(one, other):
        raise ColumnError(column, f"holds both {first} and {second} values. Give it one type")
    if "null" in (one, other):
        return second if one == "null" else first
    if one == "struct":
        return pa.struct(_joined([first, second], f"{column}."))
    if one == "list":
        return pa.list_(widen(first.value_type, second.value_type, column))
    if one == "map":
        return pa.map_(widen(first.key_type, second.key_type, column), widen(first.item_type, second.item_type, column))
    if "decimal" in (one, other):
        scale = max(getattr(first, "scale", 0), getattr(second, "scale", 0))
        return pa.decimal256(76, scale) if 256 in (first.bit_width, second.bit_width) else pa.decimal128(38, scale)
    if "floating" in (one, other):
        return pa.float64()
    if one == "zoned timestamp" and first.tz != second.tz:
        first, second = pa.timestamp(first.unit, "UTC"), pa.timestamp(second.unit, "UTC")
    both = [pa.schema([(column, kind)]) for kind in (first, second)]
    return pa.unify_schemas(both, promote_options="permissive").types[0]


def _joined(groups: Iterable[Any], prefix: str = "") -> list[tuple[str, Any]]:
    kinds: dict[str, Any] = {}
    for fields in groups:
        for field in fields:
            kinds[field.name] = widen(kinds.get(field.name, field.type), field.type, prefix + field.name)
    return list(kinds.items())


def common_schema(schemas: list[Any]) -> Any:
    import pyarrow as pa

    return schemas[0] if all(schema == schemas[0] for schema in schemas) else pa.schema(_joined(schemas))


def concatenated(tables: list[Any]) -> Any:
    import pyarrow as pa

    schema = common_schema([table.schema for table in tables])
    return pa.concat_tables([conform(table, schema) for table in tables])


def conform(table: Any, schema: Any) -> Any:
    """`table` with just that schema. A column that it lacks is all null."""
    import pyarrow as pa

    if table.schema == schema:
        return table
    _check_fields(table.schema, schema, "")
    present, columns = set(table.column_names), []
    for field in schema:
        column = _cast(table[field.name], field) if field.name in present else pa.nulls(len(table), field.type)
        if column.null_count and not field.nullable:
            raise ColumnError(field.name, "has a None, which the schema does not allow")
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=schema)


def _cast(column: Any, field: Any) -> Any:
    import pyarrow as pa

    try:
        try:
            return column.cast(field.type)
        except (pa.ArrowNotImplementedError, pa.ArrowTypeError):  # which nested casts exist depends on the version
            return pa.array(column.to_pylist(), field.type)
    except pa.ArrowException as error:
        raise ColumnError(field.name, f"has a value that {field.type} cannot hold: {error}") from None


def _check_fields(given: Any, wanted: Any, prefix: str) -> None:
    kinds = {field.name: field.type for field in wanted}
    for field in given:
        if field.name not in kinds:
            raise ColumnError(prefix + field.name, f"is not in the schema, which has {', '.join(kinds)}")
        _check_cast(field.type, kinds[field.name], prefix + field.name)


def _check_cast(given: Any, wanted: Any, column: str) -> None:
    """Arrow's safe casts still parse strings, cut the time off a timestamp and drop a struct's fields."""
    one, other = family(given), family(wanted)
    if one == "null":
        return
    if other == "null" or not are_comparable(one, other):
        raise ColumnError(column, f"holds {given} values, but the schema says {wanted}")
    if one == "struct":
        _check_fields(given, wanted, f"{column}.")
    elif one == "list":
        _check_cast(given.value_type, wanted.value_type, column)
    elif one == "map":
        _check_cast(given.key_type, wanted.key_type, column)
        _check_cast(given.item_type, wanted.item_type, column)
