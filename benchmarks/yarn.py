"""flumec beside hand-written mrjob jobs on one YARN cluster: `python benchmarks/yarn.py`.

Point the environment at a cluster first, as with `eval "$(flumec cluster env)"`. Inputs and outputs are on HDFS, and
times are of the whole process. Stock mrjob needs Python 3.11 or older.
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

from flumec.units import show_bytes, table

PROGRAMS = Path(__file__).parent / "programs"
CASES = {"tiny": ("wordcount", 0.001), "wordcount": ("wordcount", 10), "weblog": ("weblog", 8)}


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--data", type=Path, default=Path(__file__).parent / "work", help="where inputs are kept")
    arguments = parser.parse_args()
    rows = [["case", "input", "mrjob", "flumec", "ratio", "mrjob shuffled", "flumec shuffled", "ratio", "answers"]]
    for case in arguments.cases:
        workload, scale = CASES[case]
        local, folder = prepare(arguments.data, workload, scale), f"hdfs:///tmp/flumec-benchmark-{uuid.uuid4().hex}"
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
    sys.exit(any(row[-1] == "DIFFERENT" for row in rows))


if __name__ == "__main__":
    main()
