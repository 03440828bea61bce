"""Run Streaming jobs from a machine that has Hadoop's client, and find what they committed."""

from __future__ import annotations

import posixpath
import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from flumec.runners.base import JobResult, Observer
from flumec.runners.completeness import IncompleteJobError, require_whole
from flumec.runners.hadoop.application import Application
from flumec.runners.hadoop.client import Client
from flumec.runners.hadoop.containers import TaskMemory, container_jobconf
from flumec.runners.hadoop.jobconf import token_jobconf
from flumec.runners.hadoop.monitor import Monitor
from flumec.runners.hadoop.orphan import Orphan
from flumec.runtime.errors import RunError
from flumec.runtime.records import dataclass
from flumec.runtime.remote import bare_path
from flumec.runtime.spec import SUMMARY_CHANNEL
from flumec.runtime.summary import TaskSummary
from flumec.storage.base import Entry, FileSystem


@dataclass(frozen=True)
class StreamingJob:
    arguments: list[str]
    without_uber: list[str]
    """These arguments run the job again in containers."""
    output: str
    inputs: list[str]
    """The job reads these files, in this order."""
    shuffles: bool
    least_mappers: int = 1
    """Hadoop gives each file that it is handed at least one."""
    memory: TaskMemory | None = None
    in_master: bool = False
    """The first try asks to run its tasks in the application master."""


class Jobs:
    def __init__(self, client: Client, *, monitored: bool) -> None:
        self._client, self._monitored = client, monitored
        self._running: set[Application] = set()
        self._cancelled = False

    def run(self, job: StreamingJob, observer: Observer, log: Path) -> JobResult:
        tries = [Application(self._client, self._command(job, job.arguments, job.in_master), observer, log)]
        with self._monitor(tries) as monitor:
            first, succeeded = tries[0], self._wait_for(tries[0])
            if not succeeded and first.ran_in_master and not first.setup_is_wrong and not self._cancelled:
                # Inside its application master a task gets one attempt, so the job gets another with containers.
                observer.say(f"{first.id} failed: running it again with retries")
                self._client.file_system.delete(job.output)
                tries.append(Application(self._client, self._command(job, job.without_uber, False), observer, log))
                succeeded = self._wait_for(tries[-1])
        if not succeeded:
            raise tries[-1].failure()
        return self._committed(job, tries[-1], monitor)

    def _command(self, job: StreamingJob, arguments: list[str], in_master: bool) -> list[str]:
        """What depends on the site is added here, as EMR's driver cannot see it. It comes first, so the user's wins."""
        site = self._client.site
        conf = container_jobconf(job.memory, site, in_master=in_master) if job.memory else {}
        conf |= token_jobconf(job.inputs, site)
        defined = (word for name, value in conf.items() for word in ("-D", f"{name}={value}"))
        return [*self._client.streaming, *defined, *arguments]

    def rejoin(self, job: StreamingJob, orphan: Orphan) -> JobResult | None:
        with self._monitor([orphan]) as monitor:
            succeeded = self._wait_for(orphan)
        # YARN forgets old applications, but the committer's marker stays.
        is_there = self._client.file_system.stat(job.output if succeeded else f"{job.output}/_SUCCESS")
        if not is_there:
            return None
        try:
            return self._committed(job, orphan, monitor)
        except IncompleteJobError:  # so it runs again
            return None

    def cancel(self) -> None:
        self._cancelled = True
        for application in list(self._running):
            application.cancel()

    def _monitor(self, tries: Sequence[Application]) -> AbstractContextManager[Monitor | None]:
        return Monitor(self._client, tries) if self._monitored else nullcontext()

    def _wait_for(self, application: Application) -> bool:
        self._running.add(application)
        try:
            if self._cancelled:
                raise RunError("the job was cancelled")
            return application.run()
        finally:
            self._running.discard(application)

    def _committed(self, job: StreamingJob, application: Application, monitor: Monitor | None) -> JobResult:
        system = self._client.file_system
        files = channel_files(system, job.output)
        with tempfile.TemporaryDirectory(prefix="flumec-") as local:
            copies = [(entry.path, f"{local}/{n}") for n, entry in enumerate(files.pop(SUMMARY_CHANNEL, []))]
            system.download(copies)
            lines = [line for _, path in copies for line in Path(path).read_bytes().splitlines()]
        summaries = [TaskSummary.from_line(line) for line in lines]
        require_whole(JobResult(files, summaries), job.output, job.least_mappers)
        _put_in_input_order(files, job, summaries)
        details = {
            "application": application.id,
            "tracking_url": application.tracking_url,
            "folder": job.output,
            "uber": application.ran_in_master,
            "counters": application.counters(),
            **(monitor.figures() if monitor else {}),
        }
        return JobResult(files, summaries, {"hadoop": details})


def channel_files(system: FileSystem, output: str) -> dict[str, list[Entry]]:
    files: dict[str, list[Entry]] = defaultdict(list)
    for entry in system.walk(output):
        if not entry.path.startswith(f"{output}/"):
            raise OSError(f"the listing of {output} has {entry.path}, which is not below it")
        channel, _, part = entry.path[len(output) + 1 :].partition("/")
        if part and not channel.startswith("_"):
            files[channel].append(entry)
    return dict(files)


def _put_in_input_order(files: dict[str, list[Entry]], job: StreamingJob, summaries: list[TaskSummary]) -> None:
    """Hadoop numbers mappers by the size of their splits, which would undo a sort."""
    ranks = {bare_path(path): rank for rank, path in enumerate(job.inputs)}
    firsts = ((s.mapper, *first) for s in summaries for first in s.first_split)
    places = {mapper: (ranks.get(bare_path(path), 0), start) for mapper, path, start in firsts}

    def place(entry: Entry) -> tuple[int, int]:
        task = re.match(r"part-([mr]?)(\d+)", posixpath.basename(entry.path))
        by_mapper = task and (task[1] == "m" or not job.shuffles)
        return places.get(int(task[2]), (0, 0)) if task and by_mapper else (len(ranks), 0)

    for entries in files.values():
        entries.sort(key=place)
