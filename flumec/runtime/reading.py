"""Reads a split as batches of records."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from flumec.runtime.errors import TaskError, show_record
from flumec.runtime.formats.base import BadLineError, BadRecord, FileFormat, Format, LineFormat
from flumec.runtime.lines import Split


def shared_batches(formats: Sequence[Format], split: Split) -> Iterator[tuple[int, list[Any]]]:
    """Batches for each of `formats`, by its index. The line formats share one pass over the bytes."""
    for index, format in enumerate(formats):
        if isinstance(format, FileFormat):
            yield from ((index, records) for records in format.read(split))
    by_lines = [(index, format) for index, format in enumerate(formats) if isinstance(format, LineFormat)]
    lines = 0
    for chunk in split.chunks() if by_lines else ():
        for index, format in by_lines:
            for part in format.pieces(chunk):
                yield index, _decode(format, part, split, lines)
        lines += chunk.count(b"\n")


def batches(format: Format, split: Split) -> Iterator[list[Any]]:
    return (records for _, records in shared_batches([format], split))


def _decode(format: LineFormat, chunk: bytes, split: Split, first_line: int) -> list[Any]:
    try:
        return format.decode(chunk)
    except BadLineError as bad:
        if not format.diverts:
            place, text = split.locate(first_line + bad.index), bad.line.decode(errors="replace")
            raise TaskError(f"{place}: {bad.problem}\nline: {show_record(text)}") from None
    records: list[Any] = []
    for number, line in enumerate(chunk.splitlines(keepends=True), first_line):
        try:
            records += format.decode(line)
        except BadLineError as bad:
            records.append(BadRecord(bad.line.decode(errors="backslashreplace"), bad.problem, split.locate(number)))
    return records
