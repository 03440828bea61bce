"""Seeded random programs over tables of small integers: diamonds, unions, shared groupings and side inputs."""

import json
import random

import flumec


def bump(pair):
    flumec.counter("bumped").add()
    return (pair[0] + 1) % 7, pair[1] + 1


def fan_out(pair):
    for step in range(pair[1] % 3):
        flumec.counter("fanned").add(2)
        yield (pair[0] + step) % 5, pair[1] + step


def is_even(number):
    return number % 2 == 0


def sum_twice(values):
    return sum(values) + len(list(values))


def route(pair):
    yield flumec.Tagged("odd", pair) if pair[1] % 2 else pair


def grow_in_place(row):
    row["value"] += 1
    return row["key"], row["value"]


class Delayed(flumec.DoFn):
    """Yields each record one call late, so the last comes from `finish`."""

    def setup(self):
        self.held = []

    def process(self, pair):
        yield from self.held
        self.held = [pair]

    def finish(self):
        flumec.counter("late").add(0)
        yield from self.held


def _scale(rng):
    return rng.choice([None, None, 0.01, 0.5, 2, 50])


def _siblings_of_a_mutation(table, rng):
    rows = table.map(lambda pair: {"key": pair[0], "value": pair[1]}, scale=_scale(rng))
    return rows.map(grow_in_place, mutates=True).union(rows.map(lambda row: (row["key"], row["value"])))


def _shared_grouping(table, rng):
    grouped = table.group_by_key()
    return grouped.combine_values(max).union(grouped.map_values(len, scale=_scale(rng)))


def _with_side_input(table, other, rng):
    side = rng.choice([other.length, other.values().sum, lambda: flumec.operate(len, other.collect())])()
    return table.map(lambda pair, n: (pair[0], (pair[1] + n) % 100), side=[side], scale=_scale(rng))


def _join(table, other, rng):
    strategy = rng.choice(["auto", "auto", "shuffle", "broadcast", "bloom"])
    smaller = other.combine_per_key(flumec.MIN) if rng.random() < 0.8 else other.top_per_key(2).flat_map_values(list)
    joined = table.join(
        smaller, how=rng.choice(["inner", "left", "right", "full"]), strategy=strategy, scale=_scale(rng)
    )
    return joined.map_values(lambda sides: ((sides[0] or 0) + 3 * (sides[1] or 0)) % 100)


OPERATIONS = [
    lambda a, b, rng: a.map(bump, scale=_scale(rng)),
    lambda a, b, rng: a.map(bump),
    lambda a, b, rng: a.map(bump, deterministic=False, scale=_scale(rng)),
    lambda a, b, rng: a.flat_map(fan_out, scale=_scale(rng)),
    lambda a, b, rng: a.filter(lambda pair: pair[1] % 5 > 0, scale=_scale(rng)),
    lambda a, b, rng: a.filter(lambda pair: pair[1] > 1000),
    lambda a, b, rng: a.filter_keys(is_even),
    lambda a, b, rng: a.map_values(lambda value: value * 3 % 50, scale=_scale(rng)),
    lambda a, b, rng: a.values().key_by(lambda value: value % 4, scale=_scale(rng)),
    lambda a, b, rng: a.parallel_do(Delayed(), scale=_scale(rng)),
    lambda a, b, rng: a.parallel_do(route, outputs=["even", "odd"])[rng.choice(["even", "odd"])],
    lambda a, b, rng: rng.choice(a.partition(lambda pair: pair[1] % 3, 3)),
    lambda a, b, rng: a.union(b),
    lambda a, b, rng: a.union(b),
    lambda a, b, rng: a.cache(),
    lambda a, b, rng: a.combine_per_key(flumec.SUM, scale=_scale(rng)),
    lambda a, b, rng: a.group_by_key().map_values(sum_twice, scale=_scale(rng)),
    lambda a, b, rng: a.group_by_key(sort_by=abs).flat_map_values(lambda values: values[:3], scale=_scale(rng)),
    lambda a, b, rng: a.count_per_key(),
    lambda a, b, rng: a.distinct(),
    lambda a, b, rng: a.top(9, key=lambda pair: pair[1] % 4),
    lambda a, b, rng: a.cogroup(b, a).map_values(lambda sides: sum(map(sum_twice, sides)) % 100),
    lambda a, b, rng: _siblings_of_a_mutation(a, rng),
    lambda a, b, rng: _shared_grouping(a, rng),
    _with_side_input,
    _with_side_input,
    _join,
    _join,
]


def _source(p, rng, path):
    pairs = [(rng.randrange(8), rng.randrange(40)) for _ in range(rng.choice([0, 1, 12, 30, 30, 30]))]
    if rng.random() < 0.4:
        return p.create(pairs)
    path.write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    return p.read_jsonl(path).map(tuple)


def random_program(seed, folder):
    rng, p = random.Random(seed), flumec.Pipeline()
    folder.mkdir(parents=True, exist_ok=True)
    tables = [_source(p, rng, folder / f"input-{number}.jsonl") for number in range(rng.randint(1, 3))]
    for _ in range(rng.randint(2, 10)):
        tables.append(rng.choice(OPERATIONS)(rng.choice(tables[-3:]), rng.choice(tables), rng))
    for number, table in enumerate([tables[-1], *rng.choices(tables, k=rng.randint(0, 3))]):
        if rng.random() < 0.7:
            table.write_jsonl(folder / f"output-{number}")
        else:
            table.collect()
    return p
