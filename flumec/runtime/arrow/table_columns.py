"""Finds the columns of a Delta or Iceberg table in a data file, which has the names and types of an earlier day."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from flumec.runtime.arrow import pa
from flumec.runtime.arrow.casts import cast
from flumec.runtime.arrow.nesting import decoded, put_together, taken_apart
from flumec.runtime.arrow.schemas import ColumnError, family, plain
from flumec.runtime.records import dataclass

ICEBERG_ID = b"iceberg.id"
"""In ORC files, this holds a field's id."""
_ID_KEYS = (b"PARQUET:field_id", ICEBERG_ID)


@dataclass(frozen=True)
class TableColumn:
    """This is a column or a part of one, as the table has it now."""

    name: str
    kind: Any
    id: int | None = None
    stored_names: tuple[str, ...] = ()
    """A file is searched for these if the column or the file has no ids."""
    members: tuple[TableColumn, ...] = ()
    """These are a struct's fields, a list's item, or a map's key and value."""
    ignores_case: bool = False


def nested_type(container: str, members: Iterable[TableColumn]) -> Any:
    """Return the type of a "struct", a "list" or a "map"."""
    if container == "struct":
        return pa.struct([(each.name, each.kind) for each in members])
    return (pa.list_ if container == "list" else pa.map_)(*(each.kind for each in members))


def places_of(columns: Iterable[TableColumn], fields: Iterable[Any]) -> list[int | None]:
    """Return the place of each column among a file's fields, or None if it was added after the file was written."""
    by_id: dict[int, int] = {}
    by_name: dict[str, int] = {}
    for place, field in enumerate(fields):
        by_name[field.name] = place
        by_id.update({int(text): place for key, text in (field.metadata or {}).items() if key in _ID_KEYS})
    in_lower_case = {name.lower(): place for name, place in by_name.items()}

    def place_of(column: TableColumn) -> int | None:
        if by_id and column.id is not None:
            return by_id.get(column.id)
        if column.id is not None and not column.stored_names:
            raise ColumnError(column.name, "cannot be found: the file has no field ids, and no name is mapped to it")
        if column.ignores_case:
            return in_lower_case.get(column.stored_names[0].lower())
        return next((by_name[name] for name in column.stored_names if name in by_name), None)

    return list(map(place_of, columns))


def as_in_table(array: Any, column: TableColumn) -> Any:
    """Return stored values under the table's names and in its types. Encoded strings stay encoded."""
    if _is_as_stored(array.type, column) or (pa.types.is_dictionary(array.type) and column.kind == pa.string()):
        return array
    stored, wanted = family(array.type), family(column.kind)
    if column.members and stored == wanted:
        lengths, inner = taken_apart(decoded(array))
        if stored == "struct":
            absent = pa.nulls(len(array) - array.null_count)
            inner = [absent if place is None else inner[place] for place in places_of(column.members, array.type)]
        return put_together(lengths, list(map(as_in_table, inner, column.members)), column.kind)
    # Spark's INT96 instants have no zone, and a table may widen its dates to timestamps.
    if stored in ("date", "timestamp", "zoned timestamp") and pa.types.is_timestamp(column.kind):
        return decoded(array).cast(column.kind)
    return cast(array, column.kind, column.name)


def _is_as_stored(kind: Any, column: TableColumn) -> bool:
    """Equal types are not enough, since a field may have been dropped and added again under its old name."""
    if kind != column.kind:
        return False
    if not column.members:
        return True
    if pa.types.is_struct(kind):
        if places_of(column.members, kind) != list(range(kind.num_fields)):
            return False
        inner = [field.type for field in kind]
    else:
        inner = [kind.key_type, kind.item_type] if pa.types.is_map(kind) else [plain(kind).value_type]
    return all(map(_is_as_stored, inner, column.members))
