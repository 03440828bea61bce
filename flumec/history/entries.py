"""A run's report has an entry for each round that it ran. The fields here are the keys of that JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from flumec.planner.rounds import FIGURES
from flumec.runners.base import RoundPlace

REPORT_VERSION = 1
_FIGURE_OF_KIND = {
    "input": "read",
    "shuffle": "shuffled",
    "intermediate": "intermediate_written",
    "output": "output_written",
}


class ChannelEntry(msgspec.Struct):
    name: str
    kind: str
    label: str
    records: int
    estimate: int
    read: int = 0
    shuffled: int = 0
    intermediate_written: int = 0
    output_written: int = 0
    is_value: bool = False
    """It counts as `output_written`, but holds a value or a cache, and not one of the user's outputs."""

    @property
    def figure(self) -> str:
        """Name the figure that people see it under."""
        return "value_written" if self.is_value else _FIGURE_OF_KIND[self.kind]

    @property
    def size(self) -> int:
        size: int = getattr(self, _FIGURE_OF_KIND[self.kind])
        return size


class StepEntry(msgspec.Struct):
    name: str
    seconds: float
    """This is added up over all tasks."""
    records: int
    """So many came into it."""


class TaskEntry(msgspec.Struct):
    kind: str
    attempt: str
    host: str
    started: float
    ended: float
    records: int


class HeavyKeyEntry(msgspec.Struct):
    grouping: str
    key: str
    records: int
    reducers: int
    whole: str | None
    """It says why the key was not split."""


class SkewEntry(msgspec.Struct):
    partitioner: str
    statistics: str | None
    max_over_mean: float
    heavy_keys: list[HeavyKeyEntry]


class ArrowEntry(msgspec.Struct):
    """Counts the records of one step or grouping that was planned for Arrow."""

    step: str
    records: int
    fell_back: int
    """So many of them ran in Python after all."""
    by_value: int
    """So many stayed in columns, but some operation had no kernel for them and was called on each value."""


class RoundEntry(msgspec.Struct, omit_defaults=True):
    round: int
    name: str
    seconds: float
    mappers: int
    reducers: int
    read: int
    shuffled: int
    intermediate_written: int
    output_written: int
    spilled: int
    estimate: dict[str, int]
    channels: list[ChannelEntry]
    started: float
    tasks: list[TaskEntry]
    # The next three are a job's `details`.
    hadoop: dict[str, Any] = {}
    emr: dict[str, Any] = {}
    rejoined: str | None = None
    reducer_records: list[int] = []
    iteration: list[int] = []
    properties: dict[str, Any] = {}
    place: RoundPlace | None = None
    """A round has this under `--local-below`, unless it had nothing to read."""
    skew: SkewEntry | None = None
    arrow: list[ArrowEntry] = []
    steps: list[StepEntry] = []
    value_written: int = 0
    """So much of `output_written` is values and caches."""

    @property
    def title(self) -> str:
        return f"{self.round} #{'.'.join(map(str, self.iteration))}" if self.iteration else str(self.round)


def rounds_of(report: Mapping[str, Any]) -> list[RoundEntry]:
    return msgspec.convert(report["rounds"], list[RoundEntry])


def totals_of(entries: Sequence[RoundEntry | ChannelEntry]) -> dict[str, int]:
    return {figure: sum(getattr(entry, figure) for entry in entries) for figure in FIGURES}


def shown_totals(rounds: Sequence[RoundEntry]) -> dict[str, int]:
    """Return the figures as people see them, where output is only the user's own."""
    totals, values = totals_of(rounds), sum(entry.value_written for entry in rounds)
    return totals | {"output_written": totals["output_written"] - values, "value_written": values}


def shown_estimates(rounds: Sequence[RoundEntry]) -> dict[str, int]:
    totals = {figure: sum(entry.estimate[figure] for entry in rounds) for figure in FIGURES}
    values = sum(each.estimate for entry in rounds for each in entry.channels if each.is_value)
    return totals | {"output_written": max(0, totals["output_written"] - values), "value_written": values}


def shown_channels(entry: RoundEntry) -> list[ChannelEntry]:
    """Several channels may serve one result, and most of them stay empty. They are shown as one."""
    merged: dict[tuple[str, str], ChannelEntry] = {}
    for each in entry.channels:
        key = each.figure, each.label if each.kind == "output" else each.name
        if earlier := merged.get(key):
            sums = {name: getattr(earlier, name) + getattr(each, name) for name in ("records", "estimate", *FIGURES)}
            each = msgspec.structs.replace(earlier, **sums)
        merged[key] = each
    full = {each.label for each in merged.values() if each.size}
    return [each for each in merged.values() if each.size or each.records or each.label not in full]


def steps_of(rounds: Sequence[RoundEntry]) -> list[tuple[int, StepEntry]]:
    """Return each step with the number of its round. The iterations of a loop are added up."""
    totals: dict[tuple[int, str], StepEntry] = {}
    for entry in rounds:
        for step in entry.steps:
            total = totals.setdefault((entry.round, step.name), StepEntry(step.name, 0, 0))
            total.seconds += step.seconds
            total.records += step.records
    return [(number, step) for (number, _), step in totals.items()]


def assemble_report(
    rounds: list[RoundEntry],
    *,
    run: str,
    runner: str,
    seconds: float,
    counters: Mapping[str, int],
    reused: list[dict[str, Any]],
    replans: list[dict[str, Any]],
    outputs: list[str],
) -> dict[str, Any]:
    """Return what `--report` writes."""
    return {
        "format_version": REPORT_VERSION,
        "run": run,
        "runner": runner,
        "seconds": round(seconds, 3),
        "totals": totals_of(rounds),
        "value_written": sum(entry.value_written for entry in rounds),
        "estimate": {figure: sum(entry.estimate[figure] for entry in rounds) for figure in FIGURES},
        "counters": dict(sorted(counters.items())),
        "rounds": msgspec.to_builtins(rounds),
        "reused": reused,
        "replans": replans,
        "outputs": outputs,
    }
