"""When the consumers of a vertex want its records, and the fewest phases that satisfy them all."""

from __future__ import annotations

from typing import NamedTuple

from .bitset import span


class Demand(NamedTuple):
    fixed: int
    """Phases that must have the records, because a grouping shuffles them there."""
    windows: dict[int, int]
    """Work that any one phase in a range can do, as {last: first}. Of ranges that end together the shortest is kept."""

    def not_before(self, phase: int) -> Demand:
        if not phase:
            return self
        return Demand(self.fixed, {last: max(first, phase) for last, first in self.windows.items()})

    def met_by(self, phases: int) -> bool:
        return not self.fixed & ~phases and all(phases & span(first, last) for last, first in self.windows.items())

    def cover(self, offered: int, chosen: int = 0) -> int:
        """Adds to `chosen` the fewest offered phases that meet the demand, each as early as it can be."""
        chosen |= self.fixed
        shared = 0
        for last, first in sorted(self.windows.items()):
            window = span(first, last)
            if window & chosen:
                continue
            if window & shared:
                shared &= window
            else:
                chosen |= shared & -shared
                shared = window & offered
        return chosen | (shared & -shared)


def merge(demands: list[Demand]) -> Demand:
    if len(demands) == 1:
        return demands[0]
    fixed = 0
    windows: dict[int, int] = {}
    for demand in demands:
        fixed |= demand.fixed
        for last, first in demand.windows.items():
            windows[last] = max(first, windows.get(last, 0))
    return Demand(fixed, windows)
