"""Show past runs in the terminal: their list, a program's versions, one run, and a path's lineage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict

from flumec.history.lineage import Data, Lineage
from flumec.history.reading import PastRun
from flumec.history.versions import Version
from flumec.options import Options
from flumec.report.run_text import run_table
from flumec.report.wording import FIGURE_NAMES, counted, duration, files_of, moment, some, tree_marks
from flumec.runtime.errors import one_line
from flumec.storage.paths import shorten
from flumec.units import show_bytes, table

_MOST_OTHERS = 5


def run_list(runs: list[PastRun], *, by_version: bool) -> str:
    rows = [["run", "version" if by_version else "program", "runner", "status", "time", "jobs", *FIGURE_NAMES.values()]]
    for run in runs:
        what, totals = (run.facts.version or "") if by_version else one_line(shorten(run.program)), run.totals
        figures = [duration(run.seconds), f"{len(run.rounds):,}", *(show_bytes(totals[name]) for name in FIGURE_NAMES)]
        rows.append([run.id, what, run.options["runner"], run.status, *figures])
    return table(rows, left=4)


def version_tree(roots: list[Version]) -> str:
    """Only a fork indents, so that years of edits stay in one column."""
    lines, stack = [], [(root, "", "") for root in reversed(roots)]
    while stack:
        version, mark, indent = stack.pop()
        runs = f"{counted(len(version.runs), 'run')}, last {version.runs[-1]}" if version.runs else "no run is kept"
        lines.append(f"{mark}{version.name}  {runs}")
        marks = [("", "")] if len(version.children) == 1 else tree_marks(len(version.children))
        branches = list(zip(version.children, marks, strict=True))
        stack += [(child, indent + branch, indent + below) for child, (branch, below) in reversed(branches)]
    return "\n".join(lines)


def settings(run: PastRun) -> dict[str, list[str]]:
    """List what a run was given, as lines under each heading that has any."""
    facts, defaults = run.facts, asdict(Options())
    chosen = {k: v for k, v in run.options.items() if v != defaults.get(k) and (v or defaults.get(k))}
    found = {
        "program": [shorten(run.program) + f", version {facts.version}" * bool(facts.version)],
        "parameters": [f"{name}={value}" for name, value in facts.parameters.items()],
        "options": [", ".join(f"{name}={value}" for name, value in chosen.items())] if chosen else [],
        "inputs": [f"{shorten(path)} ({files_of([file[1] for file in files])})" for path, files in run.inputs.items()],
        "outputs": list(map(shorten, facts.outputs)),
        "epoch": [str(facts.epoch)] if facts.epoch else [],
        "resumes": facts.resumes,
        "replays": [facts.replays] if facts.replays else [],
        "keeps": list(map(shorten, facts.work)) if run.status != "running" else [],
        "packages": [", ".join(f"{name} {version}" for name, version in facts.packages.items())] * bool(facts.packages),
    }
    return {heading: lines for heading, lines in found.items() if lines}


def run_details(run: PastRun) -> str:
    said = {"run": [run.id], "status": [run.status], "started": [moment(run.started)], "time": [duration(run.seconds)]}
    said |= settings(run)
    said["passes"] = [", ".join(run.passes)] if run.passes else []
    said["replanned"] = [each["reason"] for each in run.report["replans"]]
    said["running" if run.status == "running" else "unfinished"] = run.uncommitted
    head = []
    for heading, lines in said.items():
        head += [f"{'' if number else heading:<12}{one_line(line)}" for number, line in enumerate(lines)]
    error = "\n".join(map(one_line, (run.facts.error or "").splitlines()))
    return "\n\n".join(filter(None, ["\n".join(head), run_table(run.report), error]))


def lineage_tree(lineage: Lineage) -> str:
    """A run's inputs are listed once, however many paths lead to it."""
    lines: list[str] = []
    seen: set[str] = set()

    def data_line(data: Data, verb: str, change: str) -> str:
        changed = f"; {data.changed:,} {change}" if data.changed else ""
        return f"{verb}{shorten(data.path)} ({files_of([file[1] for file in data.files])}{changed})"

    def writers(data: Data) -> Iterator[tuple[str, list[Data]]]:
        for name, count in reversed(data.writers.items()):
            run, again = lineage.runs[name], name in seen
            seen.add(name)
            share = f"{counted(count, 'file')} " if count < len(data.files) else ""
            given = "".join(f" {key}={value}" for key, value in run.facts.parameters.items())
            epoch = f", epoch {run.facts.epoch}, on the state of those before" if run.facts.epoch else ""
            what = ", as above" if again else f": {shorten(run.program)}{given}, version {run.facts.version}{epoch}"
            yield f"{share}written by {name}{what}", [] if again else lineage.inputs[name]

    for output in lineage.outputs:
        lines.append(data_line(output, "", "changed or gone since"))
        # A stack, as a daily job that reads yesterday's output makes a chain deeper than Python's recursion.
        stack: list[Iterator[tuple[str, list[Data]] | Data]] = [writers(output)]
        while stack:
            indent = "  " * min(len(stack), 20)
            if (step := next(stack[-1], None)) is None:
                stack.pop()
            elif isinstance(step, Data):
                lines.append(indent + data_line(step, "from ", "changed after a run wrote there"))
                stack.append(writers(step))
            else:
                line, inputs = step
                lines.append(indent + line)
                stack.append(iter(inputs))
        if output.others:
            lines.append(f"  other runs that wrote here: {some(output.others, _MOST_OTHERS)}")
    return "\n".join(map(one_line, lines))
