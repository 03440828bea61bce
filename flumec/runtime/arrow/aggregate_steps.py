"""The two steps of `aggregate_by`. Between them, partial tables cross the shuffle as `(shard, block)`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from flumec.runtime.arrow.aggregates import Aggregation
from flumec.runtime.arrow.blocks import table_from, to_block
from flumec.runtime.arrow.shards import SHARD_BITS, hash_bits, sharded
from flumec.runtime.dofn import DoFn
from flumec.runtime.memory import TASK_BUDGET

_BATCH_OVERHEAD = 4 << 10
_BATCH_ROWS = 1 << 16
_CACHED_BYTES = 1 << 20
"""Grouping is several times faster while its table stays in the processor's cache."""
_POOR_REDUCTION = 0.8
_UNGROUPED_TABLES = 15
"""After a table that grouping hardly shrank, so many are sent as they are."""
_SPLIT_BITS = 2
_MOST_BITS = 12
"""Keys that this many more bits of hash do not part are too few to be worth parting."""


def _limit() -> int:
    """The bytes of a table that is grouped at once. Arrow's hash table and result take several times as much."""
    return TASK_BUDGET.get() // 8


class _Partials:
    """Partial tables, merged whenever they outgrow the limit."""

    def __init__(self, aggregation: Aggregation) -> None:
        self._aggregation = aggregation
        self._tables: list[Any] = []
        self.weight = 0
        self._is_merged = False

    def add(self, table: Any) -> bool:
        """Return whether there is still room."""
        self._tables.append(table)
        self._is_merged = False
        self.weight += table.nbytes + _BATCH_OVERHEAD
        if self.weight <= _limit():
            return True
        (merged,) = self.take()
        self._tables, self.weight, self._is_merged = [merged], int(merged.nbytes), True
        return self.weight <= _limit() // 2

    def extend(self, other: _Partials) -> None:
        self._tables += other._tables
        self.weight += other.weight

    def take(self) -> list[Any]:
        """One table with each key once, or none."""
        tables, self._tables, self.weight = self._tables, [], 0
        return [self._aggregation.merged(tables)] if tables and not self._is_merged else tables


class Partial(DoFn[Any, tuple[int, bytes]]):
    def __init__(self, aggregation: Aggregation) -> None:
        self.aggregation = aggregation

    def setup(self) -> None:
        self._batches: list[Any] = []
        self._weight = self._ungrouped = 0
        self._partials = _Partials(self.aggregation)

    def process(self, element: Any, /, *sides: Any) -> Iterator[tuple[int, bytes]]:
        if len(element):
            batch = self.aggregation.narrowed(element)
            if self._batches and (self._weight > _limit() // 2 or batch.schema != self._batches[0].schema):
                yield from self._group()
            self._batches.append(batch)
            self._weight += batch.nbytes + len(batch) + _BATCH_OVERHEAD

    def finish(self) -> Iterator[tuple[int, bytes]]:
        if self._batches:
            yield from self._group()
        yield from self._send(self._partials.take())

    def _group(self) -> Iterator[tuple[int, bytes]]:
        import pyarrow as pa

        table, self._batches, self._weight = pa.Table.from_batches(self._batches), [], 0
        partial = self.aggregation.partial(table, grouped=not self._ungrouped)
        if self._ungrouped or len(partial) > _POOR_REDUCTION * len(table) > _BATCH_ROWS:
            self._ungrouped = self._ungrouped - 1 if self._ungrouped else _UNGROUPED_TABLES
            yield from self._send([partial])
        elif not self._partials.add(partial):
            yield from self._send(self._partials.take())

    def _send(self, tables: list[Any]) -> Iterator[tuple[int, bytes]]:
        for table in tables:
            yield from ((shard, to_block(rows)) for shard, rows in sharded(table, self.aggregation.key_names))


class Merge(DoFn[tuple[int, Sequence[bytes]], Any]):
    """Small shards are merged together, which is safe as they share no key."""

    def __init__(self, aggregation: Aggregation) -> None:
        self.aggregation = aggregation

    def setup(self) -> None:
        self._complete = _Partials(self.aggregation)

    def process(self, element: tuple[int, Sequence[bytes]], /, *sides: Any) -> Iterator[Any]:
        return self._merge(element[1], 0, 0)

    def finish(self) -> Iterator[Any]:
        for table in self._complete.take():
            yield from self.aggregation.final(table).to_batches(_BATCH_ROWS)

    def _merge(self, blocks: Sequence[bytes], bits: int, prefix: int) -> Iterator[Any]:
        """Merge the keys whose hash goes on with `prefix`. If they do not fit, read the blocks again for each part."""
        partials = _Partials(self.aggregation)
        if all(partials.add(table) or bits >= _MOST_BITS for table in self._tables(blocks, bits, prefix)):
            self._complete.extend(partials)
            del partials
            if self._complete.weight > min(_CACHED_BYTES, _limit() // 4):
                yield from self.finish()
            return
        del partials
        for part in range(1 << _SPLIT_BITS):
            yield from self._merge(blocks, bits + _SPLIT_BITS, prefix << _SPLIT_BITS | part)

    def _tables(self, blocks: Sequence[bytes], bits: int, prefix: int) -> Iterable[Any]:
        import pyarrow.compute as pc

        tables, keys = map(table_from, blocks), self.aggregation.key_names
        if not bits:
            return tables
        return filter(len, (each.filter(pc.equal(hash_bits(each, keys, SHARD_BITS, bits), prefix)) for each in tables))
