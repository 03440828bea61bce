"""Hive's `key=value` folders."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any
from urllib.parse import quote, unquote

from flumec.runtime.arrow.schemas import ColumnError, as_type, family, plain

_NULL = "__HIVE_DEFAULT_PARTITION__"
_TYPES = b"flumec.partition_types"
"""In a part file's metadata, since a folder's name cannot tell 7 from "7"."""


def _escaped(text: str, first: bool) -> str:
    escaped = quote(text, safe="")
    return f"%{ord(text[0]):02X}{escaped[1:]}" if first else escaped


def _folder(name: str, text: str | None) -> str:
    key = _escaped(name, first=name[0] in "_.")  # or readers would skip it as hidden
    return f"{key}={_NULL if text is None else _escaped(text, first=text == _NULL)}"


def by_folder(table: Any, names: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """The rows for each folder, without the columns that name it."""
    import pyarrow as pa

    for name in names:
        if name not in table.column_names:
            raise ColumnError(name, f"of partition_by= is missing. The rows have {', '.join(table.column_names)}")
        if family(table[name].type) not in ("string", "integer", "boolean", "date", "null"):
            problem = f"holds {table[name].type} values, but folders are named by strings, integers, booleans or dates"
            raise ColumnError(name, problem)
    kinds = json.dumps({name: str(plain(table[name].type)) for name in names})
    rest = table.drop_columns(list(names)).replace_schema_metadata({_TYPES: kinds}).combine_chunks()
    keys = {str(index): table[name].cast(pa.string()) for index, name in enumerate(names)}
    groups = pa.table({**keys, "row": _row_numbers(len(table))}).group_by(list(keys), use_threads=False)
    found = groups.aggregate([("row", "list")])
    for rows, *texts in zip(found["row_list"], *(found[key].to_pylist() for key in keys), strict=True):
        yield "/".join(map(_folder, names, texts)), rest.take(rows.values)


def _row_numbers(count: int) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    return pc.indices_nonzero(pa.repeat(True, count))


def folder_texts(path: str, roots: Sequence[str] = ()) -> dict[str, str | None]:
    """From the folders directly above a file, and any others between it and the root that it was found under."""
    *folders, _ = path.split("/")
    depth = sum(1 for _ in takewhile(lambda name: "=" in name, reversed(folders)))
    below = (path.partition(root.rpartition("://")[2] + "/")[2].count("/") for root in roots)
    pairs = (name.partition("=") for name in folders[len(folders) - max([depth, *below]) :])
    return {unquote(key): None if text == _NULL else unquote(text) for key, equals, text in pairs if key and equals}


def folder_values(texts: Mapping[str, str | None], schema: Any, asked: Mapping[str, Any]) -> dict[str, Any]:
    """Arrow scalars, for the keys that a file with `schema` has no column for."""
    import pyarrow as pa

    kinds = {**json.loads((schema.metadata or {}).get(_TYPES, "{}")), **asked}
    values = {}
    for name, text in texts.items():
        if name not in schema.names:
            kind = as_type(kinds.get(name, str))
            try:
                values[name] = pa.scalar(None, kind) if text is None else pa.scalar(text).cast(kind)
            except pa.ArrowException:
                raise ColumnError(name, f"is {text!r} in the folder's name, which is no {kind}") from None
    return values
