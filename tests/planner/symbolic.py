"""Runs a Layout on symbolic records, each the path it has taken, and checks it against the graph."""

from __future__ import annotations

from collections import Counter
from math import inf, prod

import pytest

from flumec.planner.cut import place
from flumec.planner.cut.model import FlowGraph, Layout, map_phase, reduce_phase

Path = tuple[int, ...]
"""A source vertex, then edges."""


def sizes(graph: FlowGraph) -> list[float]:
    result: list[float] = []
    for v, vertex in enumerate(graph.vertices):
        summed = sum(edge.coefficient * result[edge.source] for edge in graph.edges if edge.target == v)
        result.append(vertex.size if vertex.size is not None else 1.0 if vertex.kind == "input" else summed)
    return result


def arriving_paths(graph: FlowGraph) -> list[Counter[Path]]:
    arriving: list[Counter[Path]] = [Counter() for _ in graph.vertices]
    for index, edge in sorted(enumerate(graph.edges), key=lambda pair: pair[1].source):
        paths = arriving[edge.source] if graph.vertices[edge.source].kind == "pd" else [(edge.source,)]
        arriving[edge.target].update((*path, index) for path in paths)
    return arriving


def checked(graph: FlowGraph, strategy: str = "writes", replication: float = 3, pass_through: float = 0) -> Layout:
    layout = place(graph, strategy, replication, pass_through=pass_through)
    check(graph, layout)
    return layout


def stored(graph: FlowGraph, layout: Layout) -> list[str]:
    return sorted(graph.vertices[file.vertex].label for file in layout.files)


def phases(graph: FlowGraph, layout: Layout, label: str) -> list[int]:
    return [flow.phase for flow in layout.flows if graph.vertices[flow.vertex].label == label and flow.reads is None]


def check(graph: FlowGraph, layout: Layout) -> None:
    vertices, size = graph.vertices, sizes(graph)
    assert [flow.phase for flow in layout.flows] == sorted(flow.phase for flow in layout.flows)
    assert {flow.phase // 2 for flow in layout.flows} == set(range(layout.rounds))
    assert list(layout.round_of) == [v for v, vertex in enumerate(vertices) if vertex.kind == "gbk"]

    inbox: list[list[Path]] = [[] for _ in layout.flows]
    arrived: list[Counter[Path]] = [Counter() for _ in vertices]
    stored: dict[int, tuple[int, list[Path]]] = {}
    ran: dict[Path, int] = {}
    starts = dict(layout.round_of)
    complete: dict[int, int] = {}
    scans: dict[tuple[str, int, int], float] = {}
    for index, flow in enumerate(layout.flows):
        vertex, round_index, records = vertices[flow.vertex], flow.phase // 2, inbox[index]
        if flow.reads is not None:
            written_in, records = stored[flow.reads]
            assert not inbox[index]
            assert not flow.repeat
            assert flow.feeds
            assert flow.phase == map_phase(round_index)
            assert written_in < round_index
            assert layout.files[flow.reads].vertex == flow.vertex
            scans["file", flow.reads, round_index] = layout.files[flow.reads].size
        else:
            starts.setdefault(flow.vertex, round_index)
            if vertex.kind == "pd":
                assert records
                assert not (vertex.once and flow.repeat)
                for path in records:
                    assert flow.repeat == (path in ran)
                    assert ran.get(path, -1) < flow.phase
                    ran[path] = flow.phase
                if not flow.repeat:
                    arrived[flow.vertex].update(records)
            else:
                assert not records
                records = [(flow.vertex,)]
            if vertex.kind == "input":
                assert flow.phase == map_phase(round_index)
                scans["input", flow.vertex, round_index] = size[flow.vertex]
            if vertex.kind == "gbk":
                assert flow.phase == reduce_phase(layout.round_of[flow.vertex])
        assert flow.feeds or flow.writes is not None or all(edge.source != flow.vertex for edge in graph.edges)
        assert flow.size == pytest.approx(
            sum(size[p[0]] * prod(graph.edges[e].coefficient for e in p[1:]) for p in records)
        )

        if flow.writes is not None:
            file = layout.files[flow.writes]
            assert flow.writes not in stored
            assert vertex.reluctance < inf
            assert file.vertex == flow.vertex
            if file.output_edge is None:
                assert file.size == flow.size
            else:
                assert (file.output_edge, None) in flow.feeds
                assert file.size == flow.size * vertices[graph.edges[file.output_edge].target].reread
            assert file.reason.endswith(".")
            assert not any(letter.isdigit() for letter in file.reason)
            stored[flow.writes] = round_index, records
        for edge_index, fed in flow.feeds:
            edge = graph.edges[edge_index]
            sent = [(*path, edge_index) for path in records]
            assert edge.source == flow.vertex
            assert (fed is not None) == (vertices[edge.target].kind == "pd")
            if fed is not None:
                assert fed > index
                assert (layout.flows[fed].vertex, layout.flows[fed].phase) == (edge.target, flow.phase)
                inbox[fed] += sent
                continue
            arrived[edge.target].update(sent)
            complete[edge.target] = round_index
            if vertices[edge.target].kind == "gbk":
                assert flow.phase == map_phase(layout.round_of[edge.target])

    assert arrived == arriving_paths(graph)
    assert all(complete.get(output, -1) < start for v, start in starts.items() for output in vertices[v].needs)
    assert {file for kind, file, _ in scans if kind == "file"} == set(range(len(layout.files)))
    assert layout.written == pytest.approx(sum(file.size for file in layout.files if file.output_edge is None))
    assert layout.read == pytest.approx(sum(scans.values()))
