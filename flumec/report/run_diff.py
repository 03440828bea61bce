"""Show what differs between two runs."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from flumec.history.reading import PastRun
from flumec.report.outline import outline
from flumec.report.wording import FIGURE_NAMES, Wording, duration, moment
from flumec.runtime.errors import one_line
from flumec.storage.paths import shorten
from flumec.units import show_bytes, table

_MOST_FILES = 20
_LINE_NUMBER = re.compile(r":\d+\)")


def differences(a: PastRun, b: PastRun) -> dict[str, list[str]]:
    """Return the lines under each heading. There are none where the runs agree."""
    return {
        "code": list(_code(a, b)),
        "parameters": _changes(a.facts.parameters, b.facts.parameters),
        "options": _changes(a.options, b.options),
        "packages": _changes(a.facts.packages, b.facts.packages),
        "inputs": _inputs(a, b),
        "plan": _unified(_shape(a), _shape(b), "A", "B"),
        "counters": _changes(a.report["counters"], b.report["counters"]),
    }


def diff(a: PastRun, b: PastRun) -> str:
    sections, pair = differences(a, b), {"A": a, "B": b}
    parts = ["\n".join(f"{k}  {run.id}  {run.status}  {one_line(shorten(run.program))}" for k, run in pair.items())]
    parts += ("\n".join([name.capitalize(), *lines]) for name, lines in sections.items() if lines)
    if same := [name for name, lines in sections.items() if not lines]:
        parts.append(f"The same: {', '.join(same)}")
    return "\n\n".join([*parts, table(figures(a, b))])


def _unified(old: list[str], new: list[str], old_name: str, new_name: str) -> list[str]:
    return list(difflib.unified_diff(old, new, old_name, new_name, lineterm=""))


def _code(a: PastRun, b: PastRun) -> Iterator[str]:
    """The two programs are compared with each other, whatever their names."""
    old, new = a.sources, b.sources
    others = sorted((old.keys() - {a.program}) | (new.keys() - {b.program}), key=lambda path: (len(path), path))
    seen = set()
    for before, after in [(a.program, b.program), *((path, path) for path in others)]:
        texts = old.pop(before, ""), new.pop(after, "")
        if texts not in seen:  # a module is stored by its path and by its name
            seen.add(texts)
            names = (one_line(f"{side}/{shorten(path).lstrip('/')}") for side, path in (("a", before), ("b", after)))
            yield from _unified(texts[0].splitlines(), texts[1].splitlines(), *names)


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    changed = (name for name in {**old, **new} if old.get(name) != new.get(name))
    return [one_line(f"  {name}: {old.get(name, '(none)')} → {new.get(name, '(none)')}") for name in changed]


def _inputs(a: PastRun, b: PastRun) -> list[str]:
    old, new = ({path: rest for files in run.inputs.values() for path, *rest in files} for run in (a, b))
    changed = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))

    def state(file: list[Any] | None) -> str:
        return f"{show_bytes(file[0])} of {moment(file[1])}" if file else "(none)"

    lines = [one_line(f"  {shorten(p)}: {state(old.get(p))} → {state(new.get(p))}") for p in changed[:_MOST_FILES]]
    return [*lines, f"  and {len(changed) - _MOST_FILES:,} more files"] if len(changed) > _MOST_FILES else lines


def _shape(run: PastRun) -> list[str]:
    """Outline a run's plans without sizes and line numbers, which change with almost any edit."""
    plans = [("", run.plan), *(("Planned again", plan) for _, plan in run.replans)]
    lines = []
    for title, plan in plans:
        sections = outline(Wording(plan)) if plan else []
        if title:
            lines.append(title)
        for section in sections:
            lines.append(section.title)
            for part, steps in section.parts.items():
                lines += [f"  {part}", *(f"    {step.tree}{step.text}" for step in steps)]
    return [_LINE_NUMBER.sub(")", line) for line in lines]


def figures(a: PastRun, b: PastRun) -> list[list[str]]:
    def row(name: str, old: float, new: float, show: Callable[[float], str]) -> list[str]:
        return [name, show(old), show(new), f"{new / old - 1:+.1%}" if old and new != old else ""]

    rows = [["", "A", "B", "change"], row("jobs", len(a.rounds), len(b.rounds), "{:,}".format)]
    rows += (row(words, a.totals[name], b.totals[name], show_bytes) for name, words in FIGURE_NAMES.items())
    return [*rows, row("time", a.seconds, b.seconds, duration)]
