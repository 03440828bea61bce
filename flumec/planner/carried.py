"""Finds the channels that a round only carries to its shuffle."""

from __future__ import annotations

from collections.abc import Iterator

from flumec.planner.engines import PYTHON
from flumec.planner.rounds import Channel, Port, Scan
from flumec.planner.stages import PhysicalPlan


def keep_in_buckets(plan: PhysicalPlan) -> None:
    """Have a channel written bucket by bucket, if a later round's mappers only pass it on to a shuffle.

    They then send its blocks as they are, without decoding and encoding them again.
    """
    for scan in carried_scans(plan):
        if isinstance(scan.source, Channel):
            scan.source.is_dealt = scan.source.format.reads_columns


def carried_scans(plan: PhysicalPlan) -> Iterator[Scan]:
    """Yield the inputs whose columns go straight to a grouping that takes them as they are."""
    for scan in (scan for job in plan.rounds for scan in job.scans):
        groups = (target.group for target in scan.targets if isinstance(target, Port))
        if any(plan.engines.get(each, PYTHON).group and not (each.combiner or each.ranges) for each in groups):
            yield scan
