"""Run rounds on this machine's cores, keeping to Hadoop's contract."""

from __future__ import annotations

import math
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from flumec.options import Options
from flumec.runners.base import (
    InputFile,
    JobRequest,
    JobResult,
    Observer,
    Runner,
    RunSession,
    TaskProgress,
    local_copies,
)
from flumec.runners.completeness import require_whole
from flumec.runners.local_task import OWN_FILES, Attempt, Segment
from flumec.runners.pool import Pool
from flumec.runners.warming import ArrowUse, load_arrow
from flumec.runtime.bundle import BUNDLE_FILE, needs_of
from flumec.runtime.errors import FlumecError, RunError
from flumec.runtime.lines import Split
from flumec.runtime.spec import SUMMARY_CHANNEL
from flumec.runtime.summary import TaskSummary
from flumec.storage.base import Entry
from flumec.storage.local import entry_of
from flumec.storage.paths import scheme

_REDUCER_BYTES = 1 << 30
_SHOWN_LOG_BYTES = 1 << 20
_MOST_TASK_BYTES = 256 << 20
_TASK_BYTES_BESIDE_CLUSTER = 1 << 20
"""Each task leaves part files, which cost more to upload than a smaller share would save."""


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalRunner(Runner):
    def __init__(self, options: Options, *, beside_cluster: bool = False) -> None:
        """With `beside_cluster`, other rounds of the same run go to a cluster."""
        super().__init__(options)
        self._cores = options.cores or _usable_cores()
        self._beside_cluster = beside_cluster
        self._pool = Pool(self._cores, like_nodes=beside_cluster)

    def load_ahead(self, use: ArrowUse) -> None:
        self._pool.start_early(use.needs, partial(load_arrow, use.spares_numpy))

    def release(self) -> None:
        self._pool.close()

    @contextmanager
    def session(self, session: RunSession) -> Iterator[None]:
        self._scratch = session.scratch
        try:
            yield
        finally:
            self._pool.close()

    def reducers_for(self, shuffle_bytes: float) -> int:
        return self._cores * min(8, max(1, math.ceil(shuffle_bytes / (_REDUCER_BYTES * self._cores))))

    def run(self, job: JobRequest, observer: Observer) -> JobResult:
        folder = self._scratch / job.name
        files: dict[str, list[Entry]] = defaultdict(list)

        def attempt(name: str) -> Attempt:
            return Attempt(job.script, folder / "_temporary" / name, job.settings, job.sides)

        self._pool.prepare_for(needs_of(str(job.script.parent / BUNDLE_FILE)), observer.note)
        inputs = local_copies(job.files, self.storage, self._scratch)
        for file in inputs:  # one that is cut at a line's end would pass for a whole file
            if scheme(file.stored) == "file" and os.path.getsize(file.stored) < file.entry.size:
                raise RunError(f"{file.entry.path} has lost bytes since it was written")
        divided = divide(inputs, self._cores_for(inputs), self.options.split_bytes)
        writers = {number: attempt(f"map-{number}") for number in range(len(divided))}
        mapped = self._phase("map", [(a, partial(a.map, divided[n])) for n, a in writers.items()], observer)
        for number, writer in writers.items():
            _commit_own_files(writer, f"m{number:05d}", folder, files)
        if job.shuffles:
            shuffled: dict[int, list[Segment]] = defaultdict(list)
            for segments in mapped:
                for reducer, some in segments.items():
                    shuffled[reducer] += some
            writers = {number: attempt(f"reduce-{number}") for number in sorted(shuffled)}
            self._phase("reduce", [(a, partial(a.reduce, shuffled[n], n)) for n, a in writers.items()], observer)
        for number, writer in writers.items():
            _commit_own_files(writer, f"r{number:05d}", folder, files)
            for written in sorted(writer.folder.iterdir()):
                if written.name in job.channels or written.name == SUMMARY_CHANNEL:
                    (folder / written.name).mkdir(exist_ok=True)
                    part = written.rename(folder / written.name / f"part-{number:05d}")
                    files[written.name].append(entry_of(str(part)))
        shutil.rmtree(folder / "_temporary", ignore_errors=True)
        parts = (Path(entry.path).read_bytes() for entry in files.pop(SUMMARY_CHANNEL, []))
        result = JobResult(files, [TaskSummary.from_line(line) for part in parts for line in part.splitlines()])
        require_whole(result, str(folder), len(divided))
        return result

    def _cores_for(self, inputs: list[InputFile]) -> int:
        if not self._beside_cluster:
            return self._cores
        return max(1, min(self._cores, sum(file.size for file in inputs) // _TASK_BYTES_BESIDE_CLUSTER))

    def _phase(self, phase: str, tasks: list[tuple[Attempt, Callable[[], Any]]], observer: Observer) -> list[Any]:
        outcomes: dict[int, Any] = {}
        progress = [TaskProgress(attempt.folder.name, "waiting", 0) for attempt, _ in tasks]

        def show() -> None:
            for index, (attempt, _) in enumerate(tasks[: len(outcomes) + self._cores]):  # the others have not begun
                if progress[index].state != "done" and (records := attempt.records_so_far()) is not None:
                    progress[index] = TaskProgress(
                        attempt.folder.name, "done" if index in outcomes else "running", records
                    )
            total = sum(each.records for each in progress)
            observer.status(f"{phase} {len(outcomes)}/{len(tasks)}" + f", {total:,} records" * bool(total), progress)

        show()
        try:
            for index, outcome in self._pool.run([call for _, call in tasks], show):
                _show_log(tasks[index][0].log, observer)
                if isinstance(outcome, FlumecError):
                    raise outcome
                outcomes[index] = outcome
                show()
        except Exception:
            self._pool.close()  # a round that waits for its turn would get the answers of the tasks that still run
            raise
        return [outcomes[index] for index in range(len(tasks))]

    def cancel(self) -> None:
        self._pool.cancel()


def _commit_own_files(attempt: Attempt, task: str, folder: Path, files: dict[str, list[Entry]]) -> None:
    root = attempt.folder / OWN_FILES
    for written in sorted(path for path in root.rglob("*") if path.is_file()):
        place = written.relative_to(root)
        (folder / place.parent).mkdir(parents=True, exist_ok=True)
        part = written.rename(folder / place.parent / f"part-{task}-{place.name}")
        files[place.parts[0]].append(entry_of(str(part)))


def _show_log(log: Path, observer: Observer) -> None:
    if log.exists() and (size := log.stat().st_size):
        with log.open("rb") as file:
            observer.note(file.read(_SHOWN_LOG_BYTES).decode(errors="replace").rstrip("\n"))
        if size > _SHOWN_LOG_BYTES:
            observer.note(f"(and {size - _SHOWN_LOG_BYTES:,} more bytes of this task's log)")


def divide(files: list[InputFile], cores: int, split_bytes: int | None) -> list[list[Split]]:
    """Return the splits of each task.

    Every task gets an equal share of every input, as inputs differ in their cost per byte. Tasks are few, because
    each one's combining starts from nothing.
    """
    files = [file for file in files if file.is_read]
    total = sum(file.size or 1 for file in files)
    count = -(-total // split_bytes) if split_bytes else cores * -(-total // (cores * _MOST_TASK_BYTES))
    tasks: list[list[Split]] = [[] for _ in range(count)]
    by_inputs: dict[tuple[str, ...], list[InputFile]] = defaultdict(list)
    for file in files:
        by_inputs[file.inputs].append(file)
    for members in by_inputs.values():
        share, offset = -(-sum(file.size or 1 for file in members) // count), 0
        for file in members:
            for start, end in file.ranges:
                if not file.is_splittable:
                    tasks[(offset + end // 2) // share].append(file.split(0, end))
                    offset, start = offset + (end or 1), end
                while start < end:
                    length = min(end - start, share - offset % share)
                    tasks[offset // share].append(file.split(start, start + length))
                    offset, start = offset + length, start + length
    return [splits for splits in tasks if splits]
