"""The workloads on Beam's multi-process portable runner, with lifted combiners."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from logic import ITERATIONS, count_sessions, damp, parse_edge
from parsing import parse_json

workload, data, out = sys.argv[1:4]


def read(p: beam.Pipeline, table: str, parse: Any = None) -> beam.PCollection:
    lines = p | f"read {table}" >> beam.io.ReadFromText(f"{data}/{table}/part-*")
    return lines | f"parse {table}" >> beam.Map(parse) if parse else lines


def write_sums(table: str, pairs: beam.PCollection) -> None:
    write(table, pairs | f"sum {table}" >> beam.CombinePerKey(sum))


def write(table: str, pairs: beam.PCollection) -> None:
    pairs | f"encode {table}" >> beam.Map(json.dumps) | f"write {table}" >> beam.io.WriteToText(f"{out}/{table}/part")


def country_sessions(_: int, sides: Any) -> list[Any]:
    return [(country, count_sessions(sides[1])) for country in sides[0] if sides[1]]


def share_out(_: int, sides: Any) -> list[Any]:
    (targets,), (rank,) = sides
    return [(to, rank / len(targets)) for to in targets]


def wordcount(p: beam.Pipeline) -> None:
    write("counts", read(p, "text") | beam.FlatMap(str.split) | beam.combiners.Count.PerElement())


def weblog(p: beam.Pipeline) -> None:
    hits = read(p, "hits", parse_json)
    write_sums("url_bytes", hits | "by url" >> beam.Map(lambda hit: (hit["url"], hit["bytes"])))
    write_sums("hourly", hits | "by hour" >> beam.Map(lambda hit: (hit["ts"] // 3600, 1)))
    countries = read(p, "users", parse_json) | "countries" >> beam.Map(lambda user: (user["user"], user["country"]))
    times = hits | "by user" >> beam.Map(lambda hit: (hit["user"], hit["ts"]))
    write_sums("sessions", (countries, times) | beam.CoGroupByKey() | beam.FlatMapTuple(country_sessions))


def pagerank(p: beam.Pipeline) -> None:
    links = read(p, "edges", parse_edge) | beam.GroupByKey() | "lists" >> beam.MapTuple(lambda n, to: (n, list(to)))
    ranks = links | "ones" >> beam.MapTuple(lambda node, _: (node, 1.0))
    for i in range(ITERATIONS):
        shares = (links, ranks) | f"join {i}" >> beam.CoGroupByKey() | f"share {i}" >> beam.FlatMapTuple(share_out)
        totals = shares | f"sum {i}" >> beam.CombinePerKey(sum)
        ranks = totals | f"damp {i}" >> beam.MapTuple(lambda node, total: (node, damp(total)))
    write("ranks", ranks)


options = PipelineOptions([], direct_num_workers=len(os.sched_getaffinity(0)), direct_running_mode="multi_processing")
with beam.Pipeline(FnApiRunner(), options=options) as pipeline:
    globals()[workload](pipeline)
