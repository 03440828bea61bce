"""Writes rows or Arrow batches as the part files of a format with typed columns: Parquet, ORC or Avro.

A task sees only its own rows, so without a schema its files may differ from the others'. The driver evens them out.
"""

from __future__ import annotations

import io
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import field
from functools import partial
from typing import IO, Any, ClassVar, NamedTuple, Protocol, cast

from flumec.runtime.arrow import pa
from flumec.runtime.arrow.casts import concatenated, demand_of
from flumec.runtime.arrow.footers import noting_inferred
from flumec.runtime.arrow.from_rows import tables_of
from flumec.runtime.arrow.hive import Partition, by_partition
from flumec.runtime.arrow.schemas import PLACEHOLDER, ColumnError, common_schema, filled_schema, schema_from
from flumec.runtime.arrow.spool import Spool, SpooledTable, write_within
from flumec.runtime.formats.base import Columns, CreateFile, FileFormat, FileWriter, RefusedRecordError
from flumec.runtime.memory import TASK_BUDGET, is_arrow
from flumec.runtime.plain import as_row
from flumec.runtime.records import dataclass

_MOST_OPEN_FILES = 64
_TABLE_OVERHEAD = 1 << 10
"""Each column adds this. Small tables for many folders hold more in objects than in data."""


class TablePart(Protocol):
    """This is one file that is being written."""

    def write(self, table: Any) -> None:
        """Give the table the file's types, or raise `ColumnError` if that would change a value."""

    def close(self) -> None:
        """Finish the file, and leave it open."""


class StoredTable(NamedTuple):
    """This is what an open file of any writer holds."""

    schema: Any
    has_rows: bool
    format: TableOutput
    """It writes files with the same codec and definition."""
    tables: Callable[[], Iterator[Any]]


@dataclass(frozen=True)
class TableOutput(FileFormat):
    batch_weight = 4 << 20
    takes_batches = True
    writes_partitions = True
    limits_files = True
    title = ""
    """Messages call one of its files this."""
    codecs: ClassVar[tuple[str, ...]] = ()
    holds_rows = False
    """An open part keeps many rows in memory, so a task has only one open at a time."""
    schema: Any = None
    partition_by: tuple[str, ...] = ()
    compression: str = "snappy"
    preferred: bytes | None = field(default=None, repr=False)
    """Without `schema`, the columns of rows get the types of this one where their values fit."""
    has_preferred_rows: bool = field(default=False, repr=False)
    """The rows are known to have just the preferred columns, so an output with no rows has those too."""
    definition: str | None = field(default=None, repr=False)
    """This is a file's schema in the format's own language, where that says more than Arrow's."""

    def storable(self, schema: Any) -> Any:
        """Return the types that the format has for these, or raise `ColumnError` if it has none."""
        return schema

    def open_part(self, file: IO[bytes], schema: Any) -> TablePart:
        """`schema` is storable."""
        raise NotImplementedError

    def stored(self, file: IO[bytes]) -> StoredTable:
        """Raise `ValueError` for a file that is not of this format."""
        raise NotImplementedError

    def write_part(self, file: IO[bytes], schema: Any, tables: Iterable[Any]) -> None:
        with closing(self.open_part(file, schema)) as part:
            for table in tables:
                part.write(table)

    def count(self, records: list[Any]) -> int:
        return sum(len(record) if is_arrow(record) else 1 for record in records)

    def empty_part(self) -> bytes:
        known = schema_from(self.preferred) if self.has_preferred_rows else self.schema
        with suppress(ColumnError):  # if any row has such a column, its task will say so
            if known:
                return self.part_without_rows(self.storable(known))
        return self.part_without_rows(pa.schema([(PLACEHOLDER, pa.null())]))

    def part_without_rows(self, schema: Any) -> bytes:
        self.write_part(content := io.BytesIO(), schema, [])
        return content.getvalue()

    def batch_of(self, rows: Columns) -> Any:
        from flumec.runtime.vector.to_arrow import to_table
        from flumec.runtime.vector.values import Vector

        try:
            table = to_table(cast(Vector, rows), self.schema, schema_from(self.preferred))
        except Exception:  # as rows, they are either written or refused with the record named
            return None
        return table if set(self.partition_by) <= set(table.column_names) else None

    def writer(self, create: CreateFile) -> FileWriter:
        return _TableWriter(self, create)


def _require(names: tuple[str, ...], records: list[Any]) -> None:
    """Refuse a row that lacks a key, which would otherwise pass or fail by the rows that happen to be near it."""
    for record in records:
        row = names if is_arrow(record) else as_row(record)
        for name in names:
            if name not in row:
                raise RefusedRecordError(f"the column {name!r} of partition_by= is missing from this row", record)


class _TableWriter:
    """This gathers a row group for each partition, and stores the largest when memory runs short."""

    def __init__(self, format: TableOutput, create: CreateFile) -> None:
        self._format = format
        self._preferred = schema_from(format.preferred)
        needs_all_rows = format.layout.shards or format.layout.max_file_bytes
        is_spooled = needs_all_rows or (format.holds_rows and format.partition_by)
        self._files = (_SpooledFiles if is_spooled else _OpenFiles)(format, create)
        self._waiting: dict[Partition, list[Any]] = defaultdict(list)
        self._weights: Counter[Partition] = Counter()
        self._empty: Any = None
        self._has_rows = False

    def write(self, records: list[Any]) -> None:
        names = self._format.partition_by
        if names and self._format.schema is None:
            _require(names, records)
        for table in tables_of(records, self._format.schema, self._preferred):
            if len(set(table.column_names)) < table.num_columns:
                raise ValueError(f"two columns have the same name: {', '.join(table.column_names)}")
            if not len(table):
                self._empty = table if table.num_columns else self._empty
                continue
            self._has_rows = True
            parts = by_partition(table, names) if names else [(Partition(), table.replace_schema_metadata())]
            for partition, rows in parts:
                self._waiting[partition].append(rows)
                self._weights[partition] += rows.nbytes + _TABLE_OVERHEAD * rows.num_columns
            while self._weights.total() > TASK_BUDGET.get() // 4:
                largest = max(self._weights, key=self._weights.__getitem__)
                self._files.add(largest, self._taken(largest))

    def close(self) -> None:
        if self._empty is not None and not self._has_rows:
            self._waiting[Partition()].append(self._empty)
        begun = self._files.begun()
        for partition in sorted({*self._waiting, *begun}, key=lambda each: (each not in begun, each)):
            self._files.finish(partition, self._taken(partition) if partition in self._waiting else None)

    def _taken(self, partition: Partition) -> Any:
        tables = self._waiting.pop(partition)
        del self._weights[partition]
        table = concatenated(tables).replace_schema_metadata(tables[0].schema.metadata)
        if not table.num_columns:
            problem = "cannot store rows that have no column, other than those of partition_by="
            raise ValueError(f"{self._format.title} {problem}")
        return table


def _file_schema(format: TableOutput, inferred: Any, metadata: Any) -> Any:
    """Columns that are all null get their preferred types."""
    schema = format.storable(filled_schema(inferred, schema_from(format.preferred)))
    return noting_inferred(schema.with_metadata(metadata or {}), format.storable(inferred))


@dataclass(frozen=True)
class _OpenFile:
    file: IO[bytes]
    part: TablePart
    inferred: Any
    """Its values have this schema."""


class _OpenFiles:
    """Tables go straight to their files. A partition gets another file when its schema widens."""

    def __init__(self, format: TableOutput, create: CreateFile) -> None:
        self._format, self._create = format, create
        self._open: dict[Partition, _OpenFile] = {}

    def begun(self) -> set[Partition]:
        return set(self._open)

    def add(self, partition: Partition, table: Any) -> None:
        inferred = table.schema
        if partition in self._open:
            inferred = common_schema([self._open[partition].inferred, inferred], demand_of(lambda: [table]))
            if inferred != self._open[partition].inferred:
                self.finish(partition)
        if partition not in self._open:
            if len(self._open) >= _MOST_OPEN_FILES:
                self.finish(next(iter(self._open)))
            schema = _file_schema(self._format, inferred, table.schema.metadata)
            file = self._create(partition.folder)
            self._open[partition] = _OpenFile(file, self._format.open_part(file, schema), inferred)
        self._open[partition].part.write(table)

    def finish(self, partition: Partition, last: Any = None) -> None:
        if last is not None:
            self.add(partition, last)
        finished = self._open.pop(partition)
        finished.part.close()
        finished.file.close()


class _SpooledFiles:
    """Tables wait on the local disk, so that a partition gets one file, or as many as `max_file_bytes` asks for."""

    def __init__(self, format: TableOutput, create: CreateFile) -> None:
        self._format, self._create = format, create
        self._spool = Spool()
        self._tables: dict[Partition, list[SpooledTable]] = defaultdict(list)

    def begun(self) -> set[Partition]:
        return set(self._tables)

    def add(self, partition: Partition, table: Any) -> None:
        self._tables[partition].append(self._spool.add(table))

    def finish(self, partition: Partition, last: Any = None) -> None:
        held = self._tables.pop(partition, []) + ([] if last is None else [SpooledTable.in_memory(last)])

        def tables() -> Iterator[Any]:
            return (each.load() for each in held)

        inferred = common_schema([each.schema for each in held], demand_of(tables))
        schema = _file_schema(self._format, inferred, held[0].schema.metadata)

        def write(file: IO[bytes], rows: Iterable[Any]) -> None:
            self._format.write_part(file, schema, rows)

        if limit := self._format.layout.max_file_bytes:
            write_within(limit, held, write, partial(self._create, partition.folder))
        else:
            with self._create(partition.folder) as file:
                write(file, tables())
