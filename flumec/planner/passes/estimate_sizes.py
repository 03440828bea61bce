from __future__ import annotations

from dataclasses import replace

from flumec.graph.walk import in_order
from flumec.planner.plan import Plan
from flumec.planner.sizes import estimate


def estimate_sizes(plan: Plan) -> Plan:
    """Give every collection a size, from the inputs' listings and each step's ratio."""
    return replace(plan, sizes=estimate(in_order(plan.roots), plan.storage))
