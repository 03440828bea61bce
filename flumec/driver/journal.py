"""Finds jobs whose result exists already: in the attempts that a run resumes, or under reuse in any earlier run."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec

from flumec.history.record import Record
from flumec.history.secrets import Verbatim
from flumec.runners.base import JobRequest, JobResult, Observer, Runner
from flumec.storage.base import Entry


class StaleError(Exception):
    """A result that the journal vouched for is needed after all, and its files are gone."""


class Journal:
    def __init__(self, record: Record, runner: Runner, resumed: list[str]) -> None:
        self._record, self._runner, self._resumed = record, runner, resumed
        self.strict = runner.options.reuse
        """Otherwise a committed job counts even if its files were deleted once its readers had committed too."""
        self._unchecked: dict[Entry, JobResult] = {}
        self.commits = self._passes = 0

    def start_strictly(self) -> None:
        """Go through the program again, with what this run has committed so far too."""
        self.strict, self._resumed = True, [self._record.run, *self._resumed]
        self._unchecked.clear()
        self._passes += 1

    def _earlier(self, kind: str, key: str) -> list[tuple[str, Any]]:
        store, query = self._record.store, "SELECT run, json FROM events WHERE key = ? AND kind = ? ORDER BY rowid DESC"
        wanted = self._resumed or self._runner.options.reuse
        return [(run, json.loads(text)) for run, text in store.query(query, key, kind)] if store and wanted else []

    def recall(self, key: str) -> tuple[str, JobResult] | None:
        """The run that committed this job, and what it committed."""
        for run, event in self._earlier("committed", key):
            reusable = self._runner.options.reuse and event["reusable"] and run != self._record.run
            if run in self._resumed or reusable:
                result = msgspec.convert(event["result"], JobResult)
                entries = [entry for files in result.files.values() for entry in files]
                if not self.strict or self._runner.has(result, entries):
                    self._unchecked.update({} if self.strict else dict.fromkeys(entries, result))
                    self.commits += 1
                    return run, result
        return None

    def require(self, entries: Iterable[Entry]) -> None:
        """Before files are read, or committed as an output."""
        by_job: dict[int, tuple[JobResult, list[Entry]]] = {}
        for entry in entries:
            if result := self._unchecked.pop(entry, None):
                by_job.setdefault(id(result), (result, []))[1].append(entry)
        if not all(self._runner.has(result, files) for result, files in by_job.values()):
            raise StaleError

    def run(self, key: str | None, request: JobRequest, observer: Observer) -> JobResult:
        """Submit a job, unless an attempt that this run resumes has, and it is still running or has since succeeded."""
        for run, event in self._earlier("submitted", key) if key else ():
            if (
                run in self._resumed
                and not self._passes
                and (result := self._runner.rejoin(run, event["name"], request, observer))
            ):
                return result
        request = replace(request, name=f"{request.name}-again") if self._passes else request
        self._record.event("submitted", {"name": Verbatim(request.name)}, key)
        self._record.save()
        return self._runner.run(request, observer)

    def commit(self, key: str | None, result: JobResult, entry: dict[str, Any], reusable: bool) -> None:
        stored = msgspec.to_builtins(result)
        stored["files"] = Verbatim(stored["files"])
        self._record.event("committed", {"reusable": reusable, "result": stored, "round": entry}, key)
        self._record.save()
        self.commits += 1
