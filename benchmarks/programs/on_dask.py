"""The workloads on Dask bags: `frequencies` and `foldby` where they apply, a disk shuffle elsewhere, one `compute`."""

from __future__ import annotations

import json
import os
import sys
from operator import add, itemgetter
from typing import Any

import dask
from dask.bag import Bag, concat, read_text
from logic import ITERATIONS, count_sessions, damp, parse_edge
from parsing import parse_json

workload, data, out = sys.argv[1:4]
CORES = len(os.sched_getaffinity(0))


def read(table: str) -> Bag:
    return read_text(f"{data}/{table}/part-*")


def writes(table: str, pairs: Bag) -> list[Any]:
    return pairs.map(json.dumps).to_textfiles(f"{out}/{table}/part-*", compute=False)


def add_second(total: Any, pair: Any) -> Any:
    return total + pair[1]


def sum_per_key(pairs: Bag) -> Bag:
    return pairs.foldby(itemgetter(0), add_second, 0, add, 0)


def group(*tables: Bag) -> Bag:
    rows = concat(tables).groupby(itemgetter(0), shuffle="disk", npartitions=CORES)
    return rows.map(lambda keyed: (keyed[0], [value for _, value in keyed[1]]))


def country_sessions(keyed: Any) -> list[Any]:
    times = [value for value in keyed[1] if type(value) is int]
    return [(value, count_sessions(times)) for value in keyed[1] if times and type(value) is str]


def share_out(keyed: Any) -> list[Any]:
    targets, rank = sorted(keyed[1], key=lambda value: type(value) is float)
    return [(to, rank / len(targets)) for to in targets]


def wordcount() -> list[Any]:
    return writes("counts", read("text").map(str.split).flatten().frequencies())


def weblog() -> list[Any]:
    hits = read("hits").map(parse_json)
    countries = read("users").map(parse_json).map(itemgetter("user", "country"))
    sessions = group(countries, hits.map(itemgetter("user", "ts"))).map(country_sessions).flatten()
    return [
        *writes("url_bytes", sum_per_key(hits.map(itemgetter("url", "bytes")))),
        *writes("hourly", hits.map(lambda hit: hit["ts"] // 3600).frequencies()),
        *writes("sessions", sum_per_key(sessions)),
    ]


def pagerank() -> list[Any]:
    links = group(read("edges").map(parse_edge))
    ranks = links.map(lambda link: (link[0], 1.0))
    for _ in range(ITERATIONS):
        ranks = sum_per_key(group(links, ranks).map(share_out).flatten()).map(lambda pair: (pair[0], damp(pair[1])))
    return writes("ranks", ranks)


if __name__ == "__main__":
    dask.compute(*globals()[workload](), scheduler="processes", num_workers=CORES)
