from __future__ import annotations

import pytest

from flumec.planner.cut import io, least_io, place
from flumec.planner.cut.model import Edge, FlowGraph, Vertex

from .brute_force import fewest_rounds_and_io, traffic
from .graphs import random_graph, readable, sketch
from .symbolic import checked, phases, stored

REREADS = [None, None, 0.5, 1, 2.5]


def fan_out(ratios: list[float | None]) -> FlowGraph:
    """A parsed input feeds each grouping of a chain, through a step of its own where the ratio is not None."""
    vertices, edges = [Vertex("input"), Vertex("pd", "parsed")], [Edge(0, 1, 0.5)]
    previous = 1
    for ratio in ratios:
        feeder = 1
        if ratio is not None:
            feeder = len(vertices)
            vertices.append(Vertex("pd"))
            edges.append(Edge(1, feeder, ratio))
        edges += [Edge(feeder, len(vertices)), Edge(previous, len(vertices))]
        previous = len(vertices)
        vertices.append(Vertex("gbk", size=0))
    return FlowGraph(tuple(vertices), tuple(edges))


@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.parametrize("pass_through", [0, 1, 4])
def test_traffic_is_the_minimum(constrained: bool, pass_through: float) -> None:
    for seed in range(100 * pass_through, 100 * pass_through + 50):
        graph = readable(random_graph(seed, 9, seed % 4, constrained, lookback=3 + seed % 5), seed, REREADS)
        replication = [3, 3, 1][seed % 3]
        layout = checked(graph, "io", replication, pass_through)
        found = layout.rounds, traffic(graph, layout, replication, pass_through)
        assert layout.exact, seed
        assert found == pytest.approx(fewest_rounds_and_io(graph, replication, pass_through)), seed


@pytest.mark.parametrize("limit", ["fan-out", "search", "everything"])
def test_past_a_limit_it_is_no_worse_than_writes(limit: str, monkeypatch: pytest.MonkeyPatch) -> None:
    if limit == "fan-out":
        monkeypatch.setattr(least_io, "MAX_READER_SETS", 0)
    else:
        names = ["_THOROUGH_WORK", "_FRUGAL_WORK", "_FRUGAL_WORK_PER_VERTEX"] if limit == "everything" else []
        for name in ["_SEARCH_WORK", "_LEAST_SEARCH_WORK", *names]:
            monkeypatch.setattr(io, name, 1)
    exact = []
    for seed in range(20):
        graph = readable(random_graph(seed, 18, 6, seed % 2 == 1), seed, REREADS)
        layout = checked(graph, "io", 3, 1)
        exact.append(layout.exact)
        assert traffic(graph, layout, 3, 1) <= traffic(graph, place(graph, "writes"), 3, 1) * (1 + 1e-9), seed
    assert not all(exact)


@pytest.mark.parametrize(("reread", "written", "read"), [(1.0, 0, 2), (3.5, 0, 4.5), (4.5, 1, 2), (None, 1, 2)])
def test_an_output_is_read_back_while_that_beats_a_copy(reread: float | None, written: float, read: float) -> None:
    layout = checked(sketch("in a b out, a out1", out1={"reread": reread}), "io")
    assert (layout.written, layout.read) == (written, read)


def test_a_smaller_copy_of_an_input_is_read_instead_of_it() -> None:
    assert checked(sketch("in a 0 p b out, in b, in out1", out1={"reread": 0.25}), "io").read == 1.25


@pytest.mark.parametrize(("ratio", "pass_through", "files"), [(0.1, 0, 2), (0.3, 0, 1), (0.22, 0, 2), (0.22, 1, 1)])
def test_a_projection_is_stored_when_that_beats_a_rescan(ratio: float, pass_through: float, files: int) -> None:
    graph = sketch(f"in a b out, in {ratio} p b")
    assert stored(graph, checked(graph, "io", 3, pass_through)) == ["a", "p"][:files]


def test_map_only_work_rides_with_a_round_that_reads_the_input() -> None:
    graph = sketch("in1 a b out1, in2 b, in2 p out2")
    assert phases(graph, checked(graph, "io"), "p") == [2]


def test_an_output_avoids_the_shuffle_when_that_is_free() -> None:
    graph = sketch("in a out1, in p out2, in q out3", q={"needs": ["out1"]})
    assert phases(graph, checked(graph, "io"), "p") == [2]


def test_a_tie_repeats_no_step() -> None:
    graph = sketch("in .2 p a b out, p b")
    layout = checked(graph, "io", pass_through=1)
    assert stored(graph, layout) == ["a", "p"]
    graph = sketch("in a 0 r b out, in p b, p out1")
    assert phases(graph, checked(graph, "io"), "p") == [2]


def test_a_tie_cuts_late() -> None:
    graph = sketch("in a p q b out, a out1, p out2")
    assert stored(graph, checked(graph, "io")) == ["q"]


def test_rounds_that_group_the_same_records_do_not_count_as_fan_out() -> None:
    graph = fan_out([None] * 30)
    layout = checked(graph, "io")
    assert layout.exact
    assert (layout.written, layout.read) == (0.5, 1 + 29 * 0.5)


def test_past_the_cap_on_fan_out_small_branches_still_get_their_own_files() -> None:
    layout = checked(fan_out([2, 0.01] * 10), "io")
    assert not layout.exact
    assert layout.written == pytest.approx(0.5 + 10 * 0.005)
