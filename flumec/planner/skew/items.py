"""What a partitioner is given, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Item:
    """A heavy key, or a hash bucket of light ones."""

    records: float
    home: int
    """The reducer that plain hashing gives it."""
    hash: int
    splittable: bool = False
    """Whether `records` may be dealt to several reducers."""
    copied: float = 0
    """Further records, which every reducer with a share of it gets."""


Shares = dict[int, float]
"""The part of an item's records that each reducer takes. They add up to 1."""
Partitioner = Callable[[Sequence[Item], int], list[Shares]]
"""Takes the items and the number of reducers."""


def largest_first(items: Sequence[Item]) -> list[int]:
    """Without those that look empty: they would all go to one reducer, with any keys that the statistics missed."""
    sizes = [item.records + item.copied for item in items]
    return sorted((index for index, size in enumerate(sizes) if size), key=lambda index: -sizes[index])


def reducer_loads(items: Sequence[Item], placed: Sequence[Shares], reducers: int) -> list[float]:
    loads = [0.0] * reducers
    for item, shares in zip(items, placed, strict=True):
        for reducer, share in shares.items():
            loads[reducer] += item.records * share + item.copied
    return loads


def imbalance(loads: Sequence[float]) -> float:
    """The largest load over the mean."""
    return max(loads) * len(loads) / sum(loads) if any(loads) else 1.0
