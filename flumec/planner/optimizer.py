"""The passes, in order."""

from __future__ import annotations

from collections.abc import Callable

from flumec.planner.passes.estimate_sizes import estimate_sizes
from flumec.planner.passes.fuse_mscr import fuse_mscr
from flumec.planner.passes.fuse_producer_consumer import fuse_producer_consumer
from flumec.planner.passes.fuse_siblings import fuse_siblings
from flumec.planner.passes.lift_combiners import lift_combiners
from flumec.planner.passes.place_cuts import place_cuts
from flumec.planner.passes.remove_dead import remove_dead
from flumec.planner.passes.remove_duplicates import remove_duplicates
from flumec.planner.passes.sink_flattens import sink_flattens
from flumec.planner.plan import Plan

Pass = Callable[[Plan], Plan]

PASSES: tuple[Pass, ...] = (
    remove_dead,
    sink_flattens,
    lift_combiners,  # before duplicates go: a grouping that two combiners share could lift neither
    remove_duplicates,
    estimate_sizes,
    place_cuts,  # before fusion, which would hide the places where a cut can go
    fuse_mscr,
    fuse_siblings,
    fuse_producer_consumer,
)
ESSENTIAL: tuple[Pass, ...] = (sink_flattens, estimate_sizes, place_cuts, fuse_mscr, fuse_producer_consumer)
"""What is left with the optimizer off. A union is not an operation, so it gets no round."""


def optimize(plan: Plan) -> Plan:
    for run_pass in PASSES if plan.options.optimize else ESSENTIAL:
        plan = run_pass(plan)
    return plan
