"""Keeps what is costly to lose, the application master and the reducers, off nodes that may be taken away."""

from __future__ import annotations

from flumec.options import Options
from flumec.planner.plan import Plan
from flumec.planner.policy import Policy, annotating


def policy(argument: str, options: Options) -> Policy:
    label = argument or ("ON_DEMAND" if options.runner == "emr" else "reserved")

    @annotating
    def transient(plan: Plan) -> Plan:
        for job in plan.rounds:
            # Reducers start at once, so that map output leaves the transient nodes early.
            plan = plan.set(job.number, final=True, master_label=label, reduce_label=label, slow_start=0)
            plan = plan.set(job.number, master_attempts=2)
        return plan

    return Policy([transient])
