from __future__ import annotations

from dataclasses import replace

from flumec.graph.nodes import Do, Group, Node, Shape
from flumec.graph.walk import consumers, in_order, rewrite
from flumec.planner.plan import Plan
from flumec.planner.policy import reshaping


@reshaping
def lift_combiners(plan: Plan) -> Plan:
    """Move `combine_values` into the grouping before it, so that mappers combine before the shuffle.

    Only where nothing else uses the grouping: otherwise every value crosses the shuffle anyway.
    """
    users = consumers(in_order(plan.roots))

    def rule(old: Node, node: Node) -> Node:
        if not (isinstance(node, Do) and node.shape is Shape.COMBINE_VALUES and len(node.parents) == 1):
            return node
        group = node.parents[0]
        if not isinstance(group, Group) or group.sort_by or group.combiner or len(users[old.parents[0]]) > 1:
            return node
        return replace(group, name=node.name, serial=node.serial, combiner=node.function, scale=node.scale)

    return replace(plan, roots=rewrite(plan.roots, rule))
