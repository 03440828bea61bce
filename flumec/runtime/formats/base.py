"""Defines what a task needs of a format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import field, replace
from itertools import islice
from typing import IO, TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from flumec.runtime.lines import OpenSplit, Split
from flumec.runtime.records import dataclass

if TYPE_CHECKING:
    from flumec.runtime.arrow.predicates import Predicate
    from flumec.runtime.expressions.needs import Need

_SAMPLED_BATCHES = 4
LEAST_BYTES_FOR_COLUMNS = 4 << 20
"""For a smaller input of lines, loading Arrow takes longer than it saves."""

CreateFile = Callable[[str], IO[bytes]]
"""This opens a new part file in a folder of the output, such as "" or "day=1/site=a". The writer closes it."""


class BadLineError(Exception):
    """The `index`th line of a chunk is not a record."""

    def __init__(self, index: int, line: bytes, problem: str) -> None:
        super().__init__(problem)
        self.index, self.line, self.problem = index, line, problem


class RefusedRecordError(ValueError):
    """A writer cannot store `record`."""

    def __init__(self, problem: str, record: Any) -> None:
        super().__init__(problem)
        self.record = record


@dataclass(frozen=True)
class BadRecord:
    """A bad record travels among the good records, from a reader or a step that diverts its failures."""

    record: Any
    error: str
    source: str
    """This names the file and the place in it, or the step."""


class Columns:
    """Many records held as columns. This is all that code outside `runtime/vector` needs to know of a vector."""

    size: int

    def to_python(self) -> list[Any]:
        raise NotImplementedError

    def in_python(self) -> Iterator[list[Any]]:
        """Yield the records a few at a time."""
        raise NotImplementedError

    def __deepcopy__(self, memo: Any) -> Columns:
        return self


def as_records(records: list[Any]) -> list[Any]:
    """Return what a reader gave, with any columns spelt out as records."""
    if not any(issubclass(kind, Columns) for kind in set(map(type, records))):
        return records
    return [record for each in records for record in (each.to_python() if isinstance(each, Columns) else [each])]


class Pruning(NamedTuple):
    fields: tuple[str, ...] | None
    """Only these are read."""
    skips_by: tuple[str, ...]
    """Files and ranges are left out by the filters on these columns."""


@dataclass(frozen=True)
class Format:
    name = ""
    reads_batches = False
    """Its reader gives Arrow batches, and not single records."""
    reads_columns = False
    """Its reader may give a list of one `Columns` in place of a list of records."""
    takes_batches = False
    """Its writer takes Arrow batches as well as rows."""
    has_header = False
    """Each file names its columns, and all the files of an input must name the same."""
    has_footers = False
    """`bytes_to_read` can tell from a file's index what the program keeps of it."""
    splittable = True
    """Several tasks may each read a range of one file. Otherwise one reads it, even if it is empty."""
    packages: ClassVar[tuple[str, ...]] = ()
    """These compiled distributions are shipped to the tasks that use it."""
    batch_weight = 1 << 18
    """Records may hold this much memory before a writer is given them."""
    diverts: bool = field(default=False, kw_only=True, repr=False)
    """A reader yields a `BadRecord` for what it cannot decode, instead of failing."""

    @property
    def suffix(self) -> str:
        """Return the suffix of the part files."""
        return ""

    def count(self, records: list[Any]) -> int:
        """Count what the report calls records. A format that deals in batches counts their rows."""
        return records[0].size if self.reads_columns and records and isinstance(records[0], Columns) else len(records)

    def for_need(self, need: Need) -> Format:
        """Return a format that may leave out what the program does not read of each row."""
        return self

    def for_predicate(self, predicate: Predicate) -> Format:
        """Return a format that may leave out the files and ranges in which the program's filters keep nothing."""
        return self

    @property
    def pruning(self) -> Pruning:
        """Tell what the two methods above have made of it, for a plan to show."""
        need, predicate = getattr(self, "need", None), getattr(self, "predicate", None)
        return Pruning(need.fields if need else None, tuple(predicate.columns) if predicate else ())

    @property
    def skips(self) -> bool:
        """Tell whether `ranges_to_read` can leave anything out."""
        return False

    def may_match(self, path: str, detail: bytes) -> bool:
        """Tell, without opening a file, whether it can have a record that the program keeps."""
        return True

    def ranges_to_read(self, split: Split) -> list[tuple[int, int]]:
        """Return the ranges of a whole file's bytes that can have such records. This may read its index."""
        return [(0, split.end)] if self.may_match(split.path, split.detail) else []

    def bytes_to_read(self, split: Split) -> int:
        """Return the stored size of the columns and the ranges of a whole file that are read."""
        return split.end

    def whole(self) -> Format:
        """Return the format as the user gave it, which leaves out no field and no record on the planner's advice."""
        return self

    def without_arrow(self) -> Format:
        """Return a format that gives the same records, for a sample, which is too short to pay for loading Arrow."""
        return self

    def unpruned(self, records: list[Any], split: Split, before: int) -> Iterator[list[Any]]:
        """Yield with all their fields the records that were just read, after `before` others of the split."""
        yield records

    def columns_in(self, records: list[Any]) -> list[str] | None:
        """Return the names in a batch that was read, for a format whose files must agree on them."""
        return None

    def empty_part(self) -> bytes | None:
        """Return the one part file of an output with no records, or None for no file."""
        return b""


@dataclass(frozen=True)
class LineFormat(Format):
    """The records of this format never span lines, so Hadoop can split it and pipe it."""

    is_internal = False
    """Its files are flumec's own, and not a user's input."""

    keeps_every_line = False
    """Each line gives one record."""

    least_chunk = 0
    """It is given this many bytes at once, where the split has them."""

    def pieces(self, chunk: bytes) -> Iterable[bytes]:
        """Return the parts of a chunk to decode one at a time."""
        return (chunk,)

    def decode(self, chunk: bytes) -> list[Any]:
        """Return the records in a chunk of whole lines."""
        raise NotImplementedError

    def encode(self, records: list[Any]) -> bytes:
        """Return whole lines, with no CR."""
        raise NotImplementedError

    def lines_of(self, records: Columns) -> bytes | None:
        """Return what `encode` would, or None if that takes Python's objects."""
        return None


class FileWriter(Protocol):
    def write(self, records: list[Any]) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class OutputLayout:
    """This says how an output's records are divided among files."""

    partition_by: tuple[str, ...] = ()
    shards: int | None = None
    """With it, a task is given `(shard, record)`."""
    max_file_bytes: int | None = None


@dataclass(frozen=True)
class FileFormat(Format):
    """A task opens the files of this format itself. A subclass is a frozen dataclass, whose fields are its options."""

    name = "file"
    writes_partitions = False
    """Its writer follows `layout.partition_by` itself. Otherwise each folder gets a writer."""
    limits_files = False
    """Its writer follows `layout.max_file_bytes` itself."""
    fields: tuple[str, ...] | None = field(default=None, kw_only=True, repr=False)
    """If it is set, the program reads no other keys of the records."""
    layout: OutputLayout = field(default=OutputLayout(), kw_only=True, repr=False)

    def for_need(self, need: Need) -> Format:
        return self if need.sees_emptiness or not need.fields else replace(self, fields=need.fields)

    @property
    def pruning(self) -> Pruning:
        return super().pruning._replace(fields=self.fields) if self.fields else super().pruning

    def whole(self) -> Format:
        return replace(self, fields=None)

    def read(self, split: Split) -> Iterator[list[Any]]:
        """Yield the records that belong to a range of bytes. Ranges that tile a file must yield each record once.

        A compressed file is one range. `split.open()` is seekable, and `split.path` is the user's name for the file.
        """
        raise NotImplementedError

    def sample(self, split: Split) -> tuple[list[Any], float]:
        """Quickly return some records from near a short range, and the bytes of the file that they stand for."""
        if self.splittable:
            return [record for batch in self.read(split) for record in batch], split.end - split.start
        records, stored = head_of(self.read, replace(split, end=split.size))
        return records, stored or split.size

    def batch_of(self, rows: Columns) -> Any:
        """Return an Arrow batch that its writer takes in place of these rows, or None if it needs the rows."""
        return None

    def writer(self, create: CreateFile) -> FileWriter:
        """Return an object with `write(records)` and `close()`. It gets a new binary file from `create("")`."""
        raise NotImplementedError(f"{type(self).__name__} must define writer(self, create)")


def head_of(read: Callable[[Split], Iterator[list[Any]]], split: Split) -> tuple[list[Any], int]:
    """Return the first few batches' records of a file that is read from its top, and the bytes that were read."""
    with split.open() as file:
        top = OpenSplit(split.path, 0, split.end, file=file, size=split.size, detail=split.detail)
        head = islice(read(top), _SAMPLED_BATCHES)
        return [record for batch in head for record in batch], file.tell()


def share_of_head(records: list[Any], stored: int, split: Split) -> tuple[list[Any], float]:
    """Make a split's sample from the records in the first `stored` bytes of a file that cannot be split."""
    kept = records[: 1 + len(records) * (split.end - split.start) // stored]
    return kept, stored * len(kept) / len(records) if records else stored
