"""Opens ORC files for the columnar reader."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from datetime import date
from itertools import accumulate
from typing import IO, Any

from flumec.runtime.arrow import pa, pc
from flumec.runtime.arrow.columnar_input import ColumnarInput, ColumnFile, UnreadableFileError
from flumec.runtime.arrow.filters import Bounds
from flumec.runtime.arrow.nesting import put_together, taken_apart
from flumec.runtime.arrow.orc_tail import FIRST_GREGORIAN_DAY, OrcTail
from flumec.runtime.arrow.schemas import members
from flumec.runtime.arrow.table_columns import ICEBERG_ID
from flumec.runtime.lines import Split
from flumec.runtime.records import dataclass

_MAGIC = b"ORC"
_ACID_COLUMNS = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"]
_ACID_FOLDER = re.compile(r"(base_\d{7}|(delete_)?delta_\d{7,}_\d{7,}(_\d{4})?)(_v\d+)?")
"""The files of an insert-only table have plain columns, so only these folders show it."""
_EPOCH = date(1970, 1, 1).toordinal()


@dataclass(frozen=True)
class OrcInput(ColumnarInput):
    name = "orc"

    def open(self, stream: IO[bytes], split: Split) -> ColumnFile:
        if not any(map(_ACID_FOLDER.fullmatch, split.path.split("/")[:-1])):
            file = OrcColumns(stream)
            if file.schema.names != _ACID_COLUMNS:
                return file
        raise UnreadableFileError(
            "it belongs to a Hive ACID table, and only Hive's metastore knows which of its rows are live. "
            "Copy the table to one that is not transactional"
        )


class OrcColumns(ColumnFile):
    def __init__(self, stream: IO[bytes]) -> None:
        from pyarrow import orc

        self.size = stream.seek(0, os.SEEK_END)
        try:
            self._file = orc.ORCFile(stream)
        except (pa.ArrowException, OSError) as error:
            raise UnreadableFileError(_diagnosis(stream, self.size) or error) from None
        self._tail = OrcTail(self._file, stream, self.size)
        if self._tail.is_encrypted:  # Arrow would give the masks in place of the values
            raise UnreadableFileError("it uses ORC's column encryption, which flumec does not read")
        try:
            self.schema = self._file.schema
        except pa.ArrowNotImplementedError:
            raise UnreadableFileError("it holds bare values, and pyarrow reads only ORC files of rows") from None
        self.starts = [0, *accumulate(self._tail.stripe_rows)]
        # Iceberg stores Gregorian days, and leaves the file's calendar at Java's default.
        is_icebergs = any(ICEBERG_ID in (each.metadata or {}) for each in self.schema)
        self._has_julian_dates = self._tail.says_julian and not is_icebergs

    def bounds(self, group: int, names: Collection[str]) -> dict[str, Bounds]:
        places = {name: place for place, name in enumerate(self.schema.names) if name in names}
        return {name: found for name, place in places.items() if (found := self._tail.bounds(group, place))}

    def batches(self, group: int, rows: int, names: list[str]) -> Iterator[Any]:
        if not names:
            count = self._tail.stripe_rows[group]
            for start in range(0, count, rows):
                yield pa.record_batch({"": pa.nulls(min(rows, count - start))}).select([])
            return
        for batch in self._decoded(group, rows, names):
            batch = batch.select(names)
            if self._has_julian_dates and any(map(_has_dates, batch.schema.types)):
                batch = pa.RecordBatch.from_arrays(list(map(_in_gregorian, batch.columns)), schema=batch.schema)
            yield batch

    def _decoded(self, stripe: int, rows: int, names: list[str]) -> Iterator[Any]:
        asked = None if any("." in name for name in names) else names  # ORC takes a dot for a step into a struct
        if hasattr(self._file, "iter_batches"):
            yield from self._file.iter_batches(rows, [stripe], asked)
        else:  # older versions of pyarrow only decode whole stripes
            whole = self._file.read_stripe(stripe, asked)
            yield from (whole.slice(start, rows) for start in range(0, len(whole), rows))


def _diagnosis(stream: IO[bytes], size: int) -> str | None:
    stream.seek(0)
    if stream.read(len(_MAGIC)) != _MAGIC:
        return "it is not an ORC file"
    stream.seek(max(0, size - len(_MAGIC) - 1))
    if size <= len(_MAGIC) + 1 or stream.read(len(_MAGIC)) != _MAGIC:
        return "the end of this ORC file is missing. It is truncated, or still being written"
    return None


def _has_dates(kind: Any) -> bool:
    return pa.types.is_date(kind) or any(map(_has_dates, members(kind).values()))


def _in_gregorian(array: Any) -> Any:
    """Return the dates that Hive or Spark was given. They count the days before October 1582 by the Julian calendar."""
    if not _has_dates(array.type):
        return array
    if not pa.types.is_date(array.type):
        lengths, inner = taken_apart(array)
        return put_together(lengths, list(map(_in_gregorian, inner)), array.type)
    days = array.view(pa.int32())
    is_julian = pc.fill_null(pc.less(days, FIRST_GREGORIAN_DAY), False)
    if not is_julian.true_count:
        return array
    moved = pa.array(map(_same_date, days.filter(is_julian).to_pylist()), pa.int32())
    return pc.replace_with_mask(days, is_julian, moved).view(array.type)


def _same_date(julian_days: int) -> int:
    """The calendars agree from March 200, and part by a day in each March of a century that 400 does not divide."""
    since_march_of_year_0 = julian_days + _EPOCH + 307
    centuries = since_march_of_year_0 // 36525
    return julian_days - (centuries - centuries // 4 - 2)
