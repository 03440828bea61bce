"""A task ends by writing its summary, as one line of JSON. The driver reads it, and the history stores it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import field, is_dataclass
from typing import Any, NamedTuple

from flumec.runtime.records import dataclass


class Header(NamedTuple):
    path: str
    columns: list[str]


@dataclass
class TaskAttempt:
    attempt: str
    host: str
    started: float
    ended: float


@dataclass
class LedgerEntries:
    mappers: int
    """Hadoop split the job's input among this many. It is 0 elsewhere."""
    lines_sent: int
    lines_received: int
    parts: dict[str, int]


@dataclass
class ShuffleLoads:
    buckets: list[tuple[int, int, int]]
    """Each is a bucket, a side and its number of records."""
    largest: list[tuple[int, int, str, list[int]]]
    """Each is a key's bucket, hash and text, and its number of records on each side."""


@dataclass
class ArrowFigures:
    """Counts the records that came to a step or a grouping that was planned for Arrow."""

    records: int = 0
    fell_back: int = 0
    """So many of them ran in Python after all."""
    by_value: int = 0
    """So many stayed in columns, but some operation on them had no kernel and was called on each value."""

    def add_fallen(self, records: int) -> None:
        self.records += records
        self.fell_back += records


@dataclass
class StepFigures:
    seconds: float
    records: int
    """So many came into the step."""


@dataclass
class TaskSummary:
    """Each figure goes by the name of an input, a grouping, a channel or a step."""

    counters: Mapping[str, int | float]
    task: TaskAttempt
    sizes: dict[str, float]
    written: dict[str, int] = field(default_factory=dict)
    ledger: LedgerEntries | None = None
    """The summaries that the first release stored have none."""
    warning: str | None = None

    mapper: int | None = None
    read: dict[str, int] = field(default_factory=dict)
    shuffled_bytes: dict[str, int] = field(default_factory=dict)
    passed_bytes: dict[str, int] = field(default_factory=dict)
    first_split: list[tuple[str, int]] = field(default_factory=list)
    headers: dict[str, list[Header]] = field(default_factory=dict)
    stopped_early: bool = False

    reducer: int | None = None
    received: dict[str, int] = field(default_factory=dict)
    groups: dict[str, int] = field(default_factory=dict)
    spilled_bytes: dict[str, int] = field(default_factory=dict)
    loads: dict[str, ShuffleLoads] = field(default_factory=dict)
    arrow: dict[str, ArrowFigures] = field(default_factory=dict)
    steps: dict[str, StepFigures] = field(default_factory=dict)
    """These two go by label."""

    @property
    def is_reducer(self) -> bool:
        return self.reducer is not None

    @property
    def records(self) -> int:
        """Count the records that came into the task."""
        return sum(self.read.values()) + sum(self.received.values())

    # Unlike msgspec's own codec, `json` takes the surrogates in a file's name.
    def to_line(self) -> bytes:
        defaults = vars(TaskSummary(self.counters, self.task, self.sizes))
        figures = {name: value for name, value in vars(self).items() if value != defaults[name]}
        line = {"counters": self.counters, "task": self.task, "sizes": self.sizes, **figures}
        return json.dumps(line, default=_plain).encode() + b"\n"

    @staticmethod
    def from_line(line: bytes) -> TaskSummary:
        import msgspec  # only the driver reads summaries, and a task starts sooner without it

        return msgspec.convert(json.loads(line), TaskSummary)


def _plain(value: Any) -> Any:
    """Besides the summary's own parts, `json` may meet numpy's numbers, which a user's counter has added up."""
    return vars(value) if is_dataclass(value) else value.item()
