"""Protects other steps from a function that changes its input, or a value it has yielded."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from types import ModuleType
from typing import Any

from flumec.runtime.memory import ATOMS, is_arrow, weigh

WATCHED_CALLS = 100
_WATCHED_BYTES = 4 << 20


def snapshot(value: Any) -> Any:
    """A deep copy, or `value` itself if nothing in it can change. Sentinels and open files keep their identity."""
    if type(value) in ATOMS:
        return value
    try:
        return _copy(value)
    except RecursionError:  # a cycle
        return copy.deepcopy(value)


def _copy(value: Any) -> Any:
    kind = type(value)
    if kind is list:
        return [item if type(item) in ATOMS else _copy(item) for item in value]
    if kind is dict:
        return {name: item if type(item) in ATOMS else _copy(item) for name, item in value.items()}
    if kind is tuple:
        if ATOMS.issuperset(map(type, value)):
            return value
        return tuple([item if type(item) in ATOMS else _copy(item) for item in value])
    if kind is set:
        return value.copy()
    if kind is object or callable(value) or isinstance(value, Enum | ModuleType | Iterator) or is_arrow(value):
        return value
    try:
        return copy.deepcopy(value)
    except Exception:  # a class's own hooks may raise anything
        return value


def _state(value: Any) -> bytes | None:
    """Bytes that differ once `value` has changed, or None if there is no telling."""
    from flumec.runtime.pickling import dumps

    try:
        return dumps(value)
    except Exception:
        return None


class Watch:
    """Calls a function on copies, until its first calls have shown that it changes nothing."""

    def __init__(
        self, function: Callable[..., Any], *, yields: bool, mutates: bool, calls: int = WATCHED_CALLS
    ) -> None:
        self._function, self._yields, self._watched = function, yields, calls
        self.mutates = mutates
        self._calls = self._bytes = 0
        self._given_out: deque[tuple[Any, bytes | None]] = deque(maxlen=2)

    @property
    def cleared(self) -> bool:
        return not self.mutates and (self._calls >= self._watched or self._bytes > _WATCHED_BYTES)

    def __call__(self, value: Any, *sides: Any) -> Any:
        if self.cleared or (not self.mutates and self._too_big(value)):
            return self._function(value, *sides)
        self._calls += 1
        given = snapshot(value)
        before = None if self.mutates or given is value else _state(given)
        result = self._function(given, *sides)
        if self._yields and result is not None:
            return self._hand_out_all(iter(result), given, before)
        self._compare(given, before)
        return self._hand_out(result)

    def hand_out_all(self, results: Iterable[Any]) -> Iterator[Any]:
        return self._hand_out_all(iter(results), None, None)

    def _hand_out_all(self, results: Iterator[Any], given: Any, before: bytes | None) -> Iterator[Any]:
        for count, result in enumerate(results):
            yield self._hand_out(result)
            if count >= self._watched and not self.mutates:
                yield from results
        self._compare(given, before)

    def _hand_out(self, result: Any) -> Any:
        if self.mutates:
            return snapshot(result)
        for earlier, state in self._given_out:
            self._compare(earlier, state)
        if self._too_big(result):
            return result
        handed = snapshot(result)
        if handed is not result:
            self._given_out.append((result, _state(result)))
        return handed

    def _too_big(self, value: Any) -> bool:
        """Copying a large value only to watch it could exceed the task's memory."""
        if type(value) in ATOMS:
            return False
        weight = weigh(value)
        self._bytes += weight
        return weight > _WATCHED_BYTES

    def _compare(self, value: Any, before: bytes | None) -> None:
        if before is not None and _state(value) != before:
            self.mutates = True
