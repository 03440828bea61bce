"""The format between rounds: one block of records to a line."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from flumec.runtime import wire
from flumec.runtime.formats.base import LineFormat


@dataclass(frozen=True)
class Blocks(LineFormat):
    name = "blocks"
    batch_weight = 2 << 20

    def decode(self, chunk: bytes) -> list[Any]:
        return [record for block in chunk.split(b"\n")[:-1] for record in wire.decode(block)]

    def encode(self, records: list[Any]) -> bytes:
        return wire.encode(records) + b"\n"
