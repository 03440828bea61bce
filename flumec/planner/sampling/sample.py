"""A sample is a few records that stand for a whole collection."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import chain
from typing import Any

from flumec.runtime.records import dataclass

CHUNKS = 48


@dataclass(frozen=True)
class Sample:
    chunks: list[list[Any]]
    """Each comes from one place in the input. Neighbours are often alike, so a chunk is the unit of evidence."""
    weight: float = 1.0
    """How many real records each one stands for."""
    shortfall: float = 1.0
    """How many times larger the real groups are than those in, or behind, these records."""
    halved: Sample | None = None
    """Where there is a shortfall: the same from groups of half the size, to show what grows with a group."""
    choose: Callable[[Callable[[list[Any]], float]], Sample] | None = None
    """On made-up groups: given how much a step yields for some groups, returns the sample that suits that step."""
    doubtful: bool = False
    """That step's result depends on which values share a group, which only a denser sample can show."""

    @property
    def records(self) -> list[Any]:
        return list(chain.from_iterable(self.chunks))

    @property
    def count(self) -> int:
        return sum(map(len, self.chunks))

    def growth(self, full: float, half: float) -> float:
        """Return what to multiply a measure of this sample by, given the same measure of the halved one."""
        exponent = math.log2(full / half) if full > 0 and half > 0 else 0.0
        return float(self.shortfall ** (0 if exponent < 0.3 else 1 if 0.75 < exponent < 1.5 else min(exponent, 2)))


def in_chunks(records: list[Any]) -> list[list[Any]]:
    step = -(-len(records) // CHUNKS)
    return [records[start : start + step] for start in range(0, len(records), step or 1)]


def mixed(samples: list[Sample]) -> Sample:
    """Return one sample of a flatten. The denser ones are thinned, so that every record has the same weight."""
    if len(samples) == 1:
        return samples[0]
    weights = [s.weight * (s.growth(s.count, s.halved.count) if s.halved else 1) for s in samples]
    heaviest = max((weight for weight, sample in zip(weights, samples, strict=True) if sample.count), default=1.0)
    chunks: list[list[Any]] = []
    for sample, weight in zip(samples, weights, strict=True):
        chunks += (
            chunk[: round(len(chunk) * weight / heaviest + index * 0.618 % 1 - 0.5)]
            for index, chunk in enumerate(sample.chunks)
        )
    merged = [list(chain.from_iterable(chunks[start::CHUNKS])) for start in range(min(CHUNKS, len(chunks)))]
    return Sample(merged, heaviest)
