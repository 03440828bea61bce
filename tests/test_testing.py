"""`flumec.testing`, as a user's unit tests call it."""

import runpy

import pytest
from programs import SAMPLES, write

import flumec
import flumec.testing
from flumec.testing import assert_elements, counters, evaluate


def test_collections_values_and_counters(p, tmp_path):
    words = p.read_text(write(tmp_path / "in", "a b\r\na")).flat_map(str.split)
    counted = words.map(lambda word: flumec.counter(word).add(1))
    assert_elements(words.count(), [("b", 1), ("a", 2)])
    assert evaluate(words.length()) == 3
    assert counters(counted) == {"a": 2, "b": 1}


def test_a_mismatch_lists_what_is_missing_and_unexpected(p):
    with pytest.raises(AssertionError) as caught:
        assert_elements(p.create([1, 1, 1, {"a": []}]), [{"a": []}, 1, None])
    assert str(caught.value) == "got 4 elements, expected 3\nmissing:\n  None\nunexpected:\n  1  (2 times)"


def test_order_matters_only_on_request(p):
    numbers = p.create([2, 1]).sort()
    assert_elements(numbers, [2, 1])
    assert_elements(numbers, [1, 2], ordered=True)
    with pytest.raises(AssertionError, match="at index 0 is 1, expected 2"):
        assert_elements(numbers, [2, 1], ordered=True)


def test_approximate_elements(p):
    total = p.create([("a", 0.1), ("a", 0.2)]).sum_per_key()
    assert_elements(total, [("a", pytest.approx(0.3))])
    with pytest.raises(AssertionError):
        assert_elements(total, [("a", pytest.approx(0.4))])


def test_a_failure_names_the_step_and_the_record(p):
    with pytest.raises(flumec.RunError, match=r"(?s)test_testing.py:\d+.*record: 0"):
        evaluate(p.create([1, 0]).map(lambda n: 1 / n))


def test_a_program_runs_on_stand_ins_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build = runpy.run_path(str(SAMPLES / "inverted_index.py"))["build"]
    documents = [{"id": "y", "text": "To be, or to"}, {"id": "x", "text": "Be"}]
    result = flumec.testing.run(
        build, params={"input": "hdfs:///in", "output": "out"}, inputs={"hdfs:///in": documents}
    )
    assert result.outputs["out"] == [("be", {"x": [0], "y": [1]}), ("or", {"y": [2]}), ("to", {"y": [0, 3]})]
    assert not list(tmp_path.iterdir())
    with pytest.raises(KeyError, match="does not write other, but out"):
        result.outputs["other"]


@pytest.mark.parametrize("reader", ["read_csv", "read_parquet"])
def test_tables_go_in_and_come_out_as_dicts(reader):
    def build(p):
        getattr(p, reader)("in").write_parquet("out")

    rows = [{"id": "007", "n": 1}, {"id": "8", "n": None}]
    assert flumec.testing.run(build, inputs={"in": rows}).outputs == {"out": rows}
    with pytest.raises(flumec.UsageError, match="needs dicts"):
        flumec.testing.run(build, inputs={"in": ["007,1"]})


def test_a_program_that_runs_itself_stays_in_memory(tmp_path):
    def build(p):
        total = p.create([1, 2]).sum()
        p.run(runner="hadoop")
        p.create([total.value]).write_text(tmp_path / "out")

    assert flumec.testing.run(build).outputs[tmp_path / "out"] == [3]
    assert not list(tmp_path.iterdir())


def test_a_stand_in_that_nothing_reads_is_an_error():
    with pytest.raises(flumec.UsageError, match="has typo, but the program reads real"):
        flumec.testing.run(lambda p: p.read_text("real").write_text("out"), inputs={"real": [], "typo": []})
