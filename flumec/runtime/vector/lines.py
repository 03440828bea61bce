"""Lines of text as a column, straight from the bytes of a file and back."""

from __future__ import annotations

from functools import cached_property

import pyarrow.compute as pc

from flumec.runtime.formats.base import Columns
from flumec.runtime.vector.arrays import STRING, Array, binaries, bytes_of, text
from flumec.runtime.vector.values import Column


class Lines(Column):
    """Has the lines of a chunk of valid UTF-8. It is split only when needed, since counting words does without."""

    def __init__(self, chunk: bytes) -> None:
        self.chunk, self.kind, self.scale, self.size = chunk, str, 0, chunk.count(b"\n")

    @cached_property
    def array(self) -> Array:
        return pc.split_pattern(self.as_one_string(), "\n").values[:-1]

    @property
    def is_encoded(self) -> bool:
        return False

    @property
    def has_nulls(self) -> bool:
        return False

    def near(self, row: int) -> str:
        """Return the line that would be this row if all were equally long, which takes no splitting."""
        start = self.chunk.rfind(b"\n", 0, row * len(self.chunk) // self.size) + 1
        return self.chunk[start : self.chunk.index(b"\n", start)].decode()

    def as_one_string(self) -> Array:
        return binaries([self.chunk]).view(STRING)


def joined_lines(records: Columns) -> bytes | None:
    """Return each string with a line feed after it, or None if they are not all strings that are fit for a line."""
    if not isinstance(records, Column) or records.kind is not str or records.has_nulls:
        return None
    joined = bytes_of(pc.binary_join_element_wise(records.decoded().array, text(""), text("\n")))
    return None if b"\r" in joined else joined
