"""Splits Python into pieces to colour. The template escapes each."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator

_PIECE = re.compile(
    r"(?P<comment>#.*)"
    r'''|(?P<string>"""[\s\S]*?"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')'''
    rf"|(?P<keyword>\b(?:{'|'.join(keyword.kwlist)})\b)"
)


def pieces(code: str) -> Iterator[tuple[str | None, str]]:
    end = 0
    for match in _PIECE.finditer(code):
        yield None, code[end : match.start()]
        yield match.lastgroup, match.group()
        end = match.end()
    yield None, code[end:]
