"""The reduce side of a grouping in columns. A bucket that cannot stay in columns goes to `grouping.Grouper` whole."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flumec.runtime.expressions.plans import ArrowGroup
from flumec.runtime.expressions.tree import Formula
from flumec.runtime.grouping import Grouper
from flumec.runtime.keys import unbox_all
from flumec.runtime.memory import weigh_items
from flumec.runtime.ordering import KeyOnly
from flumec.runtime.records import dataclass
from flumec.runtime.shuffle import combine_into, keyed
from flumec.runtime.spec import GroupSpec
from flumec.runtime.spill import Extent, SpillFile
from flumec.runtime.summary import ArrowFigures
from flumec.runtime.ties import in_tie_order
from flumec.runtime.vector.applying import Applier
from flumec.runtime.vector.arrays import Array, extremes, integer, positions, repeated, take
from flumec.runtime.vector.building import concatenated, from_python
from flumec.runtime.vector.combining import combined
from flumec.runtime.vector.evaluation import Evaluation
from flumec.runtime.vector.joining import Sides, grouped_values
from flumec.runtime.vector.keys import Codes, Runs, codes_of, hashes_of, range_numbers, tuple_hashes
from flumec.runtime.vector.own_steps import as_pairs
from flumec.runtime.vector.sorting import order_within, ranks_of, untied
from flumec.runtime.vector.values import Lists, Record, UnsuitedError, Vector, pairs_of

_PARTITIONS, _DEEPEST = 16, 2
_WORKING_COPIES, _PYTHON_COPIES = 4, 12
"""Grouping takes this many times its input's bytes, and lists of values that Python is given the second."""
_HEAVY_STRIDE, _HEAVY_KEYS = 50, 16


@dataclass(frozen=True)
class Grouped:
    result: Vector | Sides
    keys: int
    largest: list[Any]
    """These are its largest groups, each with ranges in place of its lists of values."""


class ColumnGrouper:
    def __init__(self, group: GroupSpec, plan: ArrowGroup, budget: int, figures: ArrowFigures, level: int = 0) -> None:
        self._group, self._plan, self._budget, self._figures, self._level = group, plan, budget, figures, level
        self._limit = budget // (_WORKING_COPIES if plan.combine or plan.is_join else _PYTHON_COPIES)
        self._held: list[list[Vector]] = [[] for _ in range(group.ports)]
        self._weight = 0
        self._file: SpillFile | None = None
        self._partitions: defaultdict[int, list[Extent]] = defaultdict(list)
        self._ranges_per_partition = 0
        self._python: Grouper | None = None
        self.spilled_bytes = 0

    def add(self, port: int, weight: int, keys: list[Any], values: list[Any]) -> None:
        """Take the boxed keys, and the values or accumulators, of a batch that ran in Python."""
        if not self._python:
            try:
                pairs = pairs_of(from_python(unbox_all(keys)), from_python(values))
            except (UnsuitedError, RecursionError):  # a value may hold itself
                self._give_up()
            else:
                self.add_columns(port, pairs)
                return
        assert self._python
        self._figures.add_fallen(len(keys))
        self._python.add(port, weight, keys, values)

    def add_pairs(self, port: int, pairs: list[Any], weight: int) -> None:
        """Take Python records that did not come through the shuffle."""
        if self._group.combiner:
            table: dict[Any, Any] = {}
            combine_into(table, self._group, self._group.combiner, pairs)
            pairs = list(table.items())
        keys, pairs = keyed(self._group, pairs)
        self.add(port, weight, keys, [value for _, value in pairs])

    def add_batch(self, port: int, batch: Vector) -> None:
        """Take columns that did not come through the shuffle."""
        try:
            pairs = as_pairs(batch)
            if self._plan.combine:
                pairs = pairs_of(pairs.item(0), Evaluation(self._plan.combine.start, [pairs.item(1)]).value())
        except Exception:
            for records in batch.in_python():
                self.add_pairs(port, records, weigh_items(records))
        else:
            self.add_columns(port, pairs.compact())

    def add_columns(self, port: int, pairs: Vector) -> None:
        """Take pairs whose values, under a combiner, are accumulators."""
        if self._python:
            self._hand_over(port, pairs)
            return
        self._held[port].append(pairs)
        self._weight += pairs.nbytes + 8 * pairs.size
        if self._weight > self._limit:
            self._make_room()

    def _make_room(self) -> None:
        try:
            if self._plan.combine and not self._file:
                merged = combined(self._side(0), self._plan.combine.merge, Applier())
                self._held, self._weight = [[merged]], merged.nbytes + 8 * merged.size
                if self._weight < self._limit // 2:
                    return
            if self._level == _DEEPEST:  # a few keys are too large, and only Python's groups can be on disk
                raise UnsuitedError("a group outgrows the task")
            dealt = [(port, self._dealt(self._side(port))) for port, held in enumerate(self._held) if held]
        except Exception:
            self._give_up()
            return
        self._file = self._file or SpillFile()
        self._held, self._weight = [[] for _ in self._held], 0
        for port, parts in dealt:
            for number, part in parts:
                self._partitions[number].append(self._file.append((port, part)))

    def _dealt(self, pairs: Record) -> list[tuple[int, Vector]]:
        runs = Runs.of(self._partitions_of(pairs.item(0)))
        return [
            (number, pairs.take(rows.values)) for number, rows in zip(runs.codes.to_pylist(), runs.lists, strict=True)
        ]

    def _partitions_of(self, keys: Vector) -> Array:
        if self._group.ranges:  # their order must last
            least, most = extremes(numbers := range_numbers(keys, self._group.ranges))
            self._ranges_per_partition = self._ranges_per_partition or (most - least) // _PARTITIONS + 1
            return pc.divide(numbers, integer(self._ranges_per_partition))
        mixed = tuple_hashes([hashes_of(keys), repeated(self._level, keys.size)], keys.size)
        return pc.bit_wise_and(pc.shift_right(mixed, integer(20)), integer(_PARTITIONS - 1))

    def _give_up(self) -> None:
        self._python = Grouper(self._group, self._budget)
        held, self._held = self._held, []
        for port, batches in enumerate(held):
            while batches:
                self._hand_over(port, batches.pop(0))
        for extent in (extent for partition in self._partitions.values() for extent in partition):
            assert self._file
            self._hand_over(*self._file.read(extent))

    def _hand_over(self, port: int, pairs: Vector) -> None:
        assert self._python
        self._figures.add_fallen(pairs.size)
        for records in pairs.in_python():
            keys, records = keyed(self._group, records)
            self._python.add(port, weigh_items(records), keys, [value for _, value in records])

    def _side(self, port: int) -> Record:
        whole = concatenated(self._held[port])
        self._held[port] = [whole] if whole.size else []
        return as_pairs(whole) if whole.size else pairs_of(whole, whole)

    def results(self) -> Iterator[Grouped | list[Any]]:
        """Yield the groups, in columns or as `Grouper` gives them."""
        if self._file and not self._python:
            self._make_room()
        if self._file and not self._python:
            for _, extents in sorted(self._partitions.items()):
                inner = ColumnGrouper(self._group, self._plan, self._budget, self._figures, self._level + 1)
                for extent in extents:
                    inner.add_columns(*self._file.read(extent))
                yield from inner.results()
                self.spilled_bytes += inner.spilled_bytes
        elif not self._python and any(self._held):
            try:
                grouped = self._grouped([self._side(port) for port in range(len(self._held))])
            except Exception:  # Python raises it again, for the record at fault
                self._give_up()
            else:
                yield grouped
        if self._python:
            yield from self._python.results()
            self.spilled_bytes += self._python.spilled_bytes
        self.spilled_bytes += self._file.size if self._file else 0

    def _grouped(self, sides: list[Record]) -> Grouped:
        records, applier = sum(side.size for side in sides), Applier()
        if plan := self._plan.combine:
            keys, accumulators = combined(sides[0], plan.merge, applier).items
            grouped = Grouped(pairs_of(keys, Evaluation(plan.extract, [accumulators], applier).value()), keys.size, [])
        else:
            keys = concatenated([side.item(0) for side in sides])
            ranges = self._group.ranges
            codes = Codes(range_numbers(keys, ranges), ranges) if ranges else codes_of(keys)
            starts = list(accumulate((side.size for side in sides), initial=0))
            own_codes = [codes.array[start:end] for start, end in pairwise(starts)]
            last = positions(codes.array, codes.bound)
            result = Sides(sides[0], sides[1], codes) if self._plan.is_join else self._lists(sides, codes, applier)
            grouped = Grouped(result, codes.bound - last.null_count, self._largest(keys, codes, last, own_codes))
        self._figures.records += records
        self._figures.by_value += records if applier.used_python else 0
        return grouped

    def _sorted(self, lists: Lists, sort_key: Formula, applier: Applier) -> Lists:
        values, reverse = lists.flattened(), self._group.reverse
        ranks = ranks_of(Evaluation(sort_key, [values], applier).value())
        order = order_within(lists, ranks, reverse=reverse)
        values = values.take(order)
        if not isinstance(self._group.sort_by, KeyOnly):
            places = [lists.owners, *(take(each, order) for each in ranks)]
            values = untied(values, places, partial(in_tie_order, reverse=reverse))
        return Lists.of(lists.lengths, values)

    def _lists(self, sides: list[Record], codes: Codes, applier: Applier) -> Vector:
        keys, lists = grouped_values(sides, codes)
        if self._plan.sort_key:
            lists = [self._sorted(each, self._plan.sort_key, applier) for each in lists]
        return pairs_of(keys, Record(tuple, lists, keys.size) if self._group.cogroup else lists[0])

    def _largest(self, keys: Vector, codes: Codes, last: Array, own_codes: list[Array]) -> list[Any]:
        """A key that is large enough to matter shows in a thin sample, so only those are counted."""
        if self._group.ranges:
            return []
        sample = pc.value_counts(take(codes.array, pa.arange(0, keys.size, _HEAVY_STRIDE)))
        often = sample.filter(pc.greater(sample.field("counts"), integer(2)))
        largest = []
        for code in take(often.field("values"), pc.top_k_unstable(often.field("counts"), _HEAVY_KEYS)):
            (key,) = keys.slice(last[code.as_py()].as_py(), 1).to_python()
            sizes = tuple(range(pc.equal(each, code).true_count) for each in own_codes)
            largest.append((key, sizes if self._group.cogroup else sizes[0]))
        return largest
