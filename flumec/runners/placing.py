"""Decide whether a round runs on the driver or on the cluster, for `--local-below`."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Collection, Mapping
from typing import Any

from flumec.graph.nodes import Do
from flumec.graph.reach import held_by, reach_of
from flumec.graph.walk import in_order
from flumec.options import Options
from flumec.planner.flowgraph import collects_behind
from flumec.planner.stages import PhysicalPlan
from flumec.runners.base import RoundPlace
from flumec.runners.node_setup import NodeSetup
from flumec.runtime.processes.forking import ANY_LIBRARY
from flumec.runtime.records import dataclass


@dataclass(frozen=True)
class RoundDemand:
    """This is what a round asks of the machine that runs it."""

    size: int
    """It counts the bytes of the input files and of the side inputs."""
    properties: Mapping[str, Any]
    modules: Collection[str]
    """The program's functions import these."""


class Placer:
    """A round runs on the driver if it is smaller than `limit`, and would do the same there as on the nodes."""

    def __init__(self, options: Options, limit: int) -> None:
        self._limit = limit
        self._nodes = NodeSetup(options)

    def place(self, demand: RoundDemand) -> RoundPlace:
        if demand.size >= self._limit:
            return RoundPlace("cluster", demand.size)
        reason = self._nodes.difference() or self._nodes.pinning(demand.properties) or _lacking(demand.modules)
        return RoundPlace("cluster" if reason else "driver", demand.size, reason)


def expected_places(plan: PhysicalPlan) -> dict[int, RoundPlace]:
    """Place each round, by its number, as the plan's estimates have it."""
    placer, nodes = Placer(plan.options, plan.options.driver_limit), in_order(plan.roots)
    needs, behind = reach_of([held_by(node) for node in nodes]).needs, collects_behind(nodes)
    channels = [channel for job in plan.rounds for channel in job.channels()]
    places = {}
    for job in plan.rounds:
        steps = (op.node for op in (*job.map_ops, *job.reduce_ops) if isinstance(op.node, Do))
        collected = {collect for step in steps for side in step.sides for collect in behind.get(side, ())}
        size = job.estimate()["read"] + sum(channel.size for channel in channels if channel.node in collected)
        demand = RoundDemand(round(size), plan.properties_of(job.number), needs.libraries | needs.modules)
        places[job.number] = placer.place(demand)
    return places


def _lacking(modules: Collection[str]) -> str | None:
    """A function may import, when it is called, a module that only the nodes have."""
    for name in sorted({module.partition(".")[0] for module in modules} - {ANY_LIBRARY, ""}):
        if name not in sys.modules and not importlib.util.find_spec(name):
            return f"the program imports {name}, which the driver lacks"
    return None
