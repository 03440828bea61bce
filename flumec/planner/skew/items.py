"""Defines what a partitioner is given, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from flumec.runtime.records import dataclass


@dataclass(frozen=True)
class Item:
    """An item is a heavy key, or a hash bucket of light ones."""

    records: float
    home: int
    """Plain hashing gives it this reducer."""
    hash: int
    splittable: bool = False
    """If this is set, `records` may be dealt to several reducers."""
    copied: float = 0
    """Every reducer with a share of the item also gets all these records."""


Shares = dict[int, float]
"""Each reducer takes this part of an item's records. The parts add up to 1."""
Partitioner = Callable[[Sequence[Item], int], list[Shares]]
"""A partitioner takes the items and the number of reducers."""


def largest_first(items: Sequence[Item]) -> list[int]:
    """Leave out the items that look empty. They would all go to one reducer, with any keys the statistics missed."""
    sizes = [item.records + item.copied for item in items]
    return sorted((index for index, size in enumerate(sizes) if size), key=lambda index: -sizes[index])


def reducer_loads(items: Sequence[Item], placed: Sequence[Shares], reducers: int) -> list[float]:
    loads = [0.0] * reducers
    for item, shares in zip(items, placed, strict=True):
        for reducer, share in shares.items():
            loads[reducer] += item.records * share + item.copied
    return loads


def imbalance(loads: Sequence[float]) -> float:
    """Return the largest load over the mean."""
    return max(loads) * len(loads) / sum(loads) if any(loads) else 1.0
