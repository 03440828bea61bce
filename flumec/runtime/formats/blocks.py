"""Defines the format between rounds: one block of records to a line."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from flumec.runtime import wire
from flumec.runtime.formats.base import LineFormat
from flumec.runtime.memory import is_arrow, weigh_items
from flumec.runtime.records import dataclass

_MEASURED_WEIGHT = 2 << 20
_STORED_PER_MEMORY_BYTE = 0.1
_UNSTORABLE = 1000
"""Records that cannot be pickled are reported as huge, which keeps cuts away from them."""


@dataclass(frozen=True)
class Blocks(LineFormat):
    name = "blocks"
    is_internal = True
    batch_weight = 2 << 20

    def pieces(self, chunk: bytes) -> Iterable[bytes]:
        """A chunk of blocks can unpack to a thousand times its size."""
        return chunk.splitlines(keepends=True)

    def decode(self, chunk: bytes) -> list[Any]:
        return list(chain.from_iterable(map(wire.decode, chunk.split(b"\n")[:-1])))

    def encode(self, records: list[Any]) -> bytes:
        return wire.encode(records) + b"\n"


def stored_bytes(records: Sequence[Any]) -> float:
    """Return about what `records` would take as blocks, from encoding at most a block's worth of them."""
    weight = weigh_items(records)
    if weight > _MEASURED_WEIGHT and all(map(is_arrow, records)):  # one batch may outweigh a block
        heads = [batch[: max(1, len(batch) * _MEASURED_WEIGHT // weight)] for batch in records]
        return len(wire.encode(heads)) * sum(map(len, records)) / max(1, sum(map(len, heads)))
    stride, run = weight // _MEASURED_WEIGHT + 1, max(1, len(records) // 256)
    some = [record for start in range(0, len(records), stride * run) for record in records[start : start + run]]
    if not some or weigh_items(some) > 2 * _MEASURED_WEIGHT:
        return weight * _STORED_PER_MEMORY_BYTE
    try:
        return len(wire.encode(some)) * len(records) / len(some)
    except Exception:
        return _UNSTORABLE * weight
