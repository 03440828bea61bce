"""The workloads in flumec: `python on_flumec.py WORKLOAD DATA OUT`, or through `flumec run`."""

from __future__ import annotations

import sys

from logic import ITERATIONS, count_sessions, damp, parse_edge

import flumec


def wordcount(p: flumec.Pipeline, data: str, out: str) -> None:
    p.read_text(f"{data}/text").flat_map(str.split).count().write_jsonl(f"{out}/counts")


def weblog(p: flumec.Pipeline, data: str, out: str) -> None:
    hits = p.read_jsonl(f"{data}/hits")
    hits.map(lambda hit: (hit["url"], hit["bytes"])).combine_per_key(flumec.SUM).write_jsonl(f"{out}/url_bytes")
    hits.map(lambda hit: hit["ts"] // 3600).count().write_jsonl(f"{out}/hourly")
    sessions = hits.map(lambda hit: (hit["user"], hit["ts"])).group_by_key().map_values(count_sessions)
    countries = p.read_jsonl(f"{data}/users").map(lambda user: (user["user"], user["country"]))
    countries.join(sessions).values().combine_per_key(flumec.SUM).write_jsonl(f"{out}/sessions")


def pagerank(p: flumec.Pipeline, data: str, out: str) -> None:
    links = p.read_text(f"{data}/edges").map(parse_edge).group_by_key().map_values(list)
    ranks = links.map_values(lambda _: 1.0)
    for _ in range(ITERATIONS):
        shares = links.join(ranks).values().flat_map(lambda row: [(to, row[1] / len(row[0])) for to in row[0]])
        ranks = shares.combine_per_key(flumec.SUM).map_values(damp)
    ranks.write_jsonl(f"{out}/ranks")


def build(p: flumec.Pipeline, workload: str, data: str, out: str) -> None:
    globals()[workload](p, data, out)


if __name__ == "__main__":
    pipeline = flumec.Pipeline()
    build(pipeline, *sys.argv[1:4])
    pipeline.run()
