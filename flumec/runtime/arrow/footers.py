"""Handles what a Parquet file holds beyond plain columns: empty structs, a pandas index, and flumec's own notes."""

from __future__ import annotations

import base64
import json
from typing import Any

from flumec.runtime.arrow import pa
from flumec.runtime.arrow.schemas import PLACEHOLDER, rewritten_schema, schema_bytes, schema_from
from flumec.runtime.records import dataclass

_INFERRED = b"flumec.inferred_schema"


def with_placeholders(schema: Any) -> Any:
    """Return the schema under which data of `schema` are stored."""
    stand_in = pa.struct([(PLACEHOLDER, pa.null())])
    return rewritten_schema(schema, lambda kind: stand_in if kind == pa.struct([]) else kind)


def without_placeholders(schema: Any) -> Any:
    stand_in = pa.struct([(PLACEHOLDER, pa.null())])
    return rewritten_schema(schema, lambda kind: pa.struct([]) if kind == stand_in else kind)


def noting_inferred(schema: Any, inferred: Any) -> Any:
    """Note which of a part file's types are only preferences, since a column held nothing but nulls.

    The values in another task's file may then overrule them.
    """
    if schema == inferred:
        return schema
    note = base64.b64encode(schema_bytes(inferred.remove_metadata()))
    return schema.with_metadata({**(schema.metadata or {}), _INFERRED: note})


def inferred_schema(schema: Any) -> Any:
    note = (schema.metadata or {}).get(_INFERRED)
    return schema if note is None else schema_from(base64.b64decode(note))


def lasting_metadata(schema: Any) -> dict[bytes, bytes]:
    """Return the notes that still hold once a file has been given other types."""
    return {key: value for key, value in (schema.metadata or {}).items() if key != _INFERRED}


@dataclass(frozen=True)
class RangeIndex:
    """This is a column of evenly spaced integers, of which pandas stores only this description."""

    name: str
    numbers: range

    def values(self, first_row: int, count: int) -> Any:
        return pa.array(self.numbers[first_row : first_row + count], pa.int64())


def range_index(schema: Any, rows: int) -> RangeIndex | None:
    """An index with no name is only the rows' numbers. One of another length was left by a tool that changed them."""
    try:
        (index,) = json.loads((schema.metadata or {})[b"pandas"])["index_columns"]
        name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
    except (KeyError, TypeError, ValueError):  # no footer of pandas, or an index that is stored as columns
        return None
    if name is None or str(name) in schema.names or len(numbers) != rows:
        return None
    return RangeIndex(str(name), numbers)
