"""Show a run's report as a table."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from flumec.history.entries import RoundEntry, rounds_of, shown_channels, shown_estimates, shown_totals, steps_of
from flumec.report.wording import VERBS, counted, duration, estimated, kept_on_cluster
from flumec.runtime.errors import one_line
from flumec.storage.paths import shorten
from flumec.units import show_bytes, table

_MOST_STEPS = 30
_LABEL_WIDTH = 52


def _fit(label: str) -> str:
    label = one_line(label)
    return label if len(label) <= _LABEL_WIDTH else f"{label[:14]}...{label[17 - _LABEL_WIDTH :]}"


def _is_repetition(entry: RoundEntry) -> bool:
    return any(number > 1 for number in entry.iteration)


def _epoch_line(epoch: dict[str, Any]) -> str:
    sizes = map(show_bytes, (epoch["source_read"], epoch["state_read"], epoch["state_written"]))
    return "epoch {}: read {} of input and {} of state, and wrote {} of state".format(epoch["number"], *sizes)


def _loads(report: dict[str, Any]) -> str:
    """Describe the rounds with enough records for their balance to matter."""
    lines = []
    for entry in rounds_of(report):
        records, skew = entry.reducer_records, entry.skew
        if skew and len(records) > 1 and sum(records) >= 1000 and not _is_repetition(entry):
            how = f", placed by {skew.partitioner} from {skew.statistics}" if skew.statistics else ""
            span = f"{min(records):,} to {max(records):,} records on {len(records)} reducers"
            lines.append(f"round {entry.title}: {span}, at most {skew.max_over_mean:.2f} times the mean{how}")
            for key in skew.heavy_keys:
                fate = f"was not split, as {key.whole}" if key.whole else f"went to {key.reducers} reducers"
                said = f"the key {key.key} of {key.grouping} has {key.records:,} records and {fate}"
                lines.append(f"  {one_line(said)}")
    return "\n".join(lines)


def _engines(report: dict[str, Any]) -> str:
    """Say how many records stayed in Arrow, and name each step where some did not."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for step in (step for entry in rounds_of(report) for step in entry.arrow):
        totals[step.step].update(records=step.records, fell_back=step.fell_back, by_value=step.by_value)
    if not totals:
        return ""
    fallen = sum(figures["fell_back"] for figures in totals.values())
    lines = [f"{counted(len(totals), 'step')} ran in Arrow, and {counted(fallen, 'record')} fell back to Python"]
    for label, figures in totals.items():
        for figure, what in (("fell_back", "ran in Python"), ("by_value", "had an operation with no kernel")):
            if figures[figure]:
                lines.append(f"  {one_line(label)}: {figures[figure]:,} of {figures['records']:,} records {what}")
    return "\n".join(lines)


def place_notes(report: dict[str, Any]) -> list[str]:
    """Say why small rounds were not on the driver, or what `--local-below` would have gained."""
    reasons = ((entry.round, entry.place.reason) for entry in rounds_of(report) if entry.place)
    return [*kept_on_cluster(reasons), *filter(None, [report.get("suggestion")])]


def _with_places(totals: list[list[str]], rounds: list[RoundEntry]) -> str:
    """Lay out the table of totals, with a column for where each round ran if that was a choice."""
    if not any(entry.place for entry in rounds):
        return table(totals)
    places = ["ran on", *(entry.place.on if entry.place else "" for entry in rounds), ""]
    return table([[title, place, *sizes] for (title, *sizes), place in zip(totals, places, strict=True)], left=2)


def _steps(rounds: list[RoundEntry]) -> str:
    """Of many steps, only the slowest are listed."""
    steps = steps_of(rounds)
    slowest = sorted(steps, key=lambda each: each[1].seconds, reverse=True)[:_MOST_STEPS]
    rows = [["round", "step", "records", "time in tasks"]]
    shown = [each for each in steps if each in slowest]
    for index, (number, step) in enumerate(shown):
        title = "" if index and shown[index - 1][0] == number else str(number)
        rows.append([title, _fit(step.name), f"{step.records:,}" if step.records else "", duration(step.seconds)])
    head, *lines = table(rows, left=2).split("\n")
    marked = [line + "  <- slowest" * (each is slowest[0]) for line, each in zip(lines, shown, strict=True)]
    more = [f"and {counted(len(steps) - len(shown), 'quicker step')}"] if len(shown) < len(steps) else []
    return "\n".join([head, *marked, *more]) if steps else ""


def _totals_row(title: str, rounds: list[RoundEntry]) -> list[str]:
    actual, between = shown_totals(rounds), shown_estimates(rounds)["intermediate_written"]
    sizes = actual["read"], actual["shuffled"], actual["output_written"], actual["intermediate_written"]
    return [title, *map(show_bytes, sizes), estimated(between, actual["intermediate_written"])]


def run_table(report: dict[str, Any]) -> str:
    if "epoch" in report and not report["rounds"]:
        return f"no new files since epoch {report['epoch']['number']}"
    channels = [["round", "channel", "", "records", "bytes", "estimated"]]
    totals = [["round", "read", "shuffled", "output", "written between rounds", "estimated"]]
    for entry in rounds_of(report):
        totals.append(_totals_row(entry.title, [entry]))
        if _is_repetition(entry):
            continue
        for index, channel in enumerate(shown_channels(entry)):
            number = "" if index else entry.title
            sizes = show_bytes(channel.size), estimated(channel.estimate, channel.size)
            channels.append([number, VERBS[channel.figure], _fit(channel.label), f"{channel.records:,}", *sizes])
    totals.append(_totals_row("total", rounds_of(report)))
    parts = ["\n".join(f"wrote {one_line(shorten(path))}" for path in report["outputs"])]
    if reused := len(report.get("reused", ())):
        parts.append(f"{counted(reused, 'round')} did not run, as an earlier run had committed the same")
    if report["counters"]:
        parts.append(table([["counter", "total"], *([one_line(n), f"{v:,}"] for n, v in report["counters"].items())]))
    tables = [table(channels, left=3), _with_places(totals, rounds_of(report))] if report["rounds"] else []
    epoch = _epoch_line(report["epoch"]) if "epoch" in report else ""
    places = "\n".join(place_notes(report))
    return "\n\n".join(
        filter(None, [*parts, *tables, _steps(rounds_of(report)), _loads(report), _engines(report), epoch, places])
    )
