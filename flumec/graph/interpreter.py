"""The meaning of a program, as lists in memory. Compiled programs are tested against it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from flumec.graph.nodes import Collect, Constant, Create, Do, Group, Node, Operate, Read, Shape
from flumec.graph.walk import in_order
from flumec.runtime.dofn import DoFn
from flumec.runtime.errors import NO_RECORD, FlumecError, step_failure
from flumec.runtime.keys import box
from flumec.runtime.mutation import snapshot


def interpret(roots: Iterable[Node], read: Callable[[Read], list[Any]]) -> dict[Node, Any]:
    """The records of every collection and sink that `roots` need, and the value of every PObject."""
    results: dict[Node, Any] = {}
    for node in in_order(roots):
        if isinstance(node, Read):
            results[node] = read(node)
        elif isinstance(node, Create):
            results[node] = list(node.records)
        elif isinstance(node, Constant):
            results[node] = node.value
        elif isinstance(node, Operate):
            results[node] = call_operate(node.label, node.function, [results[parent] for parent in node.parents])
        elif isinstance(node, Group):
            results[node] = _group(node, [results[parent] for parent in node.parents])
        else:
            records = [record for parent in node.parents for record in results[parent]]
            if isinstance(node, Do):
                records = run_step(node, records, [results[side] for side in node.sides])
            results[node] = snapshot(records) if isinstance(node, Collect) else records
    return results


def call_operate(label: str, function: Callable[..., Any], arguments: list[Any]) -> Any:
    try:
        return function(*map(snapshot, arguments))
    except FlumecError:
        raise
    except Exception as error:
        raise step_failure(label, error) from None


def run_step(node: Do, records: list[Any], sides: list[Any]) -> list[Any]:
    """Every call works on a copy, and every result is copied, so no function can disturb another."""
    dofn = copy.deepcopy(node.function) if isinstance(node.function, DoFn) and records else None
    function = dofn.process if dofn else node.function
    results: list[Any] = []
    record = NO_RECORD
    try:
        if dofn:
            dofn.setup()
        for record in records:
            results += map(snapshot, _apply(node.shape, lambda x: function(snapshot(x), *sides), function, record))
        record = NO_RECORD
        if dofn:
            results += map(snapshot, dofn.finish() or ())
    except Exception as error:
        raise step_failure(node.label, error, record) from None
    return results


def _apply(shape: Shape, call: Callable[[Any], Any], function: Any, record: Any) -> Iterator[Any]:
    if shape is Shape.PARALLEL_DO:
        made = call(record)
        yield from () if made is None else made
    elif shape is Shape.MAP:
        yield call(record)
    elif shape is Shape.FLAT_MAP:
        yield from call(record)
    elif shape is Shape.FILTER:
        yield from [record] if call(record) else []
    elif shape is Shape.KEY_BY:
        yield call(record), record
    elif shape is Shape.PAIR_WITH_ONE:
        yield record, 1
    else:
        key, value = record
        if shape is Shape.KEYS:
            yield key
        elif shape is Shape.VALUES:
            yield value
        elif shape is Shape.MAP_VALUES:
            yield key, call(value)
        elif shape is Shape.FLAT_MAP_VALUES:
            yield from ((key, each) for each in call(value))
        elif shape is Shape.FILTER_KEYS:
            yield from [record] if call(key) else []
        else:
            yield key, function._fold(snapshot(value))


def _group(node: Group, parents: list[list[Any]]) -> list[Any]:
    groups: dict[Any, tuple[Any, list[list[Any]]]] = {}
    record = NO_RECORD
    try:
        for port, records in zip(node.ports, parents, strict=True):
            for record in records:
                key, value = record
                groups.setdefault(box(key), (key, [[] for _ in range(node.width)]))[1][port].append(value)
        results = []
        for record in sorted(groups.values(), key=lambda group: group[0]) if node.ranges else groups.values():
            key, sides = record
            values = sorted(sides[0], key=node.sort_by, reverse=node.reverse) if node.sort_by else sides[0]
            finished = node.combiner._fold(snapshot(values)) if node.combiner else values
            results.append((key, tuple(sides) if node.cogroup else finished))
    except Exception as error:
        raise step_failure(node.label, error, record) from None
    return results
