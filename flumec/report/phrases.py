"""How the text and the pages about past runs say times, rounds and settings."""

from __future__ import annotations

import time
from dataclasses import asdict
from typing import Any

from flumec.history.reading import PastRun
from flumec.options import Options
from flumec.report.wording import counted
from flumec.storage.paths import shorten
from flumec.units import show_bytes

FIGURE_NAMES = {
    "read": "read",
    "shuffled": "shuffled",
    "intermediate_written": "between rounds",
    "output_written": "output",
}


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.3g} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def moment(epoch: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(epoch))


def round_name(entry: dict[str, Any]) -> str:
    return str(entry["round"]) + (f" #{'.'.join(map(str, entry['iteration']))}" if "iteration" in entry else "")


def files_of(sizes: list[int]) -> str:
    return f"{counted(len(sizes), 'file')}, {show_bytes(sum(sizes))}"


def settings(run: PastRun) -> dict[str, list[str]]:
    """What a run was given, as lines under each heading that has any."""
    facts, defaults = run.facts, asdict(Options())
    chosen = {k: v for k, v in run.options.items() if v != defaults.get(k) and (v or defaults.get(k))}
    found = {
        "program": [f"{shorten(run.program)}, version {facts.get('version')}"],
        "parameters": [f"{name}={value}" for name, value in facts.get("parameters", {}).items()],
        "options": [", ".join(f"{name}={value}" for name, value in chosen.items())] * bool(chosen),
        "inputs": [f"{shorten(path)} ({files_of([file[1] for file in files])})" for path, files in run.inputs.items()],
        "outputs": list(map(shorten, facts.get("outputs", []))),
        "epoch": [str(facts["epoch"])] if facts.get("epoch") else [],
        "resumes": facts.get("resumes", []),
        "replays": [facts["replays"]] if facts.get("replays") else [],
        "keeps": list(map(shorten, facts.get("work", []))) if run.status != "running" else [],
        "packages": [", ".join(f"{name} {version}" for name, version in facts.get("packages", {}).items())],
    }
    return {heading: lines for heading, lines in found.items() if lines}
