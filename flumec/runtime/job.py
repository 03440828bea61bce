"""Defines the base class of every generated round."""

from __future__ import annotations

import io
import json
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from flumec.runtime import bundle, wire
from flumec.runtime.errors import FlumecError, TaskError
from flumec.runtime.heartbeat import heartbeat
from flumec.runtime.loops import Loops
from flumec.runtime.mrjob_compat import import_mrjob
from flumec.runtime.routes import Route, Routing
from flumec.runtime.spec import RoundSpec, Settings
from flumec.runtime.streaming import StreamingHost, piped_splits, task_number
from flumec.runtime.task import MapTask, ReduceTask

MRJob: Any = import_mrjob("job").MRJob
MRStep: Any = import_mrjob("step").MRStep


class TaskFailedError(RuntimeError):
    """This ends a task that has already logged why."""

    def __init__(self, in_user_code: bool) -> None:
        super().__init__("the task failed")
        self.in_user_code = in_user_code


class RoundJob(MRJob):  # type: ignore[misc]
    """This MRJob moves blocks of records, where a stock one moves a line per record.

    Its mapper and reducer call the loops that a generated subclass defines.
    """

    NAME = ""
    SHUFFLES = False
    SORT_VALUES = True
    """This makes mrjob's simulators sort whole lines, and Hadoop use KeyFieldBasedPartitioner."""

    @classmethod
    def beside(cls, name: str) -> str:
        return os.path.join(os.path.dirname(os.path.abspath(cls.mr_job_script())), name)

    @classmethod
    def load_spec(cls) -> RoundSpec:
        spec: RoundSpec = bundle.load(cls.beside(bundle.BUNDLE_FILE), cls.NAME)
        return spec

    def loops(self, spec: RoundSpec) -> Loops:
        return Loops(str(sys.modules[type(self).__module__].__file__), spec, self)

    def configure_args(self) -> None:
        super().configure_args()
        self.add_file_arg("--settings", help=f"reducers, memory and input paths, in place of {self.NAME}.json")

    def _runner_class(self) -> Any:
        import_mrjob("bin")  # mrjob loads it only now, and it too needs the stand-ins
        return super()._runner_class()

    def files(self) -> list[str]:
        return [self.beside(bundle.BUNDLE_FILE)] + ([] if self.options.settings else [self._settings_path()])

    def steps(self) -> list[Any]:
        if not self.SHUFFLES:
            return [MRStep(mapper=self.mapper, jobconf={"stream.num.map.output.key.fields": "1"})]
        jobconf = {**wire.STREAMING_JOBCONF, "mapreduce.job.reduces": str(self._settings().reducers)}
        return [MRStep(mapper=self.mapper, reducer=self.reducer, jobconf=jobconf)]

    def run_mapper(self, step_num: int = 0) -> None:
        stdin = self.stdin
        with self._hosted() as host:
            spec, settings = self.load_spec(), self._settings()
            task = MapTask(self.loops(spec), spec, settings, host)
            task.run(piped_splits(stdin, spec, settings), task_number())
            host.store_own_files(self._settings())
            host.show_counters(task.tally.totals, self._shown_counters())

    def run_reducer(self, step_num: int = 0) -> None:
        stdin = self.stdin
        with self._hosted() as host:
            spec = self.load_spec()
            task = ReduceTask(self.loops(spec), spec, self._settings(), host)
            task.run(stdin, task_number())
            host.show_counters({"records received": task.received}, ["records received"], "flumec shuffle")
            host.store_own_files(self._settings())
            host.show_counters(task.tally.totals, self._shown_counters())

    def _shown_counters(self) -> list[str]:
        return bundle.shown_counters(self.beside(bundle.BUNDLE_FILE))

    def _settings_path(self) -> str:
        return self.options.settings or self.beside(f"{self.NAME}.json")

    def _settings(self) -> Settings:
        with open(self._settings_path(), encoding="utf-8") as file:
            stored = json.load(file)
        routes = {
            tag: Routing([Route(**route) for route in each["routes"]], each["heavy"])
            for tag, each in stored.pop("routes", {}).items()
        }
        return Settings(**stored, routes=routes)

    @contextmanager
    def _hosted(self) -> Iterator[StreamingHost]:
        """Keep stdout for data, and send all that user code prints to the task's log."""
        data, stderr = self.stdout, self.stderr
        if sys.__stdout__ and data is sys.__stdout__.buffer:  # a process of our own: also catch C code and children
            data = os.fdopen(os.dup(1), "wb")
            os.dup2(2, 1)
        host = StreamingHost(data, stderr)
        log = io.TextIOWrapper(stderr, "utf-8", "backslashreplace", line_buffering=True)
        try:
            with redirect_stdout(log), redirect_stderr(log), heartbeat(host.beat):
                yield host
            data.flush()
        except (Exception, SystemExit) as error:
            log.flush()
            host.fail(str(error) if isinstance(error, FlumecError) else traceback.format_exc())
            raise TaskFailedError(in_user_code=isinstance(error, TaskError)) from error
        finally:
            log.detach()
