"""`flumec plan GRAPH.json`."""

import json
import random
import sys

import pytest

from flumec.cli.main import main
from flumec.planner.abstract import parse
from flumec.planner.cut import STRATEGIES, place

NODES = {"in": "input", "a": "gbk", "shrink": "pd", "grow": "pd", "b": "gbk", "out": "output"}
EDGES = [["in", "a", 1], ["a", "shrink", 1 / 3], ["shrink", "grow", 30], ["grow", "b", 1], ["b", "out", 1]]
GRAPH = {"nodes": NODES, "edges": EDGES}


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)

    def call(graph, *flags):
        path = tmp_path / "graph.json"
        path.write_bytes(graph if isinstance(graph, bytes) else json.dumps(graph).encode())
        monkeypatch.setattr(sys, "argv", ["flumec", "plan", str(path), *flags])
        with pytest.raises(SystemExit) as raised:
            main()
        return raised.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def plan(call):
    def plan(graph, *flags):
        status, out, err = call(graph, "--format", "json", *flags)
        assert (status, err) == (0, "")
        return json.loads(out)

    return plan


def figures(described):
    return len(described["rounds"]), described["estimate"]["intermediate_written"], described["estimate"]["read"]


@pytest.mark.parametrize("strategy", [*STRATEGIES, "separate"])
def test_the_figures_are_the_layouts_unrounded(plan, strategy):
    layout = place(parse(GRAPH)[0], strategy, 2)
    flags = ["--no-optimize"] if strategy == "separate" else ["--cut", strategy]
    assert figures(plan(GRAPH, "--replication", "2", *flags)) == (layout.rounds, layout.written, layout.read)


def test_nodes_and_edges_come_in_any_order(plan):
    shuffled = {"nodes": dict(reversed(NODES.items())), "edges": random.Random(1).sample(EDGES, len(EDGES))}
    assert figures(plan(shuffled)) == figures(plan(GRAPH)) == (2, 1 / 3, 1 + 1 / 3)


def test_sizes_set_inputs_and_override_groupings(plan):
    described = plan({**GRAPH, "sizes": {"in": 900, "a": 30, "grow": 5}})
    assert figures(described) == (2, 10, 910)
    assert described["notes"] == ["The size of 'grow' is ignored: only an input or a gbk takes one."]


def test_an_output_can_be_read_back(plan):
    graph = {"nodes": {**NODES, "copy": "output"}, "edges": [*EDGES, ["shrink", "copy", 1]]}
    described = plan(graph, "--cut", "io")
    assert figures(described) == (2, 0, 1 + 1 / 3)
    assert [(each["type"], each["read_by"]) for each in described["rounds"][0]["channels"]] == [("output", [2])]


@pytest.mark.parametrize("format", ["text", "json", "dot", "svg", "html"])
def test_graphs_with_loose_ends_or_nothing_render(call, format):
    loose = {"nodes": {**NODES, "x": "pd", "y": "gbk", "z": "output", "w": "pd"}, "edges": [*EDGES, ["a", "w", 0]]}
    for graph in (loose, {"nodes": {}, "edges": []}):
        assert call(graph, "--format", format)[::2] == (0, "")


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (b'{"nodes": ', "not valid JSON"),
        (b"\xff\xff\xff", "not valid JSON"),
        pytest.param(b"[" * 200_000, "not valid JSON", id="deep"),
        (b'{"nodes": {"a": "pd", "a": "gbk"}, "edges": []}', "'a' is given twice"),
        ([], "a graph is"),
        ({"nodes": NODES}, '"edges" must be a list'),
        ({"nodes": {"a": ["pd"]}, "edges": []}, "unknown kind"),
        ({**GRAPH, "edges": [["in", "a"]]}, "an edge is"),
        ({**GRAPH, "edges": [["in", "nowhere", 1]]}, "unknown node 'nowhere'"),
        ({**GRAPH, "edges": [[["in"], "a", 1]]}, "unknown node"),
        ({**GRAPH, "edges": [["out", "a", 1]]}, "leaves an output"),
        ({**GRAPH, "edges": [["a", "in", 1]]}, "enters an input"),
        ({**GRAPH, "edges": [*EDGES, ["grow", "shrink", 1]]}, "cycle: 'shrink' -> 'grow' -> 'shrink'"),
        ({**GRAPH, "edges": [["a", "a", 1]]}, "cycle"),
        *(({**GRAPH, "edges": [["in", "a", c]]}, "coefficient") for c in (-1, "2", True, None, float("nan"), 10**400)),
        ({**GRAPH, "edges": [["in", "a", 1e300], ["a", "b", 1e300]]}, "overflow"),
        ({**GRAPH, "sizes": {"in": -1}}, "the size of 'in'"),
        ({**GRAPH, "sizes": {"nowhere": 1}}, "unknown node 'nowhere'"),
    ],
)
def test_a_bad_graph_gets_one_message(call, graph, message):
    status, out, err = call(graph)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize("flags", [("--cut", "best"), ("--format", "png"), ("--after", "lunch"), ("-p", "a=1")])
def test_a_wrong_flag_is_refused(call, flags):
    assert call(GRAPH, *flags)[:2] == (2, "")
