"""This module reads the history: the list of runs, and all that is known of one, whether or not it finished."""

from __future__ import annotations

import json
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from sqlite3 import DatabaseError
from typing import Any

import msgspec

from flumec import folders
from flumec.history.entries import RoundEntry, assemble_report, rounds_of, shown_totals
from flumec.history.live import LiveRound, live_rounds
from flumec.history.liveness import true_status
from flumec.history.store import HistoryStore
from flumec.report.description import Description
from flumec.runtime.errors import RunError, UsageError

STATUSES = ("running", "succeeded", "failed", "interrupted", "killed")


@contextmanager
def opened(*, writable: bool = False) -> Iterator[HistoryStore]:
    try:
        with closing(HistoryStore()) as store:
            store.query(f"PRAGMA query_only = {not writable}")
            yield store
    except DatabaseError as error:
        raise RunError(f"cannot use the history in {folders.home()}: {error}") from None


class PastRun:
    """Each part is read when it is first asked for."""

    program: str
    started: float

    def __init__(self, store: HistoryStore, run: str) -> None:
        self._store, self.id = store, run
        query = "SELECT program, started, status FROM runs WHERE id = ?"
        if not (rows := store.query(query, run)):
            raise UsageError(f"there is no run {run!r}. See `flumec history`")
        self.program, self.started, stored = rows[0]
        self.status = true_status(run, stored)
        if self.status == "killed":  # or it ended between the query and the look at its lock
            self.status = next((status for *_, status in store.query(query, run) if status != "running"), "killed")
        self.facts = store.facts(run)
        self.options = self.facts.options

    @property
    def seconds(self) -> float:
        """A killed run left no time of its end, so this counts to its last commit."""
        if self.status == "running":
            return time.time() - self.started
        ended = self.facts.ended or max((entry.started + entry.seconds for entry in self.rounds), default=0)
        return max(0.0, ended - self.started)

    def _json(self, digest: str | None) -> Any:
        return json.loads(self._store.blob(digest)) if digest else None

    def _texts(self, digests: dict[str, str]) -> dict[str, str]:
        return {name: self._store.blob(digest).decode(errors="replace") for name, digest in digests.items()}

    @cached_property
    def rounds(self) -> list[RoundEntry]:
        if self.facts.report:
            return rounds_of(self.report)
        # Each event also holds the summary of every task, which stays inside SQLite.
        query = "SELECT json_extract(json, '$.round') FROM events WHERE run = ? AND kind = 'committed' ORDER BY rowid"
        return [msgspec.convert(json.loads(text), RoundEntry) for (text,) in self._store.query(query, self.id)]

    @property
    def totals(self) -> dict[str, int]:
        return shown_totals(self.rounds)

    @cached_property
    def report(self) -> dict[str, Any]:
        """Return what `--report` wrote or, for a run that has not succeeded, a report of its committed rounds."""
        if self.facts.report:
            return dict(self._json(self.facts.report))
        query = """SELECT json_extract(task.value, '$.counters')
                   FROM events, json_each(events.json, '$.result.summaries') AS task
                   WHERE run = ? AND kind = 'committed'"""
        counters: Counter[str] = Counter()
        for (text,) in self._store.query(query, self.id):
            counters.update(json.loads(text or "{}"))
        return assemble_report(
            self.rounds,
            run=self.id,
            runner=self.options["runner"],
            seconds=self.seconds,
            counters=counters,
            reused=self._store.events(self.id, "reused"),
            replans=[{"reason": event["reason"]} for event in self._store.events(self.id, "replan")],
            outputs=[],
        )

    @cached_property
    def uncommitted(self) -> list[str]:
        """List the jobs that are running, or were when the run ended."""
        if self.status == "succeeded":
            return []
        submitted = Counter(event["name"].removesuffix("-again") for event in self._store.events(self.id, "submitted"))
        committed = Counter("-".join(map(str, [entry.name, *entry.iteration])) for entry in self.rounds)
        return list(submitted - committed)

    @cached_property
    def live(self) -> list[LiveRound]:
        return live_rounds(self.id) if self.status == "running" else []

    @cached_property
    def inputs(self) -> dict[str, list[list[Any]]]:
        """For each path that the program names, list its files as path, size and time."""
        return self._json(self.facts.inputs) or {}

    @property
    def sources(self) -> dict[str, str]:
        return self._texts(self.facts.sources)

    @property
    def generated(self) -> dict[str, str]:
        bundle = self.facts.bundle
        names = [name for name in bundle if name.endswith(".py")]
        names.sort(key=lambda name: (len(os.path.basename(name)), os.path.basename(name)))
        return self._texts({name: bundle[name] for name in names})

    @cached_property
    def _planner(self) -> str:
        """A replay plans nothing, so its plans are those of the run that it repeats."""
        run, facts = self.id, self.facts
        while not facts.plan and facts.replays:
            run, facts = facts.replays, self._store.facts(facts.replays)
        return run

    @cached_property
    def plan(self) -> Description | None:
        plan: Description | None = self._json(self._store.facts(self._planner).plan)
        return plan

    @property
    def replans(self) -> list[tuple[str, Description]]:
        return [(event["reason"], self._json(event["plan"])) for event in self._store.events(self.id, "replan")]

    @cached_property
    def _passes(self) -> list[dict[str, Any]]:
        return self._store.events(self._planner, "pass")

    @property
    def passes(self) -> list[str]:
        return list(dict.fromkeys(event["name"] for event in self._passes))

    def plans_after(self, name: str) -> list[Description]:
        """Return one for each part that loops divide the program into. A very large program has none stored."""
        plans = [self._json(event["plan"]) for event in self._passes if event["name"] == name and event["plan"]]
        for plan in plans:
            plan["after"] = name  # a pass that changed nothing shares the plan of the one before
        return plans

    def to_dict(self) -> dict[str, Any]:
        shown = ("version", "parameters", "options", "packages", "outputs", "resumes", "replays", "error", "work")
        return {
            "format_version": 1,
            "run": self.id,
            "program": self.program,
            "status": self.status,
            "started": self.started,
            "seconds": round(self.seconds, 3),
            **{name: getattr(self.facts, name) for name in shown},
            "inputs": self.inputs,
            "passes": self.passes,
            "plan": self.plan,
            "uncommitted": self.uncommitted,
            "report": self.report,
        }


def find_run(store: HistoryStore, name: str) -> PastRun:
    return PastRun(store, store.find(name))


def find_program(store: HistoryStore, name: str) -> list[str]:
    """Return the history's spellings of the program at this path, or else of the only one whose path ends so."""
    known = {program: os.path.realpath(program) for program in all_programs(store)}
    wanted = {os.path.realpath(name)} & set(known.values())
    wanted = wanted or {path for path in known.values() if path.endswith(f"/{name}")}
    if len(wanted) > 1:
        raise UsageError(f"several programs match {name!r}: {', '.join(sorted(wanted))}")
    if not wanted:
        raise UsageError(f"no run of {name} is recorded. See `flumec history`")
    return [program for program, path in known.items() if path in wanted]


def run_ids(store: HistoryStore, programs: list[str] | None = None, status: str | None = None) -> list[str]:
    """List the runs, latest first."""
    if status and status not in STATUSES:
        raise UsageError(f"the status must be one of {', '.join(STATUSES)}, not {status!r}")
    rows = store.query("SELECT id, program, status FROM runs ORDER BY started DESC")
    rows = [row for row in rows if programs is None or row[1] in programs]
    return [run for run, _, stored in rows if not status or true_status(run, stored) == status]


def all_programs(store: HistoryStore) -> list[str]:
    return [program for (program,) in store.query("SELECT DISTINCT program FROM runs ORDER BY program")]


def live_runs(store: HistoryStore) -> list[PastRun]:
    unended = store.query("SELECT id FROM runs WHERE status = 'running' ORDER BY started DESC")
    return [PastRun(store, run) for (run,) in unended if true_status(run, "running") == "running"]
