"""Reads the top of a file, and refuses one that the options would misread."""

from __future__ import annotations

import os
import re
from collections import Counter
from itertools import islice

from flumec.runtime.arrow import pa, pc
from flumec.runtime.arrow.csv.chunks import ENCODING_ADVICE, Cursor
from flumec.runtime.arrow.csv.options import BACKSLASH, CsvOptions
from flumec.runtime.arrow.csv.syntax import (
    ESCAPE_ADVICE,
    OTHER_DELIMITERS,
    BadRowError,
    Syntax,
    count_lines,
    is_doubtful,
)
from flumec.runtime.compression import is_compressed
from flumec.runtime.counters import warn
from flumec.runtime.decoding import not_valid, without_bom
from flumec.runtime.errors import TaskError, show_record
from flumec.runtime.records import dataclass
from flumec.runtime.signatures import NOT_TEXT, looks_binary

_ROWS_LOOKED_AT = 20


@dataclass(frozen=True)
class CsvHeader:
    syntax: Syntax
    text: bytes
    """This is the header as the file has it, to spot repeats. It is empty if quotes cannot set a row of data apart."""
    width: int
    places: dict[str, int]
    """This maps each column to give to the field that holds it."""
    unnamed: tuple[int, ...]
    """These fields must be empty, since no column would show them."""
    hint: str
    """This ends the message about a row that does not fit."""


def read_header(cursor: Cursor, options: CsvOptions) -> CsvHeader | None:
    """Read the header, and leave the cursor at the first row of data. A file with no rows at all has none."""
    lines = Syntax(",", quoted=False)
    if cursor.encoding == "utf-8":
        top = cursor.first_row(lines)
        cursor.drop(len(top) - len(without_bom(top)))
    for _ in range(options.skip_rows):
        if not (title := cursor.first_row(lines)):
            return None
        cursor.drop(len(title))
    delimiter = options.delimiter or _usual_delimiter(cursor.path)
    syntax = Syntax(delimiter, options.quoted, bool(options.trim), options.escape == BACKSLASH)
    while (row := cursor.first_row(syntax)) and syntax.is_empty(row):
        cursor.drop(len(row))
    if not row:
        return None
    try:
        header = _header(cursor, syntax, row, options)
    except BadRowError as error:
        shown = show_record(row.rstrip(b"\r\n").decode(cursor.encoding, "replace"))
        is_binary = not row.isascii() and looks_binary(cursor.buffer)  # then any other advice would yield garbage
        problem = NOT_TEXT if is_binary else syntax.with_advice(str(error), row)
        raise TaskError(f"{cursor.place()}: {problem}\nline: {shown}") from None
    if not options.names:
        warn_of_backslashes(row, syntax, options, cursor.path)
        cursor.drop(len(row))
    return header


def warn_of_backslashes(rows: bytes, syntax: Syntax, options: CsvOptions, path: str) -> None:
    """Such rows are sound in both forms, and only the user knows which was written."""
    if options.escape or not options.quoted or b"\\" not in rows:
        return
    if pc.match_substring_regex(pa.array([rows], pa.large_binary()), syntax.may_be_backslashed)[0].as_py():
        warn(
            rf"{path} has \\ or \" in a quoted field, which is read as it stands. "
            f"{ESCAPE_ADVICE}. If not, pass escape='\"' to go without this warning"
        )


def _usual_delimiter(path: str) -> str:
    name = os.path.splitext(path)[0] if is_compressed(path) else path
    return "\t" if name.lower().endswith((".tsv", ".tab")) else ","


def _header(cursor: Cursor, syntax: Syntax, row: bytes, options: CsvOptions) -> CsvHeader:
    names, hint, text = list(options.names or ()), "", b""
    if not names:
        try:
            line = row.rstrip(b"\r\n").decode(cursor.encoding)
        except UnicodeError as error:
            raise BadRowError(not_valid(cursor.encoding, error, ENCODING_ADVICE)) from None
        if "\0" in line:
            raise BadRowError("the header holds NUL bytes. If the file is UTF-16, pass encoding='utf-16-le'")
        top = _top_rows(cursor, syntax)
        hint = _title_hint(cursor, syntax, top)
        if options.delimiter is None:
            _check_delimiter(syntax, [text for _, text in top])
        if options.trim is None and len(top) > 1 and all(_is_padded(text, syntax.delimiter) for _, text in top[:2]):
            raise BadRowError("a space follows each delimiter. Pass trim=True to strip the values, or trim=False")
        names = syntax.fields(line)
        if hint and sum(map(bool, names)) == 1:
            raise BadRowError(f"the header has one name, and the rows have more fields.{hint}")
        # Spaces around a name are kept only where the file insists on them with quotes.
        names = [name if syntax.in_quotes(name) in line else name.strip() for name in names]
        if len(names) > 1 and not all(is_doubtful(name, syntax.delimiter) for name in names):
            text = row.rstrip(b"\r\n")
    # pandas and R save their index under an empty name.
    named = [(name, index) for index, name in enumerate(names) if name or index == 0 or options.names]
    unnamed = () if options.columns else tuple(sorted(set(range(len(names))) - {index for _, index in named}))
    return CsvHeader(syntax, text, len(names), _places(named, options, hint), unnamed, hint)


def _top_rows(cursor: Cursor, syntax: Syntax) -> list[tuple[int, str]]:
    """Return each with the number of lines before it. They only serve messages, so need not be valid."""
    rows, lines = [], 0
    for row in islice(syntax.rows(cursor.buffer), _ROWS_LOOKED_AT):
        if not syntax.is_empty(row):
            text = row.rstrip(b"\r\n").decode(cursor.encoding, "replace")
            rows.append((lines, re.sub(f'"{syntax.inside}"', "x", text) if syntax.quoted else text))
        lines += count_lines(row)
    return rows


def _check_delimiter(syntax: Syntax, rows: list[str]) -> None:
    """Reading a file with the wrong delimiter often gives no error, only one wide column."""
    own = rows[0].count(syntax.delimiter)
    for other in OTHER_DELIMITERS.replace(syntax.delimiter, ""):
        counts = [row.count(other) for row in rows]
        if own:  # as in `name;amount, net`
            likely = len(rows) > 1 and counts[1] == counts[0] >= own
        else:  # the first row may be a title
            likely = counts[0] > 0 or 2 * sum(map(bool, counts)) > len(rows)
        if likely:
            raise BadRowError(
                f"the fields seem to be separated by {other!r}. Pass delimiter={other!r}, "
                f"or delimiter={syntax.delimiter!r} if they are not"
            )


def _is_padded(row: str, delimiter: str) -> bool:
    return 0 < row.count(delimiter) == row.count(f"{delimiter} ")


def _title_hint(cursor: Cursor, syntax: Syntax, top: list[tuple[int, str]]) -> str:
    widths = [row.rstrip(syntax.delimiter + " ").count(syntax.delimiter) for _, row in top]
    if len(widths) < 2 or 2 * sum(width > widths[0] for width in widths[1:]) < len(widths) - 1:
        return ""
    line = cursor.line(top[widths.index(max(widths))][0])
    return f" If line {line} is the header, pass skip_rows={line - 1}"


def _loose(name: str) -> str:
    return name.strip().casefold()


def _places(named: list[tuple[str, int]], options: CsvOptions, hint: str) -> dict[str, int]:
    """A name in `columns=` or `types=` finds its column in any letter case, and the rows spell it as the option."""
    found, renamed = [name for name, _ in named], {}
    for wanted in options.columns or [name for name, _ in options.types]:
        matches = [wanted] if wanted in found else [name for name in found if _loose(name) == _loose(wanted)]
        if len(set(matches)) != 1 or matches[0] in renamed:
            raise BadRowError(
                f"there is no column {wanted!r}, which {'columns' if options.columns else 'types'}= names. "
                f"The header has {show_record(found)}.{hint or ' For a file without one, pass names='}"
            )
        renamed[matches[0]] = wanted
    kept = [(renamed.get(name, name), index) for name, index in named if name in renamed or not options.columns]
    name, times = Counter(name for name, _ in kept).most_common(1)[0]
    if times > 1:
        raise BadRowError(
            f"the header has {name!r} {times} times, and a row can hold it once. "
            "Pass names=[...] with skip_rows= to replace the header, or columns=[...] to leave those out"
        )
    places = dict(kept)
    return {name: places[name] for name in options.columns} if options.columns else places
