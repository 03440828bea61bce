"""Rounds in Arrow fail, loop, resume and explain themselves as rounds in Python do."""

import json
import runpy
import zlib

import pytest
from arrow_programs import (
    FORMATS,
    arrow_steps,
    error_both_ways,
    fallen,
    make_rows,
    plan_items,
    ran_in_arrow,
    read,
    run_and_compare,
    write_inputs,
    write_table,
)
from programs import python, write
from reference import check, rows_of

import flumec
from flumec.planner.passes import prune_fields

ROWS = make_rows(200)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("in"), ROWS)


@pytest.fixture
def rows(p, inputs):
    return read(p, inputs, "parquet")


@pytest.mark.parametrize("format", FORMATS)
def test_an_error_has_its_line_and_its_whole_record(inputs, format, monkeypatch):
    monkeypatch.setattr(prune_fields, "LEAST_BYTES_FOR_COLUMNS", 0)
    message = error_both_ways(lambda p: read(p, inputs, format).map(lambda row: 1 // (row["id"] - 170)).sum())
    assert "ZeroDivisionError" in message
    assert "test_arrow_runs.py" in message
    assert "'unused': 'text 170'" in message


def yield_nothing_of_it(row):
    _ = 1 // (row["id"] - 50)
    if row["id"] > 100:
        yield row["id"]


FAILURES = {
    "a missing field": lambda rows: rows.filter(lambda row: row["nothing"]).length(),
    "an unused value": lambda rows: rows.flat_map(yield_nothing_of_it).length(),
    "a filter in Python": lambda rows: rows.filter(lambda row: zlib.crc32(b"", 1 // (row["id"] - 50))).length(),
    "no pairs": lambda rows: rows.map(lambda row: row["id"]).sum_per_key().collect(),
    "no pairs to narrow": lambda rows: rows.map(lambda row: row["id"]).group_by_key().keys().collect(),
    "a sum of None": lambda rows: rows.map(lambda row: (0, row["id"] - 1 or None)).sum_per_key().collect(),
    "after a grouping": lambda rows: rows.map(lambda row: row["id"]).count().map(lambda pair: 1 / pair[0]).sum(),
}


@pytest.mark.parametrize("build", FAILURES.values(), ids=FAILURES)
def test_an_error_is_pythons_own(inputs, build):
    error_both_ways(lambda p: build(read(p, inputs, "parquet")))


def test_only_the_batch_with_a_diverted_record_runs_in_python(p, rows):
    good, bad = rows.map(lambda row: 1000 // (row["id"] - 170), name="divide").divert_errors()
    good.sum()
    failures = bad.collect()
    report = run_and_compare(p)
    assert [failure["record"] for failure in failures.value] == [ROWS[170]]
    assert [count for step, count in fallen(report).items() if step.startswith("divide")] == [40]


def test_a_loop_reads_columns_in_every_iteration(p, rows):
    edges = rows.map(lambda row: (row["id"] % 20, row["n"] % 20))

    def spread(labels):
        return labels.join(edges, strategy="shuffle").map(lambda row: (row[1][1], row[1][0])).min_per_key()

    flumec.iterate(edges.min_per_key(), spread, max_iters=3).collect()
    assert ran_in_arrow(run_and_compare(p), "map")


def test_a_cache_keeps_the_fields_that_only_a_later_run_reads(p, rows):
    kept = rows.filter(lambda row: row["n"] > 0).cache()
    kept.map(lambda row: row["n"]).sum()
    assert ran_in_arrow(run_and_compare(p), "filter")
    kept.map(lambda row: row["unused"]).collect()
    run_and_compare(p)


@pytest.mark.slow
def test_epochs_of_parquet_add_up(p, tmp_path):
    (tmp_path / "in").mkdir()
    rows = p.read_epochs(tmp_path / "in", format="parquet").filter(lambda row: row["id"] >= 50)
    rows.map(lambda row: (row["s"], row["price"])).sum_per_key().write_jsonl(tmp_path / "sums")
    pairs = rows.key_by(lambda row: row["big"])
    pairs.join(pairs).map(lambda row: row[1][0]["id"] - row[1][1]["n"]).write_jsonl(tmp_path / "joined")
    for number, some in enumerate([ROWS[50:120], ROWS[:50], ROWS[120:]]):
        write_table(tmp_path / f"in/{number}.parquet", some)
        report = check(p, state=tmp_path / "state", sample=False).report
    assert ran_in_arrow(report, "filter")
    assert not report["epoch"]["rebuilt"]


PROGRAM = """
    import flumec

    def build(p):
        rows = p.read_csv("rows.csv")
        most = rows.map(lambda row: int(row["id"])).max()
        long = rows.filter(lambda row: len(row["s"]) > 4, scale=0.001)
        long.map(lambda row, most: row.get("s") + str(most), side=[most]).write_jsonl("out")
"""


@pytest.mark.slow
def test_a_round_that_stored_fewer_fields_is_not_reused(tmp_path):
    write_inputs(tmp_path, ROWS)
    for field in ("s", "unused"):
        write(tmp_path / "program.py", PROGRAM.replace('get("s")', f'get("{field}", "lost")'))
        done = python("-B", "-m", "flumec", "run", "program.py", "--reuse", "--overwrite", "--no-sample", cwd=tmp_path)
        assert done.returncode == 0, done.stderr.decode()
        assert sorted(rows_of(tmp_path / "out")) == sorted(row[field] + "199" for row in ROWS if len(row["s"]) > 4)


def test_a_run_resumes_from_stored_columns(inputs, tmp_path):
    def run(**options):
        sums = read(p := flumec.Pipeline(), inputs, "parquet").map(lambda row: (row["s"], row["n"])).sum_per_key()
        counts = sums.values().count().map_values(lambda count: count * int(factor.read_text()))
        counts.write_jsonl(tmp_path / "out")
        return run_and_compare(p, **options) if options else p.run(quiet=True, sample=False)

    factor = write(tmp_path / "factor", "none")
    with pytest.raises(flumec.RunError, match="ValueError"):
        run()
    factor.write_text("2")
    report = run(resume=True)
    assert [entry["round"] for entry in report["rounds"]] == [2]
    assert ran_in_arrow(report, "count")


@pytest.fixture
def compiled(p, rows, tmp_path):
    pairs = rows.filter(lambda row: row["id"] >= 120).map(lambda row: (row["s"], row["n"]))
    sums = pairs.combine_per_key(lambda a, b: a + b)
    sums.map(lambda pair: (0, pair[1])).sum_per_key().values().write_jsonl(tmp_path / "out")
    p.compile(tmp_path / "compiled", sample=False)
    return tmp_path / "compiled"


def run_folder(folder):
    done = python("-m", "flumec", "run", folder, "--report", "report.json", cwd=folder.parent)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads((folder.parent / "report.json").read_text()), rows_of(folder.parent / "out")


@pytest.mark.slow
def test_a_compiled_folder_runs_in_arrow_and_skips_row_groups(compiled):
    report, found = run_folder(compiled)
    assert found == [sum(row["n"] for row in ROWS[120:])]
    assert [step["records"] for step in arrow_steps(report) if step["step"].startswith("filter")] == [80]


@pytest.mark.parametrize(
    ("round", "old", "new", "expected"),
    [
        ("round_1.py", "if filter_1(record):", "if record['id'] < 9:", sum(row["n"] for row in ROWS[:9])),
        ("round_2.py", "append(value1)", "append(value1 + 1)", sum(row["n"] for row in ROWS[120:]) + 1),
    ],
)
@pytest.mark.slow
def test_an_edited_round_runs_as_it_is_written(compiled, round, old, new, expected):
    source = (compiled / round).read_text()
    assert old in source, source
    (compiled / round).write_text(source.replace(old, new))
    assert run_folder(compiled)[1] == [expected]


def test_the_generated_round_shows_its_kernels_and_its_combiners(compiled):
    first, second = ((compiled / f"round_{number}.py").read_text() for number in (1, 2))
    assert "keeps the record if (record['id'] >= 120)" in first
    assert "combined by <lambda> (test_arrow_runs.py:" in first
    assert "gives (left + right)" in first
    assert "combined by flumec.SUM" in second


def test_the_plan_says_what_keeps_a_step_in_python(p, rows):
    kept = rows.filter(lambda row: row["n"] > 0, name="positive")
    kept.map(lambda row: zlib.crc32(row["s"].encode()), name="hash").map(abs, name="after").collect()
    steps = {item["label"].split()[0]: item for item in plan_items(p) if "engine" in item}
    assert [steps[name]["engine"] for name in ("positive", "hash", "after")] == ["arrow", "python", "python"]
    assert steps["hash"]["why_python"].startswith("a call of zlib.crc32 (test_arrow_runs.py:")
    assert "why_python" not in steps["positive"]
    assert all(item.get("engine") != "arrow" and "skips" not in item for item in plan_items(p, no_vectorize=True))
    assert not arrow_steps(run_and_compare(p, no_vectorize=True))


@pytest.mark.parametrize("length", [100, 180, 400])
@pytest.mark.slow
def test_a_very_long_function_is_no_obstacle_to_planning(p, inputs, tmp_path, length):
    source = f"""
        def of_row(row):
            return {"row['n'] != 3 and " * length}row['id']
        def of_pair(pair):
            return {"pair[1][0] != 3 and " * length}pair[1][1]
        def add(a, b):
            return a + b{" + 0" * length}
    """
    functions = runpy.run_path(str(write(tmp_path / "long.py", source)))
    read(p, inputs, "parquet").filter(functions["of_row"]).length()
    pairs = read(p, inputs, "csv").map(lambda row: (row["id"] % 90, row["n"]))
    pairs.join(pairs).filter(functions["of_pair"]).length()
    pairs.combine_per_key(functions["add"]).collect()
    assert ran_in_arrow(run_and_compare(p), "of_row") == (length == 100)
