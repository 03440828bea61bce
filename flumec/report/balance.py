"""Show how evenly each round's records fell on its reducers."""

from __future__ import annotations

from flumec.history.entries import RoundEntry, SkewEntry
from flumec.runtime.records import dataclass

_MOST_COLUMNS = 40
_MOST_ROUNDS = 36


@dataclass(frozen=True)
class RoundBalance:
    round: str
    records: list[int]
    skew: SkewEntry | None

    @property
    def mean(self) -> float:
        return sum(self.records) / len(self.records)

    @property
    def max_over_mean(self) -> float:
        return max(self.records) / self.mean

    def columns(self) -> list[tuple[int, str]]:
        """Return each column's records and tip. A column of several reducers shows the fullest, which sets the time."""
        each = -(-len(self.records) // _MOST_COLUMNS)
        groups = ((first, self.records[first : first + each]) for first in range(0, len(self.records), each))
        return [(max(g), f"reducer {first + g.index(max(g))}: {max(g):,} records") for first, g in groups]


def balances(rounds: list[RoundEntry]) -> list[RoundBalance]:
    """Describe the rounds that had something to balance."""
    found = (RoundBalance(entry.title, entry.reducer_records, entry.skew) for entry in rounds)
    return [each for each in found if len(each.records) > 1 and any(each.records)]


def most_uneven(found: list[RoundBalance]) -> list[RoundBalance]:
    """Choose as many of the most uneven rounds as a page shows, in their order."""
    worst = sorted(range(len(found)), key=lambda index: -found[index].max_over_mean)[:_MOST_ROUNDS]
    return [found[index] for index in sorted(worst)]
