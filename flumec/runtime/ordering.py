"""Compares the keys of every ordering: by `<`, with NaN above all else and times in a zone by their instant."""

from __future__ import annotations

import copy
import dataclasses
import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time
from enum import Enum
from functools import total_ordering
from itertools import compress, count, pairwise
from operator import lt
from typing import Any

from flumec.runtime.irregular import (
    REGULAR,
    at_fixed_offset,
    columns_by_type,
    compared_fields,
    has_irregular,
    is_ambiguous,
    is_nan,
)
from flumec.runtime.ties import in_tie_order, is_smaller, natural_key

_ORDINARY = frozenset({str, int, bytes, date})
"""`<` orders the values of these types completely."""


@total_ordering
class NanPlace(Enum):
    """This stands in for a NaN, below or above every other value."""

    FIRST = -1
    LAST = 1

    __array_ufunc__ = None  # numpy's scalars then leave the comparison to this class

    def __lt__(self, other: object) -> bool:
        return self is NanPlace.FIRST and other is not self


def rank(key: Any, nan: NanPlace = NanPlace.LAST) -> Any:
    """Return what to compare in place of `key`. That is the key itself, unless `<` would misplace it."""
    kind = type(key)
    if kind in REGULAR:
        return key
    if kind is float:
        return key if key == key else nan
    if kind is tuple:
        for item in key:
            if type(item) not in REGULAR and (type(item) is not float or item != item):
                return tuple([rank(item, nan) for item in key])
        return key
    return _rank_of_object(key, nan)


def _rank_of_object(key: Any, nan: NanPlace) -> Any:
    less_than = key.__class__.__lt__
    if less_than is tuple.__lt__:
        return rank(tuple(key), nan)
    if less_than is list.__lt__:
        return [rank(item, nan) for item in key]
    if less_than is set.__lt__ or less_than is frozenset.__lt__:
        return natural_key(key)  # `<` orders only sets of which one holds the other
    if is_nan(key):
        return nan
    if isinstance(key, datetime | time):
        return at_fixed_offset(key) if is_ambiguous(key) else key
    ranked = key
    for name in compared_fields(key.__class__, "__lt__") or ():
        field = getattr(key, name)
        if (stand_in := rank(field, nan)) is not field:
            ranked = copy.copy(ranked)
            object.__setattr__(ranked, name, stand_in)
    return ranked


def ranks(keys: list[Any]) -> list[Any]:
    """Return the `rank` of each key, without a Python call for each where the keys are ordinary."""
    for column in columns_by_type(keys, "__lt__"):
        if isinstance(column[0], set | frozenset) or has_irregular(column):
            return list(map(rank, keys))
    return keys


def run_starts(ranked: Sequence[Any], *, reverse: bool) -> list[int]:
    """Find where each run of equal ranks starts in a sorted list. Like `sorted`, this asks only `<` of them."""
    differs = map(lt, ranked[1:], ranked) if reverse else map(lt, ranked, ranked[1:])
    return [0, *compress(count(1), differs)]


def sorted_by(
    keys: list[Any], values: list[Any], *, reverse: bool, reverse_ties: bool, limit: int | None = None
) -> list[Any]:
    """Return the first `limit` values in the order of their keys. Those with equal keys go by the values themselves."""
    ranked = ranks(keys)
    order = sorted(range(len(values)), key=ranked.__getitem__, reverse=reverse)
    result = list(map(values.__getitem__, order))
    starts = run_starts(list(map(ranked.__getitem__, order)), reverse=reverse)
    if len(starts) < len(result):
        for start, end in pairwise([*starts, len(result)]):
            if limit is not None and start >= limit:
                break
            if end - start > 1:
                result[start:end] = in_tie_order(result[start:end], reverse=reverse_ties)
    return result[:limit]


def beats(key: Any, value: Any, best_key: Any, best_value: Any, *, greatest: bool) -> bool:
    """Tell whether a value replaces the extreme so far. A NaN wins both, and of equal keys the smaller value."""
    nan = NanPlace.LAST if greatest else NanPlace.FIRST
    low, high = rank(key, nan), rank(best_key, nan)
    if greatest:
        low, high = high, low
    if low < high:
        return True
    return not high < low and is_smaller(value, best_value)


def least(left: Any, right: Any) -> Any:
    kind = type(left)
    if kind is type(right):
        if kind in _ORDINARY:
            return right if right < left else left
        if kind is float and left < right:
            return left
    return right if beats(right, right, left, left, greatest=False) else left


def greatest(left: Any, right: Any) -> Any:
    kind = type(left)
    if kind is type(right):
        if kind in _ORDINARY:
            return right if left < right else left
        if kind is float and right < left:
            return left
    return right if beats(right, right, left, left, greatest=True) else left


@dataclasses.dataclass(frozen=True)
class KeyOnly:
    """This wraps a `sort_by` whose ties may stay in any order, because the next step orders them."""

    key: Callable[[Any], Any]

    def __call__(self, value: Any) -> Any:
        return self.key(value)


def sorted_group(values: list[Any], sort_by: Callable[[Any], Any], reverse: bool) -> list[Any]:
    """Return a group's values, in the order of `group_by_key(sort_by=)`."""
    if isinstance(sort_by, KeyOnly):
        if len(values) < 2:
            return values
        keys = list(map(sort_by.key, values))
        if ranks(keys) is keys:
            return sorted(values, key=sort_by.key, reverse=reverse)
        return sorted(values, key=lambda value: rank(sort_by(value)), reverse=reverse)
    keys = list(map(sort_by, values))
    return values if len(values) < 2 else sorted_by(keys, values, reverse=reverse, reverse_ties=reverse)


class _Place:
    """This is a value's place in a sorted group."""

    __slots__ = ("rank", "value")

    def __init__(self, key: Any, value: Any) -> None:
        self.rank, self.value = rank(key), value

    def __lt__(self, other: _Place) -> bool:
        if self.rank < other.rank:
            return True
        return not other.rank < self.rank and is_smaller(self.value, other.value)


def merged_group(runs: Iterable[Iterator[Any]], sort_by: Callable[[Any], Any], reverse: bool) -> Iterable[Any]:
    """Return one group from several results of `sorted_group`."""
    if isinstance(sort_by, KeyOnly):
        key = sort_by.key
        return heapq.merge(*runs, key=lambda value: rank(key(value)), reverse=reverse)
    return heapq.merge(*runs, key=lambda value: _Place(sort_by(value), value), reverse=reverse)
