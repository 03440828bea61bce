"""Turns samples of pairs into a sample of their groups.

Grouping the sample as it is would mislead: it holds only a few of each key's values, and two samples share few keys.
So the number of keys is estimated, and the sampled values are dealt out again into groups of the real size.
"""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, count, cycle, islice, repeat
from math import gcd
from operator import mod
from typing import Any

from flumec.graph.nodes import Group
from flumec.planner.sampling.distinct import distinct_keys
from flumec.planner.sampling.sample import Sample, in_chunks
from flumec.runtime.keys import are_plain, box, unbox_all
from flumec.runtime.mutation import snapshot
from flumec.runtime.ordering import sorted_group
from flumec.runtime.records import dataclass

_LEAST_GROUPS = 24
_MOST_GROUPS = 2000
_TRIED_GROUPS = 100

Column = list[list[Any]]
"""One side's values under each of some keys."""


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

    def spare(self) -> Iterator[Any]:
        """Yield the sampled values in a scrambled order, without end."""
        values = list(chain.from_iterable(self.groups.values()))
        stride = next(each for each in count(int(0.618 * len(values))) if gcd(each, len(values) or 1) == 1)
        return map(values.__getitem__, map(mod, count(0, stride), repeat(len(values)))) if values else iter(())


def _share_matched(base: _Side, other: _Side) -> float:
    """Return the share of the base's keys that match.

    Unless one side is whole, the smaller set of keys is taken to lie within the larger.
    """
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
    kept = min(_MOST_GROUPS if base.keys > seen else seen, max(min(seen, _LEAST_GROUPS), round(seen / growth)))
    shortfall = max(1.0, growth * kept / seen / 2)
    chosen = set(rng.sample(range(seen), kept))
    keys = [key for index, key in enumerate(base.groups) if index in chosen]
    columns = [_partners(keys, base, side, rng) for side in sides]
    for index, side in enumerate(sides):
        if side is not base and side.groups:
            unmatched = max(0.0, side.keys - _share_matched(base, side) * base.keys)
            lonely = [key for key in side.groups if key not in base.groups][: round(unmatched * kept / base.keys)]
            keys += lonely
            for at, column in enumerate(columns):
                column += (side.groups[key] if at == index else [] for key in lonely)
    return _Dealer(node, sides, keys, columns, base.keys / kept, shortfall).sample()


@dataclass
class _Dealer:
    """Fills the chosen groups up to their real size."""

    node: Group
    sides: list[_Side]
    keys: list[Any]
    columns: list[Column]
    weight: float
    shortfall: float

    def sample(self) -> Sample:
        sample = self._filled(own=False)
        made_up = any(side.growth > 1.5 for side in self.sides) and not self.node.combiner
        return replace(sample, choose=lambda measure: self._suiting(measure) or sample) if made_up else sample

    def _suiting(self, measure: Callable[[list[Any]], float]) -> Sample | None:
        """Other keys' values make good filling unless a step cares that a key's values are alike, as sessions do.

        So the step is tried on the groups that the sample really has, and on both kinds of imitation.
        """
        at = max(range(len(self.sides)), key=lambda index: self.sides[index].growth)
        real = list(islice(((k, v) for k, v in self.sides[at].groups.items() if len(v) > 1), _TRIED_GROUPS))
        supply, keys = self.sides[at].spare(), [key for key, _ in real]

        def tried(column: Column) -> float:
            others = ([next(iter(side.groups.values()), [])] * len(keys) for side in self.sides)
            return measure(self._records(keys, [column if i == at else other for i, other in enumerate(others)]))

        actual = tried([values for _, values in real])
        repeated = tried([values[:1] * len(values) for _, values in real])
        scrambled = tried([[values[0], *islice(supply, len(values) - 1)] for _, values in real])
        if scrambled <= 1.3 * repeated:
            return None
        return replace(self._filled(own=actual**2 < scrambled * repeated), doubtful=True)

    def _filled(self, *, own: bool) -> Sample:
        pairs = list(zip(self.sides, self.columns, strict=True))
        full = [_at_mean_size(side, column, min(self.shortfall, side.growth), own=own) for side, column in pairs]
        sample = Sample(in_chunks(self._records(self.keys, full)), self.weight)
        if self.shortfall < 1.2:
            return sample
        halves = [
            [values[: (len(values) + 1) // 2] for values in column] if side.growth >= self.shortfall else column
            for side, column in zip(self.sides, full, strict=True)
        ]
        halved = Sample(in_chunks(self._records(self.keys, halves)), self.weight)
        return replace(sample, shortfall=self.shortfall, halved=halved)

    def _records(self, keys: list[Any], columns: list[Column]) -> list[Any]:
        values = zip(*columns, strict=True) if self.node.cogroup else (_finished(self.node, v) for v in columns[0])
        return list(zip(unbox_all(keys), values, strict=True))


def _at_mean_size(side: _Side, groups: Column, shortfall: float, *, own: bool) -> Column:
    """Under skew, a choice of keys has mostly missed the few large groups or hit one, so its mean is put right."""
    present = [len(values) for values in groups if values]
    if not present or (side.is_whole and len(present) >= len(side.groups)):
        return groups
    wanted = sum(map(len, side.groups.values())) / len(side.groups) * side.growth / shortfall
    factor, supply, rng = wanted * len(present) / sum(present), side.spare(), random.Random(0)
    sizes = (max(1, int(len(values) * factor + rng.random())) if values else 0 for values in groups)
    return [
        list(islice(cycle(values) if own else chain(values, supply), size))
        for values, size in zip(groups, sizes, strict=True)
    ]


def _finished(node: Group, values: list[Any]) -> Any:
    if node.combiner:
        return node.combiner._fold(snapshot(values))
    return sorted_group(values, node.sort_by, node.reverse) if node.sort_by else values
