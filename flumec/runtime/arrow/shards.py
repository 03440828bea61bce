"""Hashes the key columns of a table alike in every task, and alike for equal values of different types."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from zlib import crc32

from flumec.runtime.arrow.schemas import family

SHARD_BITS = 8
_GOLDEN = 0x9E3779B97F4A7C15
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def _word(number: int) -> Any:
    import pyarrow as pa

    return pa.scalar(number, pa.uint64())


def _bits(column: Any) -> Any:
    """64 bits for each value."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = family(column.type)
    if kind in ("integer", "boolean", "floating", "null"):
        return column.cast(pa.float64(), safe=False).view(pa.uint64())
    if kind == "date":
        return column.cast(pa.date64()).view(pa.uint64())
    if hasattr(column.type, "unit"):
        ticks = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64()).cast(pa.int64())
        return pc.multiply(ticks, _NANOSECONDS[column.type.unit]).view(pa.uint64())
    # Arrow has no hash kernel, so Python sees each distinct value of these types.
    encoded = column.dictionary_encode()
    if kind == "decimal":
        hashes = pa.array(map(float, encoded.dictionary.to_pylist()), pa.float64()).view(pa.uint64())
    else:
        hashes = pa.array(map(crc32, encoded.dictionary.cast(pa.large_binary()).to_pylist()), pa.uint64())
    return hashes.take(encoded.indices)


def hash_bits(table: Any, keys: list[str], skip: int, count: int) -> Any:
    """For each row, `count` bits of its keys' hash, after the first `skip`."""
    import pyarrow.compute as pc

    mixed = _word(0)
    for key in keys:
        mixed = pc.add(mixed, _bits(table[key].combine_chunks()).fill_null(_word(1)))
        for _ in range(2):
            mixed = pc.multiply(pc.bit_wise_xor(mixed, pc.shift_right(mixed, _word(32))), _word(_GOLDEN))
    return pc.shift_right(pc.shift_left(mixed, _word(skip)), _word(64 - count))


def sharded(table: Any, keys: list[str]) -> Iterator[tuple[int, Any]]:
    import pyarrow.compute as pc

    shards = hash_bits(table, keys, 0, SHARD_BITS)
    order = pc.sort_indices(shards)
    table = table.combine_chunks()  # taking from many chunks is slow
    ordered, runs, start = table.take(order), pc.run_end_encode(shards.take(order)), 0
    for shard, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
        yield shard, ordered.slice(start, end - start)
        start = end
