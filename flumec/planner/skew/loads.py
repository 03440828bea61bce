"""What is known of the keys of one shuffle."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class HeavyKey:
    hash: int
    text: str
    records: list[float]
    """On each side."""


@dataclass
class Loads:
    buckets: list[list[float]]
    """The records in each hash bucket on each side, without those of the heavy keys."""
    heavy: list[HeavyKey]

    @property
    def total(self) -> float:
        return sum(map(sum, self.buckets)) + sum(sum(key.records) for key in self.heavy)

    def divided(self, parts: int) -> Loads:
        """With each bucket cut into equal parts, as more buckets would cut it."""
        return Loads([[side / parts for side in bucket] for bucket in self.buckets for _ in range(parts)], self.heavy)
