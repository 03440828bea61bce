"""A run's report as a table."""

from __future__ import annotations

from typing import Any

from flumec.codegen.names import one_line
from flumec.storage.paths import shorten
from flumec.units import show_bytes, table

_VERBS = {"input": "read", "shuffle": "shuffle", "intermediate": "write", "output": "output"}
_FIGURES = {"input": "read", "shuffle": "shuffled", "intermediate": "intermediate_written", "output": "output_written"}
_LABEL_WIDTH = 52


def _fit(label: str) -> str:
    label = one_line(label)
    return label if len(label) <= _LABEL_WIDTH else f"{label[:14]}...{label[17 - _LABEL_WIDTH :]}"


def _totals_row(title: str, actual: dict[str, Any], estimate: dict[str, Any]) -> list[str]:
    sizes = actual["read"], actual["shuffled"], actual["output_written"], actual["intermediate_written"]
    return [title, *map(show_bytes, sizes), show_bytes(estimate["intermediate_written"])]


def run_table(report: dict[str, Any]) -> str:
    channels = [["round", "channel", "", "records", "bytes", "estimated"]]
    totals = [["round", "read", "shuffled", "output", "written between rounds", "estimated"]]
    for entry in report["rounds"]:
        for index, channel in enumerate(entry["channels"]):
            kind, number = channel["kind"], "" if index else str(entry["round"])
            sizes = map(show_bytes, (channel[_FIGURES[kind]], channel["estimate"]))
            channels.append([number, _VERBS[kind], _fit(channel["label"]), f"{channel['records']:,}", *sizes])
        totals.append(_totals_row(str(entry["round"]), entry, entry["estimate"]))
    totals.append(_totals_row("total", report["totals"], report["estimate"]))
    parts = ["\n".join(f"wrote {one_line(shorten(path))}" for path in report["outputs"])]
    if report["counters"]:
        parts.append(table([["counter", "total"], *([one_line(n), f"{v:,}"] for n, v in report["counters"].items())]))
    return "\n\n".join(filter(None, [*parts, table(channels, left=3), table(totals)]))
