"""Tells the user why a strategy that compares costs put a file where it did."""

from __future__ import annotations

from .model import map_phase
from .schedule import Schedule, ready_phase
from .topology import Topology


def explain(topology: Topology, schedule: Schedule, v: int, phase: int, output_edge: int | None) -> str:
    """The reason for the file of a vertex that is written in this phase."""
    if output_edge is not None:
        if topology.vertices[topology.edges[output_edge].target].cache:
            return "cache() stores these records anyway, so later rounds read that instead of a second copy."
        return "This output is written anyway, and reading it back beats storing a copy or rebuilding the records."
    children = [child for _, child, _ in topology.children[v]]
    steps = [child for child in children if topology.kind[child] == "pd"]
    waits = any(ready_phase(topology, schedule, step) > phase for step in steps)
    grouped = any(topology.kind[child] == "gbk" and map_phase(schedule[child]) > phase for child in children)
    if phase % 2 == 0:
        if topology.follows_once[v]:
            return "A later round needs these records, and rebuilding them would repeat a step that must run once."
        return "Storing these records costs less than reading what they are made from again in a later round."
    if not waits and not grouped:
        if topology.kind[v] == "gbk":
            return "Storing the grouping's result costs less than storing what the next steps make of it."
        return "No other place between the grouping and the next round is cheaper to store, earlier or later."
    cause = "The next step waits for a side input" if waits else "A later round groups these records"
    if topology.kind[v] == "gbk":
        return f"{cause}, so the grouping's own result is the only thing that can be stored."
    return f"{cause}, and a cut here costs no more than one at any earlier step."
