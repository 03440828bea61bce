import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from reference import rows_of

import flumec


def test_a_task_that_fails_once_changes_neither_output_nor_counters(p, tmp_path):
    class Flaky(flumec.DoFn):
        def process(self, element):
            flumec.counter("seen").add()
            yield element

        def finish(self):
            # Not by the attempt's number: YARN may kill the first attempt, and a second master counts from 1000.
            failed = tmp_path / os.environ["mapreduce_task_id"]
            if not failed.exists():
                failed.touch()
                raise OSError("a passing fault")

    numbers = p.create(range(30_000)).parallel_do(Flaky())
    numbers.write_jsonl(tmp_path / "all")
    numbers.map(lambda n: n % 3).count().parallel_do(Flaky()).write_jsonl(tmp_path / "counts")
    result = p.run("hadoop", quiet=True)

    assert sorted(rows_of(tmp_path / "all")) == list(range(30_000))
    assert sorted(rows_of(tmp_path / "counts")) == [[0, 10_000], [1, 10_000], [2, 10_000]]
    assert result.counters == {"seen": 30_003}
    counters = result.report["rounds"][0]["hadoop"]["counters"]["Job Counters"]
    assert (counters["Failed map tasks"], counters["Failed reduce tasks"]) == (1, 1)
    attempts = [(each["kind"], each["state"]) for each in result.report["rounds"][0]["hadoop"]["attempts"]]
    assert attempts[-4:] == [("map", "FAILED"), ("map", "SUCCEEDED"), ("reduce", "FAILED"), ("reduce", "SUCCEEDED")]


def test_a_failure_shows_the_step_the_record_and_the_traceback(p, tmp_path):
    def invert(number):
        return 1 / number

    p.create([2, 1, 0]).map(invert).count().write_jsonl(tmp_path / "out")
    with pytest.raises(flumec.RunError) as failure:
        p.run("hadoop", reducers=2, quiet=True)
    for part in ("invert (test_failures.py:", "record: 0", "return 1 / number", "ZeroDivisionError"):
        assert part in str(failure.value)
    assert not (tmp_path / "out").exists()


def test_another_python_on_the_nodes_is_reported_with_the_fix(p, tmp_path):
    ours = "{}.{}".format(*sys.version_info)
    installed = [*Path.home().glob(".pyenv/versions/3.*/bin/python3.*[0-9]"), *Path("/usr/bin").glob("python3.*[0-9]")]
    other = next((path for path in installed if path.name != f"python{ours}" and shutil.which(path)), None)
    if not other:
        pytest.skip("only one version of Python is installed")
    p.create([1]).write_jsonl(tmp_path / "out")
    with pytest.raises(flumec.RunError, match=rf"Python {ours}, .*Python {other.name[6:]} .*--python-bin") as failure:
        p.run("hadoop", python_bin=str(other), quiet=True)
    assert str(failure.value).count("--python-bin") == 1


def test_ctrl_c_kills_the_application(cluster, tmp_path):
    program = tmp_path / "slow.py"
    program.write_text(
        f"import time\ndef build(p):\n    p.create([600]).map(time.sleep).write_text('{tmp_path}/out')\n"
    )
    with cluster.start_flumec("run", program, "-r", "hadoop") as driver:
        application = next(found.group() for line in driver.stderr if (found := re.search(r"application_\w+", line)))
        driver.send_signal(signal.SIGINT)
        driver.communicate(timeout=60)
    assert driver.returncode == 130
    assert "Final-State : KILLED" in cluster.command("yarn", "application", "-status", application)


def test_a_resource_manager_that_is_down_is_reported(p, tmp_path):
    p.create([1]).write_jsonl(tmp_path / "out")
    with pytest.raises(flumec.RunError, match=r"does not answer at .*:1\. Check that it is up"):
        p.run("hadoop", jobconf={"yarn.resourcemanager.address": "localhost:1"}, quiet=True)
