"""Real bytes of three samples under every cut strategy, with no hints: `python benchmarks/strategies.py`.

Every run starts with no history, except "io, again", which follows "io". It fails unless the first estimate of the
default is within 2x of the bytes written, the second within 15%, and sessions writes at most a twentieth of naive's.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from data import prepare

import flumec
from flumec.units import show_bytes, table

SAMPLES = ("sessions", "tfidf", "etl")
RUNS = ("naive", "crunch", "writes", "io", "io, again")


def _run(sample: str, data: Path, cut: str, runner: str) -> tuple[dict[str, Any], str]:
    with tempfile.TemporaryDirectory() as out:
        p, source = flumec.Pipeline(), data / "documents" if sample == "tfidf" else data
        importlib.import_module(f"flumec.samples.{sample}").build(p, input=str(source), output=f"{out}/out")
        report = p.run(runner, cut=cut, quiet=True).report
        lines = sorted(line for part in Path(out).rglob("part-*") for line in part.read_bytes().splitlines())
    return report, hashlib.sha256(b"\n".join(lines)).hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--runner", default="local")
    parser.add_argument("--data", type=Path, default=Path(__file__).parent / "work", help="where inputs are kept")
    arguments = parser.parse_args()
    rows, misses = [["sample", "cut", "rounds", "written", "estimated", "read", "3 x written + read"]], []
    for sample in SAMPLES:
        data, written, error, answers = prepare(arguments.data, sample, 1), {}, {}, set()
        with tempfile.TemporaryDirectory() as homes:
            for run in RUNS:
                cut = run.partition(",")[0]
                os.environ["FLUMEC_HOME"] = f"{homes}/{cut}"
                report, answer = _run(sample, data, cut, arguments.runner)
                written[run], read = report["totals"]["intermediate_written"], report["totals"]["read"]
                estimate = report["estimate"]["intermediate_written"]
                error[run] = max(estimate / written[run], written[run] / estimate)
                answers.add(answer)
                sizes = map(show_bytes, (written[run], estimate, read, 3 * written[run] + read))
                rows.append([sample, run, str(len(report["rounds"])), *sizes])
        checks = {
            "the answers differ": len(answers) > 1,
            "the sampled estimate is off by over 2x": error["io"] > 2,
            "the second estimate is off by over 15%": error["io, again"] > 1.15,
            "over a twentieth of naive's bytes": sample == "sessions" and written["io"] > written["naive"] / 20,
        }
        misses += (f"{sample}: {problem}" for problem, failed in checks.items() if failed)
    print(table(rows, left=2), *misses, sep="\n")
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
