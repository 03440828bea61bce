"""Runs a command, and measures it together with every process that it starts. Linux only."""

from __future__ import annotations

import ctypes
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

_POLL_SECONDS = 0.1
_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int
    """The most that all the processes held at once."""
    largest_process: int
    finished: bool


def _descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _kill_all() -> None:
    while left := _descendants():
        for process in left:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(left)


def measure(command: Sequence[object], env: Mapping[str, str], cwd: str, limit: float | None = None) -> Usage:
    """A command that passes `limit` seconds is stopped."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1)  # so that an orphan is still a descendant
    peaks, ended = [0, 0], threading.Event()

    def watch() -> None:
        polls, processes = 0, []
        while not ended.wait(_POLL_SECONDS):
            processes = _descendants() if polls < 10 or polls % 5 == 0 else processes
            polls, sizes = polls + 1, [0]
            for process in processes:
                with suppress(psutil.Error):
                    sizes.append(process.memory_info().rss)
            peaks[:] = max(peaks[0], sum(sizes)), max(peaks[1], *sizes)

    watcher = threading.Thread(target=watch)
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), env={**os.environ, **env}, cwd=cwd, stdout=log, stderr=log)
        timer = threading.Timer(limit or threading.TIMEOUT_MAX, process.kill)
        watcher.start()
        timer.start()
        try:
            status, seconds = process.wait(), time.perf_counter() - started
        finally:
            ended.set()
            timer.cancel()
            watcher.join()
            _kill_all()
        if status and not (limit and seconds >= limit):
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read().decode(errors='replace')[-3000:]}")
    return Usage(seconds, *peaks, not status)
