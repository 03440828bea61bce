"""Starts a new interpreter in place of a fork, and sets it up as the driver is. It never runs the user's script."""

from __future__ import annotations

import csv
import decimal
import os
import pickle
import secrets
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from flumec.runtime.processes.forking import Needs, seed_anew
from flumec.runtime.processes.module_state import ModuleState
from flumec.runtime.records import dataclass

_FIRST_LINES = """\
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides what Ctrl-C stops
sys.path[:] = sys.argv[2:]
from flumec.runtime.processes.fresh import begin
begin(int(sys.argv[1]))
"""
_HASH_SEED = str(1 + secrets.randbelow(2**31))
"""Forks agree on `hash("a")`, and so do the interpreters of one driver."""


@dataclass(frozen=True)
class DriverState:
    """This is what a fork would inherit, beyond the environment, the working folder and `sys.path`."""

    modules: ModuleState
    arguments: list[str]
    recursion_limit: int
    csv_field_limit: int
    decimal_context: decimal.Context

    @staticmethod
    def capture(needs: Needs) -> DriverState:
        modules = ModuleState.capture(needs.modules)
        return DriverState(modules, sys.argv, sys.getrecursionlimit(), csv.field_size_limit(), decimal.getcontext())

    def restore(self) -> list[str]:
        """The result is a warning for each variable that could not be given the driver's value."""
        sys.argv = self.arguments
        sys.setrecursionlimit(self.recursion_limit)
        warnings = self.modules.restore()
        csv.field_size_limit(self.csv_field_limit)
        decimal.setcontext(self.decimal_context)
        seed_anew()  # a module may have seeded them as it was imported
        return warnings


class FreshProcess:
    """This calls `main` with `theirs`, its end of a pipe. It has what callers use of `multiprocessing.Process`."""

    def __init__(
        self, main: Callable[[Connection], None], ours: Connection, theirs: Connection, hash_seed: str | None = None
    ) -> None:
        hash_seed = hash_seed or os.environ.get("PYTHONHASHSEED", _HASH_SEED)
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        self._process = subprocess.Popen(
            [sys.executable, *flags, "-c", _FIRST_LINES, str(theirs.fileno()), *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # the driver has already printed what the modules print as they are imported
            pass_fds=[theirs.fileno()],
            env={**os.environ, "PYTHONHASHSEED": hash_seed},
        )
        self.pid = self._process.pid
        theirs.close()
        with suppress(OSError):  # it has died, which the caller finds when it reads
            ours.send(main)

    @property
    def exitcode(self) -> int | None:
        return self._process.returncode

    def kill(self) -> None:
        self._process.kill()

    def join(self, timeout: float | None = None) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)


def begin(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    with suppress(EOFError, ConnectionError):  # the driver has gone
        pickle.loads(connection.recv_bytes())(connection)
    os._exit(0)  # without waiting for the user's threads
