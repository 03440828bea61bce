"""Lets a later round read a user's output instead of a second copy of it, with no risk of changing a value.

The writer decodes each batch again. One that does not come back the same goes to another channel of the output, and a
block of it to a third, which the reader takes in its place.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from flumec.runtime.decoding import BOM
from flumec.runtime.formats.base import Format, LineFormat
from flumec.runtime.formats.blocks import Blocks
from flumec.runtime.pickling import dumps
from flumec.runtime.records import dataclass

_BLOCK_MARK = b"\0block\0"
_FORMS = ("values", "pairs")


@dataclass(frozen=True)
class ReadBack(LineFormat):
    name = "read_back"
    is_internal = True
    inner: LineFormat
    form: str
    """"pairs" turns each record into a tuple again."""

    def pieces(self, chunk: bytes) -> Iterable[bytes]:
        return chunk.splitlines(keepends=True) if chunk.startswith(_BLOCK_MARK) else (chunk,)

    def decode(self, chunk: bytes) -> list[Any]:
        if chunk.startswith(_BLOCK_MARK):
            return Blocks().decode(chunk.removeprefix(_BLOCK_MARK))
        records = self.inner.decode(chunk)
        return list(map(tuple, records)) if self.form == "pairs" else records

    def encode(self, records: list[Any]) -> bytes:
        """Encode a batch that does not survive."""
        return _BLOCK_MARK + Blocks().encode(records)

    def survives(self, records: list[Any], lines: bytes) -> bool:
        """Pickles are compared, since `==` takes a subclass for its base."""
        if _BLOCK_MARK in lines or BOM in lines:  # a reader drops a BOM
            return False
        try:
            return dumps(self.decode(lines)) == dumps(records)
        except Exception:
            return False


def read_back_form(format: Format, records: list[Any]) -> str | None:
    """Return the form in which `records` come back from `format` unchanged, if there is one."""
    if not isinstance(format, LineFormat):
        return None
    lines = format.encode(records) if records else b""
    return next((form for form in _FORMS if records and ReadBack(format, form).survives(records, lines)), None)
