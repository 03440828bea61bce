"""What a prompt or a notebook needs: a look at the data, frames in and out, and a second try."""

import sys
from pathlib import Path

import nbformat
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from nbclient import NotebookClient
from programs import elements, python, write
from reference import rows_of

import flumec

ROWS = [{"city": "Brno", "n": 1}, {"city": "Oslo", "n": 2}]


@pytest.fixture
def large(tmp_path):
    """Its last line is not JSON, so whatever reads all of it fails."""
    return write(tmp_path / "large.jsonl", "".join(f'{{"n": {n}}}\n' for n in range(400_000)) + "{\n")


def test_show_reads_only_what_it_needs(p, large, capsys):
    p.read_jsonl(large).filter(lambda row: row["n"] % 2).map(lambda row: row["n"]).show(3)
    assert capsys.readouterr().out == "1\n3\n5\n"


def test_show_prints_rows_as_a_table_and_leaves_the_outputs_waiting(p, tmp_path, capsys):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "rows.parquet")
    rows = p.read_parquet(tmp_path / "rows.parquet")
    rows.write_jsonl(tmp_path / "out")
    rows.show()
    rows.map(lambda row: row["n"] > 0).count().show(quiet=True)
    assert capsys.readouterr().out.split() == ["city", "n", "Brno", "1", "Oslo", "2", "(True,", "2)"]
    assert not (tmp_path / "out").exists()
    p.run(quiet=True)
    assert rows_of(tmp_path / "out") == ROWS


@pytest.mark.parametrize("first", [lambda c: c.take(5), lambda c: c.limit(5).collect()])
def test_take_and_limit_stop_early(p, large, first):
    rows = first(p.read_jsonl(large).map(lambda row: row["n"]))
    p.run(quiet=True, cores=1)
    assert rows.value == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("other", ["counter", "output"])
def test_take_reads_everything_that_something_else_needs(p, other, tmp_path):
    lines = p.read_text(write(tmp_path / "lines", "line\n" * 500_000))
    if other == "counter":
        lines = lines.map(lambda line: flumec.counter("seen").add() or line)
    total = lines.length() if other == "output" else None
    first = lines.take(2)
    counters = p.run(quiet=True, cores=1).counters
    assert (first.value, total.value if total is not None else counters["seen"]) == (["line", "line"], 500_000)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist, pa.RecordBatch.from_pylist])
def test_a_frame_gives_its_rows(p, frame):
    assert elements(p.create(frame(ROWS))) == ROWS


def test_a_named_index_is_a_column(p):
    assert elements(p.create(pd.DataFrame(ROWS).set_index("city"))) == ROWS


def test_frames_come_out(p):
    rows = p.create(ROWS)
    assert rows.to_arrow(quiet=True, cores=1).to_pylist() == ROWS
    pairs = rows.map(lambda row: (row["city"], row["n"])).to_pandas(quiet=True, cores=1)
    assert pairs.to_dict("list") == {"key": ["Brno", "Oslo"], "value": [1, 2]}
    assert rows.filter(lambda row: False).to_arrow(quiet=True).num_rows == 0


def test_a_batch_function_loads_its_model_once_and_returns_frames(p, tmp_path):
    class Score(flumec.DoFn):
        def setup(self):
            flumec.counter("loads").add()
            self.weight = 10

        def process(self, batch):
            flumec.counter("batches").add()
            return batch.to_pandas().assign(score=lambda frame: frame.n * self.weight)

    pq.write_table(pa.table({"n": range(3000)}), tmp_path / "rows.parquet", row_group_size=1000)
    scored = p.read_parquet(tmp_path / "rows.parquet").map_batches(Score()).map_batches(pl.from_arrow)
    total = scored.map(lambda row: row["score"]).sum()
    assert p.run(quiet=True, cores=1).counters["loads"] == 1
    assert total.value == 10 * sum(range(3000))


def test_an_output_whose_function_was_mended_takes_the_place_of_the_failed_one(p, tmp_path):
    numbers = p.create([0, 1])
    numbers.map(lambda n: 1 // n).write_jsonl(tmp_path / "out")
    with pytest.raises(flumec.RunError):
        p.run(quiet=True)
    numbers.map(lambda n: 1 // (n + 1)).write_jsonl(tmp_path / "out")
    p.run(quiet=True)
    assert sorted(rows_of(tmp_path / "out")) == [0, 1]


def test_a_debugger_stops_in_the_function_that_failed(tmp_path):
    test = """
        import flumec
        from flumec.testing import evaluate

        def share(count):
            total = count - 2
            return count / total

        def test_share():
            evaluate(flumec.Pipeline().create([1, 2]).map(share))
    """
    write(tmp_path / "test_it.py", test)
    with write(tmp_path / "commands", "p 'stopped', count, total\nq\n").open() as commands:
        finished = python("-m", "pytest", "--pdb", "-p", "no:xdist", "test_it.py", cwd=tmp_path, stdin=commands)
    assert "('stopped', 2, 0)" in finished.stdout.decode()


CELLS = [
    "import flumec, pandas as pd\np = flumec.Pipeline()\nrows = p.create(pd.DataFrame({'n': [0, 1, 2]}))\nrows.show(2)",
    "def invert(row):\n    return 6 // row['n']\ntotal = rows.map(invert).sum()\np.run()",
    "def invert(row):\n    return 6 // (row['n'] + 1)\ntotal = rows.map(invert).sum()\np.run()",
    "total.value",
    "rows.map(lambda row: (row['n'] % 2, 1)).combine_per_key(flumec.SUM).sort().to_pandas(quiet=True).values.tolist()",
]


def test_a_notebook_in_a_real_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    NotebookClient(notebook, timeout=120, allow_errors=True, resources={"metadata": {"path": tmp_path}}).execute()
    shown, failed, mended, value, frame = (cell.outputs for cell in notebook.cells)
    assert shown[0].text.split() == ["n", "0", "1"]
    assert "return 6 // row['n']" in "\n".join(failed[-1].traceback)
    assert [output.output_type for output in mended] == ["display_data", "execute_result"]
    assert "round 1" in mended[0].data["text/plain"]
    assert "slowest" in mended[1].data["text/plain"]
    assert (value[0].data["text/plain"], frame[0].data["text/plain"]) == ("11", "[[0, 2], [1, 1]]")
