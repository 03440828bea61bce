"""Find and stop processes that outlive the command that started them."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from flumec.runtime.records import dataclass

_PROC = Path("/proc")


@dataclass(frozen=True)
class Process:
    pid: int
    born: str
    """This tells it from a later process that was given the same id."""

    @classmethod
    def of(cls, pid: int) -> Process:
        return next((process for process in _living() if process.pid == pid), cls(pid, ""))


def _living() -> dict[Process, int]:
    """List every process but the zombies, with its parent's id."""
    if not (_PROC / "self/stat").exists():
        command = ["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "lstart="]
        listing = subprocess.check_output(command, text=True, env={**os.environ, "LC_ALL": "C", "TZ": "UTC"})
        rows = (line.split(None, 3) for line in listing.splitlines())
        return {Process(int(pid), born.strip()): int(parent) for pid, parent, state, born in rows if state[0] != "Z"}
    boot = (_PROC / "sys/kernel/random/boot_id").read_text().strip()
    found = {}
    for pid in filter(str.isdigit, os.listdir(_PROC)):
        with suppress(OSError):  # it has just ended
            fields = (_PROC / pid / "stat").read_bytes().rpartition(b")")[2].split()
            if fields and fields[0] != b"Z":
                found[Process(int(pid), f"{boot}+{int(fields[19])}")] = int(fields[1])
    return found


def alive(processes: Iterable[Process]) -> set[Process]:
    return _living().keys() & set(processes)


def stop(processes: Iterable[Process], patience: float) -> None:
    """Ask them to end, then kill those that stay and the descendants that they leave behind."""
    import networkx as nx  # it is slow to import, and `-r docker` loads this module

    parents = _living()
    asked = parents.keys() & set(processes)
    tree = nx.DiGraph((parent, process.pid) for process, parent in parents.items())
    below = {pid for process in asked for pid in nx.descendants(tree, process.pid)}
    family = asked | {process for process in parents if process.pid in below}
    _signal(asked, signal.SIGTERM, patience)
    _signal(family, signal.SIGKILL, 10)


def _signal(processes: set[Process], number: int, seconds: float) -> None:
    for process in alive(processes):
        with suppress(ProcessLookupError):
            os.kill(process.pid, number)
    deadline = time.monotonic() + seconds
    while alive(processes) and time.monotonic() < deadline:
        time.sleep(0.1)
