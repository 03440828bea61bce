"""What a run takes over from earlier runs of the same program, and leaves for later ones."""

from __future__ import annotations

import json
import posixpath
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from flumec.codegen.manifest import Output
from flumec.history.liveness import true_status
from flumec.history.store import Store
from flumec.options import Options
from flumec.planner.sizes import Size
from flumec.runtime.errors import FlumecError, UsageError
from flumec.storage.storage import Storage


@dataclass
class Past:
    unfinished: list[str] = field(default_factory=list)
    """The runs since the last success that did not finish and are not running, latest first."""
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)
    success: dict[str, Any] | None = None
    """The facts of the latest run, if it succeeded."""
    pins: dict[str, Size] = field(default_factory=dict)
    """The sizes that an earlier plan used. With them this plan comes out the same, and so do its jobs."""


def look_back(store: Store | None, identity: str, options: Options) -> Past:
    past = Past()
    if not store:
        return past
    for run, stored in store.query(
        "SELECT id, status FROM runs WHERE identity = ? ORDER BY started DESC LIMIT 99", identity
    ):
        status = true_status(run, stored)
        if status == "running" and options.resume:
            raise UsageError(f"the run {run} of this program is still going, so it cannot be resumed")
        if status == "succeeded":
            past.success = store.facts(run) if options.resume and not past.unfinished else None
            break
        if status != "running":
            past.unfinished.append(run)
            past.facts[run] = store.facts(run)
    pinned = [facts["pins"] for facts in past.facts.values() if "pins" in facts] if options.resume else []
    if options.reuse and not pinned:
        query = """SELECT json FROM facts JOIN runs ON run = id
                   WHERE identity = ? AND name = 'reusable_pins' ORDER BY started DESC LIMIT 1"""
        pinned = [json.loads(text) for (text,) in store.query(query, identity)]
    past.pins = {key: Size(0, *size) for blob in pinned[:1] for key, size in json.loads(store.blob(blob)).items()}
    return past


def part_files(output: str, storage: Storage) -> dict[str, list[float]]:
    system = storage.of(output)
    entries = system.walk(output) if system.stat(output) else []
    return {e.path: [e.size, e.modified] for e in entries if posixpath.basename(e.path).startswith("part-")}


def recovered(outputs: list[Output], past: Past, storage: Storage) -> list[Output]:
    """Undo what a driver that was killed while it committed left behind. Outputs that it made may be replaced."""
    made = set()
    for run, facts in past.facts.items():
        for output in (output for output in outputs if output.path in (facts.get("committing") or ())):
            system, before = storage.of(output.path), facts["committing"][output.path]
            parent, name = posixpath.split(system.resolve(output.path))
            hidden = f"{parent}/.{name[:100]}.flumec-{run}"
            if not system.stat(output.path) and system.stat(f"{hidden}.old"):
                system.move([(f"{hidden}.old", f"{parent}/{name}")])
            for leftover in (f"{hidden}.new", f"{hidden}.old"):
                system.delete(leftover)
            for added in part_files(output.path, storage).keys() - before if output.mode == "append" else ():
                system.delete(added)
            made.add(output.path)
    return [replace(o, mode="overwrite") if o.path in made and o.mode == "error" else o for o in outputs]


def free_work(store: Store, run: str, storage: Storage) -> list[str]:
    """Remove the folders in which a run kept its rounds' results. Return those that could not be reached."""
    left = store.facts(run).get("work", [])
    for folder in list(left):
        with suppress(OSError, FlumecError):
            storage.of(folder).delete(folder)
            left.remove(folder)
    store.write([("REPLACE INTO facts VALUES (?, 'work', ?)", run, json.dumps(left))])
    return list(left)
