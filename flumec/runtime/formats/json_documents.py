"""Reads JSON whose values span lines: one array of records, or documents one after another.

Nothing marks where a value starts, so one task reads a whole file. It holds only one record's text at a time.
"""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from flumec.runtime.compression import packages_of, text_pieces
from flumec.runtime.decoding import not_valid
from flumec.runtime.errors import TaskError
from flumec.runtime.formats.base import FileFormat
from flumec.runtime.lines import CHUNK_BYTES, Split
from flumec.runtime.records import dataclass

MAX_VALUE_CHARACTERS = 256 << 20
_LONGEST_TOKEN = 16
"""Nearer than this to the end of the text so far, a number, a word or an escape may only have been cut short."""
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_decode_at = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class JsonDocuments(FileFormat):
    name = "json"
    splittable = False
    encoding: str = "utf-8"
    compression: str | None = None

    @property
    def packages(self) -> tuple[str, ...]:  # type: ignore[override]
        return packages_of(self.compression)

    def read(self, split: Split) -> Iterator[list[Any]]:
        with split.open() as file:
            pieces = codecs.iterdecode(text_pieces(split.path, file, CHUNK_BYTES, self.compression), self.encoding)
            try:
                yield from _batches(_JsonText(pieces, split.path))
            except UnicodeError as error:
                problem = not_valid(self.encoding, error, "Pass its own encoding=")
                raise TaskError(f"{split.path} is {problem}") from None


def _batches(text: _JsonText) -> Iterator[list[Any]]:
    batch, start = [], 0
    text.take("\ufeff")
    for record in _elements(text) if text.take("[") else _documents(text):
        batch.append(record)
        if text.position - start >= CHUNK_BYTES:
            yield batch
            batch, start = [], text.position
    if batch:
        yield batch


def _documents(text: _JsonText) -> Iterator[Any]:
    while text.next_character():
        document = text.value()
        if not isinstance(document, dict | list | str) and not text.is_at_space():
            raise text.invalid("Extra data")  # or 007 would be three documents
        yield document


def _elements(text: _JsonText) -> Iterator[Any]:
    if not text.take("]"):
        yield text.value()
        while text.take(","):
            yield text.value()
        if not text.take("]"):
            raise text.invalid("Expecting ',' or ']'")
    if text.next_character():
        raise text.error("more follows the array. If each line is one record, use read_jsonl")


class _JsonText:
    """This is a window on a file's text, which moves on as values are taken from it."""

    def __init__(self, pieces: Iterator[str], path: str) -> None:
        self._pieces, self._path = pieces, path
        self._window, self._at = "", 0
        self._characters_before = self._lines_before = 0

    @property
    def position(self) -> int:
        return self._characters_before + self._at

    def next_character(self) -> str:
        """Pass any spaces, and return what follows them, or "" at the end of the file."""
        while not (found := _NOT_SPACE.search(self._window, self._at)):
            self._at = len(self._window)
            if not self._read_on():
                return ""
        self._at = found.start()
        return found.group()

    def is_at_space(self) -> bool:
        return not _NOT_SPACE.match(self._window, self._at)

    def take(self, character: str) -> bool:
        if is_next := self.next_character() == character:
            self._at += 1
        return is_next

    def value(self) -> Any:
        self.next_character()
        while True:
            try:
                value, end = _decode_at(self._window, self._at)
            except json.JSONDecodeError as error:
                # An open string is reported at its start, however far it runs.
                is_open = error.msg.startswith("Unterminated")
                if (is_open or self._is_near_end(error.pos)) and self._read_on():
                    continue
                self._at = error.pos
                raise self.invalid(error.msg.removesuffix(" at").removesuffix(" starting"), is_open) from None
            except RecursionError:
                raise self.error("a value is nested too deeply for Python") from None
            except ValueError as error:  # an integer of thousands of digits
                raise self.error(str(error)) from None
            if not (self._is_near_end(end) and self._read_on()):
                self._at = end
                return value

    def invalid(self, problem: str, is_open: bool = False) -> TaskError:
        if is_open or not self.next_character():
            return self.error("the file ends within a value. It is truncated, or still being written")
        return self.error(f"not valid JSON: {problem}, at {self._window[self._at : self._at + 40]!r}")

    def error(self, problem: str) -> TaskError:
        line = self._lines_before + self._window.count("\n", 0, self._at) + 1
        return TaskError(f"{self._path}, line {line}: {problem}")

    def _is_near_end(self, place: int) -> bool:
        return place + _LONGEST_TOKEN > len(self._window)

    def _read_on(self) -> bool:
        """Double the text that is yet to be taken, so that a long value is parsed only a few times."""
        held = len(self._window) - self._at
        if held > MAX_VALUE_CHARACTERS:
            limit = f"{MAX_VALUE_CHARACTERS >> 20} million characters, the limit for one record"
            raise self.error(f"a value has over {limit}. Only an array at the top of a file is read in pieces")
        more: list[str] = []
        wanted = min(held, MAX_VALUE_CHARACTERS - held)
        while wanted >= 0 and (piece := next(self._pieces, "")):
            more.append(piece)
            wanted -= len(piece)
        if more:
            self._characters_before += self._at
            self._lines_before += self._window.count("\n", 0, self._at)
            self._window, self._at = "".join([self._window[self._at :], *more]), 0
        return bool(more)
