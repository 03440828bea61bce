"""The files of a CSV output get one header, since Spark and Hive take every file's columns by their places."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterable

from flumec.runtime.arrow.csv.chunks import Cursor
from flumec.runtime.arrow.csv.format import Csv
from flumec.runtime.arrow.csv.header import read_header
from flumec.runtime.arrow.csv.options import CsvOptions
from flumec.runtime.arrow.csv.writer import Encoder
from flumec.runtime.arrow.rows import rows_of
from flumec.runtime.compression import codec_of, packing, text_pieces
from flumec.runtime.decoding import BOM
from flumec.runtime.errors import TaskError, UsageError
from flumec.runtime.formats.compressed import packed
from flumec.runtime.lines import OpenSplit
from flumec.runtime.records import dataclass
from flumec.storage.base import Entry, FileSystem


@dataclass(frozen=True)
class CsvParts:
    system: FileSystem
    delimiter: str

    def align(self, earlier: Iterable[Entry], staged: list[Entry]) -> None:
        """As in a single task, the first row sets the order of the columns, and a row with other keys is refused."""
        columns = next(filter(None, map(self._columns, earlier)), None)
        for entry in staged:
            found = self._columns(entry) or columns
            columns = columns or found
            if set(found or ()) != set(columns or ()):
                raise UsageError(
                    f"the new rows have the keys {found}, and the earlier rows have {columns}. "
                    "Pass columns=[...] with all of them, and those that a row lacks are left empty"
                )
            if columns and found != columns:
                self._reorder(entry, columns)

    def filler_like(self, entry: Entry) -> bytes:
        """Return a file that has this one's header and no rows."""
        columns = self._columns(entry)
        return packed(self._top(entry, columns) if columns else b"", codec_of(entry.path))

    @property
    def _options(self) -> CsvOptions:
        return CsvOptions(delimiter=self.delimiter, trim=False, max_row_bytes=sys.maxsize)

    def _columns(self, entry: Entry) -> list[str] | None:
        try:
            with self.system.open(entry.path) as file:
                header = read_header(Cursor(file, entry.path, self._options), self._options)
        except TaskError as error:
            raise UsageError(f"its files must each begin with a header. {error}") from None
        return list(header.places) if header else None

    def _top(self, entry: Entry, columns: list[str]) -> bytes:
        """A file for a spreadsheet keeps its BOM."""
        with self.system.open(entry.path) as file:
            has_bom = next(text_pieces(entry.path, file, len(BOM)), b"") == BOM
        return BOM * has_bom + Encoder(self.delimiter, tuple(columns)).header()

    def _reorder(self, entry: Entry, columns: list[str]) -> None:
        encoder, format = Encoder(self.delimiter, tuple(columns)), Csv(self._options)
        with tempfile.TemporaryDirectory(prefix="flumec-") as folder, open(f"{folder}/part", "wb") as file:
            with self.system.open(entry.path) as source, packing(file, codec_of(entry.path)) as copy:
                copy.write(self._top(entry, columns))
                for batches in format.read(OpenSplit(entry.path, 0, entry.size, file=source)):
                    copy.write(encoder.encode([row for batch in batches for row in rows_of(batch)]))
            self.system.delete(entry.path)
            self.system.upload([(file.name, entry.path)])
