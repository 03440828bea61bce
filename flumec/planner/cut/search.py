"""Finds the cheapest schedule, for any cost that is a sum of terms over a few milestones each.

The number of schedules is exponential, so only small groups of interacting milestones are enumerated. Larger ones get a
local search, and a budget bounds both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import field
from itertools import islice, pairwise
from math import prod

from flumec.runtime.records import dataclass

from .schedule import Schedule, Slack, precedences
from .topology import Topology

Cost = tuple[float, ...]
"""Each figure only breaks ties in those before it."""

HUGE = 1e150
"""This caps a product of ratios along a long chain, where an overflow would read as an impossible layout."""

_NEARLY_ALL = 1 - 1e-9
MAX_ENUMERATED_SCHEDULES = 2000
MAX_ENUMERATED_MILESTONES = 40
_FEW_SCHEDULES = 256
"""Trying this many takes far less time than importing networkx to split them into groups."""


def clearly_less(a: float, b: float) -> bool:
    """Compare costs so that rounding never decides a tie."""
    return a < b * _NEARLY_ALL


def cheaper(a: Cost, b: Cost) -> bool:
    for ours, theirs in zip(a, b, strict=True):
        if ours < theirs * _NEARLY_ALL:
            return True
        if theirs < ours * _NEARLY_ALL:
            return False
    return False


class OutOfBudgetError(Exception):
    pass


@dataclass
class Budget:
    """A budget counts work instead of time, so that plans are reproducible. A unit is roughly a microsecond."""

    left: int = 250_000

    def spend(self, units: int) -> None:
        self.left -= units
        if self.left < 0:
            raise OutOfBudgetError


@dataclass(eq=False)
class Term:
    """A term is a part of the cost that depends only on the rounds of the milestones in `scope`."""

    scope: tuple[int, ...]
    cost: Callable[[Schedule], Cost]
    known: dict[tuple[int, ...], Cost] = field(default_factory=dict)


def best_schedule(topology: Topology, slack: Slack, terms: list[Term], budget: Budget) -> tuple[Schedule, bool]:
    """Return the cheapest schedule found, early on ties, and whether it is known to be the cheapest of all."""
    search = _Search(topology, slack, terms, budget)
    exact = True
    try:
        for milestones in search.groups():
            exact &= search.improve(milestones)
    except OutOfBudgetError:
        exact = False
    return search.best, exact


class _Search:
    def __init__(self, topology: Topology, slack: Slack, terms: list[Term], budget: Budget) -> None:
        self.earliest, self.latest = slack.earliest, slack.latest
        self.budget = budget
        self.best = dict(slack.earliest)
        self.trial = dict(slack.earliest)
        # Order against a milestone that cannot move is already implied by the earliest and latest rounds.
        self.movable = [
            milestone for milestone in topology.milestones if self.earliest[milestone] < self.latest[milestone]
        ]
        self.before: dict[int, list[tuple[int, int]]] = {milestone: [] for milestone in self.movable}
        self.after: dict[int, list[tuple[int, int]]] = {milestone: [] for milestone in self.movable}
        for before, after, gap in precedences(topology, self.movable):
            self.before[after].append((before, gap))
            self.after[before].append((after, gap))
        self.terms: dict[int, list[Term]] = {milestone: [] for milestone in self.movable}
        for term in terms:
            for milestone in term.scope:
                if milestone in self.terms:
                    self.terms[milestone].append(term)

    def groups(self) -> list[list[int]]:
        """Split the movable milestones into groups that share no term and no precedence, smallest first."""
        if prod(self.latest[each] - self.earliest[each] + 1 for each in self.movable) <= _FEW_SCHEDULES:
            return [self.movable]
        import networkx as nx

        links = nx.empty_graph(self.movable)
        links.add_edges_from((each, other) for each in self.movable for other, _ in self.after[each])
        for term in self._terms_of(self.movable):
            links.add_edges_from(pairwise(each for each in term.scope if each in links))
        return sorted(map(sorted, nx.connected_components(links)), key=len)

    def improve(self, milestones: list[int]) -> bool:
        """Schedule one group, and say whether every alternative was tried."""
        terms = self._terms_of(milestones)
        if not terms:
            return True
        lowest = self._cost(terms)
        exhaustive = False
        if len(milestones) <= MAX_ENUMERATED_MILESTONES:
            schedules = list(islice(self._all_schedules(milestones), MAX_ENUMERATED_SCHEDULES + 1))
            exhaustive = len(schedules) <= MAX_ENUMERATED_SCHEDULES
        for _ in self._visit(schedules) if exhaustive else self._descend(milestones, terms):
            cost = self._cost(terms)
            if cheaper(cost, lowest):
                lowest = cost
                self.best.update((milestone, self.trial[milestone]) for milestone in milestones)
        return exhaustive

    def _terms_of(self, milestones: list[int]) -> list[Term]:
        return list(dict.fromkeys(term for milestone in milestones for term in self.terms[milestone]))

    def _cost(self, terms: list[Term]) -> Cost:
        costs = []
        work = 1
        round_of = self.trial.__getitem__
        for term in terms:
            key = tuple(map(round_of, term.scope))
            cost = term.known.get(key)
            if cost is None:
                cost = term.known[key] = term.cost(self.trial)
            costs.append(cost)
            work += 1 + len(key) // 8
        self.budget.spend(work)
        return tuple(map(sum, zip(*costs, strict=True)))

    def _all_schedules(self, milestones: list[int]) -> Iterator[Schedule]:
        """Count through the valid schedules like an odometer. Milestones are in dependency order, so it never jams."""
        rounds = {milestone: self.earliest[milestone] for milestone in milestones}
        while True:
            self.budget.spend(2)
            yield dict(rounds)
            turning = len(milestones) - 1
            while rounds[milestones[turning]] == self.latest[milestones[turning]]:
                turning -= 1
                if turning < 0:
                    return
            rounds[milestones[turning]] += 1
            for milestone in milestones[turning + 1 :]:
                rounds[milestone] = max(
                    [self.earliest[milestone], *(rounds[other] + gap for other, gap in self.before[milestone])]
                )

    def _visit(self, schedules: list[Schedule]) -> Iterator[None]:
        for schedule in schedules:
            self.trial.update(schedule)
            yield

    def _descend(self, milestones: list[int], terms: list[Term]) -> Iterator[None]:
        """Walk downhill from both ends, pausing after each gain so that running out of budget loses nothing."""
        for start in (self.earliest, self.latest):
            self.trial.update((milestone, start[milestone]) for milestone in milestones)
            yield
            gained = True
            while gained:
                gained = False
                for movers, target in self._moves(milestones, terms):
                    if self._try(movers, target):
                        gained = True
                        yield

    def _moves(self, milestones: list[int], terms: list[Term]) -> Iterator[tuple[list[int], int]]:
        for milestone in milestones:
            targets = {self.trial[other] for term in self.terms[milestone] for other in term.scope}
            targets.update(
                (self.earliest[milestone], self.latest[milestone], self.trial[milestone] - 1, self.trial[milestone] + 1)
            )
            self.budget.spend(sum(1 + len(term.scope) // 8 for term in self.terms[milestone]))
            for target in sorted(targets):
                yield [milestone], target
        # Milestones that share a read save nothing by leaving its round one at a time.
        for term in terms:
            by_round: dict[int, list[int]] = {}
            for milestone in term.scope:
                by_round.setdefault(self.trial[milestone], []).append(milestone)
            for movers in by_round.values():
                if len(movers) > 1:
                    for target in by_round:
                        yield movers, target

    def _try(self, movers: list[int], target: int) -> bool:
        """Move milestones to a round, pushing along those in their way, and keep the move if it pays."""
        self.budget.spend(1 + len(movers) // 8)
        if not all(self.earliest[milestone] <= target <= self.latest[milestone] for milestone in movers):
            return False
        moved: Schedule = {}
        for mover in movers:
            later = target > moved.get(mover, self.trial[mover])
            sign, neighbours = (1, self.after) if later else (-1, self.before)
            stack = [(mover, target)]
            while stack:
                milestone, goal = stack.pop()
                if sign * (goal - moved.get(milestone, self.trial[milestone])) > 0:
                    moved[milestone] = goal
                    stack += [(other, goal + sign * gap) for other, gap in neighbours[milestone]]
                    self.budget.spend(1 + len(neighbours[milestone]) // 2)
        terms = self._terms_of(list(moved))
        undo = {milestone: self.trial[milestone] for milestone in moved}
        old = self._cost(terms)
        self.trial.update(moved)
        if cheaper(self._cost(terms), old):
            return True
        self.trial.update(undo)
        return False
