"""Shows a few elements of a collection: dicts as a table, and anything else one to a line."""

from __future__ import annotations

from typing import Any

from flumec.runtime.errors import one_line, show_record
from flumec.units import table

_WIDEST_CELL = 40


def elements_text(elements: list[Any]) -> str:
    if not elements:
        return "(no elements)"
    if not all(type(element) is dict and element for element in elements):
        return "\n".join(one_line(each if type(each) is str else show_record(each)) for each in elements)
    names = list(dict.fromkeys(name for row in elements for name in row))
    rows = ([_cell(row[name]) if name in row else "" for name in names] for row in elements)
    return table([list(map(_cell, names)), *rows], left=len(names))


def _cell(value: Any) -> str:
    text = one_line(show_record(value) if isinstance(value, list | tuple | dict | set | bytes) else str(value))
    return text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 3]}..."
