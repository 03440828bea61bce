"""Plans a whole program: each of its parts, once, however often a loop runs it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from flumec.graph.nodes import Store
from flumec.graph.walk import in_order
from flumec.planner.optimizer import optimize
from flumec.planner.plan import Plan
from flumec.planner.stages import Repeat, Stage, divide, slot_path
from flumec.runtime.errors import UsageError
from flumec.storage.base import Entry

MOST_OPERATIONS = 100_000


@dataclass(frozen=True)
class Program:
    stages: list[Stage]
    parts: list[Plan]

    @property
    def has_loops(self) -> bool:
        return any(stage.loop for stage in self.stages)


def each_part(stages: list[Stage], around: tuple[Repeat, ...] = ()) -> Iterator[tuple[int, tuple[Repeat, ...]]]:
    """Every part with the loops around it, outermost first."""
    for stage in stages:
        if stage.loop:
            yield from each_part(stage.loop.body, (*around, stage.loop))
        elif stage.part is not None:
            yield stage.part, around


def plan_program(whole: Plan, after: str | None = None) -> Program:
    if (count := len(in_order(whole.roots))) > MOST_OPERATIONS:
        raise UsageError(
            f"the program has {count:,} operations, over the limit of {MOST_OPERATIONS:,}. Use flumec.iterate in "
            "place of a Python loop, one reader for a list of paths, or several calls of run()"
        )
    stages, roots = divide(whole.roots, whole.options.optimize)
    parts: list[Plan] = []
    sizes: dict[int | None, float] = {}

    def expect(slot: int, size: float) -> None:
        sizes[slot] = size
        whole.storage.bind(slot_path(slot), [Entry(slot_path(slot), round(size))])

    def plan(sequence: list[Stage]) -> None:
        for stage in sequence:
            if loop := stage.loop:
                largest = max(sizes.get(slot, 0) for slot in loop.first)
                for state, first in zip(loop.states, loop.first, strict=True):
                    expect(state, sizes.get(first, largest))
                plan(loop.body)
                expect(loop.slot, sizes[loop.results[0]])
                continue
            rounds = [job for part in parts for job in part.rounds]
            unplanned = replace(
                whole,
                roots=roots[len(parts)],
                first_round=len(rounds) + 1,
                first_channel=1 + sum(len(job.channels()) for job in rounds),
                notes=() if parts else whole.notes,
            )
            parts.append(part := optimize(unplanned, after))
            for root in (root for root in part.roots if isinstance(root, Store)):
                expect(root.serial, part.sizes[root].bytes if part.sizes else 0)

    plan(stages)
    return Program(stages, parts)
