"""Defines JSON Lines, with one JSON value to a line. Blank lines are skipped."""

from __future__ import annotations

import json
import math
import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

import msgspec

from flumec.runtime.formats.base import BadLineError, LineFormat
from flumec.runtime.nanoseconds import NanoDatetime, NanoTime, NanoTimedelta, split_nanoseconds
from flumec.runtime.plain import to_plain
from flumec.runtime.records import dataclass

_OTHER_ENCODING = ". For another encoding, use read_text(path, encoding=...).map(json.loads)"
_SPANS_LINES = ". JSON Lines has one whole value on each line. For values that span lines, use read_json"
_NOT_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")
"""In MessagePack every NaN and infinity begins with the mark of a float, and an exponent with all bits set."""


def _to_builtin(value: Any) -> Any:
    """Convert what msgspec does not know. It writes dataclasses, attrs and its own records as `to_plain` has them."""
    builtin = to_plain(value)
    if isinstance(builtin, NanoDatetime | NanoTime):
        return builtin.isoformat().replace("+00:00", "Z")
    if isinstance(builtin, NanoTimedelta):
        return _duration_text(builtin)
    if builtin is value:
        raise TypeError(f"JSON has no form for a {type(value).__qualname__}")
    return builtin


def _duration_text(duration: timedelta) -> str:
    """Write ISO 8601, as msgspec does for a plain timedelta."""
    whole, nanoseconds = split_nanoseconds(abs(duration))
    sign, days = "-" if duration.days < 0 else "", f"{whole.days}D" if whole.days else ""
    return f"{sign}P{days}T{whole.seconds}.{whole.microseconds:06d}{nanoseconds:03d}S"


_decode = msgspec.json.Decoder().decode
_encoder = msgspec.json.Encoder(enc_hook=_to_builtin)
_pack = msgspec.msgpack.Encoder(enc_hook=_to_builtin).encode


def _decode_line(index: int, line: bytes) -> Any:
    try:
        return _decode(line)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        pass
    try:
        return json.loads(line.decode())  # also takes NaN and Infinity, as Python writes them
    except json.JSONDecodeError as error:
        hint = _SPANS_LINES if line.strip().endswith((b"[", b"{", b",")) else ""
        raise BadLineError(index, line, f"not valid JSON at column {error.colno}: {error.msg}{hint}") from None
    except RecursionError:
        raise BadLineError(index, line, "it is nested too deeply for Python. Read it as text") from None
    except ValueError as error:
        raise BadLineError(index, line, f"not valid JSON in UTF-8: {error}{_OTHER_ENCODING}") from None


def _are_all_finite(records: list[Any]) -> bool:
    """Tell whether no float in them is NaN or infinite. Other bytes may look like one, which only costs time."""
    try:
        return not _NOT_FINITE.search(_pack(records))
    except OverflowError:  # an integer beyond 64 bits
        return False


def _spelled_out(value: Any) -> Any:
    """Give the text of what msgspec would write as null or refuse, as Python's `json` writes it."""
    kind = type(value)
    if kind is float:
        return value if math.isfinite(value) else msgspec.Raw(json.dumps(value).encode())
    if kind is str:  # a lone surrogate becomes an escape
        return value if value.isascii() else msgspec.Raw(_quoted(value))
    if value is None or kind in (int, bool, msgspec.Raw):
        return value
    if kind in (list, tuple, set, frozenset):
        return [_spelled_out(item) for item in value]
    if kind is dict:
        pairs = (_key(key) + b":" + _encoder.encode(_spelled_out(item)) for key, item in value.items())
        return msgspec.Raw(b"{" + b",".join(pairs) + b"}")
    return _spelled_out(msgspec.to_builtins(value, enc_hook=_to_builtin))


def _quoted(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False).encode("utf-8", "backslashreplace")


def _key(key: Any) -> bytes:
    text = _encoder.encode(_spelled_out(key))
    if text.startswith((b"[", b"{")):
        raise TypeError(f"a {type(key).__qualname__} cannot be a key in JSON")
    return text if text.startswith(b'"') else b'"' + text + b'"'


def _encode_line(record: Any) -> bytes:
    with suppress(TypeError, UnicodeEncodeError):
        line = _encoder.encode(record)
        if b"null" not in line or _are_all_finite([record]):
            return line + b"\n"
    return _encoder.encode(_spelled_out(record)) + b"\n"


@dataclass(frozen=True)
class JsonLines(LineFormat):
    name = "jsonl"

    @property
    def suffix(self) -> str:
        return ".jsonl"

    def decode(self, chunk: bytes) -> list[Any]:
        lines = chunk.split(b"\n")
        lines.pop()
        try:
            return list(map(_decode, lines))
        except (ValueError, RecursionError, msgspec.MsgspecError):
            return [_decode_line(index, line) for index, line in enumerate(lines) if line.strip()]

    def encode(self, records: list[Any]) -> bytes:
        try:
            lines = _encoder.encode_lines(records)
            # msgspec writes NaN and infinity as null, which would lose them.
            if b"null" not in lines or _are_all_finite(records):
                return lines
        except (TypeError, UnicodeEncodeError):  # None or a bool as a dict's key, or a lone surrogate
            pass
        return b"".join(map(_encode_line, records))
