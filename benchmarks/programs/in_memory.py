"""The workloads in one process, with everything in dicts: the reference answers."""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from logic import ITERATIONS, count_sessions, damp, parse_customer, parse_edge, parse_order, record_key, show_match
from parsing import parse_json

workload, data, out = sys.argv[1:4]


def read(table: str) -> Iterator[str]:
    for part in sorted(Path(data, table).iterdir()):
        with part.open() as file:
            yield from file


def write_lines(table: str, lines: Iterable[str]) -> None:
    Path(out, table).mkdir(parents=True)
    with Path(out, table, "part-0").open("w") as file:
        file.writelines(f"{line}\n" for line in lines)


def write(table: str, totals: dict[Any, Any]) -> None:
    write_lines(table, map(json.dumps, totals.items()))


def wordcount() -> None:
    counts: dict[str, int] = defaultdict(int)
    for line in read("text"):
        for word in line.split():
            counts[word] += 1
    write("counts", counts)


def weblog() -> None:
    sizes, hours, sessions, visits = defaultdict(int), defaultdict(int), defaultdict(int), defaultdict(list)
    for line in read("hits"):
        hit = parse_json(line)
        sizes[hit["url"]] += hit["bytes"]
        hours[hit["ts"] // 3600] += 1
        visits[hit["user"]].append(hit["ts"])
    for line in read("users"):
        user = parse_json(line)
        if times := visits.get(user["user"]):
            sessions[user["country"]] += count_sessions(times)
    write("url_bytes", sizes)
    write("hourly", hours)
    write("sessions", sessions)


def pagerank() -> None:
    links = defaultdict(list)
    for line in read("edges"):
        source, target = parse_edge(line)
        links[source].append(target)
    ranks = dict.fromkeys(links, 1.0)
    for _ in range(ITERATIONS):
        received: dict[int, float] = defaultdict(float)
        for node, targets in links.items():
            for target in targets:
                received[target] += ranks[node] / len(targets)
        ranks = {node: damp(total) for node, total in received.items()}
    write("ranks", ranks)


def join() -> None:
    names = dict(parse_customer(line[:-1]) for line in read("customers"))
    orders = (parse_order(line[:-1]) for line in read("orders"))
    write_lines("matches", (show_match((key, (order, names[key]))) for key, order in orders if key in names))


def sort() -> None:
    write_lines("sorted", sorted((line[:-1] for line in read("records")), key=record_key))


globals()[workload]()
