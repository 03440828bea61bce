"""Tunes for map output that would otherwise be spilled and merged several times."""

from __future__ import annotations

import math

from flumec.options import Options
from flumec.planner.plan import Plan
from flumec.planner.policy import Policy, annotating
from flumec.runtime.errors import UsageError

_SPLIT_BYTES = 128 << 20
_HEADROOM = 1.6
"""Hadoop spills at 80% of the buffer, and the estimate is rough."""


def _tuned(plan: Plan, number: int, read: float, shuffled: float) -> Plan:
    per_mapper = shuffled / max(1, math.floor(read / (plan.options.split_bytes or _SPLIT_BYTES)))
    buffer = min(1024, max(100, math.ceil(_HEADROOM * per_mapper / (1 << 20))))
    return plan.set(
        number, sort_buffer_mb=buffer, merge_factor=64, parallel_copies=20, compression_level=3, slow_start=0.8
    )


@annotating
def large_shuffle(plan: Plan) -> Plan:
    for job in (job for job in plan.rounds if job.reduces):
        plan = _tuned(plan, job.number, job.estimate()["read"], job.estimate()["shuffled"])
    return plan


@annotating
def resize_sort_buffer(plan: Plan) -> Plan:
    """From the size that the round's input turned out to have."""
    job = plan.upcoming
    return _tuned(plan, job.round, job.read, job.shuffled) if job and job.shuffled else plan


def policy(argument: str, options: Options) -> Policy:
    if argument:
        raise UsageError("the policy large-shuffle takes no argument")
    return Policy([large_shuffle], [resize_sort_buffer])
