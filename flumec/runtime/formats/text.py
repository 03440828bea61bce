"""Defines text, with one string to a line."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import Any

from flumec.runtime.decoding import codec_name, not_valid
from flumec.runtime.formats.base import BadLineError, Columns, LineFormat
from flumec.runtime.records import dataclass


def _printing_in_full() -> ExitStack:
    """Stop numpy and pandas from leaving out values or digits in `str`, wherever in a record their arrays are."""
    settings = ExitStack()
    if numpy := sys.modules.get("numpy"):
        settings.enter_context(numpy.printoptions(threshold=sys.maxsize, linewidth=sys.maxsize, floatmode="unique"))
    if pandas := sys.modules.get("pandas"):
        for limit in ("max_rows", "max_columns", "max_colwidth", "max_seq_items"):
            settings.enter_context(pandas.option_context(f"display.{limit}", None))
        settings.enter_context(pandas.option_context("display.width", sys.maxsize, "display.float_format", str))
    return settings


@dataclass(frozen=True)
class Text(LineFormat):
    name = "text"
    keeps_every_line = True
    encoding: str = "utf-8"
    errors: str = "strict"

    @property
    def suffix(self) -> str:
        return ".txt"

    def decode(self, chunk: bytes) -> list[Any]:
        try:
            lines = chunk.decode(codec_name(self.encoding), self.errors).split("\n")
        except UnicodeDecodeError as error:
            index = chunk.count(b"\n", 0, error.start)
            problem = not_valid(self.encoding, error, "Pass encoding=, or errors='replace'")
            raise BadLineError(index, chunk.split(b"\n")[index], problem) from None
        lines.pop()
        return lines

    def lines_of(self, records: Columns) -> bytes | None:
        from flumec.runtime.vector.lines import joined_lines

        return joined_lines(records) if self.encoding == "utf-8" else None

    def encode(self, records: list[Any]) -> bytes:
        if set(map(type, records)) == {str}:
            text = "\n".join(records) + "\n"
        else:
            with _printing_in_full():
                text = "\n".join(map(str, records)) + "\n"
        if "\r" in text:
            raise ValueError("Hadoop ends a line at a carriage return, so text cannot hold one. Use write_jsonl")
        return text.encode(self.encoding, "surrogateescape")
