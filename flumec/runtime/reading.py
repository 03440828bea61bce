"""Reads a split as batches of records."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from flumec.runtime.compression import AS_IT_IS, is_compressed
from flumec.runtime.errors import FlumecError, TaskError, show_record, step_failure
from flumec.runtime.formats.base import (
    BadLineError,
    BadRecord,
    Columns,
    FileFormat,
    Format,
    LineFormat,
    as_records,
    head_of,
)
from flumec.runtime.lines import Split
from flumec.runtime.signatures import NOT_TEXT, looks_binary


def shared_batches(formats: Sequence[Format], split: Split) -> Iterator[tuple[int, list[Any]]]:
    """Yield batches for each of `formats`, by its index. The line formats share one pass over the bytes."""
    for index, format in enumerate(formats):
        if isinstance(format, FileFormat):
            yield from ((index, records) for records in _file_batches(format, split))
    places = [index for index, format in enumerate(formats) if isinstance(format, LineFormat)]
    if by_lines := [format for format in formats if isinstance(format, LineFormat)]:
        # What flumec wrote for itself may begin with any bytes.
        compression = AS_IT_IS if all(format.is_internal for format in by_lines) else None
        yield from ((places[index], records) for index, records in line_batches(by_lines, split, compression))


def _file_batches(format: FileFormat, split: Split) -> Iterator[list[Any]]:
    """A program's own format need not name the file in its errors. The task explains those of storage and memory."""
    try:
        yield from format.read(split)
    except (FlumecError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise step_failure(f"reading {split.path}", error) from None


def line_batches(
    formats: Sequence[LineFormat], split: Split, compression: str | None
) -> Iterator[tuple[int, list[Any]]]:
    lines = 0
    for chunk in _gathered(split.chunks(compression), max(format.least_chunk for format in formats)):
        counted = 0
        for index, format in enumerate(formats):
            for part in format.pieces(chunk):
                yield index, (records := _decode(format, part, split, lines))
                if not format.is_internal and (
                    format.keeps_every_line or (records and isinstance(records[0], Columns))
                ):
                    counted = format.count(records)
        lines += counted or chunk.count(b"\n")


def _gathered(chunks: Iterator[bytes], least: int) -> Iterator[bytes]:
    held: list[bytes] = []
    for chunk in chunks:
        held.append(chunk)
        if sum(map(len, held)) >= least:
            yield b"".join(held)
            held = []
    if held:
        yield b"".join(held)


def batches(format: Format, split: Split) -> Iterator[list[Any]]:
    found = (records for _, records in shared_batches([format], split))
    return map(as_records, found) if format.reads_columns else found


def sample_of(format: Format, split: Split) -> tuple[list[Any], float]:
    """Quickly return some records from near a short range, and the bytes of the file that they stand for."""
    if isinstance(format, FileFormat):
        return format.sample(split)
    if not is_compressed(split.path):
        return [record for batch in batches(format, split) for record in batch], split.end - split.start
    return head_of(partial(batches, format), split)


def _decode(format: LineFormat, chunk: bytes, split: Split, first_line: int) -> list[Any]:
    try:
        return format.decode(chunk)
    except BadLineError as bad:
        is_binary = not format.is_internal and looks_binary(chunk)
        if not format.diverts:
            place, text = split.locate(first_line + bad.index), bad.line.decode(errors="replace")
            raise TaskError(f"{place}: {_problem(bad, is_binary)}\nline: {show_record(text)}") from None
    records: list[Any] = []
    for number, line in enumerate(chunk.splitlines(keepends=True), first_line):
        try:
            records += format.decode(line)
        except BadLineError as bad:
            text = bad.line.decode(errors="backslashreplace")
            records.append(BadRecord(text, _problem(bad, is_binary), split.locate(number)))
    return records


def _problem(bad: BadLineError, is_binary: bool) -> str:
    """A format's own advice is for text with a few bad bytes. For binary data it would yield garbage."""
    return NOT_TEXT if is_binary and not bad.line.isascii() else bad.problem
