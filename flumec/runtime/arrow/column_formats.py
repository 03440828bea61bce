"""The line formats whose readers give columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field
from functools import cached_property
from typing import Any

import msgspec

from flumec.runtime import wire
from flumec.runtime.expressions.needs import NOTHING, Need, narrower
from flumec.runtime.formats.base import Columns
from flumec.runtime.formats.blocks import Blocks
from flumec.runtime.formats.jsonl import JsonLines
from flumec.runtime.formats.text import Text
from flumec.runtime.lines import Split
from flumec.runtime.records import dataclass

_DECODED_PER_BYTE = 4


class EncodedColumns(Columns):
    """This block is decoded only when its records are wanted, so what only passes it on need not load Arrow."""

    def __init__(self, encoded: bytes) -> None:
        self.encoded = encoded

    def __sizeof__(self) -> int:
        return _DECODED_PER_BYTE * len(self.encoded)

    @cached_property
    def columns(self) -> Columns:
        decoded: Columns = wire.decode(self.encoded)
        return decoded

    def to_python(self) -> list[Any]:
        return self.columns.to_python()

    def in_python(self) -> Iterator[list[Any]]:
        return self.columns.in_python()


class DealtBlock(EncodedColumns):
    """All its pairs belong to one of so many buckets."""

    def __init__(self, line: bytes) -> None:
        (self.bucket, self.buckets, self.size), self.encoded = wire.unlabelled(line)


@dataclass(frozen=True)
class ColumnBlocks(Blocks):
    """Each block between two rounds holds either columns, or the records of a batch that ran in Python."""

    reads_columns = True

    def decode(self, chunk: bytes) -> list[Any]:
        if chunk.startswith(wire.LABELLED_VERSION):
            return [DealtBlock(chunk.removesuffix(b"\n"))]
        block = wire.decode(chunk.removesuffix(b"\n"))
        return [block] if isinstance(block, Columns) else list(block)


@dataclass(frozen=True)
class TextColumns(Text):
    """Gives lines of UTF-8 without making a Python string of each."""

    reads_columns = True
    least_chunk = 1 << 20

    def decode(self, chunk: bytes) -> list[Any]:
        from flumec.runtime.vector.lines import Lines

        try:
            if not chunk.isascii():
                chunk.decode()
        except UnicodeDecodeError:
            return super().decode(chunk)
        return [Lines(chunk)]

    def whole(self) -> Text:
        return Text(self.encoding, self.errors)

    def without_arrow(self) -> Text:
        return self.whole()


@dataclass(frozen=True)
class _PrunedJson(JsonLines):
    need: Need = field(default=NOTHING, repr=False)

    def decode(self, chunk: bytes) -> list[Any]:
        rows, narrow = super().decode(chunk), narrower(self.need)
        return list(map(narrow, rows)) if narrow else rows


@dataclass(frozen=True)
class JsonColumns(JsonLines):
    """Decodes only the fields that are needed."""

    reads_columns = True
    least_chunk = 2 << 20
    need: Need = field(default=NOTHING, repr=False)

    def decode(self, chunk: bytes) -> list[Any]:
        from flumec.runtime.vector.json_lines import decoded_lines
        from flumec.runtime.vector.values import UnsuitedError

        try:
            return [decoded_lines(chunk, self.need)]
        except (ValueError, RecursionError, msgspec.MsgspecError, UnsuitedError):
            return super().decode(chunk)

    def whole(self) -> JsonLines:
        return JsonLines()

    def without_arrow(self) -> JsonLines:
        return _PrunedJson(self.need)

    def unpruned(self, records: list[Any], split: Split, before: int) -> Iterator[list[Any]]:
        lines = getattr(records[0], "lines", None) if isinstance(records[0], Columns) else None
        yield super().decode(lines) if lines else records


def can_pick(names: tuple[str, ...]) -> bool:
    """msgspec cannot match a name that JSON must escape."""
    return all(name.isprintable() and not {'"', "\\"} & set(name) for name in names)
