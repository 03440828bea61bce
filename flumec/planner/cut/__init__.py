"""Decides which phase runs each step and where records are stored between rounds."""

from __future__ import annotations

from collections.abc import Callable

from . import separate, writes
from .model import FlowGraph, Layout
from .topology import Topology

__all__ = ["STRATEGIES", "place"]

STRATEGIES: dict[str, Callable[[Topology, float], Layout]] = {
    "writes": writes.place,
    "separate": separate.place,
}


def place(graph: FlowGraph, strategy: str, replication: float = 3) -> Layout:
    """Lays the graph out in rounds. Raises ValueError for a malformed graph or constraints that no layout meets."""
    if strategy not in STRATEGIES:
        raise ValueError(f"unknown cut strategy {strategy!r}; choose one of {', '.join(STRATEGIES)}")
    return STRATEGIES[strategy](Topology(graph), replication)
