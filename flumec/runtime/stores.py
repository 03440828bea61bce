"""Defines `Source` and `Sink`, by which a program reads and writes a store, and runs them in tasks."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field
from itertools import islice
from typing import Any, Generic, TypeVar

from flumec.runtime.dofn import DoFn
from flumec.runtime.errors import FlumecError, step_failure
from flumec.runtime.formats.base import FileFormat
from flumec.runtime.lines import Split
from flumec.runtime.memory import weigh_items
from flumec.runtime.mutation import snapshot
from flumec.runtime.records import dataclass

T_co = TypeVar("T_co", covariant=True)
T_contra = TypeVar("T_contra", contravariant=True)

_READ_AT_ONCE = 256
_WRITTEN_AT_ONCE = 10_000
_WRITTEN_WEIGHT = 8 << 20


class Source(Generic[T_co]):
    """A source is a store that tasks read in splits. It is pickled, so it opens its connections inside its methods."""

    def splits(self) -> Iterable[Any]:
        """Describe the pieces that can be read side by side, as values that pickle. The driver calls this."""
        raise NotImplementedError(f"{type(self).__name__} must define splits(self)")

    def size(self, split: Any) -> int:
        """Estimate the bytes of a split's records. The planner goes by it, and small splits share a task."""
        raise NotImplementedError(f"{type(self).__name__} must define size(self, split)")

    def read(self, split: Any, fields: Sequence[str] | None) -> Iterable[T_co]:
        """Yield a split's records. If there are `fields`, the program reads no other keys of them.

        A sample or a retry calls this again, and must get the same records.
        """
        raise NotImplementedError(f"{type(self).__name__} must define read(self, split, fields)")


class Sink(Generic[T_contra]):
    """A sink is a store that tasks write ahead of one commit. It is pickled, as a source is."""

    def write(self, records: list[T_contra]) -> Any:
        """Stage some records in a task, and return a receipt. By default the records are their own receipt.

        A failed attempt may stage them too, so nothing may show in the store before `commit`.
        """
        return records

    def commit(self, receipts: list[Any]) -> None:
        """Make what these receipts stand for visible. The driver calls this once, when every round has succeeded."""
        raise NotImplementedError(f"{type(self).__name__} must define commit(self, receipts)")


@dataclass(frozen=True)
class SourceSplits(FileFormat):
    """To a task, a source is a format whose splits each carry one of the source's own, and open no file."""

    name = "source"
    splittable = False
    label: str
    source: Source[Any] = field(compare=False, repr=False)

    def read(self, split: Split) -> Iterator[list[Any]]:
        own = pickle.loads(split.detail)
        try:
            # A source may yield one dict again and again, changed each time.
            records = map(snapshot, self.source.read(own, self.fields))
            while batch := list(islice(records, _READ_AT_ONCE)):
                yield batch
        except FlumecError:
            raise
        except Exception as error:
            raise step_failure(self.label, error, own) from None

    def sample(self, split: Split) -> tuple[list[Any], float]:
        records = next(self.read(split), [])
        is_all = len(records) < _READ_AT_ONCE
        return records, split.size if is_all else min(split.size, len(pickle.dumps(records)))


class Staging(DoFn[Any, Any]):
    """Hands a sink its records in batches, and yields the receipts."""

    def __init__(self, sink: Sink[Any]) -> None:
        self.sink = sink

    def setup(self) -> None:
        self.records: list[Any] = []
        self.next_weighing = 1

    def process(self, element: Any, /, *sides: Any) -> Iterable[Any] | None:
        self.records.append(element)
        if len(self.records) == self.next_weighing:
            self.next_weighing = min(2 * self.next_weighing, _WRITTEN_AT_ONCE)
            if len(self.records) == _WRITTEN_AT_ONCE or weigh_items(self.records) > _WRITTEN_WEIGHT:
                return self.finish()
        return None

    def finish(self) -> list[Any]:
        records = self.records
        self.setup()
        return [self.sink.write(records)] if records else []


@dataclass(frozen=True)
class AwaitingReceipts:
    """The driver calls this with a sink's receipts. By it, a program is known to write to a store."""

    label: str
    sink: Sink[Any]

    def __call__(self, receipts: list[Any]) -> PendingCommit:
        return PendingCommit(self.label, self.sink, receipts)


@dataclass(frozen=True)
class PendingCommit:
    """This is the value of a write to a sink. The run's own commit carries it out."""

    label: str
    sink: Sink[Any]
    receipts: list[Any]

    def commit(self) -> None:
        try:
            self.sink.commit(self.receipts)
        except Exception as error:
            raise step_failure(f"the commit of {self.label}", error) from None
