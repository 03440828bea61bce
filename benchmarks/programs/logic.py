"""The user code that every system runs."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise

ITERATIONS = 5
SESSION_GAP = 1800


def count_sessions(times: Iterable[int]) -> int:
    return 1 + sum(after - before > SESSION_GAP for before, after in pairwise(sorted(times)))


def parse_edge(line: str) -> tuple[int, int]:
    source, target = line.split()
    return int(source), int(target)


def damp(total: float) -> float:
    return 0.15 + 0.85 * total
