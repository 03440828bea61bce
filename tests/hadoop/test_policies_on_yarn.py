"""Skew and the built-in policies, judged by Hadoop's own records. `-rP` shows the figures."""

import json
import os
import random
from collections import Counter

import pytest
from history import TASK, Job, node_labels
from reference import check

import flumec


def max_over_mean(loads):
    return max(loads) * len(loads) / sum(loads)


def test_a_zipf_join_is_balanced_although_a_map_is_retried(p, tmp_path):
    def fails_once(row):
        in_a_task = "mapreduce_task_id" in os.environ  # and not in the driver's sample
        if row[1] == "row-59999" and in_a_task and not (tmp_path / "failed").exists():
            (tmp_path / "failed").touch()
            raise OSError("a passing fault")
        return row

    keys = random.Random(1).choices(range(2000), [rank**-1.5 for rank in range(1, 2001)], k=60_000)
    (tmp_path / "left").write_text("".join(f"{key} row-{number:05}\n" for number, key in enumerate(keys)))
    (tmp_path / "right").write_text("".join(f"{key} name-{key}\n" for key in range(2000)))
    left, right = (p.read_text(tmp_path / name).map(lambda line: tuple(line.split())) for name in ("left", "right"))
    left.map(fails_once).join(right, strategy="shuffle").write_jsonl(tmp_path / "out")

    (entry,) = check(p, runner="hadoop", reducers=16).report["rounds"]

    job = Job(entry)
    written = job.counter("REDUCE", TASK, "REDUCE_OUTPUT_RECORDS")
    received = job.counter("REDUCE", "flumec shuffle", "records received")
    hottest = 16 * keys.count(0) / len(keys)
    print(f"max/mean: {max_over_mean(written):.3f} written, {max_over_mean(received):.3f} received, key {hottest:.2f}")
    assert hottest > 5  # the least that hashing could give
    assert len(written) == 16
    assert min(sum(written), sum(received)) >= len(keys)
    assert max(max_over_mean(written), max_over_mean(received)) <= 1.15
    assert [attempt["state"] for attempt in job.attempts("MAP")].count("FAILED") == 1


def labels_used(p, tmp_path, policy):
    """Runs a job, and counts the attempts of each kind on each label."""
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "words").write_text("".join(f"word-{n % 50}\n" for n in range(2000)))
    p.read_text(tmp_path / "in").count().write_jsonl(tmp_path / "out")
    (entry,) = check(p, runner="hadoop", policy=policy, reducers=4, split_bytes=8000).report["rounds"]
    job, labels = Job(entry), node_labels()
    assert sorted(labels.values()) == ["reserved", "transient"]
    used = {
        "master": Counter(labels[attempt["nodeHttpAddress"]] for attempt in job.masters()),
        "map": Counter(labels[a["nodeHttpAddress"]] for a in job.attempts("MAP") if a["state"] == "SUCCEEDED"),
        "reduce": Counter(labels[a["nodeHttpAddress"]] for a in job.attempts("REDUCE") if a["state"] == "SUCCEEDED"),
    }
    print(used)
    return used


def test_transient_keeps_the_master_and_the_reducers_on_reserved_nodes(p, tmp_path):
    """The node holds only three reducers beside the master, so without the label one would go to the other."""
    used = labels_used(p, tmp_path, "transient")
    assert (used["master"], used["reduce"]) == ({"reserved": 1}, {"reserved": 4})


def test_geo_runs_the_whole_job_where_its_input_lies(p, tmp_path):
    sites = {"transient": [], "reserved": [str(tmp_path / "in")]}
    (tmp_path / "sites").write_text(json.dumps({"sites": sites, "mb_per_second": {"transient": {"reserved": 1}}}))
    used = labels_used(p, tmp_path, f"geo:{tmp_path / 'sites'}")
    assert used == {"master": {"reserved": 1}, "map": {"reserved": 2}, "reduce": {"reserved": 4}}


def test_a_label_that_no_node_has_is_refused(p):
    p.create([1]).count().collect()
    with pytest.raises(flumec.UsageError, match="label absent, but the running nodes have only reserved, transient"):
        p.run("hadoop", policy="transient:absent", quiet=True)


def test_large_shuffle_spills_each_record_once():
    def noise(seed):
        return [(seed, random.Random(seed).randbytes(10_000))]

    def spills_per_record(policy):
        p = flumec.Pipeline()
        sizes = p.create(range(20_000)).flat_map(noise).group_by_key().map(lambda group: sum(map(len, group[1])))
        total = sizes.sum()
        job = Job(p.run("hadoop", policy=policy, reducers=2, quiet=True).report["rounds"][0])
        assert total.value == 200_000_000
        spilled, records = (sum(job.counter("MAP", TASK, name)) for name in ("SPILLED_RECORDS", "MAP_OUTPUT_RECORDS"))
        print(f"{policy or 'default'}: {spilled} spilled of {records}")
        return spilled / records

    assert spills_per_record("large-shuffle") == 1  # first, so that no history tells it the size
    assert spills_per_record(()) >= 2
