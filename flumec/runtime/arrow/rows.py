"""Between Arrow record batches and dicts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

_ROWS_AT_ONCE = 4096


def rows_of(batch: Any) -> Iterator[dict[str, Any]]:
    """A slice at a time, as dicts take many times a batch's memory."""
    for start in range(0, batch.num_rows, _ROWS_AT_ONCE):
        yield from batch.slice(start, _ROWS_AT_ONCE).to_pylist()
