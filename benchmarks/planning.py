"""Times the planner on large and tiny programs, under every cut strategy.

    python benchmarks/planning.py

Figures are CPU time for the whole of `Pipeline.plan`, with hints and without sampling. A * marks a search that stopped
at its budget. Exits with 1 if a figure is over its limit.
"""

from __future__ import annotations

import argparse
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import flumec
from flumec.planner.cut import STRATEGIES

Table = flumec.PCollection[Any]
SCALES = [0.05, 0.3, 0.5, 0.9, 1, 1, 1.5, 4]


def shifted(by: int) -> Callable[[tuple[int, int]], tuple[int, int]]:
    """A new function each time, so that the planner cannot merge two steps."""
    return lambda pair: (pair[0] + by, pair[1])


def source(p: flumec.Pipeline) -> Table:
    return p.create([(key, 1) for key in range(100)])


def network(p: flumec.Pipeline, lookback: int, unions: float, constrained: bool = False) -> list[Table]:
    """1,000 operators, of which 100 are groupings. Each takes one of the last `lookback` results, or a union of two."""
    rng = random.Random(0)
    tables = [source(p) for _ in range(10)]
    unused = dict(enumerate(tables))
    for step in range(1000):
        recent = range(len(tables))[-lookback:]
        fresh = [index for index in recent if index in unused]
        picks = [rng.choice(fresh if rng.random() < 0.7 else recent)] + [rng.choice(recent)] * (rng.random() < unions)
        table = tables[picks[0]].union(tables[picks[1]]) if len(picks) > 1 else tables[picks[0]]
        if step % 10 == 9 and constrained and step % 100 == 9:
            table = table.map(lambda pair, count: pair, side=[tables[rng.choice(recent)].length()], scale=1)
        elif step % 10 == 9:
            table = table.combine_per_key(max, scale=rng.choice([0.1, 0.5, 1]))
        else:
            once = constrained and rng.random() < 0.05
            table = table.map(shifted(step), scale=rng.choice(SCALES), deterministic=not once)
        for pick in picks:
            unused.pop(pick, None)
        unused[len(tables)] = table
        tables.append(table)
    return list(unused.values())


def entwined(p: flumec.Pipeline) -> list[Table]:
    rng = random.Random(0)
    level = [source(p).combine_per_key(max, scale=1)]
    for depth in range(40):
        merged = level[0].union(*level[1:])
        level = [merged.map(shifted(2 * depth + side), scale=rng.choice([0.05, 0.2, 0.5, 2])) for side in range(2)]
    return [level[0].union(level[1]).combine_per_key(max, scale=1)]


def chain(p: flumec.Pipeline) -> list[Table]:
    table = source(p)
    for step in range(10_000):
        table = table.combine_per_key(max, scale=1) if step % 2500 == 1250 else table.map(shifted(step), scale=1)
    return [table]


def union(p: flumec.Pipeline) -> list[Table]:
    table = source(p)
    return [table.union(*(table.map(shifted(step), scale=1) for step in range(10_000))).combine_per_key(max)]


def tiny(p: flumec.Pipeline) -> list[Table]:
    return [source(p).map(shifted(1), scale=2).combine_per_key(max).map(shifted(2), scale=0.5).combine_per_key(min)]


class Case(NamedTuple):
    name: str
    build: Callable[[flumec.Pipeline], list[Table]]
    limit: float = inf
    compiles: bool = False
    repeats: int = 1


CASES = [
    Case("4 operators, 2 groupings", tiny, repeats=20),
    Case("1,000 operators, 100 groupings, deep", partial(network, lookback=8, unions=0.15), 2),
    Case("1,000 operators, 100 groupings, wide", partial(network, lookback=100, unions=0.15), 2),
    Case("the same, with a union before half the steps", partial(network, lookback=100, unions=0.5), 2),
    Case("wide, with side inputs and run-once steps", partial(network, lookback=100, unions=0.15, constrained=True), 2),
    Case("entwined, 40 levels, planned and compiled", entwined, 1, compiles=True),
    Case("a chain of 10,000 operators", chain),
    Case("a union of 10,000 operators", union),
]


def measure(case: Case, strategy: str, folder: Path) -> tuple[float, bool]:
    """The least CPU seconds, and whether the search finished."""
    p = flumec.Pipeline()
    for number, table in enumerate(case.build(p)):
        table.write_jsonl(folder / f"output-{number}")
    least = inf
    for _ in range(case.repeats):
        start = time.process_time()
        plan = p.plan(cut=strategy, sample=False)
        if case.compiles:
            p.compile(folder / strategy, cut=strategy, sample=False)
        least = min(least, time.process_time() - start)
    return least, plan._plan.layout.exact


def main() -> int:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    print(f"| Program | {' | '.join(STRATEGIES)} |\n|---|{'--:|' * len(STRATEGIES)}")
    slow = False
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FLUMEC_HOME"] = folder
        for case in CASES:
            cells = []
            for strategy in STRATEGIES:
                seconds, exact = measure(case, strategy, Path(folder))
                slow |= seconds > case.limit
                cells.append(
                    (f"{seconds:.2f} s" if seconds >= 0.01 else f"{1000 * seconds:.1f} ms") + "*" * (not exact)
                )
            print(f"| {case.name} | {' | '.join(cells)} |", flush=True)
    return int(slow)


if __name__ == "__main__":
    sys.exit(main())
