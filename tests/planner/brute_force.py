"""Optima for small graphs, found by trying everything and sharing no code with the planner."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import combinations, count, product
from math import inf

from flumec.planner.cut.model import FlowGraph, Layout

from .symbolic import sizes


def fewest_rounds_and_writes(graph: FlowGraph) -> tuple[int, float]:
    """Writes are weighted by reluctance."""
    needed = {output for vertex in graph.vertices for output in vertex.needs}
    tasks = [v for v, vertex in enumerate(graph.vertices) if vertex.kind == "gbk" or v in needed]
    for rounds in count(1):
        schedules = (dict(zip(tasks, choice, strict=True)) for choice in product(range(rounds), repeat=len(tasks)))
        least = min(_least_written(graph, rounds, schedule) for schedule in schedules)
        if least < inf:
            return rounds, least
    raise AssertionError


def fewest_reads(graph: FlowGraph, layout: Layout) -> float:
    """Over all schedules of an unconstrained graph, keeping the layout's files."""

    def groupings_below(v: int) -> set[int]:
        children = [edge.target for edge in graph.edges if edge.source == v]
        return {g for w in children for g in ({w} if w in layout.round_of else groupings_below(w))}

    below = [groupings_below(v) for v in range(len(graph.vertices))]
    size = sizes(graph)
    used = {edge.source for edge in graph.edges}
    scanned = [(file.vertex, file.size) for file in layout.files]
    scanned += [(v, size[v]) for v in used if graph.vertices[v].kind == "input"]
    least = inf
    for choice in product(range(layout.rounds), repeat=len(layout.round_of)):
        at = dict(zip(layout.round_of, choice, strict=True))
        if all(at[g] < at[h] for g in at for h in below[g]):
            least = min(least, sum(bytes_ * max(1, len({at[g] for g in below[v]})) for v, bytes_ in scanned))
    return least


def fewest_rounds_and_io(graph: FlowGraph, replication: float, pass_through: float) -> tuple[int, float]:
    needed = {output for vertex in graph.vertices for output in vertex.needs}
    tasks = [v for v, vertex in enumerate(graph.vertices) if vertex.kind == "gbk" or v in needed]
    for rounds in count(1):
        schedules = (dict(zip(tasks, choice, strict=True)) for choice in product(range(rounds), repeat=len(tasks)))
        valid = (at for at in schedules if _least_written(graph, rounds, at) < inf)
        least = min((least_io(graph, rounds, at, replication, pass_through) for at in valid), default=inf)
        if least < inf:
            return rounds, least
    raise AssertionError


def traffic(graph: FlowGraph, layout: Layout, replication: float, pass_through: float) -> float:
    """What "io" minimizes."""
    total = layout.read
    for flow in layout.flows:
        toll = pass_through if flow.phase in {2 * at for at in layout.round_of.values()} else 0
        if flow.writes is not None and layout.files[flow.writes].output_edge is None:
            total += flow.size * (replication * graph.vertices[flow.vertex].reluctance + toll)
        edges = [graph.edges[edge] for edge, _ in flow.feeds]
        total += sum(toll * flow.size * e.coefficient for e in edges if graph.vertices[e.target].kind == "output")
    return total


def least_io(graph: FlowGraph, rounds: int, at: dict[int, int], replication: float, pass_through: float) -> float:
    """Tries every set of phases for each vertex, with every way to store it and every set of readers."""
    maps = tuple(range(0, 2 * rounds, 2))
    tolls = {2 * at[v]: pass_through for v in at if graph.vertices[v].kind == "gbk"}
    leaving = [[edge for edge in graph.edges if edge.source == v] for v in range(len(graph.vertices))]

    @cache
    def run(v: int, phases: tuple[int, ...]) -> float:
        vertex = graph.vertices[v]
        if any(at[output] >= phases[0] // 2 for output in vertex.needs):
            return inf
        costs = [hand_on(v, phases, None)]
        later = tuple(phase for phase in maps if phase > phases[0] and phase not in phases)
        for readers in _subsets(later, len(later)) if vertex.reluctance < inf else ():
            having = tuple(sorted(phases + readers))
            write = replication * vertex.reluctance + tolls.get(phases[0], 0)
            costs.append(write + len(readers) + hand_on(v, having, None))
            for position, edge in enumerate(leaving[v]):
                if (reread := graph.vertices[edge.target].reread) is not None:
                    costs.append(reread * len(readers) + hand_on(v, having, position))
        return min(costs)

    @cache
    def hand_on(v: int, phases: tuple[int, ...], read_back: int | None) -> float:
        total = 0.0
        for position, edge in enumerate(leaving[v]):
            w, child = edge.target, graph.vertices[edge.target]
            if child.kind == "pd":
                cost = min(run(w, subset) for subset in _subsets(phases, 1 if child.once else len(phases)))
            elif child.kind == "gbk":
                cost = 0 if 2 * at[w] in phases else inf
            else:
                writers = phases[:1] if position == read_back else phases
                cost = min((tolls.get(phase, 0) for phase in writers if phase // 2 <= at.get(w, rounds)), default=inf)
            if cost == inf:
                return inf
            total += edge.coefficient * cost
        return total

    total = 0.0
    for v, (vertex, size) in enumerate(zip(graph.vertices, sizes(graph), strict=True)):
        if vertex.kind == "gbk":
            cost = run(v, (2 * at[v] + 1,))
        elif vertex.kind == "input" and leaving[v]:
            cost = min(len(scans) + run(v, scans) for scans in _subsets(maps, rounds))
        else:
            continue
        if cost == inf:
            return inf
        total += size * cost
    return total


def _subsets(phases: tuple[int, ...], largest: int) -> Iterator[tuple[int, ...]]:
    for length in range(1, largest + 1):
        yield from combinations(phases, length)


def _least_written(graph: FlowGraph, rounds: int, at: dict[int, int]) -> float:
    """Lets each vertex run in every subset of the phases that have its parent's records, stored or not."""
    maps = tuple(range(0, 2 * rounds, 2))

    def ready(v: int, round_index: int) -> bool:
        return all(at[output] < round_index for output in graph.vertices[v].needs)

    @cache
    def run(v: int, phases: tuple[int, ...]) -> float:
        if not ready(v, phases[0] // 2):
            return inf
        with_file = tuple(sorted({*phases, *(phase for phase in maps if phase > phases[0])}))
        return min(hand_on(v, phases), graph.vertices[v].reluctance + hand_on(v, with_file))

    @cache
    def hand_on(v: int, phases: tuple[int, ...]) -> float:
        total = 0.0
        for edge in (edge for edge in graph.edges if edge.source == v):
            w, child = edge.target, graph.vertices[edge.target]
            if child.kind == "pd":
                cost = min(run(w, subset) for subset in _subsets(phases, 1 if child.once else len(phases)))
            elif child.kind == "gbk":
                cost = 0 if 2 * at[w] in phases else inf
            else:
                cost = 0 if phases[0] // 2 <= at.get(w, rounds) else inf
            if cost == inf:
                return inf
            total += edge.coefficient * cost
        return total

    total = 0.0
    for v, (vertex, size) in enumerate(zip(graph.vertices, sizes(graph), strict=True)):
        if vertex.kind in ("input", "gbk"):
            cost = run(v, maps if vertex.kind == "input" else (2 * at[v] + 1,))
            if cost == inf:
                return inf
            total += size * cost
    return total
