"""--resume, with the cluster alive and gone."""

import multiprocessing
import signal

import pytest

import flumec

RIGHT = [b"[1,1]", b"[2,1]", b"[3,1]"]


def run(emr, **options):
    p = flumec.Pipeline()
    p.create("abacab").count().values().count().write_jsonl(f"{emr.bucket}/out")
    return p.run(**emr.options, temp_dir=emr.root, **options).report


def names(cluster):
    return [step.name.split()[-1] for step in cluster.steps]


def output(emr):
    return sorted(line.replace(b" ", b"") for line in emr.lines("out"))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_killed_drivers_cluster_and_step_are_taken_over(emr):
    theirs = emr.existing_cluster()
    emr.configure(extra_cluster_params={"Name": theirs.name})
    emr.before_step = lambda cluster, step: not step.name.endswith("round_2")
    driver = multiprocessing.get_context("fork").Process(target=run, args=[emr])
    driver.start()
    try:
        emr.wait_until(lambda: len(emr.clusters[-1].steps) == 2 or not driver.is_alive())
    finally:
        driver.kill()
        driver.join()
    assert driver.exitcode == -signal.SIGKILL
    cluster = emr.clusters[-1]

    def go_on(handle):
        """Once the step has been found unfinished."""
        emr.before_step = lambda cluster, step: True
        emr.offer_again(cluster.steps[1])
        return handle()

    emr.replies["ListSteps"].append(go_on)
    report = run(emr, resume=True)

    assert output(emr) == RIGHT
    assert [entry["emr"]["step"] for entry in report["rounds"]] == [cluster.steps[1].id]
    assert names(cluster) == ["round_1", "round_2", "list_1"]
    assert (len(emr.clusters), emr.running) == (2, [theirs.id])
    assert not emr.sizes("tmp/flumec-")


def fail_jobs(*allowed):
    def before_step(cluster, step):
        if "round" in step.name and not step.name.endswith(allowed):
            step.state = "FAILED"
        return step.state != "FAILED"

    return before_step


def test_an_existing_cluster_keeps_the_committed_rounds_until_a_success(emr, capsys):
    cluster = emr.existing_cluster()
    emr.before_step = fail_jobs("round_1")
    with pytest.raises(flumec.RunError, match="in round 2"):
        run(emr, cluster_id=cluster.id)
    assert "kept for --resume" in capsys.readouterr().err

    (kept,) = emr.root.glob("hdfs/tmp/*/round_1")
    aside = kept.rename(emr.root / "aside")
    with pytest.raises(flumec.RunError, match="in round 1"):
        run(emr, cluster_id=cluster.id, resume=True)
    aside.rename(kept)

    emr.before_step = fail_jobs("round_2")
    run(emr, cluster_id=cluster.id, resume=True)
    assert output(emr) == RIGHT
    emr.wait_until(lambda: cluster.steps[-1].state == "COMPLETED")
    assert names(cluster)[-3:] == ["list_1", "round_2", "cleanup"]
    assert not [*emr.sizes("tmp/"), *emr.root.glob("hdfs/tmp/*"), *emr.root.glob("tmp/flumec-*")]


def test_rounds_that_went_with_the_cluster_are_not_promised_and_run_again(emr, capsys):
    emr.before_step = fail_jobs("round_1")
    with pytest.raises(flumec.RunError, match="in round 2"):
        run(emr)
    assert "--resume" not in capsys.readouterr().err
    assert not emr.sizes("tmp/flumec-")
    with pytest.raises(flumec.RunError, match=r"in round 1, the step \S+ on \S+ is FAILED"):
        run(emr, resume=True)
    assert names(emr.clusters[1]) == ["round_1-again"]
    assert not emr.running
