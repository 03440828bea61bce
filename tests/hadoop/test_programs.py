import csv
import gzip
import importlib
import json
import os
import sys
import tarfile
import zipfile
from dataclasses import dataclass
from decimal import Decimal

import pyarrow.parquet
import pytest
from reference import check, expect, rows_of

import flumec

BARE_PYTHON = os.path.realpath(sys.executable)


@pytest.mark.parametrize("name", ["wordcount", "figure_1_2", "weblog", "phrases"])
def test_sample(p, name, tmp_path):
    importlib.import_module(f"flumec.samples.{name}").build(p, output=str(tmp_path / "out"))
    report = check(p, runner="hadoop").report
    assert all(entry["hadoop"]["uber"] for entry in report["rounds"])


def test_dense_program(p, cluster, tmp_path, monkeypatch):
    """Several inputs and outputs, an empty channel, every byte value, a side input and three reducers."""

    @dataclass(frozen=True)
    class Price:
        amount: Decimal

    (tmp_path / "beside_the_program.py").write_text("print('imported')\ndef shout(word):\n    return word.upper()\n")
    monkeypatch.syspath_prepend(tmp_path)
    shout = importlib.import_module("beside_the_program").shout
    awkward = [tmp_path / name for name in ("a b.txt", "c,d.txt", "e[1].txt", "_f.txt")]
    for path in awkward:
        path.write_bytes(f"{path.name} one\r\ntwo\ttwo é\n\nlast".encode())
    (tmp_path / "many").mkdir()
    for number in range(5000):
        (tmp_path / "many" / f"{number}.jsonl").write_text(json.dumps([number % 9, number]))

    lines = p.read_text(awkward)
    words = lines.flat_map(str.split).map(shout)
    total = words.length()

    def share(count, of):
        print("a\tstray\tline")
        flumec.counter("shares").add()
        return round(count / of, 6)

    lines.write_text(tmp_path / "copy")
    words.count().map_values(share, side=[total]).write_jsonl(tmp_path / "shares")
    words.filter(lambda word: not word).count().write_jsonl(tmp_path / "empty")
    blobs = p.create([(bytes([n]), bytes(range(256)) * (n + 1)) for n in range(256)])
    blobs.group_by_key().map(lambda group: (group[0][0] % 3, (group[0], *group[1]))).group_by_key().collect()
    keys = p.create([1, 1.0, True, None, None, (None, 1), {"a": 1, "b": 2}, {"b": 2, "a": 1}])
    keys.count().values().collect()
    prices = p.read_jsonl(tmp_path / "many").map(lambda pair: (Price(Decimal(pair[0]) / 4), pair[1]))
    prices.combine_per_key(flumec.SUM).collect()

    report = check(p, runner="hadoop", reducers=3, keep_temp=True, temp_dir=tmp_path, python_bin=BARE_PYTHON).report

    assert len(report["rounds"]) == 2
    first = report["rounds"][0]
    assert len(first["reducer_records"]) == 3
    assert all(first["reducer_records"])
    listed = (line.split() for line in cluster.dfs("-du", first["hadoop"]["folder"]).splitlines())
    stored = {path.rpartition("/")[2]: int(size) for size, *_, path in listed}
    between = [channel for channel in first["channels"] if channel["kind"] == "intermediate"]
    assert first["intermediate_written"] == sum(stored.get(channel["name"], 0) for channel in between) > 0
    assert first["hadoop"]["counters"]["Job Counters"]["Launched reduce tasks"] >= 3


def test_hdfs_paths_are_used_in_place(cluster, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    for name in ("a b.txt", "c,d.txt", "e[1].txt", "_f.txt"):
        (folder / name).write_text("x y\nx\n")
    (folder / "g.gz").write_bytes(gzip.compress(b"z\n"))
    cluster.dfs("-put", folder, cluster.folder)
    (tmp_path / "mrjob.conf").write_text(
        json.dumps({"runners": {"hadoop": {"cmdenv": {"SUFFIX": "!"}, "hadoop_tmp_dir": f"{cluster.folder}-tmp"}}})
    )
    p = flumec.Pipeline()
    words = p.read_text([cluster.folder, f"{cluster.folder}/_f.txt"]).flat_map(str.split)
    tagged = words.map(
        lambda word: word + os.environ["SUFFIX"] + os.environ["my_mark"] + os.environ["mapreduce_job_queuename"]
    )
    tagged.count().write_jsonl(f"{cluster.folder}-out")

    p.run("hadoop", conf_path=tmp_path / "mrjob.conf", jobconf={"my.mark": "?"}, queue="default", quiet=True)

    assert sorted(cluster.rows(f"{cluster.folder}-out")) == [["x!?default", 8], ["y!?default", 4], ["z!?default", 1]]
    assert cluster.dfs("-ls", f"{cluster.folder}-tmp") == ""


def test_independent_jobs_run_side_by_side_with_added_modules(p, tmp_path):
    (tmp_path / "added.py").write_text("FACTOR = 3\n")
    numbers = p.create(range(5))
    tripled = numbers.map(lambda n: n * importlib.import_module("added").FACTOR).collect()
    doubled = numbers.map(lambda n: n * 2).collect()
    report = p.run("hadoop", optimize=False, py_files=[tmp_path / "added.py"], quiet=True).report
    assert (sorted(tripled.value), sorted(doubled.value)) == ([0, 3, 6, 9, 12], [0, 2, 4, 6, 8])
    assert len(report["rounds"]) == 2
    assert report["seconds"] < sum(entry["seconds"] for entry in report["rounds"])


def test_csv_through_a_broadcast_join_and_a_total_sort_to_parquet(p, cluster, tmp_path):
    orders = [(f"{n:05d}", n * 7919 % 6007, f"s{n % 5}", f"line one\nline {n}") for n in range(6000)]
    with (tmp_path / "orders.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "cents", "shop", "note"), *orders])
    cluster.dfs("-mkdir", "-p", cluster.folder)
    cluster.dfs("-put", tmp_path / "orders.csv", cluster.folder)
    rows = p.read_csv(f"{cluster.folder}/orders.csv", types={"cents": int}).key_by(lambda row: row["shop"])
    towns = p.create([(f"s{n}", f"town {n}") for n in range(4)])
    joined = rows.join(towns, strategy="broadcast").values().map(lambda both: {**both[0], "town": both[1]})
    joined.sort(key=lambda row: row["cents"]).write_parquet(f"{cluster.folder}/sorted")

    p.run("hadoop", reducers=3, split_bytes=120_000, python_bin=BARE_PYTHON, quiet=True)

    cluster.dfs("-get", f"{cluster.folder}/sorted", tmp_path)
    parts = sorted((tmp_path / "sorted").glob("part-*"))
    expected = [
        {"id": id, "cents": cents, "shop": shop, "note": note, "town": f"town {shop[1]}"}
        for id, cents, shop, note in sorted(orders, key=lambda order: order[1])
        if shop != "s4"
    ]
    assert len(parts) == 3
    assert [row for part in parts for row in pyarrow.parquet.read_table(part).to_pylist()] == expected


def test_pagerank_takes_two_jobs_more_than_its_iterations(p, tmp_path):
    importlib.import_module("flumec.samples.pagerank").build(p, output=str(tmp_path / "out"), iterations=2)
    expected = dict(map(json.loads, *expect(p).outputs.values()))
    report = p.run("hadoop", quiet=True).report
    assert dict(rows_of(tmp_path / "out")) == pytest.approx(expected)
    assert len({entry["hadoop"]["application"] for entry in report["rounds"]}) == 4


def test_epochs_with_their_state_on_hdfs(p, cluster, tmp_path):
    (tmp_path / "in").mkdir()
    p.read_epochs(tmp_path / "in").count().write_jsonl(f"{cluster.folder}/counts")
    for number, text in enumerate(["a\nb\n", "b\nc\n"]):
        (tmp_path / "in" / str(number)).write_text(text)
        figures = p.run("hadoop", state=f"{cluster.folder}/state", quiet=True).report["epoch"]
    assert (figures["number"], figures["source_read"], figures["rebuilt"]) == (2, 4, None)
    assert sorted(cluster.rows(f"{cluster.folder}/counts")) == [["a", 1], ["b", 2], ["c", 1]]


def test_requirements_and_an_environment_reach_the_tasks(tmp_path):
    wheel = tmp_path / "needed-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("needed.py", "FACTOR = 3\n")
        archive.writestr("needed-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: needed\nVersion: 1\n")
        archive.writestr("needed-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("needed-1.dist-info/RECORD", "")
    (tmp_path / "needs.txt").write_text(f"--no-index\n{wheel}\n")
    (tmp_path / "python").write_text(f'#!/bin/sh\nPACKED=yes exec {BARE_PYTHON} "$@"\n')
    (tmp_path / "python").chmod(0o755)
    with tarfile.open(tmp_path / "env.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "python", "bin/python")

    p = flumec.Pipeline()
    found = p.create([2]).map(lambda n: (n * importlib.import_module("needed").FACTOR, os.getenv("PACKED"))).collect()
    p.run("hadoop", requirements=tmp_path / "needs.txt", env_archive=tmp_path / "env.tar.gz", quiet=True)
    assert found.value == [(6, "yes")]


def test_an_unchanged_rerun_reuses_the_job(tmp_path):
    (tmp_path / "in").write_text("a b\nb\n")
    for jobs in (1, 0):
        p = flumec.Pipeline()
        p.read_text(tmp_path / "in").flat_map(str.split).count().write_jsonl(tmp_path / "out", "overwrite")
        assert len(p.run("hadoop", reuse=True, quiet=True).report["rounds"]) == jobs
        assert sorted(rows_of(tmp_path / "out")) == [["a", 1], ["b", 2]]


def test_streaming_jobs_effects_and_an_early_stop(p, tmp_path):
    from mrjob.examples.mr_most_used_word import MRMostUsedWord

    (tmp_path / "lines").write_text("the zebra and a yak and the zebra\n" * 50_000)
    (tmp_path / "other").write_text("first\n" + "later\n" * 2_000_000)
    loud = p.read_text(tmp_path / "lines").pipe(["tr", "a-z", "A-Z"])
    loud.for_each(lambda line: flumec.counter("lines").add())
    most_used = loud.run_mrjob(MRMostUsedWord).collect()
    first = p.read_text(tmp_path / "other").take(1)
    result = p.run(runner="hadoop", quiet=True)
    assert (most_used.value, result.counters) == ([(None, "zebra")], {"lines": 50_000})
    assert first.value[0] in ("first", "later")
    read = [each for entry in result.report["rounds"] for each in entry["channels"] if each["kind"] == "input"]
    assert max(each["records"] for each in read) < 1_000_000
    steps = {step["name"].split(" (")[0]: step for step in result.report["rounds"][0]["steps"]}
    assert steps["MRMostUsedWord step 1 mapper"]["seconds"] > 0
    assert steps["tr"]["records"] == pytest.approx(50_000, rel=0.1)
