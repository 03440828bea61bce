"""Writes rows or Arrow batches as Parquet part files.

A task sees only its own rows, so without a schema its files may differ from the others'. The driver evens them out.
"""

from __future__ import annotations

import io
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from flumec.runtime.arrow.from_rows import tables_of
from flumec.runtime.arrow.hive import by_folder
from flumec.runtime.arrow.parquet_reader import ParquetInput
from flumec.runtime.arrow.schemas import common_schema, concatenated, conform
from flumec.runtime.formats.base import CreateFile, FileFormat, FileWriter, RefusedRecordError
from flumec.runtime.lines import Split
from flumec.runtime.memory import TASK_BUDGET, is_arrow

SUFFIX = ".parquet"
CODECS = ("snappy", "zstd", "gzip", "brotli", "lz4", "none")
_MOST_OPEN_FILES = 64
_TABLE_OVERHEAD = 1 << 10
"""For each column. Small tables for many folders hold more in objects than in data."""


@dataclass(frozen=True)
class ParquetOutput(FileFormat):
    name = "parquet"
    batch_weight = 4 << 20
    schema: Any = None
    partition_by: tuple[str, ...] = ()
    compression: str = "snappy"

    @property
    def suffix(self) -> str:
        return SUFFIX

    def count(self, records: list[Any]) -> int:
        return sum(len(record) if is_arrow(record) else 1 for record in records)

    def empty_part(self) -> bytes:
        import pyarrow as pa

        # Other readers refuse a file with no column.
        schema, content = self.schema or pa.schema([("_empty", pa.null())]), io.BytesIO()
        open_writer(content, schema, self.compression).close()
        return content.getvalue()

    def read(self, split: Split) -> Iterator[list[Any]]:
        return ParquetInput().read(split)

    def writer(self, create: CreateFile) -> FileWriter:
        return _Writer(self, create)


def open_writer(file: IO[bytes], schema: Any, compression: str) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetWriter(file, schema, compression=compression, write_page_checksum=True)


def _require(names: tuple[str, ...], records: list[Any]) -> None:
    """Otherwise a row that lacks a key would pass or fail by the rows that happen to be near it."""
    for name in names:
        for record in records:
            if isinstance(record, dict) and name not in record:
                raise RefusedRecordError(f"the column {name!r} of partition_by= is missing from this row", record)


class _Writer:
    """Gathers a row group for each folder, and writes the largest when memory runs short."""

    def __init__(self, format: ParquetOutput, create: CreateFile) -> None:
        self._format, self._create = format, create
        self._waiting: dict[str, list[Any]] = defaultdict(list)
        self._weights: Counter[str] = Counter()
        self._open: dict[str, tuple[Any, IO[bytes]]] = {}
        self._empty: Any = None
        self._has_rows = False

    def write(self, records: list[Any]) -> None:
        names = self._format.partition_by
        if names and self._format.schema is None:
            _require(names, records)
        for table in tables_of(records, self._format.schema):
            if len(set(table.column_names)) < table.num_columns:
                raise ValueError(f"two columns have the same name: {', '.join(table.column_names)}")
            if not len(table):
                self._empty = table if table.num_columns else self._empty
                continue
            self._has_rows = True
            for folder, rows in by_folder(table, names) if names else [("", table.replace_schema_metadata())]:
                self._waiting[folder].append(rows)
                self._weights[folder] += rows.nbytes + _TABLE_OVERHEAD * rows.num_columns
            while self._weights.total() > TASK_BUDGET.get() // 4:
                self._store(max(self._weights, key=self._weights.__getitem__))

    def close(self) -> None:
        if self._empty is not None and not self._has_rows:
            self._waiting[""].append(self._empty)
        for folder in sorted({*self._waiting, *self._open}, key=lambda folder: (folder not in self._open, folder)):
            if folder in self._waiting:
                self._store(folder)
            self._close(folder)

    def _store(self, folder: str) -> None:
        tables = self._waiting.pop(folder)
        del self._weights[folder]
        table = concatenated(tables).replace_schema_metadata(tables[0].schema.metadata)
        if not table.num_columns:
            raise ValueError("Parquet cannot store rows that have no column, other than those of partition_by=")
        if folder in self._open:
            stored = self._open[folder][0].schema
            table = conform(table, common_schema([stored, table.schema]).with_metadata(stored.metadata or {}))
            if table.schema != stored:
                self._close(folder)
        if folder not in self._open:
            if len(self._open) >= _MOST_OPEN_FILES:
                self._close(next(iter(self._open)))
            file = self._create(folder)
            self._open[folder] = open_writer(file, table.schema, self._format.compression), file
        self._open[folder][0].write_table(table)

    def _close(self, folder: str) -> None:
        writer, file = self._open.pop(folder)
        writer.close()
        file.close()
