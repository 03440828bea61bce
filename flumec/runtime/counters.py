"""Adds up the user's counters in memory, and holds a reader's warning. They are reported when the task ends."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import field

from flumec.runtime.records import dataclass


@dataclass
class Tally:
    totals: dict[str, int] = field(default_factory=dict)
    weight: Callable[[], int] | None = None
    """This says how often the running step counts: 0 if it repeats earlier work, 2 if it stands for two steps."""
    warning: str | None = None


_tallies = [Tally()]


@contextmanager
def counting(tally: Tally) -> Iterator[Tally]:
    _tallies.append(tally)
    try:
        yield tally
    finally:
        _tallies.pop()


def warn(text: str) -> None:
    """Have the driver print a warning. It prints one for a job, since many tasks would say the same."""
    _tallies[-1].warning = _tallies[-1].warning or text


class Counter:
    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def add(self, n: int = 1) -> None:
        tally = _tallies[-1]
        if tally.weight:
            n *= tally.weight()
        tally.totals[self.name] = tally.totals.get(self.name, 0) + n


def counter(name: str) -> Counter:
    """Return the counter called `name`. Its total over the run is in `result.counters`."""
    if not isinstance(name, str):
        raise TypeError(f"a counter's name must be a string, not {type(name).__name__}")
    return Counter(name)
