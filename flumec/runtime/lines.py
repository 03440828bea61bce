"""Reads lines as Hadoop's text input does: no BOM, ended by CR, LF or CRLF, each in exactly one split."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import field
from functools import cached_property
from typing import IO, cast

from flumec.runtime.compression import codec_of, require_plain, text_pieces
from flumec.runtime.decoding import BOM, without_bom
from flumec.runtime.errors import TaskError
from flumec.runtime.records import dataclass

CHUNK_BYTES = 1 << 16
MAX_LINE_BYTES = 256 << 20
LINE_END = re.compile(rb"\r\n|\n|\r")


def whole_lines(pieces: Iterable[bytes], path: str, *, at_top: bool = False) -> Iterator[bytes]:
    """Regroup `pieces` into chunks of whole lines that end in LF. At the top of a file, drop any BOM."""
    if at_top:
        pieces = _from_top(iter(pieces))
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
            limit = f"{MAX_LINE_BYTES >> 20} MB, the limit for one record"
            raise TaskError(f"{path} has a line of over {limit}. Put each record on a line of its own")
    if last := b"".join(unfinished):
        yield last + b"\n"


def _from_top(pieces: Iterator[bytes]) -> Iterator[bytes]:
    head = b""
    while len(head) < len(BOM) and (piece := next(pieces, b"")):
        head += piece
    yield without_bom(head)
    yield from pieces


def line_start(file: IO[bytes], position: int) -> int:
    """Return the offset of the first line that starts at or after `position`."""
    if position == 0:
        return 0
    offset = file.seek(position - 1)
    # Past the limit the place no longer matters, as the split in which that line starts will refuse it.
    while offset - position <= MAX_LINE_BYTES and (piece := file.read(1 << 14)):
        if (b"\n" in piece or b"\r" in piece) and (match := LINE_END.search(piece)):
            half_of_crlf = match.group() == b"\r" and match.end() == len(piece) and file.read(1) == b"\n"
            return offset + match.end() + half_of_crlf
        offset += len(piece)
    return offset


def pieces_between(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    file.seek(start)
    while start < end and (piece := file.read(min(CHUNK_BYTES, end - start))):
        start += len(piece)
        yield piece


def lines_before(file: IO[bytes], offset: int, path: str) -> int:
    return sum(chunk.count(b"\n") for chunk in whole_lines(pieces_between(file, 0, offset), path))


@dataclass(frozen=True)
class Split:
    """A split is the part of a file that one mapper reads, and the round's inputs that the file belongs to."""

    path: str
    start: int
    end: int
    inputs: tuple[str, ...] = ()
    size: int = field(default=0, kw_only=True)
    """This is the size of the whole file. It is 0 for lines that Hadoop pipes."""
    detail: bytes = field(default=b"", kw_only=True, repr=False)
    """The source that listed the file has this to tell its reader."""

    def open(self) -> IO[bytes]:
        return open(self.path, "rb")

    def chunks(self, compression: str | None = None) -> Iterator[bytes]:
        """`compression` is the reader's option of that name."""
        with self.open() as file:
            if codec_of(self.path, compression):
                pieces = text_pieces(self.path, file, CHUNK_BYTES, compression)
            else:
                require_plain(self.path, file, compression)
                pieces = pieces_between(file, line_start(file, self.start), line_start(file, self.end))
            yield from whole_lines(pieces, self.path, at_top=self.start == 0)

    def skip(self) -> None:
        """Leave the rest unread."""

    def locate(self, line: int) -> str:
        """Name the `line`th line of the split, counted from 0, for an error message."""
        return f"{self.path}, line {self._earlier_lines + line + 1}"

    @cached_property
    def _earlier_lines(self) -> int:
        with self.open() as file:
            return lines_before(file, line_start(file, self.start), self.path)


@dataclass(frozen=True)
class CopiedSplit(Split):
    """The file that the user knows as `path` has been fetched to this machine."""

    copy: str = ""

    def open(self) -> IO[bytes]:
        return open(self.copy, "rb")


@dataclass(frozen=True)
class OpenSplit(Split):
    """This is a split of a file that the caller has opened, on any file system."""

    file: IO[bytes] | None = None

    def open(self) -> IO[bytes]:
        return cast("IO[bytes]", nullcontext(self.file))
