"""The report's time and records for each step, and what else it says of a run."""

import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from programs import elements, write

import flumec


def steps_of(result):
    return {step["name"].split(" (")[0]: step for entry in result.report["rounds"] for step in entry["steps"]}


def test_the_slow_step_among_fused_ones_is_marked(p, tmp_path):
    def slow(n):
        time.sleep(0.002)
        return n

    numbers = p.read_text(write(tmp_path / "numbers", "".join(f"{n}\n" for n in range(600)))).map(int, name="parse")
    numbers.filter(lambda n: n % 2, name="odd").map(slow).map(abs).count(name="tally").values().write_jsonl(
        tmp_path / "out"
    )
    result = p.run(quiet=True, cores=1, sample=False)
    steps = steps_of(result)
    assert [steps[name]["records"] for name in ("parse", "odd", "slow", "abs", "tally")] == [600, 600, 300, 300, 300]
    assert steps["values"]["records"] == 300
    assert steps["slow"]["seconds"] > 0.5
    (marked,) = (line for line in str(result).splitlines() if line.endswith("<- slowest"))
    assert "slow (" in marked


def test_steps_on_columns_have_their_records(p, tmp_path):
    pq.write_table(pa.table({"n": range(5000)}), tmp_path / "rows.parquet")
    rows = p.read_parquet(tmp_path / "rows.parquet").map(lambda row: row["n"] * 3, name="triple")
    rows.filter(lambda n: n % 2, name="odd").map(lambda n: n % 7, name="day").count().collect()
    steps = steps_of(p.run(quiet=True))
    assert (steps["triple"]["records"], steps["day"]["records"]) == (5000, 2500)


def test_a_loops_values_are_not_shown_as_output(p, tmp_path):
    def again(numbers):
        return numbers.map(lambda n, total: n + total, side=[numbers.sum()])

    flumec.iterate(p.create(range(50)), again, max_iters=3).write_jsonl(tmp_path / "out")
    result = p.run(quiet=True)
    stored = sum(part.stat().st_size for part in (tmp_path / "out").glob("part-*"))
    assert result.report["value_written"] > 0
    assert result.report["totals"]["output_written"] - result.report["value_written"] == stored
    (total,) = (line for line in str(result).splitlines() if line.startswith("total"))
    assert f" {stored} B " in total


def test_a_plan_gives_the_cost_of_the_joins_passed_over(p):
    p.create([(n, n) for n in range(500)]).join(p.create([(1, "a")])).collect()
    assert "Passed over: broadcast" in " ".join(p.plan().render().split())


def test_an_error_keeps_the_characters_of_writing(p):
    text = "می\u200cشود\u3000x"
    with pytest.raises(flumec.RunError) as failure:
        elements(p.create([text + "\x1b\\u200c"]).map(float))
    assert f"record: '{text}\\x1b\\\\u200c'" in str(failure.value)
