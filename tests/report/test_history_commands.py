"""history, show, diff, lineage and gc."""

import json
import multiprocessing
import re
from pathlib import Path
from unittest.mock import Mock

import pytest
from past_runs import cli, live_run, query, run, shown
from programs import write

from flumec.history import cleaning
from flumec.runtime.errors import UsageError
from flumec.storage.storage import Storage

PROGRAM = """
    import flumec

    def seen(word):
        flumec.counter("words").add()
        return word

    def build(p, input: str = "words", output: str = "out", by: int = 1, mode: str = "overwrite"):
        counts = p.read_text(input).map(seen).count()
        counts.values().count().map(lambda pair: str(pair[1] // by)).write_text(output, mode)
"""


@pytest.fixture(autouse=True)
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "words", "a\na\nb\n")
    return write(tmp_path / "program.py", PROGRAM)


def fail(*flags):
    return run("program.py", "-p", "by=0", *flags, status=1)


def kept():
    return list(Path().glob("flumec-*"))


def test_history_lists_true_statuses_and_branches_of_versions(program):
    assert "no run" in cli("history")
    original, ids = program.read_text(), []
    for edit in ("", "# one\n", "", "# two\n"):
        program.write_text(original + edit)
        ids.append(run("program.py"))
    with live_run("other"):
        assert re.search("other .* running", cli("history"))
    assert re.search("other .* killed", cli("history", "-n", 1))
    first, one, _, two = (shown(each)["version"] for each in ids)
    listed = cli("history", "program.py")
    assert "other" not in listed
    assert listed.splitlines()[-3:] == [
        f"{first}  2 runs, last {ids[2]}",
        f"├─ {one}  1 run, last {ids[1]}",
        f"└─ {two}  1 run, last {ids[3]}",
    ]
    assert "no run of" in cli("history", "absent.py", status=2)


def test_show_builds_a_failed_run_from_what_it_committed():
    failed, whole = shown(fail()), shown(run("program.py"))
    assert (failed["status"], failed["uncommitted"]) == ("failed", ["round_2"])
    assert failed["report"]["counters"] == whole["report"]["counters"] == {"words": 3}
    assert failed["report"]["totals"]["shuffled"] == whole["report"]["rounds"][0]["shuffled"] > 0
    text = cli("show", failed["run"])
    assert ("ZeroDivisionError" in text, "by=0" in text, "wrote out" in text) == (True, True, False)
    assert "after push_filters" in cli("show", "last", "--after", "push-filters")
    assert len(json.loads(cli("show", "last", "--after", "fuse_mscr", "--json"))[0]["rounds"]) == 2
    assert "remove_dead" in cli("show", "last", "--after", "nothing", status=2)


def test_diff_names_only_what_changed(program):
    run("program.py")  # later runs plan by its measured sizes
    first = run("program.py")
    program.write_text("# Every line moves.\n" + program.read_text())
    assert "The same: parameters, options, packages, inputs, plan, counters" in cli("diff", first, run("program.py"))
    program.write_text(program.read_text().replace(".values()", ".values().distinct()"))
    write(Path("words"), "a\nb\nc\nd\n")
    text = cli("diff", first, run("program.py", "-p", "by=2"))
    for expected in ("+    counts.values().distinct()", "by: (none) → 2", "words: 6 B of", "+Round 3", "words: 3 → 4"):
        assert expected in text
    assert re.search(r"jobs +2 +3 +\+50.0%", text)


def test_lineage_follows_the_files_that_were_read_and_not_their_path():
    source = run("program.py", "-p", "output=middle")
    reader = run("program.py", "-p", "input=middle")
    later = run("program.py", "-p", "output=middle")
    text = cli("lineage", next(Path("out").glob("part-*")))
    assert re.findall(r"written by ([\w-]+)|from (\w+)", text) == [
        (reader, ""),
        ("", "middle"),
        (source, ""),
        ("", "words"),
    ]
    assert re.search(f"written by {later}.*other runs that wrote here: {source}", cli("lineage", "middle"), re.S)
    next(Path("middle").glob("part-*")).write_text("edited\n")
    assert "1 changed or gone since" in cli("lineage", "middle")
    run("program.py", "-p", "input=middle")
    assert "1 changed after a run wrote there" in cli("lineage", "out")
    assert "no recorded run" in cli("lineage", "words", status=2)


def test_lineage_tells_appended_files_apart():
    first = run("program.py", "-p", "mode=append")
    (old,) = Path("out").glob("part-*")
    second = run("program.py", "-p", "mode=append")
    assert re.findall(r"1 file written by ([\w-]+)", cli("lineage", "out")) == [second, first]
    assert re.findall(r"written by ([\w-]+)", cli("lineage", old)) == [first]


def test_gc_frees_folders_and_then_records():
    failed = fail()
    cli("gc", "--older-than", 1, "--records")
    assert "would free" in cli("gc", "--dry-run", "--records")
    assert shown(failed)["work"] == [str(each.absolute()) for each in kept()] != []
    cli("gc")
    assert (kept(), shown(failed)["work"]) == ([], [])
    recent = run("program.py", "--resume")
    assert len(shown(recent)["report"]["rounds"]) == 2
    query("UPDATE runs SET started = 0 WHERE id = ?", failed)
    query("UPDATE facts SET json = '1' WHERE run = ? AND name = 'ended'", failed)
    blobs = query("SELECT count(*) FROM blobs")
    assert "dropped 1 record" in cli("gc", "--older-than", 1, "--records")
    assert query("SELECT count(*) FROM blobs") < blobs
    cli("replay", recent, "-q")  # the blobs that both runs used are still there
    cli("gc", "--records")
    assert not any(query(f"SELECT 1 FROM {table}") for table in ("runs", "facts", "events", "blobs", "versions"))


@pytest.mark.parametrize("need", ["own", "resumes", "reuse"])
def test_gc_spares_what_a_live_run_needs(need, tmp_path):
    facts = {
        "own": lambda: {"work": [str(write(tmp_path / "flumec-live" / "file", "").parent)]},
        "resumes": lambda: {"resumes": [fail()]},
        "reuse": lambda: {"options": shown(run("program.py", "--reuse"))["options"]},
    }[need]()
    with live_run("live", **facts):
        assert "dropped 0 records" in cli("gc", "--records")
        assert kept()
    cli("gc")
    assert not kept()


def test_gc_spares_a_run_that_is_resumed_while_it_decides(monkeypatch):
    failed, true_status = fail(), cleaning.true_status
    with live_run("bystander"), live_run("late", resumes=[failed]):
        query("UPDATE runs SET status = 'unborn' WHERE id = 'late'")

        def starting(name, stored):
            query("UPDATE runs SET status = 'running' WHERE id = 'late'")
            return true_status(name, stored)

        monkeypatch.setattr(cleaning, "true_status", starting)
        assert "the live run late" in cli("gc")
    assert len(shown(run("program.py", "--resume"))["report"]["reused"]) == 1


def test_gc_keeps_the_record_of_a_folder_that_it_cannot_reach(monkeypatch, tmp_path):
    def unavailable(options):
        raise UsageError(f"no {options.runner} cluster")

    monkeypatch.setattr(cleaning, "make_runner", unavailable)
    local = write(tmp_path / "flumec-old" / "file", "").parent
    with live_run("old", options={"runner": "docker"}, work=[str(local), "hdfs:///tmp/flumec-old"]):
        pass
    assert "cannot free hdfs:///tmp/flumec-old: no docker cluster" in cli("gc", "--records", status=1)
    assert (kept(), shown("old")["work"]) == ([], ["hdfs:///tmp/flumec-old"])
    hdfs = Mock(**{"stat.return_value": None})
    monkeypatch.setattr(cleaning, "make_runner", lambda options: Mock(storage=Storage(hadoop=lambda: hdfs)))
    assert "dropped 1 record" in cli("gc", "--records")
    hdfs.delete.assert_called_once_with("hdfs:///tmp/flumec-old")


def test_concurrent_runs_share_one_new_history():
    forking = multiprocessing.get_context("fork")
    together = forking.Barrier(4)

    def drive(number):
        together.wait(60)
        assert "warning" not in cli("run", "program.py", "--cores", 1, "--no-sample", "-p", f"output=out{number}")

    drivers = [forking.Process(target=drive, args=(number,)) for number in range(4)]
    for driver in drivers:
        driver.start()
    assert [driver.join() or driver.exitcode for driver in drivers] == [0] * 4
    runs = [shown(name) for (name,) in query("SELECT id FROM runs")]
    assert sorted((each["parameters"]["output"], each["status"]) for each in runs) == [
        (f"out{n}", "succeeded") for n in range(4)
    ]
    assert query("SELECT count(*) FROM events WHERE kind = 'committed' GROUP BY run") == [(2,)] * 4
    assert query("SELECT count(*), parent FROM versions") == [(1, None)]
