"""As in PartLy, a small network gives each item, largest first, to one reducer or half each to two.

One network scores every reducer, and sizes are in fair loads, so the weights suit any number of reducers and records.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flumec.planner.skew.items import Item, Shares, largest_first
from flumec.planner.skew.weights import FEATURES, Floats, Weights
from flumec.runtime.records import dataclass

_EXCESS, _LOAD, _SIZE, _COPIED, _LEFT, _IS_SECOND, _HAS_FIRST_HALF = range(FEATURES)

Picks = NDArray[np.intp]
Flags = NDArray[np.bool_]
Chooser = Callable[[Floats, Flags], Picks]
"""A chooser picks a reducer in each episode, given the features and the episodes in which the choice counts."""


class Episodes(NamedTuple):
    """The arrays go by step and episode, largest first and in fair loads. Empty items pad the shorter episodes."""

    records: Floats
    copied: Floats
    splittable: Flags
    reducers: int


class Placement(NamedTuple):
    first: Picks
    second: Picks
    """The picks go by step and episode. An item is whole where `second` equals `first`."""
    loads: Floats
    """The loads go by episode and reducer."""


def activations(weights: Weights, features: Floats) -> Floats:
    hidden: Floats = features.reshape(-1, FEATURES) @ weights.hidden
    hidden += weights.bias
    return np.tanh(hidden, out=hidden)


def scores(weights: Weights, features: Floats) -> Floats:
    return (activations(weights, features) @ weights.output).reshape(features.shape[:-1])


def best(weights: Weights) -> Chooser:
    return lambda features, _: scores(weights, features).argmax(axis=1)


def play(episodes: Episodes, choose: Chooser) -> Placement:
    """Make two picks for each item, each of which places half of it."""
    steps, count = episodes.records.shape
    loads, each = np.zeros((count, episodes.reducers), np.float32), np.arange(count)
    firsts, seconds = np.zeros((2, steps, count), np.intp)
    sizes = episodes.records + episodes.copied
    left = sizes[::-1].cumsum(axis=0)[::-1] / episodes.reducers
    for step in range(steps):
        records, copied, splittable = episodes.records[step], episodes.copied[step], episodes.splittable[step]
        size = sizes[step, :, None] + 1e-9
        # Every feature lies between 0 and 1, so that no input is far from those seen in training.
        features = np.zeros((count, episodes.reducers, FEATURES), np.float32)
        features[..., _SIZE] = size / (1 + size)
        features[..., _COPIED] = copied[:, None] / size
        features[..., _LEFT] = left[step, :, None]
        first = second = choose(_with_loads(features, loads, size), sizes[step] > 0)
        loads[each, first] += records / 2 + copied
        if splittable.any():
            features[..., _IS_SECOND] = 1
            features[each, first, _HAS_FIRST_HALF] = 1
            second = np.where(splittable, choose(_with_loads(features, loads, size), splittable), first)
        loads[each, second] += records / 2 + copied * (second != first)
        firsts[step], seconds[step] = first, second
    return Placement(firsts, seconds, loads)


def _with_loads(features: Floats, loads: Floats, size: Floats) -> Floats:
    above = loads - loads.min(axis=1, keepdims=True)
    features[..., _EXCESS] = above / (above + size)
    features[..., _LOAD] = loads / (1 + loads)
    return features


@dataclass(frozen=True)
class LearnedPartitioner:
    weights: Weights

    def __call__(self, items: Sequence[Item], reducers: int) -> list[Shares]:
        placed, order = [{item.home: 1.0} for item in items], largest_first(items)
        if not order:
            return placed
        ordered = [items[index] for index in order]
        fair = sum(item.records + item.copied for item in ordered) / reducers
        episode = Episodes(
            np.array([[item.records / fair] for item in ordered], np.float32),
            np.array([[item.copied / fair] for item in ordered], np.float32),
            np.array([[item.splittable and item.records > 0] for item in ordered]),
            reducers,
        )
        placement = play(episode, best(self.weights))
        for index, first, second in zip(order, placement.first[:, 0], placement.second[:, 0], strict=True):
            placed[index] = {int(first): 1.0} if first == second else {int(first): 0.5, int(second): 0.5}
        return placed
