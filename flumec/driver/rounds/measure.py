"""This module turns what a job committed into its entry in the report."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import asdict
from typing import Any

from flumec.codegen.manifest import Job, JobChannel, JobInput
from flumec.history.entries import ArrowEntry, ChannelEntry, RoundEntry, SkewEntry, StepEntry, TaskEntry, totals_of
from flumec.runners.base import JobRequest, JobResult
from flumec.runtime.summary import TaskSummary


def total(figures: Iterable[Mapping[str, float]]) -> Counter[str]:
    """Add up one figure of several tasks, by name."""
    totals: Counter[str] = Counter()
    for figure in figures:
        totals.update(figure)
    return totals


def round_entry(
    job: Job, request: JobRequest, result: JobResult, seconds: float, skew: SkewEntry | None, outputs: Container[int]
) -> RoundEntry:
    """`outputs` has the serials of the user's outputs."""
    tasks, channels = result.summaries, _channels(job, request, result, outputs)
    reducers = request.settings.reducers if request.shuffles else 0
    received = {task.reducer: task.records for task in tasks if task.is_reducer}
    figures: dict[str, Any] = totals_of(channels)
    return RoundEntry(
        round=job.number,
        name=job.name,
        seconds=round(seconds, 3),
        mappers=sum(not task.is_reducer for task in tasks),
        reducers=reducers,
        spilled=total(task.spilled_bytes for task in tasks).total(),
        estimate={figure: round(size) for figure, size in job.estimate.items()},
        channels=channels,
        started=round(time.time() - seconds, 3),
        tasks=sorted(map(_task, tasks), key=lambda task: task.started),
        reducer_records=[received.get(reducer, 0) for reducer in range(reducers)],
        iteration=request.settings.iteration,
        properties=request.properties,
        place=request.place,
        skew=skew,
        arrow=_arrow(tasks),
        steps=_steps(tasks),
        value_written=sum(each.output_written for each in channels if each.is_value),
        **figures,
        **result.details,
    )


def _arrow(tasks: list[TaskSummary]) -> list[ArrowEntry]:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for task in tasks:
        for step, figures in task.arrow.items():
            totals[step].update(vars(figures))
    return [ArrowEntry(step, **figures) for step, figures in totals.items() if figures["records"]]


def _steps(tasks: list[TaskSummary]) -> list[StepEntry]:
    """A step that runs in both phases, as a grouping does, sees the same records twice."""
    mappers, reducers = ([task.steps for task in tasks if task.is_reducer == kind] for kind in (False, True))
    seconds = total({name: each.seconds for name, each in steps.items()} for steps in (*mappers, *reducers))
    mapped, reduced = (
        total({n: each.records for n, each in steps.items()} for steps in phase) for phase in (mappers, reducers)
    )
    return [StepEntry(name, round(spent, 4), max(mapped[name], reduced[name])) for name, spent in seconds.items()]


def _task(summary: TaskSummary) -> TaskEntry:
    return TaskEntry(kind="reduce" if summary.is_reducer else "map", records=summary.records, **asdict(summary.task))


def _channels(job: Job, request: JobRequest, result: JobResult, outputs: Container[int]) -> list[ChannelEntry]:
    tasks = result.summaries
    read, received = total(task.read for task in tasks), total(task.received for task in tasks)
    shuffled, passed = total(task.shuffled_bytes for task in tasks), total(task.passed_bytes for task in tasks)
    written = total(task.written for task in tasks)
    read_bytes: Counter[str] = Counter()
    for file in request.files:
        read_bytes[file.inputs[0]] += file.size  # a file that several inputs share is read once

    def entry(channel: JobInput | JobChannel, kind: str, records: Counter[str], **figures: Any) -> ChannelEntry:
        return ChannelEntry(
            channel.name, kind, channel.label, records[channel.name], round(channel.estimate), **figures
        )

    entries = [entry(each, "input", read, read=read_bytes[each.name]) for each in job.inputs]
    entries += (entry(each, "shuffle", received, shuffled=shuffled[each.name]) for each in job.shuffles)
    for each in job.channels:
        size = sum(file.size for file in result.files.get(each.name, []))
        entries.append(entry(each, each.kind, written, shuffled=passed[each.name], **{f"{each.kind}_written": size}))
        entries[-1].is_value = each.kind == "output" and each.part_of not in outputs
    return entries
