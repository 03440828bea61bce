"""A lock shows that a run's driver is alive. The system drops it when its process ends, however it ends."""

from __future__ import annotations

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flumec import folders

_held: set[str] = set()
"""A process does not see its own locks."""


def _lock_file(run: str) -> Path:
    return folders.home() / "running" / run


@contextmanager
def alive(run: str) -> Iterator[None]:
    _lock_file(run).parent.mkdir(exist_ok=True)
    with (path := _lock_file(run)).open("w") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)  # unlike flock's, it does not pass to forked workers
        _held.add(run)
        try:
            yield
        finally:
            _held.discard(run)
            path.unlink(missing_ok=True)


def is_alive(run: str) -> bool:
    if run in _held:
        return True
    try:
        with _lock_file(run).open() as file:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    for path in _lock_file(run).parent.glob(f"{run}*"):  # with what it last said of its progress
        path.unlink(missing_ok=True)
    return False


def true_status(run: str, stored: str) -> str:
    return "killed" if stored == "running" and not is_alive(run) else stored
