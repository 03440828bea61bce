"""TPC-H in plain Python functions, beside DuckDB and Spark SQL: `python benchmarks/tpch.py [QUERY ...]`.

It checks every answer against DuckDB's, and prints the ratios. Spark needs Java.
"""

from __future__ import annotations

import argparse
import compileall
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from compare import HERE, PROGRAMS, Ratio, install_peers, median, print_ratios
from measure import Usage, measure
from programs.tpch_sql import SQL, TABLES

import flumec
from flumec.options import Options
from flumec.units import show_bytes, table

LAMBDAS = ("q1", "q3", "q6", "q12", "q14", "q18")
HASHED, LARGE = "q1_hashed", "flumec at 10x"
_REPEATS, _QUICK_SECONDS = 5, 8
Results = dict[str, dict[str, Usage]]


def prepare(root: Path, peers: Path, scale: int) -> Path:
    folder, unfinished = root / f"tpch-{scale}", root / f".tpch-{scale}"
    if not folder.exists():
        flags = ["--scale-factor", str(scale), "--tables", ",".join(TABLES), "--output-dir", str(unfinished)]
        subprocess.run([str(peers.with_name("tpchgen-cli")), "parquet", *flags], check=True)
        unfinished.rename(folder)
    return folder


def run_once(engine: str, query: str, data: Path, peers: Path) -> tuple[Usage, list[Any]]:
    python = peers if engine in ("duckdb", "spark") else sys.executable
    with tempfile.TemporaryDirectory() as scratch:
        env = {"FLUMEC_HOME": f"{scratch}/home", "TMPDIR": scratch, "SPARK_LOCAL_DIRS": scratch}
        env |= {"PYSPARK_PYTHON": str(peers), "SPARK_LOCAL_IP": "127.0.0.1"}
        answer = Path(scratch, "answer")
        usage = measure([python, PROGRAMS / "tpch_engines.py", engine, query, data, answer], env, scratch)
        return usage, pickle.loads(answer.read_bytes())


def race(query: str, engines: list[str], data: Path, peers: Path, repeats: int) -> dict[str, Usage]:
    """Quick engines take turns several times, and the median counts. The first engine gives the right answer."""
    runs: dict[str, list[Usage]] = {engine: [] for engine in engines}
    reference = None
    for engine in engines * repeats:
        if runs[engine] and runs[engine][0].seconds > _QUICK_SECONDS:
            continue
        usage, answer = run_once(engine, query, data, peers)
        reference = reference or answer
        if not answer or answer != reference:
            raise SystemExit(f"{engine} gave a wrong answer on {query}")
        runs[engine].append(usage)
        print(query, engine, f"{usage.seconds:.2f} s", file=sys.stderr, flush=True)
    return {engine: median(usages) for engine, usages in runs.items()}


def ratios(results: Results) -> Iterator[Ratio]:
    def total(queries: list[str], engine: str) -> float:
        return sum(results[query][engine].seconds for query in queries)

    translated = [query for query in results if query != HASHED]
    lambdas = [query for query in translated if query in LAMBDAS]
    for name, queries in ("lambdas", lambdas), ("all", translated):
        if queries:
            yield name, "flumec / DuckDB", total(queries, "flumec") / total(queries, "duckdb")
    for query, usages in results.items():
        ours = usages["flumec"].seconds
        if "spark" in usages:
            yield query, "Spark SQL / flumec", usages["spark"].seconds / ours
        if "untranslated" in usages:
            yield query, "--no-vectorize / flumec", usages["untranslated"].seconds / ours
        if LARGE in usages:
            yield query, "at 10x / at 1x", usages[LARGE].seconds / ours
            budget = Options().memory_mb * 2**20
            yield query, "largest process at 10x / budget", usages[LARGE].largest_process / budget


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", nargs="*", default=list(SQL), help=", ".join(SQL))
    parser.add_argument("--data", type=Path, default=HERE / "work", help="where inputs and peers are kept")
    parser.add_argument("--large", action="store_true", help="also run flumec at scale 10, which takes 3.5 GB of disk")
    parser.add_argument("--duckdb-only", action="store_true", help="leave out Spark and --no-vectorize, which are slow")
    arguments = parser.parse_args()
    if unknown := set(arguments.queries) - set(SQL):
        parser.error(f"there is no query {min(unknown)}")
    # pip compiled the peers when it installed them, and an editable flumec should start no slower.
    compileall.compile_dir(Path(flumec.__file__).parent, quiet=1)
    root = arguments.data.absolute()
    peers, results = install_peers(root / "peers"), {}
    for query in arguments.queries:
        slow = [] if arguments.duckdb_only else ["untranslated" if query == HASHED else "spark"]
        results[query] = race(query, ["duckdb", "flumec", *slow], prepare(root, peers, 1), peers, _REPEATS)
        if arguments.large and query != HASHED:
            results[query][LARGE] = race(query, ["duckdb", "flumec"], prepare(root, peers, 10), peers, 1)["flumec"]
    rows = [
        [query, engine, f"{usage.seconds:.2f} s", show_bytes(usage.peak_bytes), show_bytes(usage.largest_process)]
        for query, usages in results.items()
        for engine, usage in usages.items()
    ]
    print(table([["query", "engine", "time", "peak memory", "largest process"], *rows], left=2), end="\n\n")
    print_ratios(ratios(results))


if __name__ == "__main__":
    main()
