"""Start-up time, and memory on data far larger than the budget: `python benchmarks/limits.py [CASE ...]`.

The memory cases need 15 GB of disk.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import measure

from flumec.options import Options
from flumec.samples import wordcount
from flumec.units import show_bytes, table

LINE_BYTES, LINES_AT_ONCE = 200, 50_000
PROGRAM = """
import json, sys, flumec
p = flumec.Pipeline()
lines = p.read_text(sys.argv[1])
answer = {}
p.run(quiet=True)
open(sys.argv[2], "w").write(json.dumps(answer.value))
"""
CASES = {
    "keys": (5e9, "lines.count().filter(lambda pair: pair[1] == 1).length()"),
    "values": (2e9, "lines.key_by(len).group_by_key().map(lambda group: sum(1 for _ in group[1])).sum()"),
}
"""The bytes of distinct lines, and a way to count them."""


def _median_seconds(command: list[object], cwd: str | None = None) -> float:
    times = []
    for _ in range(11):
        started = time.perf_counter()
        subprocess.run(list(map(str, command)), input=b"one line\n", capture_output=True, check=True, cwd=cwd)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def startup() -> list[list[str]]:
    """A task is timed from the start of Python to its exit, on one line of input."""
    flumec = [sys.executable, "-m", "flumec"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*flumec, "compile", wordcount.__file__, "-o", folder], check=True, capture_output=True)
        task = _median_seconds([sys.executable, "round_1.py", "--mapper"], folder)
    times = ("flumec --help", _median_seconds([*flumec, "--help"])), ("a map task", task)
    return [[name, f"{took:.2f} s"] for name, took in times]


def memory(case: str) -> list[list[str]]:
    size, expression = CASES[case]
    count, budget = int(size) // LINE_BYTES, Options.memory_mb << 20
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/lines", "w") as file:
            for start in range(0, count, LINES_AT_ONCE):
                noise = os.urandom(45 * LINES_AT_ONCE).hex("\n", 45).split()
                file.writelines(f"{number:09d}{text:-<190}\n" for number, text in enumerate(noise, start))
        command = [sys.executable, "-c", PROGRAM.format(expression), "lines", "answer"]
        usage = measure(command, {"FLUMEC_HOME": folder}, folder)
        if json.loads(Path(folder, "answer").read_bytes()) != count:
            sys.exit(f"wrong answer on {case}")
    name, peak = f"{show_bytes(size)} of {case}, in {usage.seconds:.0f} s", usage.largest_process
    return [[name, f"{show_bytes(peak)} of {show_bytes(budget)}"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["startup", *CASES])
    rows = [row for case in parser.parse_args().cases for row in (startup() if case == "startup" else memory(case))]
    print(table([["case", "measured"], *rows]))


if __name__ == "__main__":
    main()
