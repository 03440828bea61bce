"""Finds the time that a task spends in each step.

A clock follows the batches from reader to loop, kernel, shuffle and writer, which is exact. The steps within one
generated loop share that loop's time by how often a thread has found their lines running.
"""

from __future__ import annotations

import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, repeat
from time import perf_counter
from types import CodeType, FrameType

SAMPLER_NAME = "flumec step sampler"
_SECONDS_BETWEEN_LOOKS = 0.013
"""It is no round number, so that it does not fall into step with a user's pauses."""
_EARLY_LOOKS, _LATER_PAUSES = 50, 4
"""A long task is looked at less often, since each look takes the interpreter from it."""

Section = str | CodeType | None
"""This is a step's label, or the code of a generated loop."""


class StepClock:
    def __init__(self, file: str, labels: Mapping[int, str]) -> None:
        """`labels` has the step on each line of the generated `file`."""
        self._file, self._labels = file, labels
        self._seconds: defaultdict[Section, float] = defaultdict(float)
        self._section: Section = None
        self._since = perf_counter()
        self._lines_seen: Counter[int] = Counter()
        self._done = threading.Event()
        self._sampler: threading.Thread | None = None
        """It starts with the first loop."""

    def switch(self, section: Section) -> Section:
        """Count the time from now on for `section`, and return the one that it counted for."""
        now, before = perf_counter(), self._section
        self._seconds[before] += now - self._since
        self._section, self._since = section, now
        if self._sampler and type(section) is CodeType and not self._sampler.ident:
            self._sampler.start()
        return before

    @contextmanager
    def within(self, section: Section) -> Iterator[None]:
        outer = self.switch(section)
        try:
            yield
        finally:
            self.switch(outer)

    @contextmanager
    def sampling(self) -> Iterator[None]:
        sampler = threading.Thread(target=self._sample, args=(threading.get_ident(),), name=SAMPLER_NAME, daemon=True)
        self._sampler = sampler
        try:
            yield
        finally:
            self._done.set()
            self._sampler = None
            if sampler.ident:
                sampler.join()

    def _sample(self, thread: int) -> None:
        for weight in chain(repeat(1, _EARLY_LOOKS), repeat(_LATER_PAUSES)):
            if self._done.wait(weight * _SECONDS_BETWEEN_LOOKS):
                return
            if isinstance(self._section, CodeType):
                self._lines_seen[self._running_line(thread)] += weight

    def _running_line(self, thread: int) -> int:
        frame: FrameType | None = sys._current_frames().get(thread)
        while frame and frame.f_code.co_filename != self._file:
            frame = frame.f_back
        return frame.f_lineno if frame else 0

    def seconds(self) -> dict[str, float]:
        """Return each step's time so far. A loop that was never caught running is shared evenly."""
        self.switch(self._section)
        totals: defaultdict[str, float] = defaultdict(float)
        for section, seconds in self._seconds.items():
            if isinstance(section, str):
                totals[section] += seconds
            elif section:
                lines = sorted({line for *_, line in section.co_lines() if line and line in self._labels})
                looks = [self._lines_seen[line] for line in lines]
                shares = looks if any(looks) else [1] * len(lines)
                for line, share in zip(lines, shares, strict=True):
                    totals[self._labels[line]] += seconds * share / sum(shares)
        return totals
