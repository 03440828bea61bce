"""Reads lines as Hadoop's text input does: no BOM, ended by CR, LF or CRLF, each in exactly one split."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO

from flumec.runtime.errors import TaskError

CHUNK_BYTES = 1 << 18
MAX_LINE_BYTES = 256 << 20
_BOM = b"\xef\xbb\xbf"
_LINE_END = re.compile(rb"\r\n|\n|\r")
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "backports.zstd"}


def is_compressed(path: str) -> bool:
    return os.path.splitext(path)[1] in _CODECS


def decompressed(path: str, file: IO[bytes]) -> IO[bytes]:
    module = _CODECS.get(os.path.splitext(path)[1])
    return importlib.import_module(module).open(file, "rb") if module else file


def whole_lines(pieces: Iterable[bytes], path: str) -> Iterator[bytes]:
    """Regroup `pieces` into chunks of whole lines, each of which ends in LF."""
    unfinished: list[bytes] = []
    after_cr = False
    for raw in pieces:
        piece = raw[1:] if after_cr and raw[:1] == b"\n" else raw
        after_cr = raw.endswith(b"\r")
        if b"\r" in piece:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = piece.rfind(b"\n") + 1
        if end:
            yield b"".join([*unfinished, piece[:end]])
            unfinished.clear()
        unfinished.append(piece[end:])
        if sum(map(len, unfinished)) > MAX_LINE_BYTES:
            raise TaskError(f"{path} has a line of over {MAX_LINE_BYTES >> 20} MB, the limit for one record")
    if last := b"".join(unfinished):
        yield last + b"\n"


def without_bom(chunks: Iterator[bytes]) -> Iterator[bytes]:
    for first in chunks:
        yield first.removeprefix(_BOM)
        yield from chunks


def line_start(file: IO[bytes], position: int) -> int:
    """The offset of the first line that starts at or after `position`."""
    if position == 0:
        return 0
    offset = file.seek(position - 1)
    while piece := file.read(1 << 14):
        if match := _LINE_END.search(piece):
            half_of_crlf = match.group() == b"\r" and match.end() == len(piece) and file.read(1) == b"\n"
            return offset + match.end() + half_of_crlf
        offset += len(piece)
    return offset


def _pieces(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    file.seek(start)
    while start < end and (piece := file.read(min(CHUNK_BYTES, end - start))):
        start += len(piece)
        yield piece


@dataclass(frozen=True)
class Split:
    """The part of a file that one mapper reads, and the round's inputs that the file belongs to."""

    path: str
    start: int
    end: int
    inputs: tuple[str, ...] = ()

    def open(self) -> IO[bytes]:
        return open(self.path, "rb")

    def chunks(self) -> Iterator[bytes]:
        with self.open() as file:
            if is_compressed(self.path):
                pieces: Iterator[bytes] = iter(partial(decompressed(self.path, file).read, CHUNK_BYTES), b"")
            else:
                pieces = _pieces(file, line_start(file, self.start), line_start(file, self.end))
            chunks = whole_lines(pieces, self.path)
            try:
                yield from without_bom(chunks) if self.start == 0 else chunks
            except TaskError:
                raise
            except Exception as error:  # each codec has errors of its own
                raise TaskError(f"cannot read {self.path}: {error}") from None

    def locate(self, line: int) -> str:
        """Name the `line`th line of the split, counted from 0, for an error message."""
        return f"{self.path}, line {self._earlier_lines + line + 1}"

    @cached_property
    def _earlier_lines(self) -> int:
        with self.open() as file:
            before = whole_lines(_pieces(file, 0, line_start(file, self.start)), self.path)
            return sum(chunk.count(b"\n") for chunk in before)
