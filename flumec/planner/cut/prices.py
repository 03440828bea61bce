"""What the "io" strategy minimizes."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

from .model import Layout
from .search import Cost
from .topology import Topology


@dataclass(frozen=True)
class Prices:
    """A cost is (network bytes, bytes passed through a shuffle, bytes evaluated again, bytes written).

    The last three only break ties. Passed bytes are counted there only if they have no price of their own.
    """

    replication: float = 3
    pass_through: float = 0

    def storing(self, reluctance: float) -> float:
        """Per byte. Reluctance still counts where replication is set so low that writing is nearly free."""
        if reluctance == inf:
            return inf
        return max(0.0, self.replication + (reluctance - 1) * max(self.replication, 1))

    def passing(self, size: float) -> tuple[float, float]:
        """The first two figures of a cost, for bytes written in the map phase of a round that has reducers."""
        return (self.pass_through * size, 0.0) if self.pass_through else (0.0, size)

    def of(self, topology: Topology, layout: Layout) -> Cost:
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
        price, tie = self.passing(passed)
        return stored + layout.read + price, tie, repeated, layout.written
