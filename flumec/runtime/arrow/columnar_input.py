"""Reads files that store columns in groups of rows, as Arrow batches. A format only has to open its files."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from itertools import product
from typing import IO, Any, NamedTuple

from flumec.runtime.arrow import pa
from flumec.runtime.arrow.filters import Bounds, Filters
from flumec.runtime.arrow.hive import folder_values
from flumec.runtime.arrow.predicates import Predicate
from flumec.runtime.arrow.schemas import ColumnError, schema_from
from flumec.runtime.errors import TaskError
from flumec.runtime.expressions.needs import Need
from flumec.runtime.formats.base import FileFormat
from flumec.runtime.lines import Split
from flumec.runtime.memory import TASK_BUDGET
from flumec.runtime.partitions import folder_texts
from flumec.runtime.records import dataclass
from flumec.runtime.watched_file import watched

_MOST_ROWS = 1 << 16
_PROBED_ROWS = 128
_SAMPLED_ROWS = 1024


class UnreadableFileError(Exception):
    """The message says what is wrong with a file. The reader adds the file's name."""


class ColumnFile:
    """This is an open file. Its groups are Parquet's row groups, or ORC's stripes."""

    size: int
    schema: Any
    """It has the columns of the rows in their order, but for those that only the file's folders give."""
    starts: list[int]
    """This has the first row of each group, and the number of rows."""

    def bounds(self, group: int, names: Collection[str]) -> dict[str, Bounds]:
        """Return what the statistics tell of these columns. Those of which they tell nothing are left out."""
        raise NotImplementedError

    def batches(self, group: int, rows: int, names: list[str]) -> Iterator[Any]:
        """Yield these columns of every row of a group, in order, and up to `rows` at a time."""
        raise NotImplementedError

    def stored_bytes(self, group: int, names: list[str]) -> int:
        """Return what these columns of a group take in the file."""
        raise NotImplementedError

    def live(self, batch: Any, first_row: int) -> Any:
        """Return a batch without the rows that have been deleted since the file was written."""
        return batch


class FileColumns(NamedTuple):
    schema: Any
    from_folders: frozenset[str]


@dataclass(frozen=True)
class ColumnarInput(FileFormat):
    reads_batches = True
    columns: tuple[str, ...] | None = None
    filters: Filters = field(default_factory=Filters)
    partition_types: tuple[tuple[str, Any], ...] = ()
    dictionary: tuple[str, ...] = ()
    roots: tuple[str, ...] = field(default=(), repr=False)
    known: bytes | None = field(default=None, repr=False)
    """This is the schema of all the files together. A column that a file lacks is null in that file's rows."""
    need: Need | None = field(default=None, repr=False)
    """It is set if the batches only ever become rows, of which the program reads this much."""
    predicate: Predicate | None = field(default=None, repr=False)
    folder_keys: tuple[str, ...] = field(default=(), repr=False)
    """Every file takes these columns from its folders, with the types in `known`."""

    def open(self, stream: IO[bytes], split: Split) -> ColumnFile:
        """Read a file's footer, or raise `UnreadableFileError`."""
        raise NotImplementedError

    def constants(self, split: Split, file: ColumnFile) -> dict[str, Any]:
        """Return an Arrow scalar for each column that the rows have and the file does not store."""
        return folder_values(folder_texts(split.path, self.roots), file.schema, dict(self.partition_types))

    def count(self, records: list[Any]) -> int:
        return sum(map(len, records))

    def read(self, split: Split) -> Iterator[list[Any]]:
        with self._opened(split) as scan:
            groups = [group for group in scan.groups_in(split) if scan.may_match(group)]
            if groups:
                rows = scan.batch_rows(groups[0])
                for group in groups:
                    first_row = scan.starts[group]
                    for batch in scan.batches(group, rows):
                        yield [scan.finished(batch, first_row)]
                        first_row += len(batch)
            elif split.start == 0:  # so that an empty output still gets its columns
                yield [scan.empty()]

    @property
    def skips(self) -> bool:
        return bool(self.predicate or self.filters.alternatives)

    def for_need(self, need: Need) -> ColumnarInput:
        return replace(self, need=need)

    def for_predicate(self, predicate: Predicate) -> ColumnarInput:
        return replace(self, predicate=predicate)

    def whole(self) -> ColumnarInput:
        return replace(self, need=None, predicate=None)

    def unpruned(self, records: list[Any], split: Split, before: int) -> Iterator[list[Any]]:
        wanted = self.count(records)
        for (batch,) in replace(self, need=None).read(split):
            yield [batch.slice(before, wanted)] if before < len(batch) else []
            before, wanted = max(0, before - len(batch)), wanted - max(0, len(batch) - before)
            if wanted <= 0:
                return

    def may_match(self, path: str, detail: bytes) -> bool:
        if not (self.skips and self.folder_keys):
            return True
        known = schema_from(self.known)
        texts = {key: text for key, text in folder_texts(path, self.roots).items() if key in self.folder_keys}
        kinds = {key: known.field(key).type for key in texts}
        try:
            values = {key: value.as_py() for key, value in folder_values(texts, pa.schema([]), kinds).items()}
        except ColumnError:  # a task will report it
            return True
        # Only a file's footer tells whether the folder of null stands for "".
        cases = [
            (None, "") if value is None and kinds[key] in (pa.string(), pa.large_string()) else (value,)
            for key, value in values.items()
        ]
        return not all(self.rules_out(known, {}, dict(zip(values, each, strict=True))) for each in product(*cases))

    def rules_out(self, schema: Any, bounds: Mapping[str, Bounds], constants: Mapping[str, Any]) -> bool:
        """Tell whether an unopened file can be left out. It is kept if a task would find the options wrong."""
        kinds = dict(zip(schema.names, schema.types, strict=True))
        if not kinds.keys() >= {*(self.columns or ()), *(each.column for each in self.filters.conditions)}:
            return False
        try:
            filters = self.filters.for_types(kinds, ())
        except ColumnError:
            return False
        return _excludes(filters, self.predicate, list(self.columns or kinds), bounds, constants)

    def ranges_to_read(self, split: Split) -> list[tuple[int, int]]:
        """Return the ranges of a whole file's bytes that hold the groups which may match."""
        ranges: list[tuple[int, int]] = []
        with self._opened(split) as scan:
            for group in filter(scan.may_match, scan.groups_in(split)):
                start, end = (scan.starts[each] * scan.size // scan.starts[-1] for each in (group, group + 1))
                if ranges and start <= ranges[-1][1]:
                    start = ranges.pop()[0]
                ranges.append((start, min(scan.size, max(end, scan.place_of(group) + 1))))
        return ranges

    def bytes_to_read(self, split: Split) -> int:
        with self._opened(split) as scan:
            return sum(map(scan.stored_bytes, filter(scan.may_match, scan.groups_in(split))))

    def sample(self, split: Split) -> tuple[list[Any], float]:
        with self._opened(split) as scan:
            total = scan.starts[-1]
            if not total:
                return [], split.end - split.start
            row = split.start * total // scan.size
            group = next(index for index, end in enumerate(scan.starts[1:]) if row < end)
            if not scan.may_match(group):
                return [], _SAMPLED_ROWS * scan.size / total
            # A row is only reached by decoding those before it, so the sample stays near the start of a large group.
            rows = 4 * _SAMPLED_ROWS if self.need and self.need.fields is not None else scan.batch_rows(group)
            skip, wanted = (row - scan.starts[group]) % rows, max(1, (split.end - split.start) * total // scan.size)
            batch = next(scan.batches(group, min(rows, skip + min(wanted, _SAMPLED_ROWS)))).slice(skip)
            return [scan.finished(batch, scan.starts[group] + skip)], len(batch) * scan.size / total

    def columns_of(self, split: Split) -> FileColumns | None:
        """Return the columns that a file has, asked for or not. A file with no rows tells nothing, and gives None."""
        with replace(self.whole(), columns=None, filters=Filters(), known=None)._opened(split) as scan:
            return FileColumns(scan.own_schema, frozenset(scan.constants)) if scan.starts[-1] else None

    @contextmanager
    def _opened(self, split: Split) -> Iterator[_FileScan]:
        with split.open() as file, watched(file) as stream:
            try:
                opened = self.open(stream, split)
                yield _FileScan(self, opened, self.constants(split, opened))
            except (ColumnError, UnreadableFileError, pa.ArrowException, OSError) as error:
                problem = error if isinstance(error, ColumnError) else " ".join(str(error).split())
                raise TaskError(f"cannot read {split.path}: {problem}") from None


def _excludes(
    filters: Filters,
    predicate: Predicate | None,
    names: list[str],
    bounds: Mapping[str, Bounds],
    constants: Mapping[str, Any],
) -> bool:
    """Tell whether no row can be kept, given the bounds of some columns and the one value of others."""
    bounds = {**bounds, **{name: Bounds.of(value) for name, value in constants.items()}}
    with suppress(TypeError, ValueError, ArithmeticError):  # bounds that Python cannot compare
        return bool(predicate and predicate.excludes(names, bounds, constants)) or filters.exclude(bounds)
    return False


class _FileScan:
    """It applies a reader's options to one file."""

    def __init__(self, format: ColumnarInput, file: ColumnFile, constants: dict[str, Any]) -> None:
        self._file, self.size, self.starts, self.constants = file, file.size, file.starts, constants
        added = (pa.field(name, value.type) for name, value in constants.items() if name not in file.schema.names)
        self.own_schema = pa.schema([*file.schema, *added])
        known = schema_from(format.known) or pa.schema([])
        names = self.own_schema.names
        absent = {each.name: each.type for each in known if each.name not in names}

        if format.columns is not None:
            self._wanted = list(format.columns)
        else:
            self._wanted = known.names if known and not self.starts[-1] else list(dict.fromkeys([*known.names, *names]))
        self._names, self._predicate, self._becomes_rows = self._wanted, format.predicate, bool(format.need)
        if format.need:
            self._wanted = format.need.kept_fields(tuple(self._wanted))
        needed = dict.fromkeys([*self._wanted, *(condition.column for condition in format.filters.conditions)])
        self._stored = [name for name in needed if name in names and name not in constants]
        self._repeated = {name: value for name, value in constants.items() if name in needed}
        self._absent = {name: kind for name, kind in absent.items() if name in needed}
        self._tested = {each.column for each in format.filters.conditions}
        self._tested.update(format.predicate.columns if format.predicate else ())
        self._values = {name: value.as_py() for name, value in constants.items() if name in self._tested}
        self._values |= dict.fromkeys(absent)
        self._filters = format.filters
        if self.starts[-1]:
            self._check_columns([*self._names, *needed], known.names)
            kinds = {each.name: each.type for each in [*known, *self.own_schema]}
            self._filters = format.filters.for_types(kinds, constants if format.roots else ())

    def _check_columns(self, needed: Iterable[str], known: list[str]) -> None:
        names = self.own_schema.names
        for name in needed:
            if names.count(name) > 1:
                raise ColumnError(name, "occurs twice")
            if name not in names and name not in known:
                others = [other for other in known if other not in names]
                elsewhere = f", and other files have {', '.join(others)}" if others else ""
                raise ColumnError(name, f"is missing. The file has {', '.join(names)}{elsewhere}")

    def groups_in(self, split: Split) -> Iterator[int]:
        """A group's place is reckoned from its rows, as some writers store wrong offsets."""
        for group, (first, end) in enumerate(zip(self.starts, self.starts[1:], strict=False)):
            if first < end and split.start <= self.place_of(group) < split.end:
                yield group

    def place_of(self, group: int) -> int:
        return (self.starts[group] + self.starts[group + 1]) * self.size // (2 * self.starts[-1])

    def may_match(self, group: int) -> bool:
        if not self._tested:
            return True
        try:
            bounds = self._file.bounds(group, self._tested)
        except (TypeError, ValueError, ArithmeticError):  # bounds that Python cannot hold
            bounds = {}
        return not _excludes(self._filters, self._predicate, self._names, bounds, self._values)

    def batch_rows(self, group: int) -> int:
        """Size a batch from a few decoded rows, since the footer says little about a dictionary's long strings."""
        probe = next(self.batches(group, _PROBED_ROWS))
        weight = sum(map(self._weight, probe.columns))
        return max(1, min(_MOST_ROWS, TASK_BUDGET.get() // 32 * len(probe) // (int(weight) + 1)))

    def _weight(self, column: Any) -> int:
        """A dictionary is shared while the batch stays whole, but a kernel may spell its values out in every row."""
        if not isinstance(column, pa.DictionaryArray):
            return int(column.nbytes)
        return int((column.dictionary_decode() if self._becomes_rows else column.indices).nbytes)

    def batches(self, group: int, rows: int) -> Iterator[Any]:
        return self._file.batches(group, rows, self._stored)

    def stored_bytes(self, group: int) -> int:
        return self._file.stored_bytes(group, self._stored)

    def finished(self, batch: Any, first_row: int) -> Any:
        return self._filters.apply(self._completed(self._file.live(batch, first_row))).select(self._wanted)

    def empty(self) -> Any:
        fields = [each for each in self.own_schema if each.name not in self._repeated]
        batch = pa.RecordBatch.from_arrays([pa.nulls(0, each.type) for each in fields], schema=pa.schema(fields))
        batch = self._completed(batch)
        return batch.select([name for name in self._wanted if name in batch.schema.names])

    def _completed(self, batch: Any) -> Any:
        """Add the columns that the file does not store."""
        for name, value in self._repeated.items():
            batch = batch.append_column(name, pa.repeat(value, len(batch)))
        for name, kind in self._absent.items():
            batch = batch.append_column(name, pa.nulls(len(batch), kind))
        return batch.replace_schema_metadata()
