"""Finds the rounds that each milestone may take when the whole graph runs in as few rounds as it can."""

from __future__ import annotations

from flumec.runtime.records import dataclass

from .model import map_phase, map_phases, reduce_phase
from .topology import Topology

Schedule = dict[int, int]
"""A schedule gives the round of each grouping, and the round by whose end each needed output is complete."""


@dataclass(frozen=True)
class Slack:
    """`earliest` and `latest` are both valid schedules, and every valid one lies between them."""

    rounds: int
    earliest: Schedule
    latest: Schedule

    def map_phases(self, milestone: int) -> int:
        """Return the map phases of all the rounds that a milestone may take."""
        return map_phases(self.latest[milestone] + 1) & ~map_phases(self.earliest[milestone])


def fewest_rounds(topology: Topology) -> Slack:
    rounds, earliest = _earliest(topology)
    return Slack(rounds, earliest, _latest(topology, rounds))


def ready_phase(topology: Topology, schedule: Schedule, v: int) -> int:
    """Return the first phase that has all the side inputs of a vertex."""
    needs = topology.needs[v]
    return map_phase(max(schedule[output] for output in needs) + 1) if needs else 0


def precedences(topology: Topology, milestones: list[int]) -> list[tuple[int, int, int]]:
    """List each (before, after, gap) among these milestones. `after` must come at least `gap` rounds later."""
    among = sum(topology.milestone_bit[milestone] for milestone in milestones)
    later = {milestone: topology.reach[milestone] for milestone in milestones}
    for v, needs in enumerate(topology.needs):
        for output in needs:
            if output in later:
                later[output] |= topology.milestone_bit[v] if topology.kind[v] == "gbk" else topology.reach[v]
    # Only an output can share a round with a milestone it follows: the reduce phase of that grouping writes it.
    return [
        (before, after, 0 if (topology.kind[before], topology.kind[after]) == ("gbk", "output") else 1)
        for before in milestones
        for after in topology.milestones_in(later[before] & among)
    ]


def _earliest(topology: Topology) -> tuple[int, Schedule]:
    schedule: Schedule = {}
    arrival = [0] * len(topology.kind)
    rounds = 0
    for v, kind in enumerate(topology.kind):
        phase = max(arrival[v], ready_phase(topology, schedule, v))
        if kind == "gbk":
            schedule[v] = (phase + 1) // 2
            phase = reduce_phase(schedule[v])
        elif v in topology.needed:
            schedule[v] = phase // 2
        if kind != "input" and topology.fed[v]:
            rounds = max(rounds, phase // 2 + 1)
        for _, child, _ in topology.children[v]:
            arrival[child] = max(arrival[child], phase)
    return rounds, schedule


def _latest(topology: Topology, rounds: int) -> Schedule:
    schedule: Schedule = {}
    due = [reduce_phase(rounds - 1)] * len(topology.kind)
    for v in reversed(range(len(due))):
        for _, child, _ in topology.children[v]:
            due[v] = min(due[v], due[child])
        if topology.kind[v] == "gbk":
            schedule[v] = (due[v] - 1) // 2
            due[v] = map_phase(schedule[v])
        elif v in topology.needed:
            schedule[v] = due[v] // 2
        for output in topology.needs[v]:
            due[output] = min(due[output], reduce_phase(due[v] // 2 - 1))
    return schedule
