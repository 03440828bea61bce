"""`run_mrjob` and `pipe` keep what Hadoop Streaming promises a job."""

import json
import sys
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import SPREAD, elements, write

import flumec
from flumec.runtime.mrjob_compat import import_mrjob
from flumec.runtime.streaming_jobs.protocols import compact_write

MRJob, MRStep, protocol = import_mrjob("job").MRJob, import_mrjob("step").MRStep, import_mrjob("protocol")
LINES = [f"{word} {word[::-1]} w{n % 7}" for n, word in enumerate(["ab", "cd", "é", "ab"] * 50)]


class Lengths(MRJob):
    INTERNAL_PROTOCOL = protocol.PickleProtocol

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--least", type=int, default=0)

    def mapper(self, _, line):
        for word in line.split():
            self.increment_counter("words", "seen")
            if len(word) >= self.options.least:
                yield len(word), {word}

    def combiner(self, length, sets):
        yield length, set().union(*sets)

    def reducer_init(self):
        self.mark = "!"

    def reducer(self, length, sets):
        yield length, (self.mark, *sorted(set().union(*sets)))


class InOrder(MRJob):
    JOBCONF = {"mapreduce.job.reduces": 1, "own.setting": "x"}  # noqa: RUF012

    def mapper(self, _, line):
        yield line.split()[0], import_mrjob("compat").jobconf_from_env("own.setting")

    def reducer_init(self):
        self.seen = []

    def reducer(self, key, values):
        self.seen.append(key + next(values))

    def reducer_final(self):
        yield "keys", self.seen


class Alike(MRJob):
    def mapper(self, _, line):
        for value in (1, 1.0, True, (1,), 10**30, float("inf")):
            yield "k", value

    def combiner(self, key, values):
        yield from ((key, value) for value in values)


def test_options_counters_and_protocols(p):
    found = p.create(LINES).run_mrjob(Lengths, ["--least", "2"]).collect()
    result = p.run(quiet=True, **SPREAD)
    assert found.value == [(2, ["!", "ab", "ba", "cd", "dc", *(f"w{n}" for n in range(7))])]
    assert result.counters == {"words/seen": 600}


def test_one_reducer_sees_all_keys_in_order(p):
    assert elements(p.create(LINES).run_mrjob(InOrder), **SPREAD) == [("keys", ["éx", "abx", "cdx"])]


def test_values_that_are_equal_in_python_stay_apart(p):
    got = elements(p.create(["a", "b"]).run_mrjob(Alike).values().map(repr))
    assert sorted(got) == sorted(2 * ["1", "1.0", "True", "[1]", repr(10**30), "inf"])


def test_the_job_is_fused_with_the_steps_around_it(p):
    kept = p.create(LINES).map(str.upper).run_mrjob(Lengths).filter(lambda pair: pair[0] == 1).collect()
    assert len(p.run(quiet=True).report["rounds"]) == 1
    assert kept.value == [(1, ["!", "É"])]


def test_a_combiner_runs_whenever_its_lines_fill_the_memory(p):
    class Count(MRJob):
        def mapper(self, _, line):
            yield from ((f"{line}-{n}", 1) for n in range(100))

        def combiner_init(self):
            self.increment_counter("combiner", "runs")

        def reducer(self, key, counts):
            yield key, sum(counts)

        combiner = reducer

    totals = p.create([str(n % 600) for n in range(1200)]).run_mrjob(Count).values().count().collect()
    assert p.run(quiet=True, cores=1, memory_mb=32).counters["combiner/runs"] > 1
    assert totals.value == [(2, 60_000)]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [((dict,), "subclass of MRJob"), ((Lengths, "--least 2"), "takes a list"), ((Lengths, ["--most"]), "--most")],
)
def test_a_wrong_call_is_refused(p, arguments, problem):
    with pytest.raises(flumec.UsageError, match=problem):
        p.create(LINES).run_mrjob(*arguments)


def test_a_command_gets_and_gives_more_than_a_pipe_holds(p):
    lines = [f"line {n} é; $(exit 1)" for n in range(30_000)]
    assert sorted(elements(p.create(lines).pipe(["tr", "a-z", "A-Z"]), cores=2)) == sorted(
        f"LINE {n} é; $(EXIT 1)" for n in range(30_000)
    )


def test_arguments_reach_the_command_with_no_shell(p):
    assert elements(p.create(["x"]).pipe(["echo", "$HOME; *"])) == ["$HOME; *"]


def test_a_script_travels_with_its_files_and_counts(p, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = f"""
        #!{sys.executable}
        import sys
        for line in sys.stdin:
            print(line.strip() + open("suffix").read())
            print("reporter:counter:lines,read,1", file=sys.stderr)
    """
    write(tmp_path / "bin/tag", script).chmod(0o755)
    write(tmp_path / "data/suffix", "-x")
    tagged = p.create(["a", "b"]).pipe(["bin/tag"], files=["data/suffix"]).collect()
    assert p.run(quiet=True).counters == {"lines/read": 2}
    assert sorted(tagged.value) == ["a-x", "b-x"]


def test_a_command_may_stop_reading(p):
    assert elements(p.create(["a" * 100] * 20_000).pipe(["head", "-1"])) == ["a" * 100]


@pytest.mark.parametrize(
    ("command", "records", "problem"),
    [
        (["sh", "-c", "echo no table >&2; exit 3"], ["a"], "exited with status 3\nno table"),
        (["no-such-command"], ["a"], "no-such-command"),
        (["cat"], [1], "it takes lines"),
    ],
)
def test_a_command_that_fails_says_why(p, command, records, problem):
    with pytest.raises(flumec.RunError, match=problem):
        elements(p.create(records).pipe(command))


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner),
        max_leaves=3,
    )
)
@settings(max_examples=500, derandomize=True, deadline=None)
def test_the_quick_protocol_writes_what_json_would(value):
    line = compact_write(protocol.StandardJSONProtocol().write)("k", value)
    assert line == b'"k"\t' + json.dumps(value, separators=(",", ":")).encode()


def test_a_key_whose_lines_outgrow_the_memory_is_sorted_on_disk(p):
    class Ascending(MRJob):
        SORT_VALUES = True

        def mapper(self, _, line):
            yield from (("key", f"{n * 7919 % 1000:03}-{line:>200}") for n in range(1000))

        def reducer(self, key, values):
            yield key, sum(a < b for a, b in pairwise(values))

    assert elements(p.create(map(str, range(100))).run_mrjob(Ascending), memory_mb=32) == [("key", 99_999)]
