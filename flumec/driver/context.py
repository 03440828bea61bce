"""All the steps of one run share a `Run`, which owns its record, its scratch folder and its runner's session."""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flumec import folders
from flumec.driver.commit.afterwards import after_commit
from flumec.driver.progress import Progress
from flumec.driver.resume.journal import Journal
from flumec.history.entries import RoundEntry
from flumec.history.record import RunRecord
from flumec.history.secrets import Secrets
from flumec.options import Options
from flumec.planner.skew.loads import Loads
from flumec.runners import make_runner
from flumec.runners.base import RunSession
from flumec.runtime.errors import RunError, UsageError
from flumec.runtime.records import dataclass
from flumec.storage.base import Entry
from flumec.storage.paths import scheme, shorten

if TYPE_CHECKING:
    from flumec.runners.placing import RoundDemand

_ALL_KEPT = "the committed rounds are kept for --resume. `flumec gc` frees them"
_SOME_LOST = "the cluster's files went with it, so --resume may repeat committed rounds. `flumec gc` frees the rest"


@dataclass(frozen=True)
class Origin:
    """An origin says where a run's program comes from."""

    program: str
    parameters: Mapping[str, str] = field(default_factory=dict)
    replays: str | None = None


@dataclass
class RunState:
    """The rounds of a run add to this as they end."""

    last_round: int = 0
    # These go by the serial of a value, of an output or a cache, and of a dataset between stages.
    values: dict[int, Any] = field(default_factory=dict)
    parts: dict[int, list[Entry]] = field(default_factory=dict)
    slots: dict[int, list[Entry]] = field(default_factory=dict)
    # These go into the report.
    counters: Counter[str] = field(default_factory=Counter)
    rounds: list[RoundEntry] = field(default_factory=list)
    reused: list[dict[str, Any]] = field(default_factory=list)
    replans: list[dict[str, Any]] = field(default_factory=list)
    bytes_read_by_file: Counter[str] = field(default_factory=Counter)
    demands: list[tuple[RoundEntry, RoundDemand]] = field(default_factory=list)
    """Without `--local-below`, it has each job that a cluster ran, to tell whether the flag would have helped."""
    # These go by round, and are from its latest iteration.
    shuffled_per_read: dict[int, float] = field(default_factory=dict)
    loads: dict[int, dict[str, Loads]] = field(default_factory=dict)
    # These go by the part of the program, and hold the serials of its operations.
    measured: dict[int, Counter[int]] = field(default_factory=dict)
    inexact: dict[int, set[int]] = field(default_factory=dict)
    dealt_into: dict[str, int] = field(default_factory=dict)
    """Each of these files was written in so many buckets."""
    stopped_early: bool = False
    """A `take` has left some input unread, so the measured sizes tell nothing of the next run."""


class Run:
    """Making a run starts nothing and writes nothing."""

    def __init__(self, origin: Origin, options: Options) -> None:
        self.id = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        self.origin, self.options = origin, options
        self.runner = make_runner(options)
        self.storage = self.runner.storage
        self.progress = Progress(options.quiet, self.id)
        self.record = RunRecord(self.id, Secrets(origin.parameters, options.jobconf), self.progress.note)
        self.journal = Journal(self.record, self.runner, options)
        self.last_act: Callable[[], None] = lambda: None
        """A run that succeeds calls it after all else, while other runs still see it as alive."""
        self._created = time.time()
        self._has_session = self._has_committed = False
        self._keeps_files = options.keep_temp

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Open the history and make the scratch folder."""
        self.started = time.monotonic()
        with sigterm_as_interrupt(), ExitStack() as recording:
            recording.enter_context(self.record.opened())
            self.scratch = self._make_scratch()
            try:
                yield
            except OSError as error:
                raise RunError(str(error)) from None
            finally:
                with after_commit("removing its temporary files") if self._has_committed else nullcontext():
                    self._leave_scratch()
            with after_commit("closing its record"):
                self.last_act()
                recording.close()

    @contextmanager
    def recording_early_failure(self) -> Iterator[None]:
        """List a run that fails before its session. It is no attempt at its outputs, so it has no identity."""
        try:
            yield
        except Exception as error:
            if not self._has_session:
                record = RunRecord(self.id, self.record.secrets, lambda _: None)  # the error says enough
                with record.opened():
                    record.describe(self.origin.parameters, self.options)
                    record.facts.error, record.facts.not_kept = str(error), "it failed before its first round"
                    record.begin(self.origin.program, identity="", started=self._created)
                    record.end("failed")
            raise

    def _make_scratch(self) -> Path:
        parent = self.options.temp_dir
        try:
            if not parent and self.record.store:  # where `gc` finds it, and a restart of the machine leaves it
                parent = folders.home() / "work"
                parent.mkdir(exist_ok=True)
            return Path(tempfile.mkdtemp(prefix="flumec-", dir=parent)).absolute()
        except OSError as error:
            raise UsageError(f"cannot make a temporary folder: {error}") from None

    def _leave_scratch(self) -> None:
        if self.options.keep_temp:
            self.progress.note(f"temporary files are kept in {shorten(str(self.scratch))}")
        elif not self._keeps_files:
            shutil.rmtree(self.scratch, ignore_errors=True)
            if self.record.facts.work:
                self._record_work([])

    def _record_work(self, work: list[str]) -> None:
        self.record.facts.work = work
        self.record.save()

    @contextmanager
    def session(self, resumed: Mapping[str, Sequence[str]], outputs: Sequence[str]) -> Iterator[None]:
        """Surround the rounds and the commit. `resumed` has the folders of each run that this one goes on from."""
        self._has_session = True
        self.journal.resume(list(resumed))
        session = RunSession(self.id, self.scratch, resumed, self.progress.note, lambda: self._keeps_files, outputs)
        with self._recording_failure(), ExitStack() as stack:
            self._record_work([str(self.scratch)])
            stack.enter_context(self.runner.session(session))
            try:
                self._record_work([str(self.scratch), *self.runner.folders])
                yield
            except BaseException:
                if self.record.store and self.journal.some_files_last and not self._has_committed:
                    self._keeps_files = True
                raise
            with after_commit("ending its session"):
                stack.close()

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not self._has_committed:
                self.record.facts.error = str(error)
                self.record.end("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
            if self._keeps_files and not self.options.keep_temp and self.journal.some_files_last:
                self.progress.note(_ALL_KEPT if self.journal.all_files_last else _SOME_LOST)
            raise

    def mark_committed(self, state: RunState) -> None:
        """The run has now succeeded, whatever fails later."""
        self._has_committed = True
        if self.options.reuse and state.rounds and self.journal.some_files_last:
            self._keeps_files = True

    def discard(self, files: Sequence[Entry]) -> None:
        """Free a channel's files. A run on a cluster has local ones too, of rounds that ran on a driver."""
        if self.options.keep_temp or self.options.reuse:
            return
        if all(scheme(entry.path) == "file" for entry in files):
            for entry in files:
                Path(entry.path).unlink(missing_ok=True)
        else:
            self.runner.discard(files)


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Make a scheduler's SIGTERM clean up as Ctrl-C does, unless the user's program handles it."""
    ours = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
