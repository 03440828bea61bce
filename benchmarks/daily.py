"""What writing a program costs: `python benchmarks/daily.py [CASE ...]`. Stock mrjob needs Python 3.11 or older."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from data import prepare
from measure import measure

from flumec.units import table

HERE = Path(__file__).absolute().parent
JOBS = {"word-count": ("mr_word_freq_count", "MRWordFreqCount"), "next-word": ("mr_next_word_stats", "MRNextWordStats")}
WRAPPED = """
import sys, flumec
from mrjob.examples.{0} import {1}
p = flumec.Pipeline()
p.read_text(sys.argv[1]).run_mrjob({1}).write_jsonl("out")
p.run(quiet=True)
"""
SHOW = """
import sys, flumec
flumec.Pipeline().read_jsonl(sys.argv[1]).filter(lambda hit: hit["bytes"] > 100).map(lambda hit: hit["url"]).show(5)
"""
CLOCKED = """
import contextlib, os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from flumec.runtime import meters, timing
if sys.argv.pop(1) == "off":
    timing.StepClock.switch = lambda self, section: None
    timing.StepClock.sampling = contextlib.nullcontext
    timing.StepClock.within = lambda self, section: contextlib.nullcontext()
    meters.Meters.counted = lambda self, name, function: function
import flumec, on_flumec
p = flumec.Pipeline()
on_flumec.build(p, "weblog", sys.argv[1], "out")
p.run(quiet=True, vectorize=False)
print(sum(os.times()[:4]))
"""


def _run(*arguments: object) -> tuple[float, list[bytes]]:
    """Return the seconds that Python takes, and the lines that it leaves in `out`."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"FLUMEC_HOME": folder, "TMPDIR": folder, "PYTHONPATH": str(HERE / "programs")}
        seconds = measure([sys.executable, *arguments], env, folder).seconds
        return seconds, [line for part in Path(folder).glob("out/part-*") for line in part.read_bytes().splitlines()]


def under_mrjob(case: str, root: Path) -> list[str]:
    text, cores = prepare(root, "wordcount", 0.2) / "text", len(os.sched_getaffinity(0))
    flags = "-r", "local", "--no-conf", "--num-cores", cores, "-o", "out"
    theirs, wanted = _run("-m", f"mrjob.examples.{JOBS[case][0]}", *flags, text)
    ours, got = _run("-c", WRAPPED.format(*JOBS[case]), text)
    if not got or sorted(map(json.loads, got)) != sorted([*map(json.loads, line.split(b"\t"))] for line in wanted):
        sys.exit(f"run_mrjob gave a wrong answer on {case}")
    return [f"{case}: mrjob / run_mrjob", f"{theirs:.1f} s / {ours:.1f} s = {theirs / ours:.2f}"]


def show(root: Path) -> list[str]:
    lines = b"".join(part.read_bytes() for part in (prepare(root, "weblog", 1) / "hits").iterdir())
    with tempfile.NamedTemporaryFile(dir=root) as file:
        while file.tell() < 1e9:
            file.write(lines)
        os.fsync(file.fileno())
        seconds = statistics.median(_run("-c", SHOW, file.name)[0] for _ in range(5))
    return ["show(5) on 1 GB, whole process", f"{seconds:.2f} s"]


def step_times(root: Path) -> list[str]:
    """Python steps cost the most to time. Two runs share one core, so that the machine's noise hits both alike."""
    data, ratios = prepare(root, "weblog", 1), []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            runs = [_start_clocked(state, data, Path(folder, state)) for state in ("on", "off")]
            timed, untimed = (float(run.communicate()[0]) for run in runs)
        ratios.append(timed / untimed)
    return ["the web log's processor time, with / without timing its steps", f"{statistics.median(ratios):.3f}"]


def _start_clocked(state: str, data: Path, folder: Path) -> subprocess.Popen[bytes]:
    folder.mkdir()
    env = {**os.environ, "FLUMEC_HOME": str(folder), "PYTHONPATH": str(HERE / "programs")}
    return subprocess.Popen([sys.executable, "-c", CLOCKED, state, data], cwd=folder, env=env, stdout=subprocess.PIPE)


def main() -> None:
    others = {"show": show, "step-times": step_times}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*JOBS, *others])
    parser.add_argument("--data", type=Path, default=HERE / "work", help="where inputs are kept")
    arguments = parser.parse_args()
    root = arguments.data.absolute()
    print(table([under_mrjob(case, root) if case in JOBS else others[case](root) for case in arguments.cases]))


if __name__ == "__main__":
    main()
