"""This module turns what a run measured into ratios for the next one."""

from __future__ import annotations

from collections import Counter

from flumec.codegen.manifest import Job
from flumec.driver.context import RunState
from flumec.driver.rounds.measure import total
from flumec.graph.nodes import Cache, Collect, Do, Group, Node, Read, Sink, Store
from flumec.graph.walk import in_order
from flumec.history import sizes as history
from flumec.planner.loops.divide import is_slot
from flumec.planner.program import Program
from flumec.planner.recall import Learned, keys_of
from flumec.planner.sizes import source_bytes
from flumec.planner.stages import PhysicalPlan, SizedPlan
from flumec.runners.base import JobResult
from flumec.runtime.shapes import Shape


def measured_bytes(job: Job, result: JobResult) -> Counter[int]:
    """Return each operation's bytes, by serial. A committed file's exact size replaces the tasks' figure."""
    by_step: dict[str, float] = dict(total(task.sizes for task in result.summaries))
    sizes: Counter[int] = Counter()
    for channel in job.channels:
        size = sum(entry.size for entry in result.files.get(channel.name, []))
        if channel.measures:
            by_step[channel.measures] = size
        elif channel.part_of is not None:
            sizes[channel.part_of] += size
    for step, serial in job.meters.items():
        sizes[serial] += round(by_step.get(step, 0))
    return sizes


def remember_sizes(planned: Program[PhysicalPlan] | None, state: RunState) -> None:
    if planned and not state.stopped_early:
        for part, measured in state.measured.items():
            history.remember(learned_from(planned.parts[part], measured, state.inexact[part]))


def learned_from(plan: SizedPlan, measured: Counter[int], changed: set[int]) -> dict[str, Learned]:
    """`changed` holds the sinks of which some records did not survive being read back."""
    if any(is_slot(path) for node in plan.sizes if isinstance(node, Read) for path in node.paths):
        return {}  # sizes in and after a loop differ from one iteration to the next
    nodes, learned = in_order(plan.roots), {}
    sources = {node: size for node, size in plan.sizes.items() if size.origin == "listing"}
    keys, behind = keys_of(nodes), source_bytes(nodes, sources)
    sizes: dict[Node, float] = {}
    for node in nodes:
        estimate, incoming = plan.sizes[node], sum(sizes[parent] for parent in node.parents)
        recorded = isinstance(node, Do | Group | Sink | Store | Collect | Cache)
        if node in sources:
            sizes[node] = estimate.bytes
        elif recorded and node.serial in measured:
            sizes[node] = measured[node.serial]
        else:  # such as the pairs of a count, which are never made
            sizes[node] = estimate.ratio * incoming
            recorded = isinstance(node, Do) and node.shape is Shape.PAIR_WITH_ONE
        if recorded:
            read_back = None if node.serial in changed else estimate.read_back
            entry = Learned(sizes[node] / incoming if incoming else estimate.ratio, behind[node], read_back)
            learned.update(dict.fromkeys(keys[node], entry))
    return learned
