"""Strongly connected components, by loops inside a loop.

An edge whose ends get different labels lies on no cycle. Dropping those, forwards and backwards, until none is left
leaves only the edges inside components.

    flumec plan samples/strong_components.py
"""

import operator

import flumec
from flumec.samples.components import EDGES, Edges, parse, spread


def trim_and_reverse(edges: Edges) -> Edges:
    labels = spread(edges)
    by_target = edges.join(labels).map(lambda row: (row[1][0], (row[0], row[1][1])))
    return by_target.join(labels).filter(lambda row: row[1][0][1] == row[1][1]).map_values(lambda both: both[0][0])


def build(p: flumec.Pipeline, input: str = EDGES, output: str = "out/strong_components") -> None:
    edges = p.read_text(input).map(parse)
    cycles = flumec.iterate(
        edges,
        lambda left: trim_and_reverse(trim_and_reverse(left)),
        until=lambda old, new: flumec.operate(operator.eq, old.length(), new.length()),
        max_iters=100,
    )
    alone = edges.flat_map(lambda edge: [(node, node) for node in edge])
    spread(cycles).union(alone).combine_per_key(flumec.MIN).write_jsonl(output)
