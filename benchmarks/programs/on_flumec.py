"""The workloads in flumec: `python on_flumec.py WORKLOAD DATA OUT`, or through `flumec run`."""

from __future__ import annotations

import sys

from logic import ITERATIONS, count_sessions, damp, parse_customer, parse_edge, parse_order, record_key, show_match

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


def join(p: flumec.Pipeline, data: str, out: str) -> None:
    customers = p.read_text(f"{data}/customers").map(parse_customer)
    p.read_text(f"{data}/orders").map(parse_order).join(customers).map(show_match).write_text(f"{out}/matches")


def sort(p: flumec.Pipeline, data: str, out: str) -> None:
    p.read_text(f"{data}/records").sort(key=record_key).write_text(f"{out}/sorted")


def parquet(p: flumec.Pipeline, data: str, out: str) -> None:
    columns = ["store", "category", "quantity", "cents"]
    sales = p.read_parquet(f"{data}/sales", columns=columns, filters=[("quantity", ">", 2)], dictionary=["category"])
    revenue = sales.aggregate_by(columns[:2], sales="count", cents=("sum", "cents"), largest=("max", "quantity"))
    revenue.write_parquet(f"{out}/revenue")


def build(p: flumec.Pipeline, workload: str, data: str, out: str) -> None:
    globals()[workload](p, data, out)


if __name__ == "__main__":
    pipeline = flumec.Pipeline()
    build(pipeline, *sys.argv[1:4])
    pipeline.run(**({"vectorize": False} if "--no-vectorize" in sys.argv else {}))
