"""Reads Parquet files as Arrow batches, a row group to a split."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import IO, Any

from flumec.runtime.arrow.filters import Bounds, Filters
from flumec.runtime.arrow.hive import folder_texts, folder_values
from flumec.runtime.arrow.schemas import ColumnError, family
from flumec.runtime.errors import TaskError
from flumec.runtime.formats.base import FileFormat
from flumec.runtime.lines import Split
from flumec.runtime.memory import TASK_BUDGET

_MOST_ROWS = 1 << 16
_PROBED_ROWS = 128
_SAMPLED_ROWS = 1024
_BUFFER_BYTES = 1 << 20
"""For each column, so that a row group need not fit in memory."""


@dataclass(frozen=True)
class ParquetInput(FileFormat):
    name = "parquet"
    columns: tuple[str, ...] | None = None
    filters: Filters = field(default_factory=Filters)
    partition_types: tuple[tuple[str, Any], ...] = ()
    dictionary: tuple[str, ...] = ()
    roots: tuple[str, ...] = field(default=(), repr=False)

    def count(self, records: list[Any]) -> int:
        return sum(map(len, records))

    def read(self, split: Split) -> Iterator[list[Any]]:
        with self._opened(split) as file:
            groups = [group for group in file.groups_in(split) if file.may_match(group)]
            for batch in file.batches(groups, file.batch_rows(groups[0])) if groups else ():
                yield [file.finished(batch)]
            if not groups and split.start == 0:  # so that an empty output still gets its columns
                yield [file.empty()]

    def sample(self, split: Split) -> tuple[list[Any], float]:
        with self._opened(split) as file:
            total = file.starts[-1]
            if not total:
                return [], split.end - split.start
            row = split.start * total // file.size
            group = next(index for index, end in enumerate(file.starts[1:]) if row < end)
            if not file.may_match(group):
                return [], _SAMPLED_ROWS * file.size / total
            # A row is only reached by decoding those before it, so the sample stays near the start of a large group.
            rows = file.batch_rows(group)
            skip, wanted = (row - file.starts[group]) % rows, max(1, (split.end - split.start) * total // file.size)
            batch = next(file.batches([group], min(rows, skip + min(wanted, _SAMPLED_ROWS)))).slice(skip)
            return [file.finished(batch)], len(batch) * file.size / total

    @contextmanager
    def _opened(self, split: Split) -> Iterator[_File]:
        import pyarrow as pa

        with split.open() as stream:
            try:
                yield _File(self, split.path, stream)
            except ConnectionError:  # another attempt may succeed
                raise
            except ColumnError as error:
                raise TaskError(f"cannot read {split.path}: {error}") from None
            except (pa.ArrowException, OSError) as error:
                raise TaskError(f"cannot read {split.path}: {_diagnosis(stream, error)}") from None


def _diagnosis(stream: IO[bytes], error: Exception) -> str:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if stream.read(4) not in (b"PAR1", b"PARE"):
        return "it is not a Parquet file"
    stream.seek(size - 4)
    if size < 12 or stream.read(4) not in (b"PAR1", b"PARE"):
        return "the end of this Parquet file is missing. It is truncated, or still being written"
    return " ".join(str(error).split())


class _File:
    def __init__(self, format: ParquetInput, path: str, stream: IO[bytes]) -> None:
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
        self._file = opened()
        asked = (each for each in self._file.schema_arrow if each.name in format.dictionary)
        if encoded := [each.name for each in asked if family(each.type) == "string"]:
            self._file = opened(metadata=self._file.metadata, read_dictionary=encoded)
        self._metadata, self._schema, self._filters = self._file.metadata, self._file.schema_arrow, format.filters
        sizes = (self._metadata.row_group(group).num_rows for group in range(self._metadata.num_row_groups))
        self.starts = [0, *accumulate(sizes)]
        """The first row of each group, and the number of rows."""
        constants = folder_values(folder_texts(path, format.roots), self._schema, dict(format.partition_types))
        names = [*self._schema.names, *constants]
        self._wanted = names if format.columns is None else list(format.columns)
        needed = dict.fromkeys([*self._wanted, *(condition.column for condition in self._filters.conditions)])
        self._stored = [name for name in needed if name in self._schema.names]
        self._constants = {name: value for name, value in constants.items() if name in needed}
        leaves = enumerate(self._file.schema) if self._filters.conditions else ()
        self._leaves = {leaf.name: index for index, leaf in leaves if leaf.name == leaf.path}
        for name in needed if self.starts[-1] else ():
            if names.count(name) != 1:
                problem = "occurs twice" if name in names else f"is missing. The file has {', '.join(names)}"
                raise ColumnError(name, problem)
        for condition in self._filters.conditions if self.starts[-1] else ():
            if condition.column in constants:
                condition.check(constants[condition.column].type, ". Give its type in partition_types=")
            else:
                condition.check(self._schema.field(condition.column).type, "")

    def groups_in(self, split: Split) -> Iterator[int]:
        """A group's place is reckoned from its rows, as some writers store wrong offsets."""
        for group, (first, end) in enumerate(zip(self.starts, self.starts[1:], strict=False)):
            if first < end and split.start <= (first + end) * self.size // (2 * self.starts[-1]) < split.end:
                yield group

    def may_match(self, group: int) -> bool:
        known = {name: scalar.as_py() for name, scalar in self._constants.items()}
        bounds = {name: Bounds(value, value, value is None, value is None) for name, value in known.items()}
        stored = self._metadata.row_group(group)
        with suppress(TypeError, ValueError, ArithmeticError):  # bounds that Python cannot hold or compare
            for name in self._leaves.keys() & {condition.column for condition in self._filters.conditions}:
                if (found := stored.column(self._leaves[name]).statistics) is not None:
                    nulls = found.null_count if found.has_null_count else None
                    least, most = (found.min, found.max) if found.has_min_max else (None, None)
                    bounds[name] = Bounds(least, most, nulls != 0, nulls == stored.num_rows)
            return not self._filters.exclude(bounds)
        return True

    def batch_rows(self, group: int) -> int:
        """From a few decoded rows, since the sizes in the footer say little about a dictionary's long strings."""
        probe = next(self.batches([group], _PROBED_ROWS))
        weight = sum(getattr(column, "indices", column).nbytes for column in probe.columns)  # a dictionary is shared
        return max(1, min(_MOST_ROWS, TASK_BUDGET.get() // 32 * len(probe) // (int(weight) + 1)))

    def batches(self, groups: list[int], rows: int) -> Iterator[Any]:
        """Without threads, as the runner already has a task on each core."""
        for group in groups:
            yield from self._file.iter_batches(rows, [group], self._stored, use_threads=False)

    def finished(self, batch: Any) -> Any:
        return self._filters.apply(self._with_constants(batch)).select(self._wanted)

    def empty(self) -> Any:
        import pyarrow as pa

        batch = self._with_constants(pa.RecordBatch.from_pylist([], self._schema))
        return batch.select([name for name in self._wanted if name in batch.schema.names])

    def _with_constants(self, batch: Any) -> Any:
        import pyarrow as pa

        for name, value in self._constants.items():
            batch = batch.append_column(name, pa.repeat(value, len(batch)))
        return batch.replace_schema_metadata()
