"""64-bit hashes that are the same in every task, and even enough to sample and to count with."""

from __future__ import annotations

import functools
from collections.abc import Callable
from hashlib import blake2b
from numbers import Number
from typing import Any

from flumec.api.combining import tie_breaker
from flumec.runtime.keys import Boxed, box, stable_hash


def _digest(data: bytes, salt: bytes = b"") -> int:
    return int.from_bytes(blake2b(salt + data, digest_size=8).digest(), "little")


def _spell(form: Any) -> str:
    """Text that only equal keys share. `stable_hash` alone has 32 bits for a string, and confuses -1 with -2."""
    if isinstance(form, str):
        return str.__repr__(form)
    if isinstance(form, tuple):
        return f"({','.join(map(_spell, form))})"
    if isinstance(form, Number):
        return _spell_number(form)
    if isinstance(form, Boxed):
        return _spell(form.form)
    if isinstance(form, frozenset):
        return f"{{{','.join(sorted(map(_spell, form)))}}}"
    return bytes.__repr__(form) if isinstance(form, bytes) else f"<{stable_hash(form)}>"


def _spell_number(number: Any) -> str:
    try:
        whole = int(number.real)
    except OverflowError:
        return f"~{hash(number)}"
    return hex(whole) if whole == number else f"~{whole:x}.{hash(number)}"


def key_hash(key: Any) -> int:
    """Equal for values that are one key in a grouping, such as 1 and 1.0."""
    kind = type(key)
    return _digest((repr(key) if kind is str else hex(key) if kind is int else _spell(box(key))).encode())


@functools.cache
def _encoder() -> Callable[[Any], bytes]:
    import msgspec

    return msgspec.msgpack.Encoder(order="deterministic").encode


def record_hash(record: Any, salt: bytes = b"") -> int:
    """Takes any record, and is several times faster than `key_hash` on rows, but tells 1 from 1.0."""
    try:
        data = _encoder()(record)
    except Exception:  # MessagePack has no form for it
        data = ascii(tie_breaker(record)).encode()
    return _digest(data, salt)
