"""Forked workers that last for a whole run.

`ProcessPoolExecutor` cannot stop a running task or say which one died with a worker, and a runner needs both.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from flumec.runtime.errors import FlumecError, RunError

T = TypeVar("T")
ATTEMPTS = 3


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _serve(connection: Connection, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides what Ctrl-C stops
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    if numpy_random := sys.modules.get("numpy.random"):  # unlike Python's, it is not seeded again by a fork
        numpy_random.seed()
    gc.freeze()
    while True:
        task = connection.recv()
        try:
            connection.send(task())
        except FlumecError as error:
            connection.send(error)
        except OSError as error:
            connection.send(RunError(f"a task could not use its files: {error}"))
        except (Exception, SystemExit):
            connection.send(RunError(f"a task failed:\n{traceback.format_exc()}"))


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("fork")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, os.getpid()))
        with warnings.catch_warnings():
            # Python warns if any thread exists, as in every notebook. Spawning would run the user's script again.
            warnings.simplefilter("ignore", DeprecationWarning)
            self.process.start()
        theirs.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


class Pool:
    def __init__(self, size: int) -> None:
        self._size = size
        self._idle: list[_Worker] = []
        self._busy: dict[Any, tuple[_Worker, int]] = {}

    def run(self, tasks: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T | FlumecError]]:
        """Yield each task's index and outcome as it ends. A task whose worker dies is run again."""
        waiting, deaths = deque(range(len(tasks))), Counter[int]()
        while waiting or self._busy:
            while waiting and len(self._busy) < self._size:
                worker, index = self._idle.pop() if self._idle else _Worker(), waiting.popleft()
                self._busy[worker.connection] = worker, index
                try:
                    worker.connection.send(tasks[index])
                except OSError:  # it died while idle, which the wait below finds
                    continue
            for connection in wait(list(self._busy)):
                worker, index = self._busy[connection]
                try:
                    outcome = worker.connection.recv()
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
                    yield index, outcome

    def close(self) -> None:
        for worker in [*self._idle, *(worker for worker, _ in self._busy.values())]:
            worker.stop()
        self._idle, self._busy = [], {}


def _death(code: int) -> RunError:
    how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
    hint = ". If the machine ran out of memory, lower --memory-mb or --cores" if code == -signal.SIGKILL else ""
    return RunError(f"a task's process {how} on each of {ATTEMPTS} attempts{hint}")
