"""The passes, in order."""

from __future__ import annotations

from flumec.planner.passes.choose_joins import choose_joins
from flumec.planner.passes.estimate_sizes import estimate_sizes
from flumec.planner.passes.fuse_mscr import fuse_mscr
from flumec.planner.passes.fuse_producer_consumer import fuse_producer_consumer
from flumec.planner.passes.fuse_siblings import fuse_siblings
from flumec.planner.passes.lift_combiners import lift_combiners
from flumec.planner.passes.merge_shuffles import merge_shuffles
from flumec.planner.passes.place_cuts import place_cuts
from flumec.planner.passes.push_filters import push_filters
from flumec.planner.passes.remove_dead import remove_dead
from flumec.planner.passes.remove_duplicates import remove_duplicates
from flumec.planner.passes.sink_flattens import sink_flattens
from flumec.planner.plan import Plan
from flumec.planner.policy import Pass
from flumec.runtime.errors import UsageError

PASSES: tuple[Pass, ...] = (
    remove_dead,
    sink_flattens,
    lift_combiners,  # before duplicates go: a grouping that two combiners share could lift neither
    remove_duplicates,
    push_filters,
    merge_shuffles,  # the last to reshape the graph, as it marks edges by their position
    estimate_sizes,
    choose_joins,
    place_cuts,  # before fusion, which would hide the places where a cut can go
    fuse_mscr,
    fuse_siblings,
    fuse_producer_consumer,
)
ESSENTIAL: tuple[Pass, ...] = (sink_flattens, estimate_sizes, place_cuts, fuse_mscr, fuse_producer_consumer)
"""What is left with the optimizer off. A union is not an operation, so it gets no round."""


def up_to(passes: tuple[Pass, ...], last: str | None) -> tuple[Pass, ...]:
    """The passes through the one named `last`, or all of them."""
    names = [each.name for each in passes]
    if last is None:
        return passes
    if (name := str(last).replace("-", "_")) not in names:
        raise UsageError(f"this plan has no pass {last!r}. Its passes are, in order: {', '.join(names)}")
    return passes[: names.index(name) + 1]


def optimize(plan: Plan, after: str | None = None) -> Plan:
    """A policy's reshaping passes see the program as it was written, and its annotating passes see the rounds."""
    added = plan.policy.passes if plan.policy else ()
    first = [each for each in added if each.kind == "reshaping" and not plan.is_remainder]
    last = [each for each in added if each.kind == "annotating"]
    for run_pass in up_to((*first, *(PASSES if plan.options.optimize else ESSENTIAL), *last), after):
        plan = run_pass(plan)
        if plan.trace is not None:
            plan.trace.append((run_pass.name, plan))
    return plan
