"""Opens Parquet files for the columnar reader."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from itertools import accumulate
from typing import IO, Any

from flumec.runtime.arrow import pa
from flumec.runtime.arrow.casts import conform
from flumec.runtime.arrow.columnar_input import ColumnarInput, ColumnFile, UnreadableFileError
from flumec.runtime.arrow.filters import Bounds
from flumec.runtime.arrow.footers import range_index, without_placeholders
from flumec.runtime.arrow.rows import values_of
from flumec.runtime.arrow.schemas import family, plain
from flumec.runtime.lines import Split
from flumec.runtime.records import dataclass

_BUFFER_BYTES = 1 << 20
"""Each column is read through a buffer of this size, so that a row group need not fit in memory."""


@dataclass(frozen=True)
class ParquetInput(ColumnarInput):
    name = "parquet"

    @property
    def has_footers(self) -> bool:  # type: ignore[override]
        """They do not tell how many rows of a group the reader's own filters keep."""
        return not self.filters.alternatives

    def open(self, stream: IO[bytes], split: Split) -> ColumnFile:
        return ParquetColumns(stream, self.dictionary, keeps_dictionaries=bool(self.need))


class ParquetColumns(ColumnFile):
    def __init__(self, stream: IO[bytes], dictionary: Collection[str], *, keeps_dictionaries: bool) -> None:
        """The strings in `dictionary` stay encoded, and with `keeps_dictionaries` all that repeat much."""
        import pyarrow.parquet as pq

        self.size = stream.seek(0, os.SEEK_END)
        # As nanoseconds, the default, Spark's INT96 timestamps would wrap outside the years 1677 to 2262.
        opened = partial(
            pq.ParquetFile,
            stream,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        try:
            self._file = opened()
        except (pa.ArrowException, OSError) as error:
            raise UnreadableFileError(_diagnosis(stream, self.size) or error) from None
        repetitive = _repetitive_columns(self._file.metadata) if keeps_dictionaries else set()
        asked = (each for each in self._file.schema_arrow if each.name in {*dictionary, *repetitive})
        if encoded := [each.name for each in asked if family(each.type) == "string"]:
            self._file = opened(metadata=self._file.metadata, read_dictionary=encoded)
        self._metadata, stored = self._file.metadata, self._file.schema_arrow
        sizes = (self._metadata.row_group(group).num_rows for group in range(self._metadata.num_row_groups))
        self.starts = [0, *accumulate(sizes)]
        self.schema = without_placeholders(stored)
        self._has_placeholders = self.schema != stored
        self._index = range_index(stored, self.starts[-1])
        if self._index:
            self.schema = self.schema.append(pa.field(self._index.name, pa.int64()))

    @cached_property
    def _leaves(self) -> dict[str, int]:
        """Return the number of each column that is not nested."""
        leaves = enumerate(self._file.schema)
        return {leaf.name: n for n, leaf in leaves if leaf.name == leaf.path and not leaf.max_repetition_level}

    def bounds(self, group: int, names: Collection[str]) -> dict[str, Bounds]:
        stored, bounds = self._metadata.row_group(group), {}
        for name in self._leaves.keys() & names:
            if (found := stored.column(self._leaves[name]).statistics) is not None:
                nulls = found.null_count if found.has_null_count else None
                least, most = _extremes(found, self.schema.field(name).type)
                bounds[name] = Bounds(least, most, nulls != 0, nulls == stored.num_rows)
        return bounds

    def stored_bytes(self, group: int, names: list[str]) -> int:
        chunks = map(self._metadata.row_group(group).column, range(self._metadata.num_columns))
        within = tuple(f"{name}." for name in names)
        return sum(each.total_compressed_size for each in chunks if f"{each.path_in_schema}.".startswith(within))

    def batches(self, group: int, rows: int, names: list[str]) -> Iterator[Any]:
        """Read without threads, as the runner already has a task on each core."""
        index = self._index if self._index and self._index.name in names else None
        stored = [name for name in names if not (index and name == index.name)]
        row = self.starts[group]
        for batch in self._file.iter_batches(rows, [group], stored, use_threads=False):
            if self._has_placeholders:
                (batch,) = conform(pa.Table.from_batches([batch]), without_placeholders(batch.schema)).to_batches()
            yield batch.append_column(index.name, index.values(row, len(batch))) if index else batch
            row += len(batch)


def _repetitive_columns(metadata: Any) -> set[str]:
    """Return the columns that take under two bytes a value in the first row group, and so have small dictionaries."""
    if not metadata.num_row_groups:
        return set()
    chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
    return {each.path_in_schema for each in chunks if each.total_uncompressed_size < 2 * each.num_values}


def _diagnosis(stream: IO[bytes], size: int) -> str | None:
    stream.seek(0)
    if stream.read(4) not in (b"PAR1", b"PARE"):
        return "it is not a Parquet file"
    stream.seek(size - 4)
    if size < 12 or stream.read(4) not in (b"PAR1", b"PARE"):
        return "the end of this Parquet file is missing. It is truncated, or still being written"
    return None


def _extremes(statistics: Any, kind: Any) -> list[Any]:
    """Return the least and the greatest value of a column chunk, as rows would have them, or None for each."""
    kind = plain(kind)
    if not statistics.has_min_max or pa.types.is_float16(kind):  # whose statistics come as bytes
        return [None, None]
    if getattr(kind, "unit", None) == "ns" or pa.types.is_duration(kind):
        return values_of(pa.array([statistics.min_raw, statistics.max_raw], pa.int64()).view(kind))
    return [statistics.min, statistics.max]
