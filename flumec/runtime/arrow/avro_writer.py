"""Writes Avro part files. Arrow checks the values first, since fastavro would cut a time or parse a string to fit."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from itertools import islice, repeat
from typing import IO, Any

from flumec.runtime.arrow import pa
from flumec.runtime.arrow.avro_schemas import arrow_schema, avro_definition, without_null
from flumec.runtime.arrow.casts import conform
from flumec.runtime.arrow.from_rows import tables_of
from flumec.runtime.arrow.nesting import taken_apart, whole
from flumec.runtime.arrow.schemas import ColumnError, members
from flumec.runtime.arrow.table_output import StoredTable, TableOutput, TablePart
from flumec.runtime.formats.avro.container import AvroContainer
from flumec.runtime.formats.avro.format import PACKAGES, AvroFile, AvroInput
from flumec.runtime.formats.avro.types import AvroType, parsed_schema
from flumec.runtime.lines import Split
from flumec.runtime.records import dataclass

_CODECS_IN_AVRO = {"zstd": "zstandard", "bz2": "bzip2", "none": "null"}
_NOTES = b"flumec."
_BLOCK_BYTES = 64_000
_ROWS_AT_ONCE = 4096
_MARK_WITHOUT_ROWS = b"flumec: no rows."
"""A compiled folder holds the part file of an empty output, and must be the same each time."""


@dataclass(frozen=True)
class AvroOutput(TableOutput):
    name = "avro"
    title = "an Avro file"
    codecs = ("snappy", "deflate", "zstd", "bz2", "xz", "none")
    packages = PACKAGES

    @property
    def suffix(self) -> str:
        return ".avro"

    def read(self, split: Split) -> Iterator[list[Any]]:
        return AvroInput().read(split)

    def storable(self, schema: Any) -> Any:
        return arrow_schema(parsed_schema(self._definition_of(schema))).with_metadata(schema.metadata or {})

    def open_part(self, file: IO[bytes], schema: Any) -> TablePart:
        codec = _CODECS_IN_AVRO.get(self.compression, self.compression)
        return _AvroPart(file, schema, self._definition_of(schema), codec)

    def stored(self, file: IO[bytes]) -> StoredTable:
        opened = AvroFile(container := AvroContainer(file))
        notes = {key: value for key, value in container.metadata.items() if key.startswith(_NOTES)}
        schema = arrow_schema(opened.schema).with_metadata(notes)

        def tables() -> Iterator[Any]:
            batches = (rows for block in container.blocks(0, container.size) for rows in opened.batches(block))
            return (table for rows in batches for table in tables_of(rows, schema))

        has_rows = any(block.records for block in container.blocks(0, container.size))
        format = AvroOutput(compression=container.codec, definition=container.metadata[b"avro.schema"].decode())
        return StoredTable(schema, has_rows, format, tables)

    def _definition_of(self, schema: Any) -> str:
        if self.definition and arrow_schema(parsed_schema(self.definition)) == schema:
            return self.definition
        return avro_definition(schema)


class _AvroPart:
    def __init__(self, file: IO[bytes], schema: Any, definition: str, codec: str) -> None:
        self._file, self._schema, self._definition, self._codec = file, schema, definition, codec
        self._columns = parsed_schema(definition).members
        self._writer: Any = None

    def write(self, table: Any) -> None:
        table = conform(table, self._schema)
        self._writer = self._writer or self._begun(os.urandom(16))
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = table.slice(start, _ROWS_AT_ONCE)
            columns = [_values(node, whole(rows[name]), name) for name, node in self._columns.items()]
            for values in zip(*columns, strict=True):
                self._writer.write(dict(zip(self._columns, values, strict=True)))
            self._writer.flush()  # rows of nothing but nulls would never fill a block

    def close(self) -> None:
        (self._writer or self._begun(_MARK_WITHOUT_ROWS)).flush()

    def _begun(self, mark: bytes) -> Any:
        from fastavro.write import Writer

        metadata = (self._schema.metadata or {}).items()
        notes = {key.decode(): value.decode() for key, value in metadata if key.startswith(_NOTES)}
        return Writer(self._file, json.loads(self._definition), self._codec, _BLOCK_BYTES, notes, sync_marker=mark)


def _values(node: AvroType, array: Any, column: str) -> list[Any]:
    """Return what fastavro stores unchanged. Times are numbers, which reach further than Python's."""
    if array.null_count == len(array):
        return [None] * len(array)
    (node,) = without_null(node)
    if node.kind in ("record", "array", "map"):
        return _nested_values(node, array, column)
    if node.logical == "uuid" and node.kind == "fixed":
        array = array.storage
    elif pa.types.is_temporal(array.type):
        array = array.view(pa.int32() if node.kind == "int" else pa.int64())
    values: list[Any] = array.to_pylist()
    if node.kind == "enum" and (unknown := set(values) - {None, *node.symbols}):
        raise ColumnError(column, f"holds {min(unknown)!r}, but its enum has only {', '.join(node.symbols)}")
    return values


def _nested_values(node: AvroType, array: Any, column: str) -> list[Any]:
    lengths, inner = taken_apart(array)
    sizes, names = lengths.to_pylist(), [column + name for name in members(array.type)]
    if node.kind == "record":
        fields = list(map(_values, node.members.values(), inner, names))
        rows = zip(*fields, strict=True) if fields else repeat(())
        return [None if size is None else dict(zip(node.members, next(rows), strict=True)) for size in sizes]
    items = iter(_values(node.item, inner[-1], names[-1]))
    if node.kind == "array":
        return [None if size is None else list(islice(items, size)) for size in sizes]
    pairs = zip(inner[0].to_pylist(), items, strict=True)
    maps = [None if size is None else dict(islice(pairs, size)) for size in sizes]
    if sum(map(len, filter(None, maps))) < len(inner[0]):
        raise ColumnError(column, "holds a map with a repeated key, which Avro cannot store")
    return maps
