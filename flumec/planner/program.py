"""Plans a whole program: each of its parts, once, however often a loop runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

from flumec.graph.nodes import Loop, Node, Read, Store
from flumec.graph.walk import in_order, rewrite
from flumec.planner.carried import carried_scans
from flumec.planner.loops.divide import Repeat, Stage, divide, slot_path
from flumec.planner.optimizer import Step, optimize, plan_after, steps_of
from flumec.planner.passes.keep_keys import with_kept_keys
from flumec.planner.rounds import Channel
from flumec.planner.stages import GraphPlan, LogicalPlan, PhysicalPlan, SizedPlan, rounds_in
from flumec.runtime.arrow.column_formats import ColumnBlocks
from flumec.runtime.errors import UsageError
from flumec.runtime.records import dataclass
from flumec.storage.base import Entry

MOST_OPERATIONS = 100_000

Part = TypeVar("Part", bound=GraphPlan, covariant=True)


@dataclass(frozen=True)
class Program(Generic[Part]):
    stages: list[Stage]
    parts: Sequence[Part]

    @property
    def has_loops(self) -> bool:
        return any(stage.loop for stage in self.stages)


def each_part(stages: list[Stage], around: tuple[Repeat, ...] = ()) -> Iterator[tuple[int, tuple[Repeat, ...]]]:
    """Yield every part with the loops around it, outermost first."""
    for stage in stages:
        if stage.loop:
            yield from each_part(stage.loop.body, (*around, stage.loop))
        elif stage.part is not None:
            yield stage.part, around


def plan_program(whole: LogicalPlan, trace: list[Step] | None = None) -> Program[PhysicalPlan]:
    """`trace` is given the plan after each pass."""
    return _plan_parts(whole, lambda part: optimize(part, trace))


def plan_program_until(whole: LogicalPlan, last: str | None) -> Program[GraphPlan]:
    """Stop each part after the pass of this name."""
    return _plan_parts(whole, lambda part: plan_after(steps_of(part), last))


def _with_kept_keys_in_loops(whole: LogicalPlan) -> tuple[Node, ...]:
    """A loop is rotated before any pass sees its body, and that too needs to know which steps keep their key."""

    def rule(_: Node, node: Node) -> Node:
        if not isinstance(node, Loop):
            return node
        result, *until = with_kept_keys(rewrite(node.body, rule), whole.context.translations)
        return replace(node, results=(result,), until=until[0] if until else None)

    return rewrite(whole.roots, rule) if whole.options.optimize and whole.reads_functions else whole.roots


def _plan_parts(whole: LogicalPlan, plan_part: Callable[[LogicalPlan], Part]) -> Program[Part]:
    if (count := len(in_order(whole.roots))) > MOST_OPERATIONS:
        raise UsageError(
            f"the program has {count:,} operations, over the limit of {MOST_OPERATIONS:,}. Use flumec.iterate in "
            "place of a Python loop, one reader for a list of paths, or several calls of run()"
        )
    stages, roots = divide(_with_kept_keys_in_loops(whole), whole.options.optimize)
    parts: list[Part] = []
    sizes: dict[int | None, float] = {}
    in_columns: set[int] = set()
    kept_for_epochs = {root.serial for root in whole.roots if isinstance(root, Store)}

    def expect(slot: int, size: float) -> None:
        sizes[slot] = size
        whole.context.storage.bind(slot_path(slot), [Entry(slot_path(slot), round(size))])

    def plan(sequence: list[Stage], *, may_store_columns: bool) -> None:
        for stage in sequence:
            if loop := stage.loop:
                largest = max(sizes.get(slot, 0) for slot in loop.first)
                for state, first in zip(loop.states, loop.first, strict=True):
                    expect(state, sizes.get(first, largest))
                # Each state is read in one way, for the first iteration and for all later ones.
                has_columns = not in_columns.isdisjoint(stage.uses)
                in_columns.update([*loop.states, loop.slot] if has_columns else ())
                plan(loop.body, may_store_columns=has_columns)
                expect(loop.slot, sizes[loop.results[0]])
                continue
            rounds = [job for part in parts for job in rounds_in(part)]
            channels = sum(len(job.channels()) for job in rounds)
            slots = frozenset(stage.writes if may_store_columns else ()) - kept_for_epochs
            context = replace(
                whole.context, first_round=len(rounds) + 1, first_channel=channels + 1, column_slots=slots
            )
            own_roots = _reading_columns(roots[len(parts)], in_columns)
            parts.append(part := plan_part(LogicalPlan(context, own_roots, () if parts else whole.notes)))
            in_columns.update(each.node.serial for each in _stored_columns(part))
            for root in part.roots:
                if isinstance(root, Store):
                    expect(root.serial, part.sizes[root].bytes if isinstance(part, SizedPlan) else 0)

    plan(stages, may_store_columns=True)
    _keep_slots_in_buckets(stages, parts)
    return Program(stages, parts)


def _reading_columns(roots: tuple[Node, ...], slots: set[int]) -> tuple[Node, ...]:
    paths = {(slot_path(slot),) for slot in slots}

    def rule(_: Node, node: Node) -> Node:
        return replace(node, format=ColumnBlocks()) if isinstance(node, Read) and node.paths in paths else node

    return rewrite(roots, rule) if paths else roots


def _stored_columns(part: GraphPlan) -> list[Channel]:
    channels = (channel for job in rounds_in(part) for channel in job.channels())
    return [each for each in channels if isinstance(each.node, Store) and each.format.reads_columns]


def _keep_slots_in_buckets(stages: list[Stage], parts: Sequence[GraphPlan]) -> None:
    sources = (scan.source for part in parts if isinstance(part, PhysicalPlan) for scan in carried_scans(part))
    carried = {path for source in sources if isinstance(source, Read) for path in source.paths}
    for loop in {id(each): each for _, around in each_part(stages) for each in around}.values():
        for state, first, result in zip(loop.states, loop.first, loop.results, strict=True):
            if slot_path(state) in carried:
                carried.update(slot_path(slot) for slot in (first, result) if slot is not None)
    for channel in (channel for part in parts for channel in _stored_columns(part)):
        channel.is_dealt = slot_path(channel.node.serial) in carried
