"""Draws a sample from evenly spaced places across an input's files."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from itertools import accumulate, chain
from typing import Any, NamedTuple

from flumec.graph.nodes import Create, Read
from flumec.planner.sampling.sample import CHUNKS, Sample, in_chunks
from flumec.planner.sizes import files_to_read
from flumec.runtime.compression import is_compressed
from flumec.runtime.formats.base import FileFormat, Format
from flumec.runtime.formats.blocks import Blocks
from flumec.runtime.reading import batches, sample_of
from flumec.storage.base import Entry
from flumec.storage.paths import scheme
from flumec.storage.storage import Storage

_LEAST_BYTES, _MOST_BYTES, _SHARE = 192 << 10, 4 << 20, 1 / 128
_LEAST_THIN_BYTES, _THIN_BYTES = 16 << 10, 160 << 10
_DENSE_BYTES = 8 << 20
_LEAST_BLOCK_BYTES = 1 << 20
_REMOTE_CHUNKS, _FEWEST_CHUNKS = 16, 6
_BYTES_PER_CHUNK = 32 << 20
_MOST_OPENED = 200
_MOST_RECORDS = 60_000


def of_created(node: Create) -> Sample:
    chunks = in_chunks(list(node.records))
    kept = [chunk[: _MOST_RECORDS // 4 // CHUNKS] for chunk in chunks]
    return Sample(kept, len(node.records) / (sum(map(len, kept)) or 1))


def is_sampled_thinly(node: Read) -> bool:
    """A run on columns is quick, so its sample must be quicker still."""
    return node.format.reads_columns or getattr(node.format, "need", None) is not None


def of_files(node: Read, storage: Storage, dense: bool) -> Sample:
    files = files_to_read(node, storage)
    total = sum(entry.size for entry in files)
    if is_sampled_thinly(node):
        wanted = min(_MOST_BYTES, max(_LEAST_THIN_BYTES, min(_THIN_BYTES, total // 256), int(total * _SHARE / 16)))
        return draw(node.format, files, storage, wanted, min(CHUNKS, max(_FEWEST_CHUNKS, total // _BYTES_PER_CHUNK)))
    wanted = _DENSE_BYTES if dense else min(_MOST_BYTES, max(_LEAST_BYTES, int(total * _SHARE)))
    return draw(node.format, files, storage, wanted)


class _Stretch(NamedTuple):
    entry: Entry
    start: int
    end: int


def _stretches(format: Format, files: list[Entry], storage: Storage) -> Iterator[_Stretch]:
    """Leave out what the reader will skip, so that a filter on sorted data does not hide the rest from the sample."""
    for entry in files:
        ranges = [(0, entry.size)]
        if entry.size and format.skips and len(files) <= _MOST_OPENED:
            ranges = format.ranges_to_read(storage.split(entry))
        yield from (_Stretch(entry, start, end) for start, end in ranges if end > start)


def draw(format: Format, files: list[Entry], storage: Storage, wanted: int, count: int = CHUNKS) -> Sample:
    """Return about `wanted` bytes of the files, from `count` places."""
    format = format.without_arrow()
    stretches = list(_stretches(format, files, storage))
    starts = [0, *accumulate(each.end - each.start for each in stretches)]
    total = starts.pop()
    if isinstance(format, Blocks):  # a short range seldom holds the start of a block
        wanted = max(wanted, _LEAST_BLOCK_BYTES)
    if total <= wanted:
        whole = (_read(format, storage, entry, start, end - start, whole=True)[0] for entry, start, end in stretches)
        return Sample(in_chunks(list(chain.from_iterable(whole))))

    count = count if scheme(files[0].path) == "file" else min(count, _REMOTE_CHUNKS)
    chunks: list[list[Any]] = []
    covered, heads, reached = 0.0, set(), (-1, 0)
    for place in range(count):
        # A place drifts within its stretch, so that data with a period is not always met at the same point.
        offset = int((place + place * 0.618 % 1 * (1 - wanted / total)) * total / count)
        index = bisect.bisect_right(starts, offset) - 1
        entry, start = stretches[index].entry, stretches[index].start + offset - starts[index]
        if (index, start) < reached or index in heads:
            continue
        if only_head := is_compressed(entry.path) or not format.splittable:
            heads.add(index)
            start = 0
        records, size = _read(format, storage, entry, start, wanted // count, whole=False)
        chunks += in_chunks(records) if only_head and len(stretches) < count // 4 else [records]
        covered, reached = covered + size, (index, start + int(size))
        if sum(map(len, chunks)) > 4 * _MOST_RECORDS:
            break
    return Sample(chunks, total / covered)


def _read(
    format: Format, storage: Storage, entry: Entry, start: int, length: int, *, whole: bool
) -> tuple[list[Any], float]:
    """Return the records from `start` on, and the bytes of the file that they stand for."""
    end = min(entry.size, start + length)
    split = storage.split(entry, start, end)
    if whole:
        return [record for batch in batches(format, split) for record in batch], end - start
    records, stored = sample_of(format, split)
    if isinstance(format, FileFormat) or is_compressed(entry.path):
        return records, stored
    kept = records[: 4 * _MOST_RECORDS // CHUNKS]
    return kept, stored * (len(kept) / len(records) if records else 1)
