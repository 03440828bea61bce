from __future__ import annotations

from dataclasses import replace

from flumec.graph.walk import in_order
from flumec.planner.cut import STRATEGIES, place
from flumec.planner.flowgraph import lower
from flumec.planner.plan import Plan
from flumec.planner.policy import planning
from flumec.runtime.errors import UsageError

PASS_THROUGH = 1
"""A byte that mappers write in a round with reducers crosses the shuffle once."""


@planning
def place_cuts(plan: Plan) -> Plan:
    """Choose each grouping's round, and where between two groupings the records are stored."""
    assert plan.sizes is not None
    options = plan.options
    if options.cut not in STRATEGIES:
        raise UsageError(f"cut must be one of {', '.join(STRATEGIES)}, not {options.cut!r}")
    lowered = lower(in_order(plan.roots), plan.sizes, options.memory_mb)
    strategy = options.cut if options.optimize else "separate"
    layout = place(lowered.graph, strategy, options.replication, pass_through=PASS_THROUGH)
    return replace(plan, lowered=lowered, layout=layout)
