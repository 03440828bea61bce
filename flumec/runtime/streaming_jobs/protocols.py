"""Does the work of mrjob's JSON protocol in less time. A job's own protocol is called as it is."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

import msgspec

from flumec.runtime.dofn import MakesFresh

Read = Callable[[bytes], tuple[Any, Any]]
Write = Callable[[Any, Any], bytes]
_SPELT_OTHERWISE = re.compile(rb"[\x7f-\xff0-9n](?:(?<=[\x7f-\xff])|(?<=n)ull|(?<=\d)e|(?<=0)\.0000)")
"""This finds text beyond ASCII, a null that may be a NaN, and a very large or small float. It is quicker for starting
with one class of bytes."""
_decode = msgspec.json.Decoder().decode


def is_json(method: Any) -> bool:
    kind = type(getattr(method, "__self__", None))
    return (kind.__module__, kind.__name__) == ("mrjob.protocol", "StandardJSONProtocol")


class JsonReader(MakesFresh):
    def __call__(self, line: bytes) -> tuple[Any, Any]:
        return _read_json(line)


def _read_json(line: bytes) -> tuple[Any, Any]:
    key, value = line.split(b"\t", 1)
    try:
        return _decode(key), _decode(value)
    except (ValueError, RecursionError, msgspec.MsgspecError):  # such as for NaN, which Python's json takes
        return json.loads(key.decode()), json.loads(value.decode())


def quicker_read(read: Read) -> Read:
    return _read_json if is_json(read) else read


def compact_write(write: Write) -> Write:
    """Leave out JSON's spaces, which changes neither the order of lines nor which keys are equal.

    This is for lines that only a protocol will read. `json` itself spells whatever msgspec might spell in another way.
    """
    if not is_json(write):
        return write
    encode, is_in_doubt = msgspec.json.Encoder().encode, _SPELT_OTHERWISE.search
    exactly = json.JSONEncoder(separators=(",", ":")).encode

    def write_json(key: Any, value: Any) -> bytes:
        try:
            line = encode(key) + b"\t" + encode(value)
        except (TypeError, ValueError, OverflowError):
            line = b"null"
        return f"{exactly(key)}\t{exactly(value)}".encode() if is_in_doubt(line) else line

    return write_json
