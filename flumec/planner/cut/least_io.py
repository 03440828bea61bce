"""The cut with the least traffic under a given schedule: a dynamic program over sets of phases.

Per byte of a vertex whose records are on offer in the phases A,

    choose(v, A)   = min over E in A, and B among later map phases, of  [B] x write(v) + |B| + hand_on(v, E + B)
    hand_on(v, A)  = sum of coefficient x choose(child, A), or infinity if a grouping's map phase is not in A

where E runs the vertex, the first phase of E writes its file, and B reads that file. Running a step in one more phase
moves no bytes, so E is all of A from some phase on, less what no child takes; a run-once step gets one phase. Only B
needs a search, and that is exponential in the number of rounds that a vertex feeds.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from itertools import combinations
from math import comb, inf
from typing import Any, NamedTuple

from .bitset import lowest, members, not_before, span
from .model import reduce_phase
from .outlook import Choice, Handover, Outlook, Outlooks
from .prices import Prices
from .schedule import Schedule
from .search import HUGE, Budget, cheaper, clearly_less
from .topology import Topology

MAX_READER_SETS = 256
"""The cap on fan-out: enough to try every set of readers for a file that eight rounds want in different ways."""

_WORK_PER_CHOICE = 6
_WORK_PER_HANDOVER = 3
_WORK_PER_READER_SET = 3

_NO_HANDOVER = Handover((inf, 0.0, 0.0, 0.0), [], 0, [])
_IMPOSSIBLE = Choice(_NO_HANDOVER.cost, -1, 0, _NO_HANDOVER)

# A call that would recurse is yielded instead, and leaves its result in a table, because chains can be very long.
_Call = Iterator[Any]


class _Store(NamedTuple):
    """A way for later rounds to get the records of a vertex, with its prices per byte."""

    write: float
    read: float
    is_file: bool = False
    output: int | None = None
    """The position of the output that is read back."""


_RESCAN = _Store(0.0, 1.0)


class LeastIO:
    def __init__(self, topology: Topology, rounds: int, prices: Prices) -> None:
        self.exact = True
        """False once a set of readers has gone untried."""
        self.reserve = 0
        """With less budget left than this, only the likeliest sets of readers are tried."""
        self._topology = topology
        self._prices = prices
        self._outlooks = Outlooks(topology, rounds)
        self._map_phases = ((1 << 2 * rounds) - 1) // 3  # 0b...010101
        self._stores = [self._ways_to_store(v) for v in range(len(topology.kind))]
        self._budget = Budget()
        self._map_only = self._shuffling = 0

    def solve(self, schedule: Schedule, shuffling: int, region: Sequence[int], budget: Budget) -> list[Choice] | None:
        """A choice for each source of the region, or None if one has none. `shuffling` phases precede reducers."""
        topology = self._topology
        self._budget, self._shuffling, self._map_only = budget, shuffling, self._map_phases & ~shuffling
        budget.spend(sum(2 + len(topology.children[v]) // 2 for v in region))
        outlooks = self._outlooks.survey(schedule, self._map_only, region)
        choices = []
        for v in region:
            if topology.kind[v] == "pd" or (topology.kind[v] == "input" and not topology.children[v]):
                continue
            outlook = outlooks[v]
            offered = 1 << reduce_phase(schedule[v]) if topology.kind[v] == "gbk" else 0
            if offered not in outlook.choices:
                _run(self._choose(outlook, offered) if offered else self._scan(outlook))
            if outlook.choices[offered] is _IMPOSSIBLE:
                return None
            choices.append(outlook.choices[offered])
        return choices

    def _ways_to_store(self, v: int) -> list[_Store]:
        topology = self._topology
        vertex, children = topology.vertices[v], topology.children[v]
        if vertex.reluctance == inf:
            return []
        rereads = [
            _Store(0.0, reread, output=position)
            for position, (_, child, _) in enumerate(children)
            if topology.kind[child] == "output" and (reread := topology.vertices[child].reread) is not None
        ]
        if vertex.kind == "input":
            return [store for store in rereads if store.read < 1]
        if len(children) == 1:
            _, child, coefficient = children[0]
            step = topology.vertices[child]
            if step.kind == "pd" and coefficient <= 1 and not step.needs and step.reluctance <= vertex.reluctance:
                return []  # The same file after the next step is no larger.
        return [*rereads, _Store(self._prices.storing(vertex.reluctance), 1.0, is_file=True)]

    def _scan(self, outlook: Outlook) -> _Call:
        """Chooses the rounds that read an input, as though it were a file that had cost nothing to write."""
        phases = not_before(outlook.wanted | self._map_only, outlook.ready)
        if not outlook.wanted & span(0, outlook.due):
            phases |= 1
        starts = phases & span(0, outlook.due)
        needed = outlook.grouped | (starts if starts.bit_count() == 1 else 0)
        best = yield from self._reread(outlook, 0, _RESCAN, needed, phases & ~needed, _IMPOSSIBLE)
        for store in self._stores[outlook.vertex]:
            for first in members(starts):
                best = yield from self._keep(outlook, 1 << first, store, best)
        outlook.choices[0] = best

    def _choose(self, outlook: Outlook, offered: int) -> _Call:
        self._budget.spend(_WORK_PER_CHOICE)
        starts = members(offered & span(0, outlook.due))
        runs = [1 << first if outlook.once else not_before(offered, first) for first in starts]
        best = _IMPOSSIBLE
        # Not storing comes first, so that a tie cuts late.
        for phases in runs:
            if phases not in outlook.handovers:
                yield self._hand_on(outlook, phases)
            handover = outlook.handovers[phases]
            if handover is not _NO_HANDOVER:
                used = handover.used or phases & -phases
                cost = handover.cost
                if used & (used - 1):
                    cost = (cost[0], cost[1], cost[2] + used.bit_count() - 1, cost[3])
                if best is _IMPOSSIBLE or cheaper(cost, best.cost):
                    best = Choice(cost, outlook.vertex, used, handover)
        for store in self._stores[outlook.vertex]:
            if not clearly_less(best.cost[0], store.write + store.read):
                for phases in runs:
                    best = yield from self._keep(outlook, phases, store, best)
        outlook.choices[offered] = best

    def _keep(self, outlook: Outlook, phases: int, store: _Store, best: Choice) -> Generator[_Call, None, Choice]:
        """The better of `best` and storing the records in the first of these phases."""
        readers = outlook.wanted_below | (self._map_only if self._prices.pass_through else 0)
        readers = not_before(readers, lowest(phases)) & ~phases
        if not readers:
            return best
        needed = readers & outlook.grouped
        return (yield from self._reread(outlook, phases, store, needed, readers & ~needed, best))

    def _reread(
        self, outlook: Outlook, phases: int, store: _Store, needed: int, optional: int, best: Choice
    ) -> Generator[_Call, None, Choice]:
        """The better of `best` and the cheapest set of readers."""
        least = phases | needed
        price = store.write + store.read * needed.bit_count()
        if clearly_less(best.cost[0], price):
            return best
        if least | optional not in outlook.handovers:
            yield self._hand_on(outlook, least | optional)
        fullest = outlook.handovers[least | optional]
        if fullest is _NO_HANDOVER:
            return best
        found = self._priced(outlook, phases, store, fullest)
        if optional:
            # No set of readers leaves less to pay below than all of them do.
            floor = price + fullest.cost[0]
            blocks = self._alike(outlook, optional, first_apart=not phases)
            tried = 0
            for count in range(len(blocks)):
                if clearly_less(min(best.cost[0], found.cost[0]), floor + store.read * count):
                    break
                tried += comb(len(blocks), count)
                complete = not count or tried <= MAX_READER_SETS
                for chosen in combinations(blocks, count) if complete else ():
                    if count and self._budget.left < self.reserve:
                        complete = False
                        break
                    found = yield from self._try(outlook, phases, store, least | sum(chosen), found)
                if not complete:
                    self.exact = False
                    likely = yield from self._worth_reading(outlook, least, fullest, store)
                    found = yield from self._try(outlook, phases, store, likely, found)
                    break
        return found if cheaper(found.cost, best.cost) else best

    def _try(
        self, outlook: Outlook, phases: int, store: _Store, having: int, best: Choice
    ) -> Generator[_Call, None, Choice]:
        self._budget.spend(_WORK_PER_READER_SET)
        if having not in outlook.handovers:
            yield self._hand_on(outlook, having)
        handover = outlook.handovers[having]
        if handover is _NO_HANDOVER:
            return best
        choice = self._priced(outlook, phases, store, handover)
        return choice if cheaper(choice.cost, best.cost) else best

    def _alike(self, outlook: Outlook, phases: int, first_apart: bool) -> list[int]:
        """Splits phases into blocks that read a file all or none: rounds that group the same vertices choose alike.

        That holds while every file below can be written in the first phase, which constraints prevent.
        """
        if outlook.patterns is None or lowest(self._map_only) in range(outlook.wanted_below.bit_length()):
            return [1 << phase for phase in members(phases)]
        blocks = [phases]
        apart = [1 << phase for phase in members(phases & self._map_only)] + [phases & -phases] * first_apart
        for pattern in (*apart, *outlook.patterns):
            blocks = [part for block in blocks for part in (block & pattern, block & ~pattern) if part]
        return sorted(blocks)

    def _worth_reading(
        self, outlook: Outlook, least: int, fullest: Handover, store: _Store
    ) -> Generator[_Call, None, int]:
        """Adds the readers of each step that would save more than they cost even if no other step shared them."""
        having = least
        for (_, step, coefficient), helped in zip(outlook.steps, fullest.below, strict=True):
            offered = step.useful(least, self._map_only)
            if offered not in step.choices:
                yield self._choose(step, offered)
            alone, price = step.choices[offered], store.read * (helped.phases & ~least).bit_count()
            if alone is _IMPOSSIBLE or coefficient * (alone.cost[0] - helped.cost[0]) > price:
                having |= helped.phases
        return having

    def _priced(self, outlook: Outlook, phases: int, store: _Store, handover: Handover) -> Choice:
        """Adds the price of a store to a handover. `phases` is empty for an input that is only scanned."""
        v, first = outlook.vertex, phases & -phases
        passed = 1.0 if store.is_file and first & self._shuffling else 0.0
        edge = None
        if store.output is not None:
            edge, _, coefficient = self._topology.children[v][store.output]
            if handover.takes[store.output] != first:
                # It was put off to a round without reducers, but its readers need it now.
                takes, passed, used = list(handover.takes), coefficient, 0
                takes[store.output] = first
                for each in takes:
                    used |= each
                handover = handover._replace(takes=takes, used=used)
        readers = handover.used & ~phases
        if not readers:
            return _IMPOSSIBLE
        runs = handover.used & phases | first
        total, tie, repeated, written = handover.cost
        total += store.write + store.read * readers.bit_count()
        if passed:
            extra = self._prices.passing(passed)
            total, tie = total + extra[0], tie + extra[1]
        if self._topology.kind[v] == "input":
            total += runs.bit_count()
        else:
            repeated += runs.bit_count() - 1
        return Choice((total, tie, repeated, written + store.is_file), v, runs or readers, handover, edge)

    def _hand_on(self, outlook: Outlook, phases: int) -> _Call:
        self._budget.spend(_WORK_PER_HANDOVER + len(outlook.takes))
        first = phases & -phases
        if outlook.grouped & ~phases or not 0 < first.bit_length() <= outlook.due + 1:
            outlook.handovers[phases] = _NO_HANDOVER
            return
        total = tie = repeated = written = 0.0
        takes, used, below = list(outlook.takes), outlook.grouped, []
        for position, step, coefficient in outlook.steps:
            offered = step.useful(phases, self._map_only)
            if offered not in step.choices:
                yield self._choose(step, offered)
            choice = step.choices[offered]
            if choice is _IMPOSSIBLE:
                outlook.handovers[phases] = _NO_HANDOVER
                return
            below.append(choice)
            takes[position] = choice.phases
            used |= choice.phases
            cost = choice.cost
            total += coefficient * cost[0]
            tie += coefficient * cost[1]
            repeated += coefficient * cost[2]
            written += coefficient * cost[3]
        for position, due, coefficient in outlook.outputs:
            direct = phases & ~self._shuffling & span(0, due)
            takes[position] = direct & -direct or first
            used |= takes[position]
            if not direct:
                extra = self._prices.passing(coefficient)
                total, tie = total + extra[0], tie + extra[1]
        cost = (min(total, HUGE), min(tie, HUGE), min(repeated, HUGE), min(written, HUGE))
        outlook.handovers[phases] = Handover(cost, takes, used, below)


def _run(call: _Call) -> None:
    stack = [call]
    while stack:
        inner = next(stack[-1], None)
        if inner is None:
            stack.pop()
        else:
            stack.append(inner)
