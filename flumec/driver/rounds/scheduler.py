"""The scheduler runs each round of one part of a program as soon as what it reads has been committed."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, as_completed, wait
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from flumec.codegen.compiler import Compiled
from flumec.codegen.manifest import Job, JobInput
from flumec.driver.context import Run, RunState
from flumec.driver.resume.job_key import job_key
from flumec.driver.rounds import skew
from flumec.driver.rounds.buckets import count_buckets
from flumec.driver.rounds.headers import check_headers
from flumec.driver.rounds.learning import measured_bytes
from flumec.driver.rounds.measure import round_entry, total
from flumec.driver.rounds.replanning import Replanner
from flumec.driver.rounds.skipping import without_skipped
from flumec.driver.rounds.values import Values
from flumec.planner.passes.apply_policy import annotated
from flumec.planner.plan import Upcoming
from flumec.runners.base import InputFile, JobRequest, JobResult, Observer
from flumec.runtime.counters import Tally, counting
from flumec.runtime.errors import RunError, TaskError
from flumec.runtime.records import dataclass
from flumec.runtime.spec import Settings
from flumec.storage.base import Entry, detail_of
from flumec.units import show_bytes


@dataclass(frozen=True)
class _Finished:
    job: Job
    request: JobRequest
    result: JobResult
    seconds: float
    key: str | None = None
    reused_from: str | None = None


class Scheduler:
    def __init__(
        self, program: Compiled, run: Run, state: RunState, time: tuple[int, ...], replanner: Replanner | None
    ) -> None:
        """`time` counts the iterations of the loops around the program."""
        self._first, self._run, self._state, self._time, self._replanner = program, run, state, time, replanner
        self._runner, self._progress, self._journal = run.runner, run.progress, run.journal
        self._places = None
        if run.options.runner != "local":
            from flumec.driver.rounds.places import JobPlaces

            self._places = JobPlaces(run.options, is_precompiled=program.plan is None)
        self._finished: set[int] = set()
        self._channels: dict[str, list[Entry]] = {}
        self._placements: dict[int, skew.KeyPlacement] = {}
        self._cuts: set[str] = set()
        self._adopt(program)
        self.parts: dict[int, list[Entry]] = defaultdict(list)
        """It holds the files of each output, value and cache, by its serial."""
        self.values = Values(run, state.values)
        self.measured: Counter[int] = Counter()
        self.inexact: set[int] = set()

    def _adopt(self, program: Compiled) -> None:
        self._program, self._waiting = program, list(program.manifest.jobs)
        self._readers = Counter(name for job in self._waiting for each in job.inputs for name in each.channels)

    def _unfinished(self) -> list[Job]:
        return [job for job in self._program.manifest.jobs if job.number not in self._finished]

    def run(self) -> None:
        rounds, first = self._state.rounds, len(self._state.rounds)
        self._update_values()
        with closing(self._one_at_a_time() if self._runner.parallel_jobs == 1 else self._side_by_side()) as jobs:
            for finished in jobs:
                self._record(finished)
                self._update_values()
                self._consider_replanning(finished.job)
        assert not self._waiting
        rounds[first:] = sorted(rounds[first:], key=lambda entry: entry.round)
        self.values.remove_side_inputs()

    def _consider_replanning(self, last: Job) -> None:
        if not self._replanner or len(self._waiting) < len(self._unfinished()):  # another round is running
            return
        if reason := self._replanner.reason(last.number, self._finished, self._channels):
            self._progress.say(f"planning the rest again: {reason}")
            self._state.replans.append({"after_round": last.number, "reason": reason})
            self._adopt(self._replanner.replan(self._finished, self._channels, reason))
            self._state.last_round = max(job.number for job in (last, *self._waiting))
            self._update_values()

    def _one_at_a_time(self) -> Generator[_Finished, None, None]:
        while job := self._next_ready():
            yield self._start(job)()

    def _side_by_side(self) -> Generator[_Finished, None, None]:
        from concurrent.futures import ThreadPoolExecutor

        running: set[Future[_Finished]] = set()
        with ThreadPoolExecutor(self._runner.parallel_jobs) as threads:
            try:
                while True:
                    while len(running) < self._runner.parallel_jobs and (job := self._next_ready()):
                        running.add(threads.submit(self._start(job)))
                    if not running:
                        return
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        running.remove(future)
                        yield future.result()
            except BaseException:
                self._wind_down(running)
                raise

    def _wind_down(self, running: set[Future[_Finished]]) -> None:
        """Cancelling is for good. A stale journal only starts another pass, which wants these jobs committed."""
        if not self._journal.is_stale:
            self._runner.cancel()
            return
        try:
            for future in as_completed(running):
                self._report(future.result())
        except BaseException:
            self._runner.cancel()
            raise

    def _next_ready(self) -> Job | None:
        for index, job in enumerate(self._waiting):
            has_inputs = all(name in self._channels for each in job.inputs for name in each.channels)
            if has_inputs and all(side in self.values for side in job.sides):
                return self._waiting.pop(index)
        return None

    def _files(self, source: JobInput) -> list[Entry]:
        if source.channels:
            return [entry for name in source.channels for entry in self._channels[name]]
        return self._run.storage.inputs([str(self._program.folder / source.file)] if source.file else source.paths)

    def _request(self, job: Job) -> JobRequest:
        readers: dict[Entry, tuple[str, ...]] = {}
        skipping = self._program.skipping_formats(job)
        for source in job.inputs:
            for entry in self._files(source):
                if source.name not in skipping or skipping[source.name].may_match(entry.path, detail_of(entry)):
                    readers[entry] = (*readers.get(entry, ()), source.name)
        direct = {source.name for source in job.inputs if source.direct}
        whole = {source.name for source in job.inputs if source.whole}
        files = [
            InputFile(entry, names, direct=not direct.isdisjoint(names), whole=not whole.isdisjoint(names))
            for entry, names in readers.items()
        ]
        files = without_skipped(files, skipping, self._run.storage)
        # The estimate was made before this round's input existed, so it is scaled by how that turned out.
        ratio = self._state.shuffled_per_read.get(job.number, job.estimate["shuffled"] / (job.estimate["read"] or 1))
        read_bytes = sum(entry.size for entry in readers)
        shuffle_bytes = ratio * read_bytes
        manifest = self._first.manifest
        for_driver = {*(each.serial for each in manifest.outputs), *(each.serial for each in manifest.values)}
        options = self._run.options
        properties = self._properties(job, read_bytes, shuffle_bytes)
        reducers = options.reducers or properties.get("reducers") or self._runner.reducers_for(shuffle_bytes)
        buckets = count_buckets(shuffle_bytes, reducers, options.memory_mb, in_columns=job.shuffles_columns)
        known = self._state.dealt_into
        _, dealt = max(((entry.size, known[entry.path]) for entry in readers if entry.path in known), default=(0, 0))
        if 2 * dealt >= buckets and not dealt % reducers:  # then its mappers send the blocks as they are
            buckets = dealt
        level = properties.get("compression_level", 1)
        return JobRequest(
            name="-".join(map(str, (job.name, *self._time))),
            script=self._program.folder / f"{job.name}.py",
            files=files,
            sides={name: self.values.as_side_input(name) for name in job.sides},
            channels=[channel.name for channel in job.channels],
            packages=self._program.manifest.packages,
            shuffles=bool(job.shuffles),
            shuffle_bytes=shuffle_bytes,
            settings=Settings(reducers, buckets, options.memory_mb, level, list(self._time)),
            properties=properties,
            for_driver=tuple(c.name for c in job.channels if c.part_of in for_driver),
        )

    def _start(self, job: Job) -> Callable[[], _Finished]:
        """Prepare a job. What is returned runs it, and may be called on another thread."""
        request = self._request(job)
        key = job_key(job.code, request, self._run.options) if job.code else None
        if earlier := self._journal.recall(key):
            run, result = earlier
            return lambda: _Finished(job, request, result, seconds=0, key=key, reused_from=run)
        self._journal.require(file.entry for file in request.files)
        request, self._placements[job.number] = skew.balanced(job, request, self._run, self._state)
        if self._places:
            request = self._places.placed(job, request)
        return partial(self._submit, job, request, key)

    def _properties(self, job: Job, read: float, shuffled: float) -> dict[str, Any]:
        """Return the round's properties after the policy's run-time passes."""
        plan = self._program.plan
        if not (plan and plan.context.policy.runtime):
            return job.properties
        finished = tuple(msgspec.to_builtins(self._state.rounds))
        for run_pass in plan.context.policy.runtime:
            plan = annotated(plan, run_pass, finished, Upcoming(job.number, read, shuffled))
        self._program = replace(self._program, plan=plan)
        return plan.properties_of(job.number)

    def _title(self, job: Job) -> str:
        return f"round {job.number}/{self._state.last_round}{self._iteration}"

    @property
    def _iteration(self) -> str:
        return f", iteration {'.'.join(map(str, self._time))}" if self._time else ""

    def _observer(self, title: str) -> Observer:
        progress = self._progress
        return Observer(partial(progress.status, title), lambda text: progress.say(f"{title}: {text}"), progress.note)

    def _submit(self, job: Job, request: JobRequest, key: str | None) -> _Finished:
        title, started = self._title(job), time.monotonic()
        try:
            if request.place and request.place.reason:
                self._progress.say(f"{title}: stays on the cluster, as {request.place.reason}")
            if request.has_input:
                request, result = self._journal.run(key, request, self._observer(title))
                if warning := min(filter(None, (each.warning for each in result.summaries)), default=None):
                    self._progress.note(f"warning: {warning}")
                check_headers(job, result)
            else:
                result = JobResult({}, [])
        except RunError as error:
            kind = TaskError if isinstance(error, TaskError) else RunError
            raise kind(f"in round {job.number}{self._iteration}, {error}") from None
        finally:
            self._progress.status(title, None)
        return _Finished(job, request, result, time.monotonic() - started, key)

    def _report(self, finished: _Finished) -> None:
        job, request, result, state = finished.job, finished.request, finished.result, self._state
        if finished.reused_from:
            iteration = {"iteration": list(self._time)} if self._time else {}
            state.reused.append({"round": job.number, **iteration, "run": finished.reused_from})
            self._journal.note_reuse(state.reused[-1])
            self._progress.say(f"{self._title(job)}: committed by the run {finished.reused_from}")
            return
        observed = skew.observe(job, request, result, self._placements[job.number], state) if job.shuffles else None
        outputs = {each.serial for each in self._first.manifest.outputs}
        entry = round_entry(job, request, result, finished.seconds, observed, outputs)
        if self._time:
            state.shuffled_per_read[job.number] = entry.shuffled / (entry.read or 1)
        state.rounds.append(entry)
        if self._places:
            self._places.note(request, entry, state)
        state.bytes_read_by_file.update({file.entry.path: file.entry.size for file in request.files})
        reusable = self._run.options.reuse and job.deterministic and job.deterministic_reducers
        self._journal.commit(finished.key, result, entry, reusable=reusable)
        written = entry.intermediate_written + entry.output_written
        where = f" on the {entry.place.on}" if entry.place else ""
        self._progress.say(
            f"{self._title(job)}: {entry.mappers} map and {entry.reducers} reduce tasks read "
            f"{show_bytes(entry.read)} and wrote {show_bytes(written)} in {finished.seconds:.2f} s{where}"
        )

    def _record(self, finished: _Finished) -> None:
        job, result = finished.job, finished.result
        self._report(finished)
        self._finished.add(job.number)
        self.measured.update(measured_bytes(job, result))
        self._state.stopped_early |= any(task.stopped_early for task in result.summaries)
        for channel in job.channels:
            files = self._channels[channel.name] = result.files.get(channel.name, [])
            if channel.is_dealt:
                self._state.dealt_into.update({file.path: finished.request.settings.buckets for file in files})
            if channel.part_of is None:
                self._cuts.add(channel.name)
            else:
                self.parts[channel.part_of] += files
                if channel.inexact and files:
                    self.inexact.add(channel.part_of)
        self._state.counters.update(total(task.counters for task in result.summaries))
        self._discard_spent(job)

    def _discard_spent(self, job: Job) -> None:
        for name in (name for source in job.inputs for name in source.channels):
            self._readers[name] -= 1
            if not self._readers[name] and name in self._cuts:
                self._run.discard(self._channels[name])

    def _update_values(self) -> None:
        unfinished = {channel.part_of for job in self._unfinished() for channel in job.channels}
        values = {value.serial for value in self._first.manifest.values}
        self._journal.require(entry for serial in values & self.parts.keys() for entry in self.parts[serial])
        with counting(Tally()) as tally:
            self.values.update(self._first, self.parts, unfinished)
        self._state.counters.update(tally.totals)
