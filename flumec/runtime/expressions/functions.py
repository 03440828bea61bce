"""The functions by which a translation says what Python's syntax does. Each is the definition of its kernel."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from flumec.runtime.records import dataclass

_LONGEST_RANGE = 1 << 16


@dataclass(frozen=True)
class Method:
    name: str

    def __call__(self, receiver: Any, *arguments: Any, **keywords: Any) -> Any:
        return getattr(receiver, self.name)(*arguments, **keywords)


@dataclass(frozen=True)
class Attribute:
    name: str

    def __call__(self, owner: Any) -> Any:
        return getattr(owner, self.name)


@dataclass(frozen=True)
class WithKeywords:
    """Passes its last arguments under these names."""

    function: Callable[..., Any]
    names: tuple[str, ...]

    def __call__(self, *arguments: Any) -> Any:
        count = len(arguments) - len(self.names)
        return self.function(*arguments[:count], **dict(zip(self.names, arguments[count:], strict=True)))


@dataclass(frozen=True)
class Listed:
    """Gives a list in place of the iterator, view or set that its function returns."""

    function: Callable[..., Iterable[Any]]

    def __call__(self, *arguments: Any) -> list[Any]:
        made = self.function(*arguments)
        if isinstance(made, range) and len(made) > _LONGEST_RANGE:
            raise MemoryError("Python goes through a long range without holding it")
        return list(made)


def unpack(value: Iterable[Any], count: int) -> tuple[Any, ...]:
    items = tuple(islice(value, count + 1))
    if len(items) != count:
        raise ValueError(f"expected {count} values to unpack")
    return items


def sliced(value: Any, start: Any, stop: Any, step: Any) -> Any:
    return value[start:stop:step]


def merged_dicts(*parts: Any) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for part in parts:
        merged = {**merged, **part}
    return merged


def with_item(container: Any, key: str, value: Any) -> dict[Any, Any]:
    """Return what `container[key] = value` leaves in a dict that nothing else holds."""
    if type(container) is not dict:
        raise TypeError("only a dict is changed by copying it")
    return {**container, key: value}


def chained(*lists: list[Any]) -> list[Any]:
    return [item for items in lists for item in items]


def joined_text(*pieces: str) -> str:
    return "".join(pieces)


def unchanging(value: Any) -> Any:
    """Refuse a value that `+=` or the like would change in place, as another variable may hold it too."""
    if type(value) in (list, dict, set):
        raise TypeError("only Python can change a container in place")
    return value


def add_up(values: Iterable[Any], start: Any) -> Any:
    """Do what a loop of `total += value` does. The built-in `sum` rounds floats in another way."""
    return functools.reduce(operator.add, values, unchanging(start))


def min_by(items: list[Any], keys: list[Any]) -> Any:
    return items[min(range(len(keys)), key=keys.__getitem__)]


def max_by(items: list[Any], keys: list[Any]) -> Any:
    return items[max(range(len(keys)), key=keys.__getitem__)]


def sorted_by(items: list[Any], keys: list[Any], reverse: Any) -> list[Any]:
    return [items[position] for position in sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)]


def as_summand(value: Any) -> Any:
    """Return the accumulator that `flumec.SUM` starts from a value."""
    return int(value) if type(value) is bool else value


LIST_OF = Listed(iter)
