"""A plan as a tree for the terminal."""

from __future__ import annotations

import textwrap

from flumec.report.description import Description
from flumec.report.outline import outline
from flumec.report.wording import Wording
from flumec.units import table

_WIDEST_LABEL = 64
_WIDTH = 100
_ASCII = str.maketrans("├└│─→", "|`|->")


def render(plan: Description) -> str:
    words = Wording(plan)
    sections = outline(words)
    every = [line for section in sections for lines in section.parts.values() for line in lines]
    margin = max((len(line.margin) for line in every), default=0)
    widths = (len(line.tree + line.text) for line in every)
    width = max((each for each in widths if each <= _WIDEST_LABEL), default=0)
    sized = any(line.size for line in every)

    out = [words.title(), *words.summary()]
    for section in sections:
        out += ["", f"{section.title}: {section.figures}".removesuffix(": ")]
        for part, lines in section.parts.items():
            out += [f"  {part}"] * bool(part)
            for line in lines:
                size = f"  {line.size:>8} {line.origin:<7}" * sized
                out.append(f"    {line.margin:<{margin}}  {line.tree + line.text:<{width}}{size}  {line.remarks}")
                out += _wrapped(line.reason, " " * (margin + 8), " " * (margin + 8))
    if notes := words.notes():
        out += ["", "Notes", *(line for note in notes for line in _wrapped(note, "  - ", "    "))]
    if rows := words.comparison():
        figures = table([row[:-1] for row in rows]).split("\n")
        out += ["", "Strategies", *(f"  {line}  {row[-1]}" for line, row in zip(figures, rows, strict=True))]
    return "\n".join(line.rstrip() for line in out)


def encodable(text: str, encoding: str) -> str:
    """For a terminal that lacks the tree's characters, or a user's."""
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    return text


def _wrapped(text: str, first: str, rest: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=first, subsequent_indent=rest)
