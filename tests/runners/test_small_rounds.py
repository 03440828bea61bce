"""`--local-below`, with a stand-in for the cluster. tests/hadoop and tests/emr have the real runners."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from programs import write
from reference import check, rows_of
from stand_in_cluster import Calls, StandInCluster

import flumec
from flumec.driver import commands
from flumec.driver.context import RunState
from flumec.driver.suggestion import suggest_local_below
from flumec.history import reading
from flumec.history.entries import RoundEntry, TaskEntry
from flumec.options import Options
from flumec.report.pages import run_page
from flumec.runners import RUNNERS, make_runner
from flumec.runners.base import Runner
from flumec.runners.mixed import MixedRunner
from flumec.runners.placing import RoundDemand

MIXED = {"runner": "hadoop", "local_below": "20kB", "sample": False, "quiet": True, "cores": 1, "vectorize": False}


@pytest.fixture(autouse=True)
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MRJOB_CONF", str(write(tmp_path / "mrjob.conf", '{"runners": {"hadoop": {}}}')))
    monkeypatch.setitem(RUNNERS, "hadoop", "stand_in_cluster:StandInCluster")
    monkeypatch.setattr(StandInCluster, "calls", Calls(tmp_path / "hdfs"), raising=False)
    return StandInCluster.calls


def places(report):
    return [entry["place"]["on"] for entry in report["rounds"]]


def swell_and_shrink(p, last=lambda pair: pair):
    """Of its three rounds, only the second has much to read."""
    seeds = p.create("abacab").count()
    noise = seeds.flat_map(lambda pair: [(n % 7, (pair[1], hash((n, pair[1], 0.1)))) for n in range(3000)])
    sums = noise.group_by_key().map(lambda pair: (len(list(pair[1])) % 2, pair[0]))
    return sums.group_by_key().map_values(sorted).map(last)


@pytest.mark.parametrize(
    ("size", "limit"),
    [("64MB", 64_000_000), ("1.5 kb", 1500), ("2GiB", 2 << 30), ("64m", 64_000_000), ("70", 70), (7, 7), (1e6, 10**6)],
)
def test_sizes(size, limit):
    assert Options(runner="hadoop", local_below=size).driver_limit == limit


@pytest.mark.parametrize("size", ["", "MB", "64 megs", "-1", -1, True, float("nan"), "1,000", ["1"]])
def test_a_bad_size_is_refused(p, size):
    with pytest.raises(flumec.UsageError, match="--local-below must be a number of bytes or a size such as"):
        p.plan(local_below=size)


def test_it_is_off_by_default_and_means_nothing_locally(p):
    assert type(make_runner(Options(runner="hadoop"))) is StandInCluster
    p.create("ab").count().write_jsonl("out")
    assert "place" not in p.plan(local_below="1GB").rounds[0]
    assert "place" not in p.plan(runner="hadoop").rounds[0]
    assert "place" not in p.run(local_below="1GB", quiet=True).report["rounds"][0]


def test_the_mixed_runner_answers_for_every_method():
    """One that it only inherited would never reach the cluster's runner."""
    inherited = {name for name in vars(Runner) if not name.startswith("_")} - set(vars(MixedRunner))
    assert inherited == {"parallel_jobs", "load_ahead", "release"}  # only a local run warms up


def test_rounds_mix_by_their_real_sizes(p, cluster):
    swell_and_shrink(p).write_jsonl("out")
    plan = p.plan(**MIXED)
    assert [job["place"]["on"] for job in plan.rounds] == ["driver"] * 3  # by default ratios
    for format in ("text", "html", "svg", "dot"):
        assert "Round 2 on the driver" in plan.render(format)

    result = check(p, **MIXED)

    assert places(result.report) == ["driver", "cluster", "driver"]
    assert [entry["reducers"] for entry in result.report["rounds"]] == [2, 2, 2]
    assert [job.name for job in cluster.jobs] == ["round_2"]
    assert cluster.discarded
    assert re.search(r"round +ran on .*\n1 +driver .*\n2 +cluster .*\n3 +driver .*\ntotal ", str(result))
    with reading.opened() as store:
        page = run_page(reading.find_run(store, "last"))
    assert [page.count(f'"ran-on">{on}<') for on in ("driver", "cluster")] == [2, 1]


def test_side_inputs_count(p):
    Path("table").write_text("".join(f"{os.urandom(20).hex()}\n" for _ in range(300)))
    table = p.read_text("table").map(lambda line: line + line[::-1]).collect()
    p.create([1, 2]).map(lambda n, table: n + len(table), side=[table]).write_jsonl("out")
    expected = p.plan(**MIXED).rounds[1]
    assert expected["place"]["size"] > expected["estimate"]["read"] + 10_000

    report = check(p, **MIXED).report

    assert places(report) == ["driver", "cluster"]
    assert report["rounds"][1]["read"] < 1000 < 20_000 < report["rounds"][1]["place"]["size"]


def test_an_output_and_a_cache_have_parts_from_both_places(p, cluster):
    Path("large").write_text("".join(f"{n}\n" for n in range(6000)))
    counts = p.read_text("large").map(len).count()
    both = counts.union(counts.map(lambda pair: (pair[1] % 2, 1)).combine_per_key(flumec.SUM)).cache()
    both.write_jsonl("out")
    both.write_jsonl("hdfs:///out")
    expected = [[0, 4], [1, 10], [2, 90], [3, 900], [4, 5000]]

    assert places(p.run(**MIXED).report) == ["cluster", "driver"]

    assert sorted(rows_of("out")) == sorted(rows_of(cluster.root / "out")) == expected
    again = both.collect()
    assert places(p.run(**MIXED).report) == ["driver"]
    assert sorted(map(list, again.value)) == expected


def test_a_loop_moves_to_the_driver_as_it_shrinks_and_hashes_alike(p):
    def halve(table):
        return table.map(lambda pair: (pair[0] // 4, pair[1])).combine_per_key(max)

    start = p.create([(n, hash((n, 0.1))) for n in range(12_000)])
    size = flumec.iterate(start, halve, max_iters=4).map(lambda _: hash("a")).collect()

    ran = places(p.run(**MIXED).report)

    assert ran == sorted(ran)
    assert (ran[0], ran[-2]) == ("cluster", "driver")
    on_nodes = subprocess.check_output([sys.executable, "-c", "print(hash('a'))"], env={"PYTHONHASHSEED": "0"})
    assert size.value == [int(on_nodes)] * 47


def test_the_driver_imports_modules_afresh_as_a_node_does(p, tmp_path, monkeypatch):
    write(tmp_path / "small_rounds_config.py", "RATE = 1\ndef rate(_):\n    return RATE\n")
    monkeypatch.syspath_prepend(tmp_path)
    import small_rounds_config

    small_rounds_config.RATE = 3
    rates = p.create([0]).map(small_rounds_config.rate).collect()
    assert places(p.run(**MIXED).report) == ["driver"]
    assert rates.value == [1]


def test_epochs_keep_their_state_on_the_cluster(p):
    Path("in").mkdir()
    p.read_epochs("in").count().write_jsonl("out")
    for name, lines, place in (("1", 15_000, "cluster"), ("2", 5, "driver")):
        Path("in", name).write_text("a\n" * lines)
        assert places(p.run(**MIXED, state="hdfs:///state").report) == [place]
    assert rows_of("out") == [["a", 15_005]]


@pytest.mark.parametrize("local_below", ["20kB", None])
def test_a_run_resumes_with_or_without_the_flag(cluster, local_below):
    def run(**options):
        p = flumec.Pipeline()
        swell_and_shrink(p, lambda pair: Path("mended").stat() and pair).write_jsonl("out")
        return p.run(**MIXED | options, replan=False).report

    with pytest.raises(flumec.RunError, match=r"in round 3.*FileNotFoundError"):
        run()
    Path("mended").touch()
    report = run(resume=True, local_below=local_below)

    assert [each["round"] for each in report["reused"]] == [1, 2]
    assert not cluster.rejoined  # the cluster never had round 3
    assert [job.name for job in cluster.jobs] == ["round_2"] + ["round_3"] * (not local_below)
    assert sorted(key for _, keys in rows_of("out") for key in keys) == list(range(7))


def test_a_cluster_is_not_asked_to_free_the_files_of_a_resumed_driver_round(cluster):
    def run(**options):
        p = flumec.Pipeline()
        counts = p.create("abacab").count().values().count()
        counts.map(lambda pair: Path("mended").stat() and pair).write_jsonl("out")
        return p.run(**MIXED | options).report

    with pytest.raises(flumec.RunError, match="in round 2"):
        run()
    Path("mended").touch()
    assert len(run(resume=True, local_below=None)["reused"]) == 1
    assert not cluster.discarded


def test_a_small_job_that_the_cluster_already_has_is_rejoined(p, monkeypatch):
    def lose_contact(self, job, observer):
        raise flumec.RunError("no answer")

    finish = StandInCluster.run
    monkeypatch.setattr(StandInCluster, "run", lose_contact)
    monkeypatch.setattr(StandInCluster, "rejoin", lambda self, run_id, name, *job: finish(self, *job))
    p.create("aba").count().write_jsonl("out")
    with pytest.raises(flumec.RunError, match="no answer"):
        p.run(**MIXED | {"local_below": None})

    (entry,) = check(p, **MIXED, resume=True).report["rounds"]

    assert (entry["place"]["on"], entry["place"]["reason"]) == ("cluster", "an earlier run had submitted it there")


def test_reuse_and_compiled_folders(p, cluster):
    p.create("abacab").count().write_jsonl("out")
    p.compile("compiled", runner="hadoop")
    options = Options(**MIXED, reuse=True, overwrite=True)
    assert places(commands.run_compiled(Path("compiled"), options).report) == ["driver"]
    assert len(commands.run_compiled(Path("compiled"), options).report["reused"]) == 1
    assert sorted(rows_of("out")) == [["a", 3], ["b", 2], ["c", 1]]
    assert not cluster.jobs


def test_independent_rounds_take_turns_at_the_workers(p):
    for name in "abc":
        p.create(name * 3 + "z").count().write_jsonl(name)
    assert set(places(check(p, **MIXED, optimize=False).report)) == {"driver"}


def test_ctrl_c_ends_a_round_on_the_driver(p):
    def hang(_):
        Path("draft").write_text(str(os.getpid()))
        Path("draft").rename("worker")
        time.sleep(600)

    def interrupt():
        while not Path("worker").exists():
            time.sleep(0.02)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)  # which a run takes as Ctrl-C

    p.create([1]).map(hang).write_jsonl("out")
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        p.run(**MIXED)
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("worker").read_text()), 0)


@pytest.mark.parametrize(
    ("options", "conf", "reason"),
    [
        ({"env_archive": "env.zip"}, {}, "--env-archive"),
        ({"requirements": "needs.txt"}, {}, "--requirements"),
        ({"python_bin": "/opt/python"}, {}, "the tasks' Python is /opt/python"),
        ({}, {"python_bin": "python3"}, "the tasks' Python is python3"),
        ({"python_bin": sys.executable}, {}, None),
        ({"py_files": ["lib/helper.py"]}, {}, "lib/helper.py of --py-files"),
        ({"py_files": [__file__]}, {}, None),
        ({}, {"cmdenv": {"FLUMEC_TEST_MODE": "other"}}, "cmdenv gives FLUMEC_TEST_MODE"),
        ({}, {"cmdenv": {"FLUMEC_TEST_MODE": "same"}}, None),
        ({}, {"setup": ["export A=1"]}, "setup in mrjob.conf"),
        ({"policy": "transient"}, {}, "the label reserved"),
        ({"policy": "large-shuffle"}, {}, None),
        ({"jobconf": {"mapreduce.job.node-label-expression": "gpu"}}, {}, "the label gpu"),
        ({}, {"jobconf": {"mapreduce.map.env": "A=1"}}, "mapreduce.map.env"),
    ],
)
def test_what_only_the_nodes_have_keeps_a_round_there(p, monkeypatch, options, conf, reason):
    monkeypatch.setenv("FLUMEC_TEST_MODE", "same")
    Path("mrjob.conf").write_text(json.dumps({"runners": {"hadoop": conf}}))
    p.create("ab").count().write_jsonl("out")
    plan = p.plan(**MIXED, **options)
    place = plan.to_dict()["rounds"][0]["place"]
    assert place["on"] == ("cluster" if reason else "driver")
    assert reason in place["reason"] if reason else place["reason"] is None
    assert ("The cluster keeps the small round 1, as" in plan.render()) == bool(reason)


def test_a_module_that_only_the_nodes_have_keeps_a_round_there(p):
    def use(n):
        if n < 0:
            import only_on_nodes  # noqa: F401
        return n

    p.create([1]).map(use).write_jsonl("out")
    assert p.plan(**MIXED).rounds[0]["place"]["on"] == "cluster"
    said = "The cluster keeps the small round 1, as the program imports only_on_nodes, which the driver lacks."
    assert str(p.run(**MIXED)).endswith(said)


def job(started, seconds, *, size=1000, work=1, properties=None):
    tasks = [TaskEntry("map", "", "", started, started + work, 1)]
    entry = RoundEntry(1, "round_1", seconds, 1, 0, size, 0, 0, 0, 0, {}, [], started, tasks)
    return entry, RoundDemand(size, properties or {}, ())


@pytest.mark.parametrize(
    ("jobs", "seconds", "said"),
    [
        ([job(0, 16), job(16, 16)], 35, "2 jobs were small enough for the driver: --local-below 64MB might save"),
        ([job(0, 16), job(0, 16)], 20, "might save about 15 of this run's 20 seconds"),
        ([job(0, 5)], 6, None),
        ([job(0, 100, work=90)], 100, None),
        ([job(0, 16), job(16, 600, size=10**9)], 620, None),
        ([job(0, 16), job(0, 20, size=10**9)], 20, None),
        ([job(0, 16, properties={"map_label": "gpu"})], 20, None),
    ],
)
def test_the_flag_is_suggested_where_it_would_gain_much(jobs, seconds, said):
    suggestion = suggest_local_below(RunState(demands=jobs), Options(runner="hadoop"), seconds)
    assert said in suggestion if said else suggestion is None


@pytest.mark.parametrize(("local_below", "is_suggested"), [(None, True), (0, False)])
def test_the_suggestion_ends_the_report(p, monkeypatch, local_below, is_suggested):
    monkeypatch.setattr("flumec.driver.suggestion._LEAST_SECONDS", -1000)
    monkeypatch.setattr("flumec.driver.suggestion._LEAST_SHARE", -1000)
    p.create("ab").count().write_jsonl("out")
    result = p.run(**MIXED | {"local_below": local_below})
    assert ("suggestion" in result.report) == ("--local-below 64MB" in str(result).splitlines()[-1]) == is_suggested
