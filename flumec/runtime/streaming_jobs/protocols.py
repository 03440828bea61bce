"""Gives the results of mrjob's own protocols in less time. A job's own protocol is called as it is."""

from __future__ import annotations

import json
import pickle
from collections.abc import Callable
from json.encoder import encode_basestring_ascii
from typing import Any

import msgspec

Read = Callable[[bytes], tuple[Any, Any]]
Write = Callable[[Any, Any], bytes]
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 100_000, 200
_decode = msgspec.json.Decoder().decode


def _stock_name(method: Any) -> str | None:
    kind = type(getattr(method, "__self__", None))
    return kind.__name__ if kind.__module__ == "mrjob.protocol" else None


def quicker_read(read: Read) -> Read:
    def read_json(line: bytes) -> tuple[Any, Any]:
        key, _, value = line.partition(b"\t")
        try:
            return _decode(key), _decode(value)
        except (ValueError, RecursionError, msgspec.MsgspecError):  # such as for NaN, which Python's json takes
            return read(line)

    return read_json if _stock_name(read) == "StandardJSONProtocol" else read


def quicker_write(write: Write) -> Write:
    """`json.dumps` spends most of its time on a small value in making an encoder. This makes one, as it would."""
    make_encoder = getattr(json.encoder, "c_make_encoder", None)
    if _stock_name(write) != "StandardJSONProtocol" or not make_encoder:
        return write
    encode = make_encoder(
        None, json.JSONEncoder().default, encode_basestring_ascii, None, ": ", ", ", False, False, True
    )

    def write_json(key: Any, value: Any) -> bytes:
        return "".join([*encode(key, 0), "\t", *encode(value, 0)]).encode()

    return write_json


def remembering_write(write: Write) -> Write:
    """This is for pairs that repeat. Their pickle tells them apart, where `==` would take 1 for 1.0 and True."""
    if not _stock_name(write):
        return write
    lines: dict[bytes, bytes] = {}
    dumps, quicker = pickle.dumps, quicker_write(write)

    def write_again(key: Any, value: Any) -> bytes:
        try:
            return lines[pickled := dumps((key, value), 3)]
        except KeyError:
            line = quicker(key, value)
        except Exception:
            return quicker(key, value)
        if len(lines) >= _MOST_REMEMBERED:
            lines.clear()
        if len(pickled) <= _LONGEST_REMEMBERED:
            lines[pickled] = line
        return line

    return write_again
