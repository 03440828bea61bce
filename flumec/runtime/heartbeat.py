"""Tells Hadoop that a task is alive for as long as its code gets on, however long one batch takes.

The loops count nothing, so a thread looks at the task's stacks. A call that has begun or ended, or a variable that has
changed, is progress. A task that waits at one place for Hadoop's whole timeout is still killed.

The thread keeps no frame and no variable alive, since a file that user code drops must be closed at once.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import CO_OPTIMIZED
from types import FrameType

from flumec.runtime.timing import SAMPLER_NAME

_LONGEST_PAUSE_SECONDS = 10
_LOOKS_PER_TIMEOUT = 6
_USES_ITS_LOCALS = frozenset({"locals", "vars", "eval", "exec"})


def _frames() -> Iterator[FrameType]:
    """Yield those of all other threads, as the task may be waiting for a pool of its own."""
    ours = {threading.get_ident(), *(each.ident for each in threading.enumerate() if each.name == SAMPLER_NAME)}
    for thread, top in sys._current_frames().items():
        frame: FrameType | None = top
        while frame and thread not in ours:
            yield frame
            frame = frame.f_back


def _is_new(frame: FrameType) -> bool:
    """A later call may have an earlier one's address, so a frame is marked, by a flag that only a tracer reads."""
    if frame.f_trace or not frame.f_trace_lines:
        return False
    frame.f_trace_lines = False
    return True


def _variables(frame: FrameType) -> list[int]:
    is_function = frame.f_code.co_flags & CO_OPTIMIZED
    if not is_function or frame.f_trace or not _USES_ITS_LOCALS.isdisjoint(frame.f_code.co_names):
        return []
    variables = frame.f_locals
    addresses = list(map(id, variables.values()))
    if sys.version_info < (3, 13):  # there it is a copy, which the frame would keep
        variables.clear()
    return addresses


class _Watch:
    def __init__(self) -> None:
        self._places: list[tuple[int, int]] = []
        self._values: list[list[int]] = []

    def sees_progress(self) -> bool:
        places = [(id(frame.f_code), frame.f_lasti) for frame in _frames()]
        if sum(map(_is_new, _frames())) or places != self._places:
            self._places, self._values = places, []
            return True
        before, self._values = self._values, list(map(_variables, _frames()))
        return self._values != before


@contextmanager
def heartbeat(beat: Callable[[], None]) -> Iterator[None]:
    """Call `beat` now and then, if the task has got on since the last time."""
    timeout = int(os.environ.get("mapreduce_task_timeout", 0)) / 1000
    if timeout <= 0:  # nothing is watching
        yield
        return
    done = threading.Event()

    def look() -> None:
        watch = _Watch()
        while not done.wait(min(_LONGEST_PAUSE_SECONDS, timeout / _LOOKS_PER_TIMEOUT)):
            if watch.sees_progress():
                beat()

    watcher = threading.Thread(target=look, name="flumec heartbeat", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
