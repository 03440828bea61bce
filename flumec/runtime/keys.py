"""Keys that group as `==` has it, and hash alike in every process."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from enum import Enum
from numbers import Number
from operator import itemgetter
from typing import Any
from zlib import crc32

from flumec.runtime.spill import SpilledValues

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=timezone.utc)
_ALWAYS_PLAIN = frozenset({str, int, bool, bytes, type(None), date, datetime, timedelta})


class UnstableKeyError(TypeError):
    def __init__(self, key: Any) -> None:
        super().__init__(
            f"a key of type {type(key).__qualname__} cannot be hashed alike in every task. Use numbers, strings, "
            "bytes, dates, enums, UUIDs, paths, or tuples, lists, sets, dicts and dataclasses of those"
        )


class _Kind(Enum):
    """Starts the stand-in for a key that is no tuple, so that it equals none of the user's."""

    NAN, LIST, DICT, FIELDS, NAMED = range(5)


class Boxed:
    """Stands in a table for a key that a dict would refuse or would not match, such as a list or NaN."""

    __slots__ = ("form", "key")

    def __init__(self, key: Any, form: Any) -> None:
        self.key, self.form = key, form

    def __hash__(self) -> int:
        return hash(self.form)

    def __eq__(self, other: object) -> bool:
        return bool(self.form == (other.form if isinstance(other, Boxed) else other))

    def __reduce__(self) -> tuple[Any, ...]:
        return box, (self.key,)

    def __repr__(self) -> str:
        return repr(self.key)


def _form(key: Any) -> Any:
    """A hashable value that is equal for equal keys; the key itself where it already is one."""
    kind = type(key)
    if kind in _ALWAYS_PLAIN or kind is Boxed:
        return key.form if kind is Boxed else key
    if isinstance(key, tuple):
        parts = tuple(map(_form, key))
        return key if all(part is item for part, item in zip(parts, key, strict=True)) else parts
    if isinstance(key, Number):
        return _Kind.NAN if key != key else key
    if isinstance(key, str | bytes | date | time | timedelta | Enum):
        return key
    if isinstance(key, bytearray):
        return bytes(key)
    if isinstance(key, list) or kind is SpilledValues:
        return (_Kind.LIST, *map(_form, key))
    if isinstance(key, set | frozenset):
        return frozenset(map(_form, key))
    if isinstance(key, Mapping):
        return _Kind.DICT, frozenset((_form(name), _form(value)) for name, value in key.items())
    if hasattr(kind, "__dataclass_fields__") and kind.__dataclass_params__.eq:
        fields = sys.modules["dataclasses"].fields(key)
        return (_Kind.FIELDS, kind.__qualname__, *(_form(getattr(key, f.name)) for f in fields if f.compare))
    if kind.__module__.partition(".")[0] in ("uuid", "pathlib", "ipaddress"):
        return _Kind.NAMED, kind.__qualname__, str(key)
    if kind.__module__ == "numpy" and key.shape == ():
        return _form(key.item())
    raise UnstableKeyError(key)


def box(key: Any) -> Any:
    """The key itself if a dict handles it correctly, else a `Boxed` one."""
    form = _form(key)
    return key if form is key or type(key) is Boxed else Boxed(key, form)


def _columns(keys: Sequence[Any]) -> list[list[Any]]:
    """The columns of tuples that have one length, else nothing."""
    widths = set(map(len, keys))
    return [list(map(itemgetter(i), keys)) for i in range(widths.pop())] if len(widths) == 1 else []


def are_plain(keys: Sequence[Any]) -> bool:
    """True if no key needs a box. This looks at whole columns and may say no too often."""
    kinds = set(map(type, keys))
    if kinds == {float}:
        return not any(map(math.isnan, keys))
    if kinds == {tuple}:
        columns = _columns(keys)
        return bool(columns) and all(map(are_plain, columns))
    return kinds <= _ALWAYS_PLAIN


def unbox_all(keys: list[Any]) -> list[Any]:
    if Boxed not in set(map(type, keys)):
        return keys
    return [key.key if type(key) is Boxed else key for key in keys]


def stable_hash(key: Any) -> int:
    """The hash of a key that `box` returned. Python's own is used for numbers, as it alone is not salted."""
    if isinstance(key, str):
        return crc32(str.encode(key, "utf-8", "surrogatepass"))
    if isinstance(key, Number):
        return hash(key)
    if isinstance(key, tuple):
        return hash(tuple(map(stable_hash, key)))
    if isinstance(key, bytes):
        return crc32(key)
    if isinstance(key, Boxed):
        return stable_hash(key.form)
    if isinstance(key, frozenset):
        return hash(sum(map(stable_hash, key)))
    if isinstance(key, datetime):
        return stable_hash(key - (_EPOCH if key.utcoffset() is None else _UTC_EPOCH))
    if isinstance(key, date):
        return key.toordinal()
    if isinstance(key, timedelta):
        return hash((key.days, key.seconds, key.microseconds))
    if isinstance(key, time):
        clock = timedelta(hours=key.hour, minutes=key.minute, seconds=key.second, microseconds=key.microsecond)
        return stable_hash(clock - (key.utcoffset() or timedelta()))
    return stable_hash(key.name) if isinstance(key, Enum) else 0


def stable_hashes(keys: Sequence[Any]) -> Iterable[int]:
    """`stable_hash` of each key, without a Python call per key for the usual types."""
    kinds = set(map(type, keys))
    if kinds == {str}:
        try:
            return list(map(crc32, map(str.encode, keys)))
        except UnicodeEncodeError:
            pass
    elif kinds <= {int, float, bool}:
        return map(hash, keys)
    elif kinds == {bytes}:
        return map(crc32, keys)
    elif kinds == {tuple} and (columns := _columns(keys)):
        return map(hash, zip(*map(stable_hashes, columns), strict=True))
    return map(stable_hash, keys)
