"""Turns samples of pairs into a sample of their groups.

Grouping the sample as it is would mislead: it holds only a few of each key's values, and two samples share few keys.
So the number of keys is estimated, and the sampled values are dealt out again into groups of the real size.
"""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

from flumec.graph.nodes import Group
from flumec.planner.sampling.distinct import distinct_keys
from flumec.planner.sampling.sample import Sample, in_chunks
from flumec.runtime.keys import are_plain, box, unbox_all

_LEAST_GROUPS = 24
_MOST_GROUPS = 2000


@dataclass
class _Side:
    groups: dict[Any, list[Any]]
    keys: float
    """The estimate for the whole collection."""
    is_whole: bool
    growth: float
    """How many times larger a real group is."""

    @staticmethod
    def of(sample: Sample) -> _Side:
        groups: dict[Any, list[Any]] = defaultdict(list)
        incidence: Counter[Any] = Counter()
        for chunk in sample.chunks:
            keys = [key for key, _ in chunk]
            keys = keys if are_plain(keys) else list(map(box, keys))
            incidence.update(dict.fromkeys(keys).keys())
            for key, (_, value) in zip(keys, chunk, strict=True):
                groups[key].append(value)
        estimate = distinct_keys(incidence.values(), sample.weight)
        growth = sample.weight * len(groups) / estimate if groups else 1.0
        return _Side(dict(groups), estimate, sample.weight <= 1, max(1.0, growth))


def _share_matched(base: _Side, other: _Side) -> float:
    """Of the base's keys. Unless one side is whole, the smaller set of keys is taken to lie within the larger."""
    common = len(base.groups.keys() & other.groups.keys())
    if other.is_whole:
        return common / len(base.groups)
    return (common / len(other.groups) if base.is_whole and other.groups else 1) * other.keys / base.keys


def _partners(keys: list[Any], base: _Side, other: _Side, rng: random.Random) -> list[list[Any]]:
    if other is base or other.is_whole or not other.groups:
        return [other.groups.get(key, []) for key in keys]
    pool, share = list(other.groups.values()), _share_matched(base, other)
    rng.shuffle(pool)
    supply = cycle(pool)
    return [next(supply) if rng.random() < share else [] for _ in keys]


def grouped(node: Group, ports: list[Sample]) -> Sample:
    rng, sides = random.Random(0), list(map(_Side.of, ports))
    base = max(sides, key=lambda side: side.keys)
    if not base.groups:
        return Sample([])
    growth, seen = max(side.growth for side in sides), len(base.groups)
    # Fewer, fuller groups keep the work the same. Where keys are too few for that, the groups stay short.
    count = min(_MOST_GROUPS if base.keys > seen else seen, max(min(seen, _LEAST_GROUPS), round(seen / growth)))
    shortfall = max(1.0, growth * count / seen / 2)
    chosen = set(rng.sample(range(seen), count))
    keys = [key for index, key in enumerate(base.groups) if index in chosen]
    columns = [_partners(keys, base, side, rng) for side in sides]
    for index, side in enumerate(sides):
        if side is not base and side.groups:
            unmatched = max(0.0, side.keys - _share_matched(base, side) * base.keys)
            lonely = [key for key in side.groups if key not in base.groups][: round(unmatched * count / base.keys)]
            keys += lonely
            for at, column in enumerate(columns):
                column += (side.groups[key] if at == index else [] for key in lonely)
    for index, side in enumerate(sides):
        columns[index] = _at_mean_size(side, columns[index], min(shortfall, side.growth), rng)

    def sample(columns: list[list[list[Any]]], halved: Sample | None) -> Sample:
        values = zip(*columns, strict=True) if node.cogroup else (_finished(node, each) for each in columns[0])
        records = list(zip(unbox_all(keys), values, strict=True))
        return Sample(in_chunks(records), base.keys / count, shortfall if halved else 1, halved)

    if shortfall < 1.2:
        return sample(columns, None)
    halves = [
        [values[: (len(values) + 1) // 2] for values in column] if side.growth >= shortfall else column
        for side, column in zip(sides, columns, strict=True)
    ]
    return sample(columns, sample(halves, None))


def _at_mean_size(side: _Side, groups: list[list[Any]], shortfall: float, rng: random.Random) -> list[list[Any]]:
    """Under skew, a choice of keys has mostly missed the few large groups or hit one, so its mean is put right."""
    present = [len(values) for values in groups if values]
    if not present or (side.is_whole and len(present) >= len(side.groups)):
        return groups
    wanted = sum(map(len, side.groups.values())) / len(side.groups) * side.growth / shortfall
    factor = wanted * len(present) / sum(present)
    spare = [value for values in side.groups.values() for value in values]
    rng.shuffle(spare)
    supply = cycle(spare)
    sizes = (max(1, int(len(values) * factor + rng.random())) if values else 0 for values in groups)
    return [
        [*values[:size], *islice(supply, max(0, size - len(values)))]
        for values, size in zip(groups, sizes, strict=True)
    ]


def _finished(node: Group, values: list[Any]) -> Any:
    if node.combiner:
        return node.combiner._fold(values)
    return sorted(values, key=node.sort_by, reverse=node.reverse) if node.sort_by else values
