"""Writes ORC part files."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import IO, Any

from flumec.runtime.arrow import pa
from flumec.runtime.arrow.casts import conform
from flumec.runtime.arrow.schemas import (
    DECIMAL_DIGITS,
    ColumnError,
    family,
    members,
    plain,
    rewritten_schema,
    schema_bytes,
    schema_from,
    with_members,
)
from flumec.runtime.arrow.table_output import StoredTable, TableOutput, TablePart
from flumec.runtime.memory import TASK_BUDGET
from flumec.runtime.records import dataclass

_NOTE = b"flumec.schema"
"""pyarrow stores no notes for a whole file. So the first column has this one: the schema, with null types and notes."""
_MOST_STRIPE_BYTES = 64 << 20


@dataclass(frozen=True)
class OrcOutput(TableOutput):
    name = "orc"
    title = "an ORC file"
    codecs = ("snappy", "zstd", "zlib", "lz4", "none")
    holds_rows = True

    @property
    def suffix(self) -> str:
        return ".orc"

    def storable(self, schema: Any) -> Any:
        return pa.schema([(each.name, _storable(each.type, each.name)) for each in schema], schema.metadata)

    def open_part(self, file: IO[bytes], schema: Any) -> TablePart:
        return _OrcPart(file, schema, self.compression)

    def stored(self, file: IO[bytes]) -> StoredTable:
        from pyarrow import orc

        opened = orc.ORCFile(file)
        schema = pa.schema([(each.name, each.type) for each in opened.schema])
        if schema and (note := (opened.schema[0].metadata or {}).get(_NOTE)):
            noted = schema_from(base64.b64decode(note))
            schema = noted if _as_written(noted) == schema else schema  # another tool may have copied the note

        def tables() -> Iterator[Any]:
            return (pa.Table.from_batches([opened.read_stripe(stripe)]) for stripe in range(opened.nstripes))

        return StoredTable(schema, opened.nrows > 0, OrcOutput(compression=opened.compression), tables)


def _storable(kind: Any, column: str) -> Any:
    kind = plain(kind)
    inner = {name: _storable(each, column + name) for name, each in members(kind).items()}
    match family(kind):
        case "null" | "boolean":
            return kind
        case "integer":
            bits = kind.bit_width if pa.types.is_signed_integer(kind) else min(64, 2 * kind.bit_width)
            return pa.type_for_alias(f"int{bits}")
        case "floating":
            return kind if kind.bit_width == 64 else pa.float32()
        case "decimal" if kind.scale <= DECIMAL_DIGITS:
            precision = max(kind.precision - min(kind.scale, 0), kind.scale)
            return pa.decimal128(min(precision, DECIMAL_DIGITS), max(kind.scale, 0))
        case "string":
            return pa.string()
        case "binary":
            return pa.binary()
        case "date":
            return pa.date32()
        case "timestamp" | "zoned timestamp":  # ORC has later years too, but pyarrow could not read them back
            return pa.timestamp("ns", kind.tz and "UTC")
        case "list":
            return pa.list_(inner["[]"])
        case "struct" | "map":
            return with_members(kind, inner)
    raise ColumnError(column, f"holds {kind} values, which ORC has no type for. Make them strings or numbers")


def _as_written(schema: Any) -> Any:
    """ORC has no null type."""
    return rewritten_schema(schema.remove_metadata(), lambda kind: pa.string() if pa.types.is_null(kind) else kind)


class _OrcPart:
    def __init__(self, file: IO[bytes], schema: Any, compression: str) -> None:
        from pyarrow import orc

        self._schema = _as_written(schema)
        if schema.metadata or self._schema != schema:
            note = {_NOTE: base64.b64encode(schema_bytes(schema))}
            self._schema = self._schema.set(0, self._schema[0].with_metadata(note))
        self._writer = orc.ORCWriter(
            _LeftOpen(file),
            compression="uncompressed" if compression == "none" else compression,
            compression_strategy="compression" if compression == "lz4" else "speed",  # or lz4 would save nothing
            stripe_size=min(_MOST_STRIPE_BYTES, TASK_BUDGET.get() // 4),
            dictionary_key_size_threshold=0.8,  # as Hive and Spark have it
        )
        self._writer.write(self._schema.empty_table())  # the first table sets the file's schema

    def write(self, table: Any) -> None:
        self._writer.write(conform(table, self._schema))

    def close(self) -> None:
        self._writer.close()


class _LeftOpen:
    """pyarrow's writer closes its file, and it writes a footer when it is collected, even after a failure."""

    closed = False

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, data: bytes) -> int:
        return len(data) if self._file.closed else self._file.write(data)

    def close(self) -> None:
        self.closed = True
