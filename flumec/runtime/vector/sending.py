"""Takes columns out of a task: to the buckets of a shuffle, and to the blocks between rounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pyarrow.compute as pc

from flumec.runtime import wire
from flumec.runtime.arrow.column_formats import DealtBlock
from flumec.runtime.expressions.plans import CombinePlan
from flumec.runtime.memory import TASK_BUDGET
from flumec.runtime.routes import Route, bucket_slots, routes_of
from flumec.runtime.shuffle import Send
from flumec.runtime.spec import Settings
from flumec.runtime.summary import ArrowFigures
from flumec.runtime.vector.applying import Applier
from flumec.runtime.vector.arrays import INT64, Array, floor_remainder, integer, integers, take
from flumec.runtime.vector.building import concatenated
from flumec.runtime.vector.combining import combined, has_floats
from flumec.runtime.vector.evaluation import Evaluation
from flumec.runtime.vector.keys import Runs, hashes_of, range_numbers
from flumec.runtime.vector.own_steps import as_pairs, gathered
from flumec.runtime.vector.values import Record, Vector, pairs_of

_BLOCK_BYTES = 4 << 20
_BUCKET_BYTES = 256 << 10
"""A port holds about this much for each bucket before it sends any."""
_COMBINED_ROWS = 1 << 15
_ROWS_PER_KEY, _BUDGET_PER_COMBINED_ROW = 32, 100
_RUNNING_KEYS = 1 << 13
_MERGED_ROWS = 1 << 19
_ROWS_PER_PIECE = 500
_WORTH_MERGING = 0.7


def blocks_of(batch: Vector) -> Iterator[Vector]:
    return batch.slices(max(1, _BLOCK_BYTES * batch.size // (batch.nbytes + 1)))


@lru_cache(maxsize=4)
def _slots(buckets: int) -> Array:
    return integers(bucket_slots(buckets))


def _buckets_of(hashes: Array, buckets: int) -> Array:
    return take(_slots(buckets), floor_remainder(hashes, integer(len(_slots(buckets)))))


def _by_bucket(pairs: Vector, buckets: Array) -> list[tuple[int, Vector]]:
    runs = Runs.of(buckets)
    pairs, offsets = pairs.take(runs.order).compact() if len(runs.codes) > 1 else pairs, runs.offsets.to_pylist()
    places = zip(runs.codes.to_pylist(), offsets, offsets[1:], strict=False)
    return [(bucket, pairs.slice(start, end - start)) for bucket, start, end in places]


class ColumnWriter:
    """Writes the columns of a channel that a later round, or a broadcast join, reads as columns."""

    def __init__(self, write: Callable[[bytes, int], None], buckets: int | None) -> None:
        """`write` takes a line, and how many records it holds. With `buckets`, a block has the pairs of only one."""
        self._write, self._buckets = write, buckets
        self._held: list[Vector] = []
        self._weight = 0

    def add(self, batch: Vector) -> None:
        self._held.append(batch.compact())
        self._weight += self._held[-1].nbytes
        if self._weight > max(_BLOCK_BYTES // 2, min(_BUCKET_BYTES * (self._buckets or 0), TASK_BUDGET.get() // 12)):
            self.flush()

    def flush(self) -> None:
        for batch in gathered(self._held):
            for bucket, some in self._dealt(batch):
                for block in blocks_of(some):
                    line = wire.encode(block, version=wire.COLUMNS_VERSION)
                    if bucket is not None and self._buckets:
                        line = wire.labelled((bucket, self._buckets, block.size), line)
                    self._write(line + b"\n", block.size)
        self._held, self._weight = [], 0

    def _dealt(self, batch: Vector) -> Iterable[tuple[int | None, Vector]]:
        if self._buckets and isinstance(batch, Record) and batch.kind is tuple and batch.width == 2:
            with suppress(Exception):  # the round that shuffles a bad key says what is wrong with it
                return _by_bucket(batch, _buckets_of(hashes_of(batch.item(0)), self._buckets))
        return [(None, batch)]


class ColumnScatter:
    """Deals one port's pairs into the buckets that `shuffle.Scatter` would choose for them."""

    combines = False

    def __init__(
        self,
        address: tuple[int, int],
        settings: Settings,
        tag: str,
        send: Send,
        to_python: Callable[[Vector], None],
        figures: ArrowFigures,
        ranges: int | None,
    ) -> None:
        """`to_python` takes the pairs that must go the way of Python records."""
        self._address, self._send, self._to_python, self._figures = address, send, to_python, figures
        self._level, self._buckets, self._routes = (
            settings.compression_level,
            settings.buckets,
            routes_of(settings, tag),
        )
        self._ranges, self._is_routed = ranges, tag in settings.routes
        self._heavy = integers(settings.routes[tag].heavy if tag in settings.routes else [])
        self._held: list[Vector] = []
        self._held_bytes = 0

    @property
    def weight(self) -> int:
        """Dealing takes room for two more copies."""
        return 3 * self._held_bytes

    def add(self, batch: Vector) -> None:
        try:
            pairs = as_pairs(batch).compact()
        except Exception:  # Python says what is wrong with the record
            self._fall_back(batch)
            return
        self._take(pairs)

    def forwards(self, block: DealtBlock) -> bool:
        """Send a block as it is, if it was dealt as this would deal it."""
        if block.buckets != self._buckets or self._is_routed or self._ranges:
            return False
        self._figures.records += block.size
        self._send(self._routes[block.bucket].turns[0], block.bucket, wire.labelled(self._address, block.encoded))
        return True

    def _take(self, pairs: Record) -> None:
        self._figures.records += pairs.size
        self._hold(pairs)
        if self._held_bytes > _BUCKET_BYTES * self._buckets:
            self.flush()

    def _hold(self, pairs: Vector) -> None:
        self._held.append(pairs)
        self._held_bytes += pairs.nbytes + 8 * pairs.size

    def _fall_back(self, batch: Vector) -> None:
        self._figures.add_fallen(batch.size)
        self._to_python(batch)

    def flush(self) -> None:
        held, self._held, self._held_bytes = gathered(self._held), [], 0
        while held:
            self._deal(as_pairs(held.pop(0)))

    def _deal(self, pairs: Record) -> None:
        try:
            buckets = self._buckets_of(pairs.item(0))
        except Exception:  # Python refuses the same key, and says why
            self._to_python(pairs)
            return
        for bucket, some in _by_bucket(pairs, buckets):
            for reducers, share in self._shares(self._routes[bucket], some):
                for block in blocks_of(share):
                    encoded = wire.encode((*self._address, block), self._level, wire.COLUMNS_VERSION)
                    for reducer in reducers:
                        self._send(reducer, bucket, encoded)

    def _buckets_of(self, keys: Vector) -> Array:
        if self._ranges:
            numbers = range_numbers(keys, self._ranges)
            return pc.divide(pc.multiply_checked(numbers, integer(self._buckets)), integer(self._ranges))
        hashes = hashes_of(keys, are_distinct=self.combines)
        buckets = _buckets_of(hashes, self._buckets)
        if not len(self._heavy):
            return buckets
        return pc.coalesce(pc.add(pc.index_in(hashes, self._heavy).cast(INT64), integer(self._buckets)), buckets)

    def _shares(self, route: Route, pairs: Vector) -> Iterator[tuple[list[int], Vector]]:
        reducers = sorted(set(route.turns))
        if len(reducers) == 1 or route.dealt != self._address[1]:
            yield reducers, pairs
            return
        start = turns = 0
        for reducer in reducers:
            turns += route.turns.count(reducer)
            end = pairs.size * turns // len(route.turns)
            if end > start:
                yield [reducer], pairs.slice(start, end - start)
            start = end


class CombiningColumnScatter(ColumnScatter):
    """Combines a batch at a time, which stays in the cache. It merges those results only while that shrinks them."""

    combines = True

    def __init__(self, plan: CombinePlan, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._plan = plan
        self._raw: list[Vector] = []
        self._running: list[Vector] = []
        """While keys are few, floats are added to these accumulators, in the order in which Python would add them."""
        self._merge_at: float = _MERGED_ROWS
        self._combine_at = _COMBINED_ROWS

    @property
    def weight(self) -> int:
        return super().weight + sum(each.nbytes for each in (*self._raw, *self._running))

    def _take(self, pairs: Record) -> None:
        self._raw.append(pairs)
        if sum(each.size for each in self._raw) >= self._combine_at:
            self._combine()

    def _combine(self) -> None:
        batches, self._raw = gathered(self._raw), []
        for batch in batches:
            self._combine_batch(as_pairs(batch))

    def _combine_batch(self, raw: Record) -> None:
        applier = Applier()
        try:
            started = pairs_of(raw.item(0), Evaluation(self._plan.start, [raw.item(1)], applier).value())
            made = combined(as_pairs(concatenated([*self._running, started])), self._plan.merge, applier)
        except Exception:
            self._fall_back(raw)
            return
        self._figures.records += raw.size
        self._figures.by_value += raw.size if applier.used_python else 0
        # Where keys are many, a small batch would hardly shrink, and all its keys would be hashed again.
        most_rows = TASK_BUDGET.get() // (_BUDGET_PER_COMBINED_ROW + 4 * raw.nbytes // raw.size)
        self._combine_at = max(_COMBINED_ROWS, min(_ROWS_PER_KEY * made.size, most_rows))
        self._running = [made] if made.size <= _RUNNING_KEYS and has_floats(made.item(1)) else []
        if not self._running:
            self._hold(made)
            if sum(each.size + _ROWS_PER_PIECE for each in self._held) > self._merge_at:
                self._merge_held()

    def _merge_held(self) -> None:
        try:
            whole = as_pairs(concatenated(self._held))
            merged = combined(whole, self._plan.merge, Applier())
        except Exception:  # the reducer meets it again
            self._merge_at = math.inf
            return
        self._held, self._held_bytes = [], 0
        self._hold(merged)
        self._merge_at = max(_MERGED_ROWS, 2 * merged.size) if merged.size < _WORTH_MERGING * whole.size else math.inf

    def flush(self) -> None:
        if self._raw:
            self._combine()
        self._held += self._running
        self._running = []
        if len(self._held) > 1 and self._merge_at < math.inf:
            self._merge_held()
        super().flush()
