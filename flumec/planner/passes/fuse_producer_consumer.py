from __future__ import annotations

from collections import Counter

from flumec.graph.nodes import Do
from flumec.planner.plan import Op, Plan, Reduce, Scan
from flumec.planner.policy import planning
from flumec.runtime.dofn import has_finish

_MOST_NESTED = 12
"""Python compiles at most 20 nested loops."""
_MOST_CHAINED = 60


@planning
def fuse_producer_consumer(plan: Plan) -> Plan:
    """Run a step inside the loop of its producer, so that a record passes through `g(f(x))` without being stored.

    A step with several producers keeps a loop of its own, because a copy on every path could grow exponentially.
    """
    for job in plan.rounds:
        _fuse([*job.scans, *job.map_ops])
        _fuse([*job.reduce_side()])
    return plan


def _fuse(producers: list[Scan | Reduce | Op]) -> None:
    incoming = Counter(target for producer in producers for target in producer.targets)
    depths: dict[Scan | Reduce | Op, tuple[int, int]] = {}
    for producer in producers:
        nested, chained = depths.get(producer, (0, 0))
        if isinstance(producer, Op) and isinstance(producer.node, Do):
            if has_finish(producer.node.function):
                nested, chained = 0, 0  # its consumers share the loop over what it yields
            nested += producer.node.shape.yields or producer.node.shape.filters
        for target in producer.targets:
            if isinstance(target, Op) and incoming[target] == 1 and nested < _MOST_NESTED and chained < _MOST_CHAINED:
                target.fused = True
                depths[target] = nested, chained + 1
