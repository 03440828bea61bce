"""The workloads as a careful mrjob user writes them: combiners, tagged keys and the fewest steps.

Each output line is `[table, key]`, a tab, and the value.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from logic import ITERATIONS, count_sessions, damp, parse_edge
from mrjob.job import MRJob
from mrjob.step import MRStep
from parsing import parse_json

Pairs = Iterator[tuple[Any, Any]]


class Workloads(MRJob):
    FILES = ("logic.py", "parsing.py")

    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--workload")

    def steps(self) -> list[MRStep]:
        add = {"combiner": self.add, "reducer": self.add}
        if self.options.workload == "wordcount":
            return [MRStep(mapper=self.split_words, **add)]
        if self.options.workload == "weblog":
            return [MRStep(mapper=self.tag_rows, combiner=self.add_unless_user, reducer=self.join_users), MRStep(**add)]
        middle = [MRStep(reducer=self.next_rank) for _ in range(ITERATIONS - 1)]
        return [MRStep(mapper=self.read_edge, reducer=self.first_rank), *middle, MRStep(reducer=self.last_rank)]

    def add(self, key: Any, values: Iterable[int]) -> Pairs:
        yield key, sum(values)

    def split_words(self, _: None, line: str) -> Pairs:
        for word in line.split():
            yield ("counts", word), 1

    def tag_rows(self, _: None, line: str) -> Pairs:
        row = parse_json(line)
        yield ("user", row["user"]), row["ts"] if "ts" in row else row["country"]
        if "ts" in row:
            yield ("url_bytes", row["url"]), row["bytes"]
            yield ("hourly", row["ts"] // 3600), 1

    def add_unless_user(self, key: Any, values: Iterable[Any]) -> Pairs:
        if key[0] == "user":
            for value in values:
                yield key, value
        else:
            yield key, sum(values)

    def join_users(self, key: Any, values: Iterable[Any]) -> Pairs:
        if key[0] != "user":
            yield key, sum(values)
            return
        times, countries = [], []
        for value in values:
            (countries if isinstance(value, str) else times).append(value)
        for country in countries if times else ():
            yield ("sessions", country), count_sessions(times)

    def read_edge(self, _: None, line: str) -> Pairs:
        yield parse_edge(line)

    def first_rank(self, node: int, targets: Iterable[int]) -> Pairs:
        return _share_out(node, list(targets), 1.0)

    def next_rank(self, node: int, values: Iterable[Any]) -> Pairs:
        return _share_out(node, *_targets_and_rank(values))

    def last_rank(self, node: int, values: Iterable[Any]) -> Pairs:
        yield ("ranks", node), _targets_and_rank(values)[1]


def _share_out(node: int, targets: list[int], rank: float) -> Pairs:
    yield node, targets
    for target in targets:
        yield target, rank / len(targets)


def _targets_and_rank(values: Iterable[Any]) -> tuple[list[int], float]:
    targets, total = [], 0.0
    for value in values:
        if isinstance(value, list):
            targets = value
        else:
            total += value
    return targets, damp(total)


if __name__ == "__main__":
    Workloads.run()
