"""Finds the inputs of which a mapper may leave the rest unread, once its `take` steps have enough."""

from __future__ import annotations

from types import FunctionType

from flumec.graph.nodes import Do
from flumec.graph.reach import held_by, names_in, reach_of
from flumec.planner.rounds import Op, Scan, Target
from flumec.runtime import counters
from flumec.runtime.operations.heads import FirstOfTask


def heads_of(scan: Scan) -> list[Op]:
    """Return the steps in which all of an input's records end. There are none if anything else could miss a record."""
    heads: list[Op] = []
    passed: set[Op] = set()
    waiting: list[Target] = list(scan.targets)
    while waiting:
        target = waiting.pop()
        if not isinstance(target, Op) or not isinstance(step := target.node, Do):
            return []
        if isinstance(step.function, FirstOfTask):
            heads.append(target)
        elif not step.deterministic:
            return []
        elif target not in passed:
            passed.add(target)
            waiting += target.targets
    return [] if not heads or _may_count([held_by(op.node) for op in passed]) else heads


def _may_count(functions: object) -> bool:
    for _, value in reach_of(functions).objects:
        if type(value) is counters.Counter or value is counters.counter:
            return True
        if type(value) is FunctionType and "counter" in names_in(value.__code__):  # as in `flumec.counter`
            return True
    return False
