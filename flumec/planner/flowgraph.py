"""Reduces a program to the sized graph that cut placement works on."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from flumec.graph.facts import ordered_nodes
from flumec.graph.nodes import Cache, Collect, Constant, Create, Do, Group, Node, Operate, Read, Sink, Store, Union
from flumec.graph.walk import in_order
from flumec.planner.cut.model import Edge, FlowGraph, Vertex
from flumec.planner.shuffles import Shuffle, outside_parents, shared_shuffles
from flumec.planner.sizes import Sizes
from flumec.runtime.records import dataclass

_GROUP_RELUCTANCE = 1e6
_STORED_PER_BUDGET_BYTE = 0.02


@dataclass(frozen=True)
class CutProblem:
    graph: FlowGraph
    nodes: tuple[Node, ...]
    """Each vertex stands for the node in its place."""
    ports: Mapping[int, tuple[Group, int]]
    """Each edge into a grouping has that grouping here, and the side of it."""
    shuffles: Mapping[int, Shuffle]
    """These vertices stand for several groupings."""
    exits: frozenset[int]
    """A result leaves a shared shuffle by one of these vertices, which compute nothing."""
    ordered: frozenset[Node] = frozenset()
    """The records of these nodes are in a promised order."""


def collects_behind(nodes: list[Node]) -> dict[Node, tuple[Collect, ...]]:
    """Return for each value the collections that must be complete before the driver can compute it."""
    behind: dict[Node, tuple[Collect, ...]] = {}
    for node in nodes:
        if isinstance(node, Collect):
            behind[node] = (node,)
        elif isinstance(node, Operate | Constant):
            behind[node] = tuple(dict.fromkeys(each for parent in node.parents for each in behind[parent]))
    return behind


def _holds_groups(nodes: list[Node]) -> set[Node]:
    """Return the nodes whose records still hold a whole group's values."""
    holding: set[Node] = set()
    for node in nodes:
        passes_on = isinstance(node, Union) or (isinstance(node, Do) and node.shape.filters)
        if (isinstance(node, Group) and not node.combiner) or (passes_on and not holding.isdisjoint(node.parents)):
            holding.add(node)
    return holding


def cut_problem(nodes: list[Node], sizes: Sizes, memory_mb: int) -> CutProblem:
    return _ProblemBuilder(nodes, sizes, memory_mb).problem()


class _ProblemBuilder:
    """Groupings that share a shuffle become one vertex, with a step after it for each result that leaves it."""

    def __init__(self, nodes: list[Node], sizes: Sizes, memory_mb: int) -> None:
        self._nodes, self._sizes, self._budget = nodes, sizes, memory_mb << 20
        self._behind = collects_behind(nodes)
        self._holding = _holds_groups(nodes)
        self._ordered = ordered_nodes(nodes)
        self._shuffle_of = shared_shuffles(nodes)
        self._index: dict[Node, int] = {}
        self._vertices: list[Vertex] = []
        self._owners: list[Node] = []
        self._edges: list[Edge] = []
        self._ports: dict[int, tuple[Group, int]] = {}
        self._shuffles: dict[int, Shuffle] = {}
        self._shuffle_vertex: dict[Node, int] = {}
        self._exits: set[int] = set()

    def problem(self) -> CutProblem:
        # A shared shuffle stands under its first member, and comes after the inputs of all.
        for node in in_order(map(self._first_member, self._nodes), self._inputs):
            if node in self._shuffle_of:
                self._add_shuffle(self._shuffle_of[node])
            elif not isinstance(node, Operate | Constant) and (node.parents or not isinstance(node, Collect)):
                self._add_node(node)
        graph = FlowGraph(tuple(self._vertices), tuple(self._edges))
        return CutProblem(
            graph, tuple(self._owners), self._ports, self._shuffles, frozenset(self._exits), frozenset(self._ordered)
        )

    def _first_member(self, node: Node) -> Node:
        return self._shuffle_of.get(node, (node,))[0]

    def _inputs(self, node: Node) -> Iterable[Node]:
        shuffle = self._shuffle_of.get(node)
        inputs = (group.parents[index] for group, index in outside_parents(shuffle)) if shuffle else node.inputs
        return map(self._first_member, inputs)

    def _add(self, node: Node, vertex: Vertex) -> int:
        self._vertices.append(vertex)
        self._owners.append(node)
        return len(self._vertices) - 1

    def _vertex_of(self, node: Node) -> int:
        """For a member of a shuffle, the vertex by which it leaves is added when something first needs it."""
        if node not in self._index:
            exit_vertex = self._index[node] = self._add(
                node, Vertex("pd", node.label, reluctance=self._reluctance(node))
            )
            self._edges.append(
                Edge(self._shuffle_vertex[self._first_member(node)], exit_vertex, self._sizes[node].bytes)
            )
            self._exits.add(exit_vertex)
        return self._index[node]

    def _reluctance(self, node: Node) -> float:
        """A stored group is one record, so where one could outgrow a task the cut goes elsewhere."""
        risky = node in self._holding and self._sizes[node].bytes > _STORED_PER_BUDGET_BYTE * self._budget
        return _GROUP_RELUCTANCE if risky else 1.0

    def _add_shuffle(self, shuffle: Shuffle) -> None:
        crossing = [(self._vertex_of(group.parents[at]), group, at) for group, at in outside_parents(shuffle)]
        label = " + ".join(node.label for node in shuffle if isinstance(node, Group))
        vertex = self._shuffle_vertex[shuffle[0]] = self._add(
            shuffle[0], Vertex("gbk", label, 1.0, reluctance=math.inf)
        )
        self._shuffles[vertex] = shuffle
        for source, group, at in crossing:
            self._ports[len(self._edges)] = group, group.ports[at]
            self._edges.append(Edge(source, vertex))

    def _add_node(self, node: Node) -> None:
        sources, vertex = list(map(self._vertex_of, node.parents)), self._describe(node)
        index = self._index[node] = self._add(node, vertex)
        for at, source in enumerate(sources):
            if isinstance(node, Group):
                self._ports[len(self._edges)] = node, node.ports[at]
            self._edges.append(Edge(source, index, self._sizes[node].ratio if vertex.kind == "pd" else 1.0))
        if isinstance(node, Cache):
            self._edges.append(Edge(index, self._add(node, Vertex("output", node.label, reread=1.0, cache=True))))

    def _describe(self, node: Node) -> Vertex:
        size = self._sizes[node]
        if isinstance(node, Read | Create):
            return Vertex("input", node.label, size.bytes)
        if isinstance(node, Group):
            combines = node.combiner is not None
            return Vertex("gbk", node.label, size.bytes, reluctance=self._reluctance(node), combines=combines)
        if isinstance(node, Sink | Store | Collect):
            readable = size.read_back and node not in self._ordered and self._holding.isdisjoint(node.parents)
            return Vertex("output", node.label, reread=size.ratio if readable else None)
        if not isinstance(node, Do | Union | Cache):
            raise TypeError(f"{node.label} has not been lowered")
        sides = node.sides if isinstance(node, Do) else ()
        needs = dict.fromkeys(self._index[each] for side in sides for each in self._behind[side] if each.parents)
        once = isinstance(node, Cache) or (isinstance(node, Do) and not node.deterministic)
        return Vertex("pd", node.label, once=once, needs=tuple(needs), reluctance=self._reluctance(node))
