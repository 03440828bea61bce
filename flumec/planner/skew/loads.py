"""Holds what is known of the keys of one shuffle."""

from __future__ import annotations

from flumec.runtime.records import dataclass
from flumec.runtime.routes import bucket_slots

BUCKETS_PER_REDUCER = 8
HEAVY_SHARE = 1 / 50
"""A key is heavy from this share of a reducer's fair load."""


@dataclass
class HeavyKey:
    hash: int
    text: str
    records: list[float]
    """There is a count for each side."""


@dataclass
class Loads:
    buckets: list[list[float]]
    """These count the records in each hash bucket on each side, without those of the heavy keys."""
    heavy: list[HeavyKey]

    @property
    def total(self) -> float:
        return sum(map(sum, self.buckets)) + sum(sum(key.records) for key in self.heavy)

    def divided(self, parts: int) -> Loads:
        """Cut each bucket into equal parts, as more buckets would cut it."""
        count = len(self.buckets) * parts
        if len(bucket_slots(count)) != len(bucket_slots(len(self.buckets))):
            # Keys are then hashed afresh, so no new bucket is part of an old one.
            even = [sum(side) / count for side in zip(*self.buckets, strict=True)]
            return Loads([even.copy() for _ in range(count)], self.heavy)
        return Loads([[side / parts for side in bucket] for bucket in self.buckets for _ in range(parts)], self.heavy)
