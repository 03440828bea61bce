from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

from flumec.graph.nodes import Do, Group, Node, Read
from flumec.graph.walk import rewrite
from flumec.planner.plan import Plan
from flumec.planner.policy import reshaping


def _identity(node: Node) -> Hashable:
    if isinstance(node, Read):
        return node.paths, node.format
    if isinstance(node, Do) and node.deterministic:
        return node.inputs, len(node.sides), node.shape, id(node.function), node.mutates, node.scale
    if isinstance(node, Group):
        functions = id(node.combiner), id(node.sort_by)
        return node.parents, node.ports, node.width, node.cogroup, functions, node.reverse, node.ranges
    return node


@reshaping
def remove_duplicates(plan: Plan) -> Plan:
    """Keep one of equal operations: the same read, or the same function object on the same inputs.

    A `deterministic=False` step is never equal to another. The survivor's counters count for all.
    """
    first: dict[Hashable, Node] = {}
    weights: Counter[Node] = Counter()

    def merge(_: Node, node: Node) -> Node:
        survivor = first.setdefault(_identity(node), node)
        if isinstance(node, Do):
            weights[survivor] += node.weight
        return survivor

    def reweigh(old: Node, node: Node) -> Node:
        return replace(node, weight=weights[old]) if isinstance(node, Do) and weights[old] != node.weight else node

    return replace(plan, roots=rewrite(rewrite(plan.roots, merge), reweigh))
