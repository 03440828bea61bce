"""What a task needs of a format."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


class BadLineError(Exception):
    """The `index`th line of a chunk is not a record."""

    def __init__(self, index: int, line: bytes, problem: str) -> None:
        super().__init__(problem)
        self.index, self.line, self.problem = index, line, problem


class LineFormat:
    """A format whose records never span lines, so that Hadoop can split it and pipe it."""

    name = ""
    suffix = ""
    batch_weight = 1 << 18
    """The memory that records may hold before a writer encodes them."""

    def pieces(self, chunk: bytes) -> Iterable[bytes]:
        """The parts of a chunk to decode one at a time."""
        return (chunk,)

    def decode(self, chunk: bytes) -> list[Any]:
        """The records in a chunk of whole lines."""
        raise NotImplementedError

    def encode(self, records: list[Any]) -> bytes:
        """Whole lines, with no CR."""
        raise NotImplementedError
