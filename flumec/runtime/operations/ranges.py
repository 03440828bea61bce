"""Deals the items of a sort into ranges of about equal size, from a sample of their keys.

Which range an item goes to depends on the split, but nothing except the sort's own grouping sees that.
"""

from __future__ import annotations

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from itertools import pairwise
from random import Random
from typing import Any

from flumec.runtime.counters import Tally, counting
from flumec.runtime.dofn import DoFn
from flumec.runtime.mutation import snapshot
from flumec.runtime.operations.order import Order, first, tie_text
from flumec.runtime.ordering import rank

RANGES = 4096
"""Far more than there are reducers, so that the run is free to choose their number and one range fits in memory."""
_FEWEST_USED = 256
_ELEMENTS_PER_RANGE = 4096
_SAMPLED_PER_TASK = 1024
_SAMPLED_IN_ALL = 200_000
"""The driver sorts the samples, so each of many tasks takes fewer."""
_BY_KEY = Order(keyed=True, reverse=False)

Point = tuple[Any, str, float]
"""The `rank` of a sampled key, its element's `tie_text`, and how many elements it stands for."""
Tie = tuple[list[str], list[int]]
"""The sampled texts under one frequent key, and the range that starts at each, after one for what comes before."""
Bounds = tuple[list[Any], list[int], dict[int, Tie]]
"""Distinct keys in order. Indexed by `bisect_right` on those: the range, and the ties that fill several."""


class SampleKeys(DoFn[Any, Point]):
    """Skips ever more elements as it sees more, and calls `key` only for those that it takes."""

    def __init__(self, key: Callable[[Any], Any] | None) -> None:
        self.key = key

    def setup(self) -> None:
        self.random = Random(0)
        self.taken: list[tuple[Any, str]] = []
        self.gap = self.skip = 1
        tasks = int(os.environ.get("mapreduce_job_maps", 1)) + int(os.environ.get("mapreduce_job_reduces", 0))
        self.wanted = max(16, min(_SAMPLED_PER_TASK, _SAMPLED_IN_ALL // max(1, tasks)))

    def process(self, element: Any, /, *sides: Any) -> None:
        self.skip -= 1
        if self.skip:
            return
        with counting(Tally()):  # the element is counted when it is sorted
            key = self.key(element) if self.key else element
        self.taken.append((rank(snapshot(key)), tie_text(element)))
        if len(self.taken) == 2 * self.wanted:
            self.taken, self.gap = self.random.sample(self.taken, self.wanted), 2 * self.gap
        # Uneven steps, or data with a period would show only one phase.
        self.skip = self.random.randrange(1, 2 * self.gap)

    def finish(self) -> Iterator[Point]:
        for run in _runs(self.taken):
            yield from ((key, text if len(run) > 1 else "", self.gap) for key, text in run)


def _runs(points: list[Any]) -> Iterator[list[Any]]:
    """Return the points of each key, in the order of the keys."""
    points = sorted(points, key=first)
    return (points[start:end] for start, end in pairwise([*_BY_KEY.starts(points), len(points)]) if end > start)


def find_bounds(reverse: bool, points: list[Point]) -> Bounds:
    total, below = sum(weight for _, _, weight in points), 0.0
    # Every element is looked up in the bounds, so a small sort leaves most ranges unused.
    used = min(RANGES, max(_FEWEST_USED, int(total / _ELEMENTS_PER_RANGE)))

    def next_range() -> int:
        number = min(used - 1, int(below * used / (total or 1))) * RANGES // used
        return RANGES - 1 - number if reverse else number

    keys, ranges, ties = [], [next_range()], {}
    for run in _runs(points):
        texts: list[str] = []
        starts = [next_range()]
        for _, text, weight in sorted(run, key=lambda point: point[1]):
            if not texts or starts[-1] != next_range():
                texts.append(text)
                starts.append(next_range())
            below += weight
        if len(texts) > 1 or starts[-1] != ranges[-1]:
            keys.append(run[0][0])
            ranges.append(starts[-1])
        if len(texts) > 1:
            ties[len(keys)] = texts, starts
    return keys, ranges, ties


class Deal(DoFn[Any, tuple[int, Any]]):
    """Pairs each item with its range. A frequent key is split by `tie_text`, and identical elements take turns."""

    def __init__(self, *, keyed: bool) -> None:
        self.keyed = keyed
        self.turns: dict[tuple[int, int], int] = {}

    def process(self, item: Any, bounds: Bounds, /) -> list[tuple[int, Any]]:
        keys, ranges, ties = bounds
        key = item[0] if self.keyed else item
        if type(key) is not str and type(key) is not int:  # which are their own ranks
            key = rank(key)
        at = bisect_right(keys, key)
        if at not in ties or keys[at - 1] < key:
            return [(ranges[at], item)]
        texts, starts = ties[at]
        text = tie_text(item[1] if self.keyed else item)
        low, high = bisect_left(texts, text), bisect_right(texts, text)
        if high - low > 1:
            turn = self.turns[at, low] = self.turns.get((at, low), 0) + 1
            high -= turn * 7919 % (high - low)  # a prime stride, so that even a few turns reach every reducer
        return [(starts[high], item)]
