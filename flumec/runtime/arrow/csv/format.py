"""Defines CSV as a format. Its reader yields Arrow batches, and its writer takes dicts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import field
from typing import Any

from flumec.runtime.arrow.csv.chunks import Cursor
from flumec.runtime.arrow.csv.header import read_header, warn_of_backslashes
from flumec.runtime.arrow.csv.options import CsvOptions
from flumec.runtime.arrow.csv.parsing import FirstBadRowError, Parser
from flumec.runtime.arrow.csv.syntax import ESCAPE_ADVICE, Syntax
from flumec.runtime.arrow.csv.writer import Encoder, SpreadsheetEncoder
from flumec.runtime.compression import suffix_of
from flumec.runtime.errors import TaskError, show_record
from flumec.runtime.formats.base import BadRecord, CreateFile, FileFormat, FileWriter
from flumec.runtime.formats.compressed import PartWriter, packed
from flumec.runtime.lines import Split
from flumec.runtime.records import dataclass
from flumec.runtime.signatures import NOT_TEXT

_SAMPLED_OF_STREAM = 1 << 20
_SAMPLED_BATCH_BYTES = 1 << 14


@dataclass(frozen=True)
class Csv(FileFormat):
    name = "csv"
    reads_batches = True
    has_header = True
    limits_files = True
    options: CsvOptions
    compression: str | None = None
    """This is the codec of what is written."""
    spreadsheet: bool = field(default=False, repr=False)

    @property
    def suffix(self) -> str:
        return (".tsv" if self.options.delimiter == "\t" else ".csv") + suffix_of(self.compression)

    def count(self, records: list[Any]) -> int:
        if records and type(records[0]) is dict:
            return len(records)
        return sum(getattr(record, "num_rows", 1) for record in records)

    def columns_in(self, records: list[Any]) -> list[str] | None:
        return None if type(records[0]) is BadRecord else list(records[0].schema.names)

    def read(self, split: Split) -> Iterator[list[Any]]:
        with split.open() as file:
            cursor = Cursor(file, split.path, self.options)
            if (cursor.is_stream and split.start) or not (header := read_header(cursor, self.options)):
                return
            if split.start > cursor.offset:
                cursor.seek(header.syntax, split.start)
            parser = Parser(header, self.options, cursor.encoding)
            for chunk in cursor.chunks(header.syntax, None if cursor.is_stream else split.end):
                try:
                    batch, bad = parser.parse(chunk, cursor.place, strict=not self.diverts)
                except FirstBadRowError as error:
                    raise _failure(error.bad, cursor, header.syntax) from None
                warn_of_backslashes(chunk, header.syntax, self.options, split.path)
                if batch.num_rows:
                    yield [batch, *bad]
                elif bad:
                    yield bad

    def sample(self, split: Split) -> tuple[list[Any], float]:
        """Where rows begin is only guessed here, so bad rows are left out."""
        with split.open() as file:
            cursor = Cursor(file, split.path, self.options)
            if not (header := read_header(cursor, self.options)):
                return [], split.end - split.start
            if not cursor.is_stream:
                cursor.seek(header.syntax, split.start, guess=True)
                end = split.end
            else:  # only its head can be read. A codec reads ahead, so a short head would stand for too many bytes
                end = _SAMPLED_OF_STREAM if split.start == 0 else cursor.offset + split.end - split.start
            parser, batches = Parser(header, self.options, cursor.encoding), []
            for chunk in cursor.chunks(header.syntax, end, _SAMPLED_BATCH_BYTES):
                with suppress(FirstBadRowError):
                    batch, _ = parser.parse(chunk, str, strict=not self.diverts)
                    batches.append(batch)
            return batches, file.tell() if cursor.is_stream and split.start == 0 else split.end - split.start

    def writer(self, create: CreateFile) -> FileWriter:
        encoder = self._encoder()
        return PartWriter(create, self.compression, encoder.encode, self.layout.max_file_bytes, encoder.header)

    def empty_part(self) -> bytes:
        return packed(self._encoder().header() if self.options.columns else b"", self.compression)

    def _encoder(self) -> Encoder:
        given, keys = self.options.columns, self.layout.partition_by
        columns = None if given is None else tuple(name for name in given if name not in keys)
        return (SpreadsheetEncoder if self.spreadsheet else Encoder)(self.options.delimiter or ",", columns)


def _failure(bad: BadRecord, cursor: Cursor, syntax: Syntax) -> TaskError:
    """An escaped quote that is taken to end its field may leave that row sound, and spoil only a later one."""
    problem = bad.error
    if syntax.doubles_quotes and not problem.endswith((ESCAPE_ADVICE, NOT_TEXT)) and cursor.has_met_escaped_quote():
        problem += f". {ESCAPE_ADVICE}"
    return TaskError(f"{bad.source}: {problem}\nline: {show_record(bad.record)}")
