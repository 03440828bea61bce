"""Reduces a program to the sized graph that cut placement works on."""

from __future__ import annotations

from dataclasses import dataclass

from flumec.graph.nodes import Cache, Collect, Constant, Create, Do, Group, Node, Operate, Read, Sink, Union
from flumec.planner.cut.model import Edge, FlowGraph, Vertex
from flumec.planner.sizes import Sizes

_GROUP_RELUCTANCE = 1e6
_STORED_PER_BUDGET_BYTE = 0.02


@dataclass(frozen=True)
class Lowered:
    graph: FlowGraph
    nodes: tuple[Node, ...]
    """The node behind each vertex."""
    ports: tuple[int, ...]
    """For each edge into a grouping, the side that it feeds."""


def collects_behind(nodes: list[Node]) -> dict[Node, tuple[Collect, ...]]:
    """For each value, the collections that must be complete before the driver can compute it."""
    behind: dict[Node, tuple[Collect, ...]] = {}
    for node in nodes:
        if isinstance(node, Collect):
            behind[node] = (node,)
        elif isinstance(node, Operate | Constant):
            behind[node] = tuple(dict.fromkeys(each for parent in node.parents for each in behind[parent]))
    return behind


def _holds_groups(nodes: list[Node]) -> set[Node]:
    """Nodes whose records still hold a whole group's values."""
    holding: set[Node] = set()
    for node in nodes:
        passes_on = isinstance(node, Union) or (isinstance(node, Do) and node.shape.filters)
        if (isinstance(node, Group) and not node.combiner) or (passes_on and not holding.isdisjoint(node.parents)):
            holding.add(node)
    return holding


def lower(nodes: list[Node], sizes: Sizes, memory_mb: int) -> Lowered:
    behind, holding = collects_behind(nodes), _holds_groups(nodes)
    index: dict[Node, int] = {}
    vertices: list[Vertex] = []
    owners: list[Node] = []
    edges: list[Edge] = []
    ports: list[int] = []
    for node in nodes:
        if isinstance(node, Operate | Constant):
            continue
        size = sizes[node]
        # A stored group is one record, so where one could outgrow a task the cut goes elsewhere.
        risky = node in holding and size.bytes > _STORED_PER_BUDGET_BYTE * (memory_mb << 20)
        reluctance = _GROUP_RELUCTANCE if risky else 1.0
        if isinstance(node, Read | Create):
            vertex = Vertex("input", node.label, size.bytes)
        elif isinstance(node, Group):
            vertex = Vertex("gbk", node.label, size.bytes, reluctance=reluctance)
        elif isinstance(node, Sink | Collect):
            vertex = Vertex("output", node.label)
        else:
            sides = node.sides if isinstance(node, Do) else ()
            needs = tuple(dict.fromkeys(index[collect] for side in sides for collect in behind[side]))
            once = isinstance(node, Cache) or (isinstance(node, Do) and not node.deterministic)
            vertex = Vertex("pd", node.label, once=once, needs=needs, reluctance=reluctance)
        index[node] = len(vertices)
        vertices.append(vertex)
        owners.append(node)
        edges += (Edge(index[p], index[node], size.ratio if vertex.kind == "pd" else 1.0) for p in node.parents)
        ports += node.ports if isinstance(node, Group) else [0] * len(node.parents)
        if isinstance(node, Cache):
            edges.append(Edge(index[node], len(vertices)))
            ports.append(0)
            vertices.append(Vertex("output", node.label, reread=1.0))
            owners.append(node)
    return Lowered(FlowGraph(tuple(vertices), tuple(edges)), tuple(owners), tuple(ports))
