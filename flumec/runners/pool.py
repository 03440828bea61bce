"""Workers last for a whole run. They are forks of the driver where that is safe, and new interpreters otherwise.

`ProcessPoolExecutor` cannot stop a running task or say which one died with a worker, and a runner needs both.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import pickle
import signal
import threading
import time
import traceback
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from flumec.runtime.errors import FlumecError, RunError
from flumec.runtime.processes.forking import Needs, leave_parent, may_fork, must_fork

if TYPE_CHECKING:
    from flumec.runtime.processes.fresh import FreshProcess

T = TypeVar("T")
ATTEMPTS = 3
_SECONDS_TO_END = 5
"""A killed worker may be stuck in the kernel, as on a dead network disk. It is then left behind."""
_SECONDS_BETWEEN_TICKS = 0.5
_NODES_HASH_SEED = "0"
"""The launcher on a cluster's nodes sets this."""


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


class _Reply(NamedTuple):
    outcome: Any
    warnings: list[str]


def _serve_as_fork(connection: Connection, parent: int, warm_up: Callable[[], None] | None) -> None:
    _obey(parent)
    leave_parent()
    if warm_up:
        with suppress(Exception):  # the task meets it again, and reports it
            warm_up()
    _serve(connection, [])


def _serve_afresh(parent: int, connection: Connection) -> None:
    _obey(parent)
    state = connection.recv()
    try:
        notes = state.restore()
    except (Exception, SystemExit):
        failure = RunError(f"a worker could not import the program's modules:\n{traceback.format_exc()}")
        while connection.recv_bytes():
            connection.send(_Reply(failure, []))
    else:
        _serve(connection, notes)


def _obey(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides what Ctrl-C stops
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _serve(connection: Connection, notes: list[str]) -> None:
    gc.freeze()
    while True:
        task = connection.recv()
        try:
            outcome = task()
        except FlumecError as error:
            outcome = error
        except OSError as error:
            outcome = RunError(f"a task could not use its files: {error}")
        except (Exception, SystemExit):
            outcome = RunError(f"a task failed:\n{traceback.format_exc()}")
        connection.send(_Reply(outcome, notes))
        gc.collect()  # a task's tables are held in cycles, and would count against the next task's budget


class _Worker:
    process: BaseProcess | FreshProcess

    def start(self, state: bytes | None, hash_seed: str | None, warm_up: Callable[[], None] | None) -> None:
        """With the driver's pickled `state` it is a new interpreter, and without it a fork."""
        context = multiprocessing.get_context("fork")
        self.connection, theirs = context.Pipe()
        self._unsent_state = state
        if state is None:
            self.process = context.Process(target=_serve_as_fork, args=(theirs, os.getpid(), warm_up))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)  # about threads, which `may_fork` has considered
                try:
                    self.process.start()
                finally:  # or Python would wait for it at exit, without a limit
                    multiprocessing.process._children.discard(self.process)  # type: ignore[attr-defined]
            theirs.close()
        else:
            from flumec.runtime.processes import fresh

            self.process = fresh.FreshProcess(partial(_serve_afresh, os.getpid()), self.connection, theirs, hash_seed)

    def give(self, task: Callable[[], Any]) -> None:
        if self._unsent_state is not None:
            self.connection.send_bytes(self._unsent_state)
            self._unsent_state = None
        self.connection.send(task)

    @property
    def has_started(self) -> bool:
        return hasattr(self, "process") and self.process.pid is not None

    def stop(self) -> None:
        self.process.kill()
        self.process.join(_SECONDS_TO_END)
        self.connection.close()


class Pool:
    def __init__(self, size: int, *, like_nodes: bool = False) -> None:
        """With `like_nodes`, workers are new interpreters that agree with a cluster's tasks.

        They have the same `hash("a")`, and the user's modules as an import leaves them. A fork would have neither, and
        would keep open the pipes through which other threads are just then starting Hadoop's client.
        """
        self._size, self._like_nodes = size, like_nodes
        self._is_cancelled = False
        self._workers: list[_Worker] = []
        """Ctrl-C may come while a worker is neither idle nor busy, so each is listed here before it starts."""
        self._idle: list[_Worker] = []
        self._busy: dict[Any, tuple[_Worker, int]] = {}
        self._needs = Needs()
        self._state: bytes | None = None
        self._note: Callable[[str], None] = print
        self._warned: set[str] = set()

    def prepare_for(self, needs: Needs, note: Callable[[str], None]) -> None:
        """Say what the next tasks can reach. They may also meet the objects that earlier tasks made."""
        self._note, needs = note, self._needs | needs
        if self._like_nodes:  # its workers import what they need themselves
            needs = needs if must_fork(needs) else Needs()
        if needs != self._needs and (self._state is not None or not self._forks(needs)):
            self.close()
        self._needs = needs

    def start_early(self, needs: Needs, warm_up: Callable[[], None]) -> None:
        """Fork the workers now if that is safe, and have each call `warm_up` before its first task."""
        if not self._workers and not self._like_nodes and may_fork(needs):
            self._needs |= needs
            self._idle = [self._new_worker(warm_up) for _ in range(self._size)]

    def _forks(self, needs: Needs) -> bool:
        return must_fork(needs) if self._like_nodes else may_fork(needs)

    def _new_worker(self, warm_up: Callable[[], None] | None = None) -> _Worker:
        if self._state is None and not warm_up and not self._forks(self._needs):
            from flumec.runtime.processes.fresh import DriverState

            self._state = pickle.dumps(DriverState.capture(self._needs))
        self._workers.append(worker := _Worker())
        worker.start(self._state, _NODES_HASH_SEED if self._like_nodes else None, warm_up)
        return worker

    def run(
        self, tasks: Sequence[Callable[[], T]], tick: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[int, T | FlumecError]]:
        """Yield each task's index and outcome as it ends, and `tick` meanwhile. A task whose worker dies runs again."""
        waiting, deaths = deque(range(len(tasks))), Counter[int]()
        while waiting or self._busy:
            while waiting and len(self._busy) < self._size and not self._is_cancelled:
                worker, index = self._idle.pop() if self._idle else self._new_worker(), waiting.popleft()
                self._busy[worker.connection] = worker, index
                try:
                    worker.give(tasks[index])
                except OSError:  # it died while idle, which the wait below finds
                    continue
            self._raise_if_cancelled()  # after the workers are listed as busy, so that `cancel` misses none
            while not (ready := wait(list(self._busy), _SECONDS_BETWEEN_TICKS)):
                self._raise_if_cancelled()
                tick()
            for connection in ready:
                worker, index = self._busy[connection]
                try:
                    reply = worker.connection.recv()
                except (EOFError, OSError):
                    worker.stop()
                    del self._busy[connection]
                    deaths[index] += 1
                    if deaths[index] < ATTEMPTS:
                        waiting.appendleft(index)
                    else:
                        yield index, _death(worker.process.exitcode or 0)
                else:
                    self._idle.append(self._busy.pop(connection)[0])
                    for warning in sorted(set(reply.warnings) - self._warned):
                        self._warned.add(warning)
                        self._note(f"warning: {warning}")
                    yield index, reply.outcome

    def cancel(self) -> None:
        """Make `run` raise, on whichever thread it is, and from now on."""
        self._is_cancelled = True
        for worker, _ in list(self._busy.values()):
            worker.process.kill()

    def _raise_if_cancelled(self) -> None:
        if self._is_cancelled:
            raise RunError("the job was cancelled")

    def close(self) -> None:
        started = [worker for worker in self._workers if worker.has_started]
        for worker in started:  # all at first, in case another Ctrl-C cuts the waiting short
            worker.process.kill()
        for worker in started:
            worker.stop()
        self._workers, self._idle, self._busy, self._state = [], [], {}, None


def _death(code: int) -> RunError:
    how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
    hint = ". If the machine ran out of memory, lower --memory-mb or --cores" if code == -signal.SIGKILL else ""
    return RunError(f"a task's process {how} on each of {ATTEMPTS} attempts{hint}")
