"""Defines what the "io" strategy minimizes."""

from __future__ import annotations

from math import inf

from msgspec import Struct
from msgspec.structs import astuple

from flumec.runtime.records import dataclass

from .model import Layout
from .search import cheaper
from .topology import Topology


class IoCost(Struct, gc=False):
    """Each figure is in bytes, and only breaks ties in those before it."""

    traffic: float = 0.0
    """This is replication x written + read, which crosses the network."""
    passed: float = 0.0
    """These bytes cross a shuffle only to be written. They count here if they have no price as traffic."""
    repeated: float = 0.0
    """These bytes go through a step that has seen them in an earlier phase."""
    written: float = 0.0

    def beats(self, other: IoCost) -> bool:
        return cheaper(astuple(self), astuple(other))


@dataclass(frozen=True)
class Prices:
    replication: float = 3
    pass_through: float = 0

    def storing(self, reluctance: float) -> float:
        """Price one stored byte. Reluctance still counts where replication is so low that writing is nearly free."""
        if reluctance == inf:
            return inf
        return max(0.0, self.replication + (reluctance - 1) * max(self.replication, 1))

    def add_passing(self, cost: IoCost, size: float) -> None:
        """Charge for bytes that are written in the map phase of a round that has reducers."""
        if self.pass_through:
            cost.traffic += self.pass_through * size
        else:
            cost.passed += size

    def of(self, topology: Topology, layout: Layout) -> IoCost:
        shuffling = set(layout.round_of.values())
        stored = passed = repeated = 0.0
        for flow in layout.flows:
            written = 0.0
            if flow.writes is not None and layout.files[flow.writes].output_edge is None:
                written = flow.size
                stored += flow.size * self.storing(topology.vertices[flow.vertex].reluctance)
            if flow.phase % 2 == 0 and flow.phase // 2 in shuffling:
                edges = (topology.edges[edge] for edge, fed in flow.feeds if fed is None)
                passed += written + flow.size * sum(e.coefficient for e in edges if topology.kind[e.target] == "output")
            if flow.repeat and topology.kind[flow.vertex] == "pd":
                repeated += flow.size
        cost = IoCost(traffic=stored + layout.read, repeated=repeated, written=layout.written)
        self.add_passing(cost, passed)
        return cost
