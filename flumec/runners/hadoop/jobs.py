"""Runs Streaming jobs from a machine that has Hadoop's client, and finds what they committed."""

from __future__ import annotations

import json
import posixpath
import re
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flumec.runners.base import JobResult, Observer
from flumec.runners.hadoop.application import Application
from flumec.runners.hadoop.client import Client
from flumec.runtime.errors import RunError
from flumec.runtime.remote import bare_path
from flumec.runtime.spec import SUMMARY_CHANNEL
from flumec.storage.base import Entry


@dataclass(frozen=True)
class StreamingJob:
    arguments: list[str]
    without_uber: list[str]
    """The same, for running it again in containers."""
    output: str
    inputs: list[str]
    """The files that it reads, in order."""
    shuffles: bool


class Jobs:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._running: set[Application] = set()
        self._cancelled = False

    def run(self, job: StreamingJob, observer: Observer) -> JobResult:
        application, succeeded = self._submit(job.arguments, observer)
        if not succeeded and application.ran_in_master and not application.setup_is_wrong and not self._cancelled:
            # Inside its application master a task gets one attempt, so the job gets another with containers.
            observer.say(f"{application.id} failed: running it again with retries")
            self._client.file_system.delete(job.output)
            application, succeeded = self._submit(job.without_uber, observer)
        if not succeeded:
            raise application.failure()
        return self._committed(job, application)

    def cancel(self) -> None:
        self._cancelled = True
        for application in list(self._running):
            application.cancel()

    def _submit(self, arguments: list[str], observer: Observer) -> tuple[Application, bool]:
        application = Application(self._client, [*self._client.streaming, *arguments], observer)
        self._running.add(application)
        try:
            if self._cancelled:
                raise RunError("the job was cancelled")
            return application, application.run()
        finally:
            self._running.discard(application)

    def _committed(self, job: StreamingJob, application: Application) -> JobResult:
        system = self._client.file_system
        files: dict[str, list[Entry]] = defaultdict(list)
        for entry in system.walk(job.output):
            channel, _, part = entry.path[len(job.output) + 1 :].partition("/")
            if part and not channel.startswith("_"):
                files[channel].append(entry)
        with tempfile.TemporaryDirectory(prefix="flumec-") as local:
            copies = [(entry.path, f"{local}/{n}") for n, entry in enumerate(files.pop(SUMMARY_CHANNEL, []))]
            system.download(copies)
            summaries = [json.loads(line) for _, path in copies for line in Path(path).read_bytes().splitlines()]
        _put_in_input_order(files, job, summaries)
        details = {
            "application": application.id,
            "tracking_url": application.tracking_url,
            "folder": job.output,
            "uber": application.ran_in_master,
            "counters": application.counters(),
        }
        return JobResult(dict(files), summaries, {"hadoop": details})


def _put_in_input_order(files: dict[str, list[Entry]], job: StreamingJob, summaries: list[dict[str, Any]]) -> None:
    """Hadoop numbers mappers by the size of their splits, which would undo a sort."""
    ranks = {bare_path(path): rank for rank, path in enumerate(job.inputs)}
    firsts = ((s["mapper"], *first) for s in summaries for first in s.get("first_split", ()))
    places = {mapper: (ranks.get(bare_path(path), 0), start) for mapper, path, start in firsts}

    def place(entry: Entry) -> tuple[int, int]:
        task = re.match(r"part-([mr]?)(\d+)", posixpath.basename(entry.path))
        by_mapper = task and (task[1] == "m" or not job.shuffles)
        return places.get(int(task[2]), (0, 0)) if task and by_mapper else (len(ranks), 0)

    for entries in files.values():
        entries.sort(key=place)
