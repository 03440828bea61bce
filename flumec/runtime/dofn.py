"""Defines the function object of `parallel_do`."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")
U = TypeVar("U")
ITERATION: ContextVar[tuple[int, ...]] = ContextVar("iteration", default=())
"""This holds the counters of the loops around the running step."""
TASK_PLACE: ContextVar[tuple[str, int]] = ContextVar("place", default=("", 0))
"""This holds the file and the offset that a mapper reads, or a reducer's number. Ordered data lie in its order."""
INPUT_FILE: ContextVar[str] = ContextVar("file", default="")
"""This holds the whole path of the file that a mapper reads."""


class DoFn(Generic[T, U]):
    """Each task that gets records works on its own copy: `setup`, `process` for each record, then `finish`."""

    def setup(self) -> None:
        """Acquire what cannot be shipped to a task, such as a connection."""

    def process(self, element: T, /, *sides: Any) -> Iterable[U] | None:
        raise NotImplementedError(f"{type(self).__name__} must define process(self, element)")

    def finish(self) -> Iterable[U] | None:
        """Release resources, and yield any last records."""
        return None


class Tagged(NamedTuple):
    """This is a record for one of the named outputs of `parallel_do`."""

    output: str
    value: Any


class MakesFresh:
    """This marks a step that changes nothing that it is given, and whose results are new and of built-in types."""


def has_finish(function: Any) -> bool:
    return isinstance(function, DoFn) and type(function).finish is not DoFn.finish
