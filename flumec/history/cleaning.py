"""`flumec gc` frees what past runs kept, but nothing that a live run may need."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import field
from typing import NoReturn

from flumec.history.liveness import true_status
from flumec.history.reading import PastRun, live_runs
from flumec.history.store import HistoryStore
from flumec.options import Options, Trait, declarations
from flumec.runners import make_runner
from flumec.runtime.errors import FlumecError
from flumec.runtime.records import dataclass
from flumec.storage.paths import scheme
from flumec.storage.storage import Storage

_REACH = {each.name for each in declarations(Trait.LOCATES)}
"""These options decide which cluster or account a path is in."""


@dataclass
class Cleanup:
    run: str
    freed: dict[str, int] = field(default_factory=dict)
    """It holds the bytes in each folder."""
    unreachable: dict[str, str] = field(default_factory=dict)
    """It says why, for each folder."""
    dropped: bool = False
    spared: str | None = None
    """It says why the run, or only its record, stays."""


def collect(store: HistoryStore, *, older_than_days: float, records: bool, dry_run: bool) -> Iterator[Cleanup]:
    limit = time.time() - older_than_days * 86400
    query = """SELECT id FROM runs LEFT JOIN facts ON run = id AND name = 'work'
               WHERE started <= ? AND (? OR json != '[]') ORDER BY started"""
    for (name,) in store.query(query, limit, records):
        run = PastRun(store, name)
        if (run.facts.ended or run.started) > limit:
            continue
        cleanup = Cleanup(name, spared=_claim(store, run, dry_run))
        if not cleanup.spared:
            _free(store, run, cleanup, dry_run)
            if records and not cleanup.unreachable:
                cleanup.spared = _needed_for_recovery(store, run)
                cleanup.dropped = not cleanup.spared
        if cleanup.dropped and not dry_run:
            tables = {"runs": "id", "facts": "run", "events": "run", "blob_uses": "run"}
            store.write([(f"DELETE FROM {table} WHERE {column} = ?", name) for table, column in tables.items()])
        yield cleanup
    if records and not dry_run:
        _compact(store)


def _claim(store: HistoryStore, run: PastRun, dry_run: bool) -> str | None:
    """Make a run's results unknown to later runs, which find them by their keys, or say who still needs them."""
    while True:
        unended = [name for (name,) in store.query("SELECT id FROM runs WHERE status = 'running'")]
        for other in (name for name in unended if true_status(name, "running") == "running"):
            facts = store.facts(other)
            if other == run.id:
                return "it is running"
            if run.id in (*facts.resumes, facts.replays):
                return f"the live run {other} goes on from it"
            if facts.options.get("reuse") and run.options.get("reuse"):
                return f"the live run {other} may reuse it"
        if dry_run:
            return None
        # A run has its row before it looks up a key. So either it is seen here, or it will find nothing.
        forget = """UPDATE events SET key = NULL WHERE run = ? AND key IS NOT NULL AND NOT EXISTS
                    (SELECT 1 FROM runs WHERE status = 'running' AND id NOT IN (SELECT value FROM json_each(?)))"""
        store.write([(forget, run.id, json.dumps(unended))])
        if not store.query("SELECT 1 FROM events WHERE run = ? AND key IS NOT NULL LIMIT 1", run.id):
            return None


def _free(store: HistoryStore, run: PastRun, cleanup: Cleanup, dry_run: bool) -> None:
    folders, storage, problem = run.facts.work, Storage(), None
    if any(scheme(folder) != "file" for folder in folders):
        try:
            storage = make_runner(Options.of({k: v for k, v in run.options.items() if k in _REACH})).storage
        except (OSError, FlumecError) as error:
            problem = str(error)
            storage = Storage({"s3": _out_of_reach}, hadoop=_out_of_reach)
    for folder in folders:
        try:
            system, cleanup.freed[folder] = storage.of(folder), 0
            if system.stat(folder):
                with suppress(OSError):  # a size is not worth keeping the folder for
                    cleanup.freed[folder] = sum(entry.size for entry in system.walk(folder))
        except (OSError, FlumecError) as error:
            cleanup.unreachable[folder] = problem or str(error)
    if folders and not dry_run:
        left = free_work(store, run.id, storage)
        cleanup.unreachable = {folder: cleanup.unreachable.get(folder, "it cannot be deleted") for folder in left}
    cleanup.freed = {folder: size for folder, size in cleanup.freed.items() if folder not in cleanup.unreachable}


def free_work(store: HistoryStore, run: str, storage: Storage) -> list[str]:
    """Remove the folders in which a run kept its rounds' results. Return those that could not be reached."""
    left = []
    for folder in store.facts(run).work:
        try:
            storage.of(folder).delete(folder)
        except (OSError, FlumecError):
            left.append(folder)
    store.write([("REPLACE INTO facts VALUES (?, 'work', ?)", run, json.dumps(left))])
    return left


def _out_of_reach() -> NoReturn:
    """The default cluster or account may not be the run's, and would report its folder as gone."""
    raise OSError("the run's runner cannot be set up")


def _needed_for_recovery(store: HistoryStore, run: PastRun) -> str | None:
    later = """SELECT 1 FROM runs WHERE status = 'succeeded' AND started > ?
               AND identity = (SELECT identity FROM runs WHERE id = ?)"""
    if run.facts.committing and not store.query(later, run.started, run.id):
        return "it ended while it committed, and --resume needs its record to mend the outputs"
    return None


def _compact(store: HistoryStore) -> None:
    store.write(
        [
            ("DELETE FROM blobs WHERE digest NOT IN (SELECT digest FROM blob_uses)",),
            ("DELETE FROM versions WHERE program NOT IN (SELECT program FROM runs)",),
        ]
    )
    if store.query("PRAGMA freelist_count")[0][0] and not live_runs(store):  # it would hold up their writes
        store.query("VACUUM")
