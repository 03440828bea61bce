"""Defines the meaning of a program, as lists in memory. Compiled programs are tested against it."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, product
from typing import Any

from flumec.graph.facts import Effect, facts_of
from flumec.graph.nodes import (
    Cache,
    Collect,
    Combine,
    Constant,
    Create,
    Do,
    Group,
    Join,
    Loop,
    Node,
    Operate,
    Read,
    Shuffling,
    Sink,
    Store,
    Union,
)
from flumec.graph.reach import held_by, reach_of
from flumec.graph.sentinels import name_sentinels
from flumec.graph.walk import all_nodes, in_order
from flumec.runtime.dofn import ITERATION, DoFn
from flumec.runtime.errors import NO_RECORD, FlumecError, RunError, UsageError, step_failure
from flumec.runtime.keys import box
from flumec.runtime.mutation import copyable, snapshot
from flumec.runtime.ordering import sorted_group
from flumec.runtime.sentinels import SENTINELS
from flumec.runtime.shapes import apply_shape


def interpret(
    roots: Iterable[Node], read: Callable[[Read], list[Any]], given: Mapping[Node, Any] | None = None
) -> dict[Node, Any]:
    """Return the records of every collection and sink that `roots` need, and the value of every PObject."""
    roots = tuple(roots)
    if given is None:
        name_sentinels(reach_of([held_by(node) for node in all_nodes(roots)]))
    results: dict[Node, Any] = dict(given or {})
    for node in in_order(roots):
        if node not in results:
            results[node] = _evaluate(node, results, read)
    return results


def _evaluate(node: Node, known: Mapping[Node, Any], read: Callable[[Read], list[Any]]) -> Any:
    parents = [known[parent] for parent in node.parents]
    match node:
        case Loop():
            return _iterate(node, known, read)
        case Read():
            return read(node)
        case Create():
            return list(node.records)
        case Constant():
            return node.value
        case Operate():
            return call_operate(node.label, node.function, parents)
        case Shuffling():
            return _shuffle(node, parents)
        case Do():
            return run_step(node, list(chain(*parents)), [known[side] for side in node.sides])
        case Collect():
            return snapshot(list(chain(*parents)))
        case Union() | Cache() | Sink() | Store():
            return list(chain(*parents))
    raise UsageError(f"{node.label} is a {type(node).__name__}, which has no value here")


def _iterate(loop: Loop, known: Mapping[Node, Any], read: Callable[[Read], list[Any]]) -> Any:
    fixed = {given: known[invariant] for given, invariant in zip(loop.givens, loop.invariants, strict=True)}
    states = [known[parent] for parent in loop.parents]
    for number in range(1, loop.max_iters + 1):
        outer = ITERATION.set((*ITERATION.get(), number))
        try:
            results = interpret(loop.body, read, {**fixed, **dict(zip(loop.states, states, strict=True))})
        finally:
            ITERATION.reset(outer)
        states = [results[result] for result in loop.results]
        if loop.until and results[loop.until]:
            return states[0]
    if loop.until:
        raise RunError(loop.unmet)
    return states[0]


def call_operate(label: str, function: Callable[..., Any], arguments: list[Any]) -> Any:
    try:
        return function(*map(snapshot, arguments))
    except FlumecError:
        raise
    except Exception as error:
        raise step_failure(label, error) from None


def run_step(node: Do, records: list[Any], sides: list[Any]) -> list[Any]:
    return list(step_results(node, records, sides))


def step_results(node: Do, records: Iterable[Any], sides: list[Any]) -> Generator[Any, None, None]:
    """Every call works on a copy, and every result is copied, so no function can disturb another.

    If the generator is closed early, a DoFn still gets to finish.
    """
    dofn: Any = None
    function, sides = node.function, list(map(snapshot, sides))
    try:
        for record in records:
            if dofn is None and isinstance(node.function, DoFn):
                dofn = copy.deepcopy(node.function, dict(SENTINELS))
                function = dofn.process
                with _blamed(node):
                    dofn.setup()
            try:
                made = apply_shape(node.shape, partial(_call_on_copy, function, sides), function, [record])
                yield from map(snapshot, map(copyable, made))
            except Exception as error:
                raise step_failure(node.label, error, record) from None
    except GeneratorExit:
        with suppress(Exception):  # it may well object to having had only some of its records
            deque(dofn.finish() or () if dofn is not None else (), maxlen=0)
        raise
    if dofn is not None:
        with _blamed(node):
            yield from map(snapshot, map(copyable, dofn.finish() or ()))


def _call_on_copy(function: Callable[..., Any], sides: list[Any], argument: Any) -> Any:
    return function(snapshot(argument), *sides)


@contextmanager
def _blamed(node: Do) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise step_failure(node.label, error) from None


def _shuffle(node: Shuffling, parents: list[list[Any]]) -> list[Any]:
    width = node.width if isinstance(node, Group) else 2
    groups: dict[Any, tuple[Any, list[list[Any]]]] = {}
    record = NO_RECORD
    try:
        for port, records in zip(node.ports, parents, strict=True):
            for record in records:
                key, value = record
                groups.setdefault(box(key), (key, [[] for _ in range(width)]))[1][port].append(value)
        ordered = list(groups.values())
        if facts_of(node).order is Effect.SETS:
            ordered.sort(key=lambda group: group[0])
        results = []
        for record in ordered:
            key, sides = record
            results += [(key, value) for value in _values_under_a_key(node, sides)]
    except Exception as error:
        raise step_failure(node.label, error, record) from None
    return results


def _values_under_a_key(node: Shuffling, sides: list[list[Any]]) -> list[Any]:
    if isinstance(node, Join):
        keeps_left, keeps_right = node.choice.keeps
        left = [None] if keeps_right and not sides[0] else sides[0]
        right = [None] if keeps_left and not sides[1] else sides[1]
        return [snapshot(pair) for pair in product(left, right)]
    assert isinstance(node, Group | Combine)
    values = sides[0]
    if isinstance(node, Group) and node.cogroup:
        return [tuple(sides)]
    if isinstance(node, Group) and node.sort_by:
        values = sorted_group(values, node.sort_by, node.reverse)
    return [snapshot(copyable(node.combiner._fold(snapshot(values)))) if node.combiner else values]
