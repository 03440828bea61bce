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


def parse_order(line: str) -> tuple[int, tuple[str, int]]:
    order, customer, cents, _ = line.split("\t")
    return int(customer), (order, int(cents))


def parse_customer(line: str) -> tuple[int, str]:
    customer, name = line.split("\t")
    return int(customer), name


def show_match(match: tuple[int, tuple[tuple[str, int], str]]) -> str:
    customer, ((order, cents), name) = match
    return f"{order}\t{customer}\t{name}\t{cents}"


def record_key(line: str) -> str:
    return line[:20]
