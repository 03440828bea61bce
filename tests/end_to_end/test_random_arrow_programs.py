"""Seeded programs over Parquet, CSV and JSON Lines give the interpreter's result, in Arrow and in Python."""

import operator
import random
import zlib
from decimal import Decimal

import pytest
from arrow_programs import FORMATS, fallen, make_rows, read, run_both_ways, write_inputs
from seeds import for_seeds

import flumec
from flumec.planner.passes import prune_fields

HOWS = ["inner", "left", "right", "full"]
STRATEGIES = ["auto", "shuffle", "broadcast", "bloom", "skew"]
KEYS = [
    lambda row: row["n"],
    lambda row: row["id"] % 50,
    lambda row: row["s"],
    lambda row: row["maybe"],
    lambda row: row["big"],
    lambda row: row["day"],
    lambda row: (row["s"], row["n"] % 3),
    lambda row: (row["maybe"], (row["n"] > 0, None)),
]
NUMBER_KEYS = [
    lambda row: row["n"],
    lambda row: row["f"],
    lambda row: row["ratio"],
    lambda row: row["price"],
    lambda row: row["maybe"],
    lambda row: row["n"] > 0,
    lambda row: row["n"] if row["id"] % 2 else row["f"],
]
"""Equal keys among these may be spelt differently, and a group may have any of the spellings."""
NUMBERS = [lambda row: row["n"], lambda row: row["f"], lambda row: row["price"], lambda row: row["big"]]
COMBINERS = [flumec.SUM, flumec.MIN, flumec.MAX, flumec.MEAN, operator.add, max, lambda a, b: a if a < b else b]
SPREAD = flumec.CombineFn(
    lambda: (0, 0),
    lambda state, value: (state[0] + value * value, state[1] + 1),
    lambda a, b: (a[0] + b[0], a[1] + b[1]),
    lambda state: {"squares": state[0], "count": state[1]},
)


def checksum(value):
    """No translation reaches into zlib."""
    return zlib.crc32(str(value).encode())


def counted(row):
    if row["n"] % 3 == 0:
        flumec.counter("thirds").add(2)
        return False
    return True


def counted_in_python(row):
    flumec.counter("asked").add()
    return checksum(row["s"]) % 4


def merged(pair):
    left, right = pair
    if left is None or right is None:
        return left or right
    return {**left, "n": left["n"] - right["n"], "s": right["s"]}


class Program:
    """Each step takes rows and gives rows with the same fields, so that steps can follow in any order."""

    def __init__(self, p, seed, inputs, out):
        self.p, self.draw, self.inputs, self.out = p, random.Random(seed), inputs, out
        self.has_objects = False
        """Some Python objects come to a step that is planned for Arrow, and so count as fallen back."""
        self.format = self.draw.choice(FORMATS)
        rows = self.source()
        for _ in range(self.draw.randrange(1, 4)):
            rows = self.pick("step_")(rows)
        for _ in range(self.draw.randrange(1, 4)):
            self.pick("end_")(rows)

    def pick(self, prefix):
        return getattr(self, self.draw.choice([name for name in dir(self) if name.startswith(prefix)]))

    def source(self):
        rows = read(self.p, self.inputs, self.format)
        return rows.filter(lambda row: row["id"] != 7)

    def step_filter(self, rows):
        tests = [
            lambda row: row["id"] >= 130,
            lambda row: row["maybe"] is None or row["maybe"] > 2,
            lambda row: not row["ratio"] < 1,
            lambda row: "a" in row["s"] or row["price"] > 10,
            counted,
        ]
        return rows.filter(self.draw.choice(tests))

    def step_map(self, rows):
        functions = [
            lambda row: {**row, "n": row["n"] // 3, "s": row["s"].upper()},
            lambda row: {**row, "big": row["big"] * 2 + 1},
            lambda row: {**row, "price": row["price"] * 3, "maybe": row["maybe"] or None},
        ]
        return rows.map(self.draw.choice(functions))

    def step_flat_map(self, rows):
        return rows.flat_map(lambda row: [{**row, "n": row["n"] + tag} for tag in row.get("tags", [1])])

    def step_filter_in_python(self, rows):
        return rows.filter(counted_in_python)

    def step_key_in_python(self, rows):
        return rows.key_by(lambda row: checksum(row["id"]) % 9).map(lambda pair: {**pair[1], "maybe": pair[0]})

    def step_map_in_python(self, rows):
        self.has_objects = True
        return rows.map(lambda row: {**row, "n": checksum(row["s"]) % 11})

    def step_union(self, rows):
        return rows.union(self.source().filter(lambda row: row["n"] > 5))

    def step_union_with_objects(self, rows):
        self.has_objects = True
        few = self.source().filter(lambda row: row["id"] % 9 == 0)
        return rows.union(few.map(lambda row: {**row, "n": checksum(row["id"]) % 7}))

    def step_side_input(self, rows):
        most, counts = rows.map(lambda row: row["n"]).max(), rows.map(lambda row: row["s"]).count().as_dict()
        return rows.map(lambda row, most, counts: {**row, "n": most - counts[row["s"]] % 9}, side=[most, counts])

    def step_join(self, rows):
        draw = self.draw
        keys = [draw.choice(KEYS)] * 2 if draw.random() < 0.6 else draw.choices(NUMBER_KEYS, k=2)
        few = self.source().filter(lambda row: row["id"] % 23 == 1)
        sides = [rows.key_by(keys[0]), few.key_by(keys[1])]
        left, right = draw.sample(sides, 2)
        how, strategy = draw.choice(HOWS), draw.choice(STRATEGIES)
        self.has_objects |= how != "inner" and strategy in ("auto", "broadcast")  # the rows that no task matched
        pairs = left.join(right, how, strategy=strategy, scale=draw.choice([None, 50])).values()
        if draw.random() < 0.5:
            pairs = pairs.filter(lambda pair: pair[0] is None or (pair[0]["n"] > -9 and pair[1] != 3))
        return pairs.map(merged)

    def step_join_with_own_total(self, rows):
        pairs = rows.key_by(self.draw.choice(KEYS))
        totals = pairs.map_values(lambda row: row["n"]).sum_per_key().map(lambda pair: (pair[0], pair[1] % 7))
        joined = pairs.join(totals, strategy="shuffle")
        return joined.map(lambda pair: {**pair[1][0], "maybe": pair[1][1]})

    def step_group(self, rows):
        groups = rows.key_by(self.draw.choice(KEYS + NUMBER_KEYS)).group_by_key()
        return groups.flat_map(lambda pair: [{**row, "maybe": len(pair[1])} for row in pair[1]])

    def step_cache(self, rows):
        self.has_objects = True
        return rows.cache()

    def step_divert(self, rows):
        self.has_objects = True
        good, bad = rows.map(lambda row: {**row, "n": 40 // (row["id"] % 150)}).divert_errors()
        bad.map(lambda failure: (failure["record"], failure["error"])).collect()
        return good

    def step_loop(self, rows):
        self.has_objects = True
        steps = rows.map(lambda row: (row["id"] % 9, row["n"])).max_per_key()
        first = rows.map(lambda row: (row["id"] % 9, row["f"]))
        last = flumec.iterate(
            first, lambda state: state.join(steps).map_values(lambda both: both[0] + both[1]).sum_per_key(), max_iters=2
        )
        last.collect()
        return rows

    def keyed_numbers(self, rows):
        return rows.key_by(self.draw.choice(KEYS)).map_values(self.draw.choice(NUMBERS))

    def end_combine(self, rows):
        self.keyed_numbers(rows).combine_per_key(self.draw.choice(COMBINERS)).collect()

    def end_combine_fn(self, rows):
        self.keyed_numbers(rows).combine_per_key(SPREAD).collect()

    def end_combine_tuples(self, rows):
        pairs = rows.key_by(self.draw.choice(NUMBER_KEYS)).map_values(lambda row: (row["big"], row["s"], 1))
        pairs.combine_per_key(lambda a, b: (a[0] + b[0], min(a[1], b[1]), a[2] + b[2])).values().collect()

    def end_combine_dicts(self, rows):
        pairs = rows.key_by(self.draw.choice(KEYS)).map_values(lambda row: {"f": row["f"], "day": row["day"]})
        pairs.combine_per_key(lambda a, b: {"f": a["f"] + b["f"], "day": max(a["day"], b["day"])}).collect()

    def end_extreme_with_nan(self, rows):
        pairs = rows.map(lambda row: (row["id"] % 7, row["ratio"] + 1))
        pairs.combine_per_key(self.draw.choice([flumec.MIN, flumec.MAX, flumec.SUM])).collect()
        pairs.values().max()

    def end_count(self, rows):
        keys = rows.map(self.draw.choice(KEYS))
        self.draw.choice([keys.count, keys.distinct, lambda: keys.count().values().count()])().collect()

    def end_top(self, rows):
        key = self.draw.choice([*NUMBERS, lambda row: row["ratio"], lambda row: (row["s"], row["day"])])
        choices = [
            lambda: rows.top(5, key=key),
            lambda: rows.key_by(lambda row: row["id"] % 4).top_per_key(3, key=key),
            lambda: rows.key_by(lambda row: row["s"]).min_per_key(key=key),
            lambda: rows.sort(key, reverse=self.draw.random() < 0.5).limit(6),
        ]
        self.draw.choice(choices)().collect()
        self.draw.choice([rows.min, rows.max])(key=key)

    def end_sort(self, rows):
        key = self.draw.choice([*NUMBERS, lambda row: row["s"], lambda row: (row["s"], row["day"])])
        self.has_objects = True  # the sampled keys, and those that fill several ranges
        rows.sort(key, reverse=self.draw.random() < 0.5).collect()
        groups = rows.key_by(self.draw.choice(KEYS)).group_by_key(sort_by=key, reverse=self.draw.random() < 0.5)
        groups.map_values(lambda group: " ".join(str(row["id"]) for row in group)).collect()

    def end_value(self, rows):
        numbers = rows.map(self.draw.choice(NUMBERS))
        numbers.sum(), numbers.mean(), rows.length()

    def end_cogroup(self, rows):
        key = self.draw.choice(KEYS)
        groups = rows.key_by(key).cogroup(self.source().filter(lambda row: row["n"] > 9).key_by(key))
        functions = [
            lambda sides: (len(sides[0]), sum(row["n"] for row in sides[1])),
            lambda sides: [row["s"] for row in sides[0] if not sides[1]],
            lambda sides: checksum(sorted(row["id"] for row in sides[0])),
        ]
        groups.map_values(self.draw.choice(functions)).collect()

    def end_write(self, rows):
        path = self.out / f"out {self.draw.random()}"
        flat = rows.map(lambda row: {"id": row["id"], "s": row["s"], "f": row["f"], "odd": row["n"] % 2})
        writers = [
            lambda: flat.write_jsonl(path),
            lambda: flat.write_csv(path),
            lambda: flat.write_parquet(path),
            lambda: flat.write_parquet(path, partition_by=["odd"]),
            lambda: rows.map(lambda row: f"{row['id']}: {row['price']}").write_text(path),
            rows.collect,
        ]
        self.draw.choice(writers)()


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return {odd: write_inputs(tmp_path_factory.mktemp("in"), make_rows(300, odd=odd)) for odd in (False, True)}


@for_seeds(range(28), quick=3)
def test_a_random_program_gives_the_interpreters_result(seed, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(prune_fields, "LEAST_BYTES_FOR_COLUMNS", 0)
    draw, odd, programs = random.Random(-seed), seed % 2 == 1, []
    options = {
        "cut": draw.choice(["io", "writes", "naive", "crunch"]),
        "reducers": draw.choice([1, 2, 3]),
        "split_bytes": draw.choice([None, 12_000]),
        "partitioner": draw.choice(["auto", "hash", "hash", "greedy"]),
        "replan": draw.random() < 0.7,
        "sample": draw.random() < 0.25,
    }

    def build(p):
        programs.append(Program(p, seed, inputs[odd], tmp_path))
        read(p, inputs[odd], "parquet").map(lambda row: row["price"] * Decimal("0.5")).sum()

    report = run_both_ways(build, **options)
    if not odd and not programs[-1].has_objects:
        assert not fallen(report)
