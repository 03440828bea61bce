"""Only the fields and the row groups that a program needs are read, and that changes no result, error or counter."""

import json
import math
import zlib
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from arrow_programs import error_both_ways, make_rows, plan_items, run_and_compare, write_table

import flumec
from flumec.planner.passes import prune_fields


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Ten row groups in the order of `id`. Nearly all their bytes are in `unused`."""
    rows = [{**row, "unused": zlib.compress(repr(row).encode()).hex()} for row in make_rows(1000)]
    return write_table(tmp_path_factory.mktemp("in") / "rows.parquet", rows)


def rows_read(report):
    return sum(
        step["records"] for entry in report["rounds"] for step in entry.get("arrow", ()) if "rows" in step["step"]
    )


@pytest.mark.parametrize(
    "last",
    [pytest.param(lambda s: s.upper(), marks=pytest.mark.slow), lambda s: zlib.crc32(s.encode())],
    ids=["Arrow", "Python"],
)
def test_unused_fields_are_not_read_shuffled_or_stored(table, last):
    def run(vectorize):
        rows = (p := flumec.Pipeline()).read_parquet(table)
        joined = rows.key_by(lambda row: row["id"]).join(rows.key_by(lambda row: row["big"]), strategy="shuffle")
        groups = joined.values().key_by(lambda pair: pair[0]["n"]).group_by_key()
        groups.map_values(lambda pairs: [last(pair[1]["s"]) for pair in pairs]).collect()
        (read,) = [item for item in plan_items(p, vectorize=vectorize) if item["label"].startswith("read_parquet")]
        return read.get("columns"), run_and_compare(p, vectorize=vectorize, replan=False)["totals"]

    (columns, narrow), (all_columns, wide) = run(True), run(False)
    assert (columns, all_columns) == (["big", "id", "n", "s"], None)
    assert 0 < narrow["shuffled"] < wide["shuffled"] / 5
    assert 0 < narrow["intermediate_written"] < wide["intermediate_written"] / 5


def test_a_column_that_nothing_reads_is_never_decoded(p, tmp_path):
    beyond_python = pa.array([2**30], pa.int32()).view(pa.date32())
    rows = p.read_parquet(write_table(tmp_path / "t.parquet", pa.table({"s": ["a"], "day": beyond_python})))
    found = rows.map(lambda row: zlib.crc32(row["s"].encode())).collect()
    p.run(quiet=True)
    assert found.value == [zlib.crc32(b"a")]


def test_json_keeps_its_types_and_its_absent_fields(p, tmp_path, monkeypatch):
    monkeypatch.setattr(prune_fields, "LEAST_BYTES_FOR_COLUMNS", 0)
    values = [1, 1.5, True, None, "2020-01-01", 2**70, [1, "a"], {"x": 1}]
    rows = [{"größe": value, "other": 1} for value in values] + [{"other": 2}]
    (tmp_path / "t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    p.read_jsonl(tmp_path / "t.jsonl").map(lambda row: ("größe" in row, row.get("größe", "none"))).collect()
    assert [item["columns"] for item in plan_items(p) if "columns" in item] == [["größe"]]
    assert run_and_compare(p)["rounds"][0]["arrow"]


def test_a_filter_skips_row_groups_before_tasks_are_made(p, table):
    p.read_parquet(table).filter(lambda row: 250 <= row["id"] < 350 and row["s"] != "ant").length()
    assert [item["skips"] for item in plan_items(p) if "skips" in item] == [["id", "s"]]
    report = run_and_compare(p, split_bytes=table.stat().st_size // 10 + 1)
    assert rows_read(report) == 200
    assert report["rounds"][0]["mappers"] <= 3


@pytest.mark.parametrize(("year", "read"), [(2021, 50), (1999, 0)])
def test_a_filter_skips_partition_folders(p, tmp_path, year, read):
    for each in (2020, 2021, 2022):
        write_table(tmp_path / f"in/year={each}/part.parquet", make_rows(50, seed=each))
    rows = p.read_parquet(tmp_path / "in", partition_types={"year": int}).filter(lambda row: row["year"] == year)
    rows.map(lambda row: (row["s"], row["n"])).sum_per_key().write_jsonl(tmp_path / "out")
    report = run_and_compare(p)
    assert rows_read(report) == read
    assert report["rounds"][0]["read"] <= (tmp_path / "in/year=2021/part.parquet").stat().st_size


def is_small_share(row):
    share = row["x"]
    return share and share < 0.5


NEW_YORK = ZoneInfo("America/New_York")
HALF_PAST_ONE = datetime(2021, 11, 7, 1, 30, tzinfo=NEW_YORK)
MISLEADING_STATISTICS = {
    "a share between 0 and 1": ([0.0, 0.25, 1.0], is_small_share),
    "a NaN": ([1.0, math.nan], lambda row: not row["x"] < 5),
    "a null": ([1, None], lambda row: row["x"] != 1),
    "a new year": ([date(2020, 12, 1), date(2021, 1, 5), date(2021, 12, 9)], lambda row: row["x"].month == 1),
    "the repeated hour": ([HALF_PAST_ONE.replace(minute=10, fold=1)], lambda row: row["x"] < HALF_PAST_ONE),
}


@pytest.mark.parametrize(("values", "test"), MISLEADING_STATISTICS.values(), ids=MISLEADING_STATISTICS)
def test_a_row_group_with_a_match_is_not_skipped(p, tmp_path, values, test):
    kept = p.read_parquet(write_table(tmp_path / "t.parquet", pa.table({"x": values}))).filter(test).length()
    run_and_compare(p)
    assert kept.value == 1


def counting(row):
    flumec.counter("seen").add()
    return row["id"] < 100


def test_skipping_changes_no_counter(p, table):
    p.read_parquet(table).filter(counting).length()
    assert run_and_compare(p)["counters"] == {"seen": 1000}


@pytest.mark.parametrize("test", [lambda row: 1 / row["n"] > 9 and row["id"] < 0, lambda row: row["s"] > 1])
def test_skipping_hides_no_error(table, test):
    error_both_ways(lambda p: p.read_parquet(table).filter(test).length())


def joined(p, table, how="inner"):
    left, right = (p.read_parquet(table).key_by(key) for key in (lambda row: row["id"], lambda row: row["big"]))
    return left.join(right, how, strategy="shuffle").values()


def test_a_filter_moves_ahead_of_a_join_and_into_its_reader(p, table):
    joined(p, table).filter(lambda pair: pair[0]["id"] < 100 and pair[1]["n"] > 0).length()
    assert sum(run_and_compare(p)["rounds"][0]["reducer_records"]) == 100 + 1000


@pytest.mark.parametrize("how", ["left", "right", "full"])
def test_a_filter_invents_no_unmatched_row(p, table, how):
    joined(p, table, how).filter(lambda pair: pair[0] is None or pair[0]["id"] < 100).length()
    joined(p, table, how).filter(lambda pair: pair[1] is None or pair[1]["id"] < 100).length()
    run_and_compare(p)


def test_a_filter_ahead_of_a_join_neither_raises_nor_counts_for_a_row_without_a_partner(p):
    left, right = p.create([(1, {"id": 5}), (2, {"id": None}), (3, {"id": 500})]), p.create([(1, "a"), (3, "b")])
    left.join(right).values().filter(lambda pair: pair[0]["id"] < 100).collect()
    left.join(right, strategy="shuffle").values().filter(lambda pair: counting(pair[0])).collect()
    assert run_and_compare(p)["counters"] == {"seen": 2}


def test_a_filter_ahead_of_a_join_hides_no_error_about_the_other_side(p, table):
    joined(p, table).filter(lambda pair: 1 / pair[1]["n"] > 0 and pair[0]["id"] < 0).length()
    with pytest.raises(flumec.RunError, match="ZeroDivisionError"):
        p.run(quiet=True, sample=False)
