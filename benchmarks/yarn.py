"""flumec beside hand-written mrjob jobs on one YARN cluster: `python benchmarks/yarn.py`.

Point the environment at a cluster first, as with `eval "$(flumec cluster env)"`. Inputs and outputs are on HDFS, and
times are of the whole process. Stock mrjob needs Python 3.11 or older.

Two cases have no mrjob in them. `fused` holds word count against a Streaming job tuned by hand. `small-rounds` holds
the PageRank sample under `--local-below 64MB` against a program of two jobs on the same graph.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data import INPUTS, prepare

from flumec.options import Options
from flumec.runners.hadoop.runner import HadoopRunner
from flumec.units import show_bytes, table

PROGRAMS = Path(__file__).parent / "programs"
CASES = {"tiny": ("wordcount", 0.001), "wordcount": ("wordcount", 10), "weblog": ("weblog", 8)}
SMALL_ROUNDS, FUSED = "small-rounds", "fused"
SAMPLES = Path(__file__).parents[1] / "samples"


@dataclass
class Measured:
    seconds: float
    shuffled: int
    answer: dict[str, dict[Any, Any]]


def _timed(*command: object) -> tuple[float, subprocess.CompletedProcess[str]]:
    started = time.monotonic()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return time.monotonic() - started, done


def _dfs(*arguments: object) -> str:
    return _timed("hdfs", "dfs", *arguments)[1].stdout


def _flumec(workload: str, data: str, out: str) -> Measured:
    with tempfile.TemporaryDirectory() as scratch:
        parameters = ("-p", f"workload={workload}", "-p", f"data={data}", "-p", f"out={out}")
        command = (sys.executable, "-m", "flumec", "run", PROGRAMS / "on_flumec.py", "-r", "hadoop")
        seconds, _ = _timed(*command, *parameters, "--report", f"{scratch}/report.json")
        report = json.loads(Path(scratch, "report.json").read_bytes())
    counters = (entry["hadoop"]["counters"]["Map-Reduce Framework"] for entry in report["rounds"])
    answer = {
        path.rpartition("/")[2]: dict(map(json.loads, _dfs("-cat", f"{path}/part-*").splitlines()))
        for path in report["outputs"]
    }
    return Measured(seconds, sum(each["Map output materialized bytes"] for each in counters), answer)


def _mrjob(workload: str, data: str, out: str, reducers: int) -> Measured:
    flags = ("-r", "hadoop", "--no-conf", "--python-bin", sys.executable, "-D", f"mapreduce.job.reduces={reducers}")
    inputs = (f"{data}/{name}" for name in INPUTS[workload])
    seconds, done = _timed(
        sys.executable, PROGRAMS / "mrjob_jobs.py", "--workload", workload, *flags, "-o", out, *inputs
    )
    answer: dict[str, dict[Any, Any]] = defaultdict(dict)
    for line in _dfs("-cat", f"{out}/part-*").splitlines():
        (name, key), value = map(json.loads, line.split("\t"))
        answer[name][key] = value
    return Measured(seconds, sum(map(int, re.findall(r"Map output materialized bytes=(\d+)", done.stderr))), answer)


def _fused_by_hand(data: str, out: str) -> Measured:
    client, script = HadoopRunner(Options(runner="hadoop")).client, PROGRAMS / "fused_by_hand.py"
    seconds, _ = _timed(
        *("hadoop", "jar", client.streaming_jar, "-files", script, "-D", "mapreduce.job.reduces=1"),
        *("-mapper", f"{sys.executable} {script.name} map", "-reducer", f"{sys.executable} {script.name} reduce"),
        *("-input", f"{data}/text", "-output", out),
    )
    lines = _dfs("-cat", f"{out}/part-*").splitlines()
    return Measured(seconds, 0, {"counts": dict(map(json.loads, line.split("\t")) for line in lines)})


def _beside_fused(data: Path) -> bool:
    """Print the times of three runs in turns, and return whether the answers are equal."""
    folder = f"hdfs:///tmp/flumec-benchmark-{uuid.uuid4().hex}"
    _dfs("-mkdir", "-p", folder)
    try:
        _dfs("-put", prepare(data, *CASES["wordcount"]) / "text", folder)
        runs = [
            (_flumec("wordcount", folder, f"{folder}/flumec-{n}"), _fused_by_hand(folder, f"{folder}/fused-{n}"))
            for n in range(3)
        ]
    finally:
        _dfs("-rm", "-r", "-skipTrash", folder)
    rows = [[f"{a.seconds:.1f} s", f"{b.seconds:.1f} s", f"{a.seconds / b.seconds:.2f}"] for a, b in runs]
    print(table([["flumec", "fused by hand", "ratio"], *rows]))
    return all(ours.answer == theirs.answer for ours, theirs in runs)


def _small_rounds() -> bool:
    """Print the times, and return whether the sample's ranks are right."""
    folder, run = f"hdfs:///tmp/flumec-benchmark-{uuid.uuid4().hex}", (sys.executable, "-m", "flumec", "run")
    on_yarn = ("-r", "hadoop", "-p", f"input={folder}/graph")
    _dfs("-mkdir", "-p", folder)
    try:
        _dfs("-put", SAMPLES / "data" / "graph", folder)
        jobs, _ = _timed(*run, PROGRAMS / "two_jobs.py", *on_yarn, "-p", f"output={folder}/degrees")
        flags = ("-p", f"output={folder}/ranks", "--local-below", "64MB")
        sample, _ = _timed(*run, SAMPLES / "pagerank.py", *on_yarn, *flags)
        ranks = sorted(_dfs("-cat", f"{folder}/ranks/part-*").splitlines())
    finally:
        _dfs("-rm", "-r", "-skipTrash", folder)
    with tempfile.TemporaryDirectory() as scratch:
        _timed(*run, SAMPLES / "pagerank.py", "-p", f"output={scratch}/ranks")
        parts = Path(scratch, "ranks").glob("part-*")
        is_right = ranks == sorted(line for part in parts for line in part.read_text().splitlines())
    figures = f"{jobs:.1f} s", f"{sample:.1f} s", f"{sample / jobs:.2f}", "equal" if is_right else "DIFFERENT"
    print(table([["case", "two jobs", "PageRank, --local-below 64MB", "ratio", "answers"], [SMALL_ROUNDS, *figures]]))
    return is_right


def _beside_mrjob(cases: list[str], data: Path) -> bool:
    """Print the table, and return whether all the answers are equal."""
    rows = [["case", "input", "mrjob", "flumec", "ratio", "mrjob shuffled", "flumec shuffled", "ratio", "answers"]]
    for case in cases:
        workload, scale = CASES[case]
        local, folder = prepare(data, workload, scale), f"hdfs:///tmp/flumec-benchmark-{uuid.uuid4().hex}"
        _dfs("-mkdir", "-p", folder)
        try:
            _dfs("-put", *(local / name for name in INPUTS[workload]), folder)
            ours = _flumec(workload, folder, f"{folder}/flumec")
            theirs = _mrjob(workload, folder, f"{folder}/mrjob", reducers=1 if case == "tiny" else 2)
        finally:
            _dfs("-rm", "-r", "-skipTrash", folder)
        size = sum(part.stat().st_size for name in INPUTS[workload] for part in (local / name).iterdir())
        times = f"{theirs.seconds:.0f} s", f"{ours.seconds:.0f} s", f"{ours.seconds / theirs.seconds:.2f}"
        moved = show_bytes(theirs.shuffled), show_bytes(ours.shuffled), f"{ours.shuffled / theirs.shuffled:.2f}"
        rows.append([case, show_bytes(size), *times, *moved, "equal" if ours.answer == theirs.answer else "DIFFERENT"])
        print(*rows[-1], sep="  ", file=sys.stderr)
    print(table(rows))
    return all(row[-1] != "DIFFERENT" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    every = [*CASES, FUSED, SMALL_ROUNDS]
    parser.add_argument("cases", nargs="*", default=every, help=", ".join(every))
    parser.add_argument("--data", type=Path, default=Path(__file__).parent / "work", help="where inputs are kept")
    arguments = parser.parse_args()
    passed = []
    if cases := [case for case in arguments.cases if case in CASES]:
        passed.append(_beside_mrjob(cases, arguments.data))
    if FUSED in arguments.cases:
        passed.append(_beside_fused(arguments.data))
    if SMALL_ROUNDS in arguments.cases:
        passed.append(_small_rounds())
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
