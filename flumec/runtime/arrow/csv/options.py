"""Holds the options of `read_csv`, checked when the pipeline is built."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import field
from typing import Any

from flumec.runtime.errors import UsageError
from flumec.runtime.records import dataclass

MAX_ROW_BYTES = 4 << 20
BACKSLASH = "\\"


def checked_names(option: str, names: Iterable[str] | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    found = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else ()
    if not found or not all(isinstance(name, str) for name in found) or len(set(found)) < len(found):
        raise UsageError(f"{option}= must be a list of different column names, not {names!r}")
    return found


@dataclass(frozen=True)
class CsvOptions:
    delimiter: str | None = None
    encoding: str = "utf-8"
    types: tuple[tuple[str, Any], ...] = ()
    skip_rows: int = 0
    columns: tuple[str, ...] | None = None
    names: tuple[str, ...] | None = None
    decimal: str = "."
    nulls: tuple[str, ...] = ()
    quoted: bool = True
    ragged: bool = False
    trim: bool | None = None
    max_row_bytes: int = MAX_ROW_BYTES
    compression: str | None = field(default=None, repr=False)
    """This is the codec of what is read. The keys of measured sizes are made from the `repr`."""
    escape: str | None = field(default=None, repr=False)
    """None reads as `'"'` does, but warns of fields that a backslash would give another value."""

    def __post_init__(self) -> None:
        mark = self.delimiter
        if mark is not None and not (isinstance(mark, str) and len(mark) == 1 and mark.isascii()):
            raise UsageError(f"delimiter= must be one ASCII character, such as ';' or '\\t', not {mark!r}")
        if mark in ('"', "\r", "\n", "\0"):
            raise UsageError(f"delimiter= cannot be {mark!r}")
        if self.escape not in (None, BACKSLASH, '"'):
            raise UsageError(f"escape= must be {BACKSLASH!r}, as Spark writes, or '\"', not {self.escape!r}")
        if self.escape and not self.quoted:
            raise UsageError("escape= applies only within quotes, so it cannot go with quoted=False")
        if self.escape and self.escape == mark:
            raise UsageError(f"delimiter= and escape= cannot both be {mark!r}")
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError):
            raise UsageError(f"encoding= must name a text encoding, such as 'cp1252', not {self.encoding!r}") from None
        for option, least in ("skip_rows", 0), ("max_row_bytes", 1):
            if type(value := getattr(self, option)) is not int or value < least:
                raise UsageError(f"{option}= must be an integer from {least} up, not {value!r}")
        if self.decimal not in (".", ","):
            raise UsageError(f"decimal= must be '.' or ',', not {self.decimal!r}")
        if self.columns and (unread := [name for name, _ in self.types if name not in self.columns]):
            raise UsageError(f"types= has the column {unread[0]!r}, which columns= leaves out")
