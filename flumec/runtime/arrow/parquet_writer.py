"""Writes Parquet part files."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import IO, Any

from flumec.runtime.arrow import pa
from flumec.runtime.arrow.casts import conform
from flumec.runtime.arrow.footers import with_placeholders, without_placeholders
from flumec.runtime.arrow.parquet_reader import ParquetInput
from flumec.runtime.arrow.schemas import plain, rewritten_schema, schema_bytes
from flumec.runtime.arrow.table_output import StoredTable, TableOutput, TablePart
from flumec.runtime.lines import Split
from flumec.runtime.records import dataclass


@dataclass(frozen=True)
class ParquetOutput(TableOutput):
    name = "parquet"
    title = "a Parquet file"
    codecs = ("snappy", "zstd", "gzip", "brotli", "lz4", "none")

    @property
    def suffix(self) -> str:
        return ".parquet"

    def read(self, split: Split) -> Iterator[list[Any]]:
        return ParquetInput().read(split)

    def open_part(self, file: IO[bytes], schema: Any) -> TablePart:
        return _ParquetPart(open_writer(file, with_placeholders(schema), self.compression))

    def stored(self, file: IO[bytes]) -> StoredTable:
        import pyarrow.parquet as pq

        opened = pq.ParquetFile(file, pre_buffer=False)
        rows, groups = opened.metadata.num_rows, range(opened.num_row_groups)
        codec = opened.metadata.row_group(0).column(0).compression if rows and opened.schema.names else "NONE"
        return StoredTable(
            without_placeholders(opened.schema_arrow),
            rows > 0,
            ParquetOutput(compression=codec.replace("UNCOMPRESSED", "NONE")),
            lambda: (opened.read_row_group(group, use_threads=False) for group in groups),
        )


class _ParquetPart:
    def __init__(self, writer: Any) -> None:
        self._writer = writer

    def write(self, table: Any) -> None:
        self._writer.write_table(conform(table, self._writer.schema))

    def close(self) -> None:
        self._writer.close()


def open_writer(file: IO[bytes], schema: Any, compression: str) -> Any:
    """Tables must conform to the writer's own `schema`, and are read back with this one."""
    import pyarrow.parquet as pq

    # pyarrow cannot write many views inside a struct. They are stored as plain strings are, so only the footer differs.
    written = rewritten_schema(schema, _without_views)
    writer = pq.ParquetWriter(file, written, compression=compression, write_page_checksum=True)
    if written != schema:
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(schema_bytes(schema))})
    return writer


def _without_views(kind: Any) -> Any:
    return plain(kind) if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind) else kind
