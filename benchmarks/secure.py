"""Times flumec on a Kerberized cluster: `tests/secure/run.sh .venv/bin/python benchmarks/secure.py`.

It exits with 1 if a target is missed. Times of jobs are of the whole process, and medians of alternating runs.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import flumec
from flumec.driver.commit.transaction import Transaction
from flumec.options import Options
from flumec.runners.hadoop.runner import HadoopRunner
from flumec.storage.base import FileSystem

HOME = "hdfs:///user/etl/benchmark"
PARTS = 2000
PROGRAM = """
def build(p, input, output):
    p.read_text(input).flat_map(str.split).count().write_jsonl(output)
"""


def _seconds(*command: str) -> float:
    started = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return time.monotonic() - started


def small_round(runner: HadoopRunner, scratch: Path, repeats: int) -> float:
    """Return the time of a word count over that of a Streaming job that runs `cat` and `wc`."""
    (program := scratch / "words.py").write_text(PROGRAM)
    runner.client.file_system.write(f"{HOME}/small", b"a few words\n" * 100)
    ours, stock = [], []
    for n in range(repeats):
        paths = ["-p", f"input={HOME}/small", "-p", f"output={HOME}/ours-{n}"]
        ours.append(_seconds(sys.executable, "-m", "flumec", "run", str(program), "-r", "hadoop", *paths))
        job = ["-input", f"{HOME}/small", "-output", f"{HOME}/stock-{n}", "-mapper", "cat", "-reducer", "wc"]
        stock.append(_seconds(*runner.client.streaming, *job))
    print(f"a small round: {statistics.median(ours):.1f} s, and a stock job: {statistics.median(stock):.1f} s")
    return statistics.median(ours) / statistics.median(stock)


def time_commit(system: FileSystem) -> None:
    """Time the commit of a real job's Parquet output, which also reads the footer of every part."""
    real, taken = Transaction.commit, []

    def timed(*arguments: object, **keywords: object) -> None:
        started = time.monotonic()
        real(*arguments, **keywords)
        taken.append(time.monotonic() - started)

    Transaction.commit = timed
    p = flumec.Pipeline()
    rows = p.create(range(PARTS)).map(lambda n: {"key": n, "value": n})
    rows.write_parquet(f"{HOME}/parts", partition_by=["key"])
    p.run("hadoop", quiet=True)
    Transaction.commit = real
    if len(system.walk(f"{HOME}/parts")) != PARTS + 1:
        sys.exit("the job did not write one part for each key")
    print(f"committing {PARTS:,} parts, each in a folder of its own: {taken[0]:.1f} s")


def many_files(system: FileSystem, scratch: Path, count: int) -> None:
    (scratch / "line").write_text("a b\n")
    system.upload([(f"{scratch}/line", f"{HOME}/many/{n // 240}/{n // 10}/{n}") for n in range(count)])
    p = flumec.Pipeline()
    p.read_text(f"{HOME}/many").flat_map(str.split).count().write_jsonl(scratch / "counts")
    report = p.run("hadoop", quiet=True).report
    lines = (line for part in scratch.glob("counts/part-*") for line in part.read_text().splitlines())
    if dict(map(json.loads, lines)) != {"a": count, "b": count}:
        sys.exit("the count of the many files is wrong")
    print(f"{count:,} files, ten to a folder: {report['rounds'][0]['mappers']} mappers, {report['seconds']:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--files", type=int, default=0, help="also count the words of so many small files")
    arguments, runner = parser.parse_args(), HadoopRunner(Options(runner="hadoop"))
    system = runner.client.file_system
    system.delete(HOME)
    with tempfile.TemporaryDirectory() as scratch:
        ratio = small_round(runner, Path(scratch), arguments.repeats)
        print(f"ratio {ratio:.2f}")
        time_commit(system)
        if arguments.files:
            many_files(system, Path(scratch), arguments.files)


if __name__ == "__main__":
    main()
