"""Graphs for the cut tests: written out by name, or drawn from a seed."""

from __future__ import annotations

import json
import random
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

import pytest

from flumec.planner.cut.model import Edge, FlowGraph, Kind, Vertex

_CASES = Path(__file__).resolve().parents[3] / "shared" / "data" / "planner-cases.jsonl"


def reference_cases() -> Iterator[tuple[FlowGraph, dict[str, Any]]]:
    """Graphs whose optima were computed by another implementation."""
    if not _CASES.exists():
        pytest.skip("the reference cases are not available")
    for line in _CASES.read_text().splitlines():
        case = json.loads(line)
        yield readable(named(case["graph"]["nodes"], case["graph"]["edges"]), 0, [1.0]), case


def readable(graph: FlowGraph, seed: int, rereads: list[float | None], caches: bool = False) -> FlowGraph:
    """Draws a `reread` for each output. With `caches`, those that draw 1 are caches."""
    rng = random.Random(seed)
    vertices = (replace(v, reread=rng.choice(rereads)) if v.kind == "output" else v for v in graph.vertices)
    return FlowGraph(tuple(replace(v, cache=caches and v.reread == 1) for v in vertices), graph.edges)


def named(kinds: dict[str, Kind], edges: list[tuple[str, str, float]], **fields: dict[str, Any]) -> FlowGraph:
    """`fields` gives Vertex fields by name, with `needs` as names too."""
    order: list[str] = []
    while len(order) < len(kinds):
        for name in kinds:
            earlier = [u for u, v, _ in edges if v == name] + list(fields.get(name, {}).get("needs", ()))
            if name not in order and all(other in order for other in earlier):
                order.append(name)
    vertices = []
    for name in order:
        extra = dict(fields.get(name, {}))
        extra["needs"] = tuple(order.index(output) for output in extra.get("needs", ()))
        vertices.append(Vertex(kinds[name], name, **extra))
    return FlowGraph(tuple(vertices), tuple(Edge(order.index(u), order.index(v), c) for u, v, c in edges))


def sketch(text: str, **fields: dict[str, Any]) -> FlowGraph:
    """Reads paths like "in a .5 p b, p out": a to f are groupings, and a number is the next edge's coefficient."""
    kinds: dict[str, Kind] = {}
    edges = []
    for path in text.split(","):
        previous, coefficient = None, 1.0
        for word in path.split():
            if not word[0].isalpha():
                coefficient = float(word)
                continue
            if word.startswith(("in", "out")):
                kinds[word] = "input" if word.startswith("in") else "output"
            else:
                kinds[word] = "gbk" if word in "abcdef" else "pd"
            if previous:
                edges.append((previous, word, coefficient))
            previous, coefficient = word, 1.0
    return named(kinds, edges, **fields)


def random_graph(seed: int, size: int, groupings: int, constrained: bool, lookback: int = 8) -> FlowGraph:
    """Has ties, empty inputs and edges, and parallel edges. `constrained` adds once, needs and reluctance."""
    rng = random.Random(seed)
    vertices = [Vertex("input", size=rng.choice([0, 1, 1, 5, 20])) for _ in range(rng.randint(1, 3))]
    edges: list[Edge] = []
    producers = list(range(len(vertices)))
    outputs: list[int] = []

    def add(vertex: Vertex, parents: list[int]) -> None:
        edges.extend(Edge(u, len(vertices), rng.choice([0, 0.125, 0.125, 0.3, 0.5, 0.5, 1, 1, 2, 3])) for u in parents)
        (outputs if vertex.kind == "output" else producers).append(len(vertices))
        vertices.append(vertex)

    grouping_at = set(rng.sample(range(size), groupings))
    for step in range(size):
        parents = rng.choices(producers[-lookback:], k=rng.choice([1, 1, 2, 2, 3]))
        needs = (rng.choice(outputs[-3:]),) if constrained and outputs and rng.random() < 0.25 else ()
        reluctance = rng.choice([1, 1, 1, 3]) if constrained else 1
        once = constrained and rng.random() < 0.25
        if step not in grouping_at:
            is_output = rng.random() < 0.25
            add(Vertex("output") if is_output else Vertex("pd", once=once, needs=needs, reluctance=reluctance), parents)
        elif constrained and rng.random() < 0.3:
            add(Vertex("gbk", needs=needs, reluctance=inf), parents)
            add(Vertex("pd", once=once), [producers.pop()])
        else:
            add(Vertex("gbk", size=rng.choice([None, None, 2]), needs=needs, reluctance=reluctance), parents)
    used = {edge.source for edge in edges}
    for v in [v for v in producers if v not in used and rng.random() < 0.9]:
        add(Vertex("output"), [v])
    return FlowGraph(tuple(vertices), tuple(edges))


def entwined(levels: int, seed: int, constrained: bool = False) -> FlowGraph:
    """Fully connected levels of two steps between two groupings, so that paths double with each level."""
    rng = random.Random(seed)
    vertices = [Vertex("input"), Vertex("output"), Vertex("gbk")]
    edges = [Edge(0, 1), Edge(0, 2)]
    level = [2]
    for _ in range(levels):
        above, level = level, [len(vertices), len(vertices) + 1]
        for v in level:
            needs = (1,) if constrained and rng.random() < 0.1 else ()
            vertices.append(Vertex("pd", once=constrained and rng.random() < 0.2, needs=needs))
            edges += [Edge(u, v, rng.choice([0.05, 0.1, 0.2, 8])) for u in above]
    end = len(vertices)
    vertices += [Vertex("gbk"), Vertex("output")]
    edges += [Edge(u, v) for u in level for v in (end, end + 1)] + [Edge(end, end + 1)]
    return FlowGraph(tuple(vertices), tuple(edges))
