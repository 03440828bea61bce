"""Reads a split as batches of records."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from flumec.runtime.errors import TaskError, show_record
from flumec.runtime.formats.base import BadLineError, LineFormat
from flumec.runtime.lines import Split


def shared_batches(formats: Sequence[LineFormat], split: Split) -> Iterator[tuple[int, list[Any]]]:
    """Batches for each of `formats`, by its index, from one pass over the bytes."""
    lines = 0
    for chunk in split.chunks():
        for index, format in enumerate(formats):
            for part in format.pieces(chunk):
                try:
                    records = format.decode(part)
                except BadLineError as bad:
                    place, text = split.locate(lines + bad.index), bad.line.decode(errors="replace")
                    raise TaskError(f"{place}: {bad.problem}\nline: {show_record(text)}") from None
                yield index, records
        lines += chunk.count(b"\n")


def batches(format: LineFormat, split: Split) -> Iterator[list[Any]]:
    return (records for _, records in shared_batches([format], split))
