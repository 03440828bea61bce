"""Text: one string to a line."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from flumec.runtime.formats.base import BadLineError, LineFormat


@dataclass(frozen=True)
class Text(LineFormat):
    name = "text"
    encoding: str = "utf-8"
    errors: str = "strict"

    @property
    def suffix(self) -> str:
        return ".txt"

    def decode(self, chunk: bytes) -> list[Any]:
        try:
            lines = chunk.decode(self.encoding, self.errors).split("\n")
        except UnicodeDecodeError as error:
            index = chunk.count(b"\n", 0, error.start)
            problem = f"not valid {self.encoding} ({error.reason}). Pass encoding=, or errors='replace'"
            raise BadLineError(index, chunk.split(b"\n")[index], problem) from None
        lines.pop()
        return lines

    def encode(self, records: list[Any]) -> bytes:
        text = "\n".join(map(str, records)) + "\n"
        if "\r" in text:
            raise ValueError("Hadoop ends a line at a carriage return, so text cannot hold one. Use write_jsonl")
        return text.encode(self.encoding, "surrogateescape")
