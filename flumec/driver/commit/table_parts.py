"""The part files of a Parquet, ORC or Avro output get one schema, since most readers take the first file's for all."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

from flumec.driver.commit.places import is_part
from flumec.runtime.arrow import pa
from flumec.runtime.arrow.avro_writer import AvroOutput
from flumec.runtime.arrow.casts import demand_of
from flumec.runtime.arrow.footers import inferred_schema, lasting_metadata
from flumec.runtime.arrow.orc_writer import OrcOutput
from flumec.runtime.arrow.parquet_writer import ParquetOutput
from flumec.runtime.arrow.schemas import ColumnError, common_schema, filled_schema
from flumec.runtime.arrow.spool import Spool, write_within
from flumec.runtime.arrow.table_output import StoredTable, TableOutput
from flumec.runtime.errors import UsageError
from flumec.runtime.records import dataclass
from flumec.runtime.watched_file import watched
from flumec.storage.base import Entry, FileSystem

_FORMATS = {format.suffix: format for format in (ParquetOutput(), OrcOutput(), AvroOutput())}


@dataclass(frozen=True)
class _Part:
    path: str
    schema: Any
    has_rows: bool
    format: TableOutput


class TableParts:
    """Its methods take the output's files, and the folder in which new ones are staged."""

    def __init__(self, system: FileSystem, suffix: str, max_file_bytes: int | None) -> None:
        self._system, self._format, self._limit = system, _FORMATS[suffix], max_file_bytes

    def has_rows(self, entry: Entry) -> bool:
        return self._part(entry).has_rows

    def filler_like(self, entry: Entry) -> bytes:
        """Return a file with this one's columns and no rows."""
        part = self._part(entry)
        return part.format.part_without_rows(part.schema)

    def widens(self, staged: str, earlier: Iterable[Entry]) -> bool:
        """Tell whether one run that wrote both the earlier and the staged rows would have given them another schema."""
        parts = [part for part in (*map(self._part, earlier), *self._staged(staged)) if part.has_rows]
        try:
            return bool(parts and self._schema_for(parts, are_final=False) != parts[0].schema)
        except ColumnError as error:
            raise UsageError(str(error)) from None

    def even_out(self, staged: str, *, fitting: Iterable[Entry]) -> None:
        """Rewrite the staged files that differ. The existing ones in `fitting` never change, so they set the schema."""
        parts = self._staged(staged)
        earlier = [part for part in map(self._part, fitting) if part.has_rows]
        kept = [part for part in parts if part.has_rows] or ([] if earlier else parts[:1])
        for part in parts:
            if not part.has_rows and part not in kept[:1]:
                self._system.delete(part.path)
        if not kept:
            return
        try:
            schema = self._schema_for(earlier or kept, are_final=bool(earlier))
            model = next((part for part in earlier or kept if part.schema == schema), None)
            definition = model.format.definition if model else None
            for part in kept:
                if part.schema != schema or part.format.definition != definition:
                    self._rewrite(part, schema.with_metadata(lasting_metadata(part.schema)), definition)
        except ColumnError as error:
            cure = "To change its columns, write all of it again with schema="
            problem = f"the new rows do not fit those that it has: {error}. {cure}" if earlier else str(error)
            raise UsageError(problem) from None

    def _part(self, entry: Entry) -> _Part:
        with self._opened(entry.path) as stored:
            return _Part(entry.path, stored.schema, stored.has_rows, stored.format)

    def _staged(self, folder: str) -> list[_Part]:
        return [self._part(entry) for entry in self._system.walk(folder) if is_part(entry.path)]

    @contextmanager
    def _opened(self, path: str) -> Iterator[StoredTable]:
        with self._system.open(path) as file, watched(file) as stream:
            name, title = os.path.basename(path), self._format.title
            try:
                stored = self._format.stored(stream)
            except (pa.ArrowException, OSError):
                raise UsageError(f"it holds {name}, which is not {title}") from None
            except ValueError as error:
                raise UsageError(f"it holds {name}, and no files can be added to that: {error}") from None
            yield stored

    def _tables(self, parts: list[_Part]) -> Iterator[Any]:
        for part in parts:
            with self._opened(part.path) as stored:
                yield from stored.tables()

    def _schema_for(self, parts: list[_Part], *, are_final: bool) -> Any:
        """Return the schema that one task with the rows of all `parts` would have stored."""
        schemas = [part.schema for part in parts]
        common = common_schema(
            schemas if are_final else map(inferred_schema, schemas), demand_of(lambda: self._tables(parts))
        )
        for schema in schemas:
            common = filled_schema(common, schema)
        return parts[0].format.storable(common)

    def _rewrite(self, part: _Part, schema: Any, definition: str | None) -> None:
        """Wider types may take a file past its limit. Then it becomes several, whose names keep their order."""
        format = replace(part.format, definition=definition)
        with tempfile.TemporaryDirectory(prefix="flumec-") as folder:
            copies: list[str] = []

            def create() -> IO[bytes]:
                copies.append(f"{folder}/{len(copies)}")
                return open(copies[-1], "wb")

            def write(file: IO[bytes], tables: Iterable[Any]) -> None:
                format.write_part(file, schema, tables)

            if self._limit:
                write_within(self._limit, list(map(Spool().add, self._tables([part]))), write, create)
            else:
                with create() as file:
                    write(file, self._tables([part]))
            stem = part.path.removesuffix(format.suffix)
            names = [f"{stem}-{n:05d}{format.suffix}" for n in range(len(copies))] if copies[1:] else [part.path]
            self._system.delete(part.path)
            self._system.upload(list(zip(copies, names, strict=True)))
