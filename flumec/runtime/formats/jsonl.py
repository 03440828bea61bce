"""JSON Lines: one JSON value to a line. Blank lines are skipped."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import msgspec

from flumec.runtime.formats.base import BadLineError, LineFormat

_OTHER_ENCODING = ". For another encoding, use read_text(path, encoding=...).map(json.loads)"
_BUILTINS: dict[type, type] = {str: str, int: int, float: float, Mapping: dict, Sequence: list, Set: list}


def _to_builtin(value: Any) -> Any:
    for general, builtin in _BUILTINS.items():
        if isinstance(value, general):
            return builtin(value)
    if hasattr(value, "tolist"):  # numpy's scalars and arrays
        return value.tolist()
    raise TypeError(f"JSON has no form for a {type(value).__qualname__}")


_decode = msgspec.json.Decoder().decode
_encoder = msgspec.json.Encoder(enc_hook=_to_builtin)
_encode_leniently = json.JSONEncoder(
    separators=(",", ":"), ensure_ascii=False, default=lambda value: msgspec.to_builtins(value, enc_hook=_to_builtin)
).encode


def _decode_line(index: int, line: bytes) -> Any:
    try:
        return _decode(line)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        pass
    try:
        return json.loads(line.decode())  # also takes NaN and Infinity, as Python writes them
    except json.JSONDecodeError as error:
        hint = ". JSON Lines has one whole value on each line" if line.strip() in (b"[", b"{") else ""
        raise BadLineError(index, line, f"not valid JSON at column {error.colno}: {error.msg}{hint}") from None
    except RecursionError:
        raise BadLineError(index, line, "it is nested too deeply for Python. Read it as text") from None
    except ValueError as error:
        raise BadLineError(index, line, f"not valid JSON in UTF-8: {error}{_OTHER_ENCODING}") from None


def _encode_line(record: Any) -> bytes:
    try:
        line = _encoder.encode(record)
    except (TypeError, UnicodeEncodeError):  # None or a bool as a dict's key, or a lone surrogate
        return _encode_leniently(record).encode("utf-8", "backslashreplace")
    if b"null" in line and _may_hide_nan(record):
        return _encode_leniently(msgspec.to_builtins(record, enc_hook=_to_builtin)).encode()
    return line


def _may_hide_nan(record: Any) -> bool:
    text = repr(record)
    return "nan" in text or "inf" in text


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
            if b"null" not in lines or not _may_hide_nan(records):
                return lines
        except (TypeError, UnicodeEncodeError):
            pass
        return b"\n".join(map(_encode_line, records)) + b"\n"
