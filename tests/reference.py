"""Runs a pipeline on the plain interpreter, and compares a real run with that."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from flumec.graph.interpreter import interpret
from flumec.graph.nodes import Sink
from flumec.runtime.counters import Tally, counting
from flumec.storage.storage import Storage


@dataclass
class Expected:
    outputs: dict
    values: dict
    counters: dict


def canonical(value):
    """A form in which the order of a list does not matter, but the type of everything does."""
    if isinstance(value, list):
        return "list", tuple(sorted(map(canonical, value), key=repr))
    if isinstance(value, tuple):
        return "tuple", tuple(map(canonical, value))
    if isinstance(value, dict):
        return "dict", tuple(sorted(map(canonical, value.items()), key=repr))
    return float(f"{value:.9g}") if isinstance(value, float) else value


def read_whole(node):
    records = []
    for entry in Storage().inputs(node.paths):
        lines = Path(entry.path).read_bytes().splitlines()
        records += node.format.decode(b"".join(line + b"\n" for line in lines))
    return records


def expect(pipeline):
    """Call this before `run`, which forgets the outputs that it has written."""
    roots = pipeline._roots()
    with counting(Tally()) as tally:
        results = interpret(roots, read_whole)
    sinks = [root for root in roots if isinstance(root, Sink)]
    outputs = {sink.path: sink.format.encode(results[sink]).splitlines() if results[sink] else [] for sink in sinks}
    return Expected(outputs, {root.serial: results[root] for root in roots if root not in sinks}, tally.totals)


def lines_of(folder):
    assert (Path(folder) / "_SUCCESS").exists()
    return [line for part in sorted(Path(folder).glob("part-*")) for line in part.read_bytes().splitlines()]


def rows_of(folder):
    return [json.loads(line) for line in lines_of(folder)]


def check(pipeline, **options):
    """Run the pipeline, assert that it gives the interpreter's outputs, values and counters, and return the result."""
    expected = expect(pipeline)
    result = pipeline.run(**{"quiet": True, **options})
    for path, lines in expected.outputs.items():
        assert Counter(lines_of(path)) == Counter(lines), path
    for serial, value in expected.values.items():
        assert canonical(pipeline._values[serial]) == canonical(value)
    assert result.counters == expected.counters
    return result
