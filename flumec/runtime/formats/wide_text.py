"""Reads text in an encoding such as UTF-16, whose bytes hide its line ends. One task reads a whole file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field
from typing import IO, Any

from flumec.runtime.compression import is_compressed, packages_of, text_pieces
from flumec.runtime.decoding import as_utf8
from flumec.runtime.formats.base import FileFormat, share_of_head
from flumec.runtime.lines import CHUNK_BYTES, Split, whole_lines
from flumec.runtime.records import dataclass


@dataclass(frozen=True)
class WideText(FileFormat):
    name = "text"
    encoding: str
    errors: str
    compression: str | None = field(default=None, repr=False)

    @property
    def packages(self) -> tuple[str, ...]:  # type: ignore[override]
        return packages_of(self.compression)

    def read(self, split: Split) -> Iterator[list[Any]]:
        if split.start == 0:
            with split.open() as file:
                yield from self._lines(file, split.path)

    def sample(self, split: Split) -> tuple[list[Any], float]:
        """The file's head stands for every part of it."""
        with split.open() as file:
            lines, stored = next(self._lines(file, split.path), []), file.tell()
        return (lines, stored) if is_compressed(split.path) else share_of_head(lines, stored, split)

    def _lines(self, file: IO[bytes], path: str) -> Iterator[list[Any]]:
        pieces = text_pieces(path, file, CHUNK_BYTES, self.compression)
        advice = "Pass its own encoding=, or compression= if it is compressed"
        recoded = as_utf8(pieces, path, self.encoding, errors=self.errors, advice=advice)
        for chunk in whole_lines(recoded, path, at_top=True):
            yield chunk.decode("utf-8", "surrogatepass").split("\n")[:-1]
