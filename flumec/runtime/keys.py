"""Makes keys group as `==` has it, and hash alike in every process."""

from __future__ import annotations

import sys
from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Number, Rational
from operator import is_, itemgetter
from pathlib import PurePath, PureWindowsPath
from types import MappingProxyType, NoneType
from typing import Any
from zlib import crc32

from flumec.runtime.irregular import (
    REGULAR,
    at_fixed_offset,
    compared_fields,
    defining_class,
    has_irregular,
    is_ambiguous,
    is_nan,
    is_numpy_scalar,
    without_subclass,
)
from flumec.runtime.nanoseconds import EPOCH, UTC_EPOCH

_KNOWN_EQUALITIES = frozenset(
    {object, NoneType, str, bytes, bytearray, int, float, complex, Decimal, date, datetime, time, timedelta}
    | {tuple, list, set, frozenset, dict, OrderedDict, Counter, Mapping, MappingProxyType}
)
_KNOWN_PACKAGES = frozenset({"flumec", "fractions", "ipaddress", "numpy", "pandas", "pathlib", "uuid"})
"""`_form` knows what an `__eq__` compares if it comes from one of these, or from `_KNOWN_EQUALITIES`."""


class UnstableKeyError(TypeError):
    def __init__(self, key: Any) -> None:
        name = type(key).__qualname__
        if has_own_equality(key):
            super().__init__(
                f"a key of type {name} cannot be hashed alike in every task, as it has its own __eq__. "
                "Use what that compares as the key, such as name.lower() or a tuple of fields"
            )
        else:
            super().__init__(
                f"a key of type {name} cannot be hashed alike in every task. Use numbers, strings, "
                "bytes, dates, enums, UUIDs, paths, or tuples, lists, sets, dicts and dataclasses of those"
            )


class _Kind(Enum):
    """A kind starts the stand-in for a key that is no tuple, so that it equals none of the user's."""

    NAN, LIST, DICT, FIELDS, NAMED, NAT, NANOSECONDS = range(7)


class OrderedItems(frozenset[Any]):
    """These are the items of an `OrderedDict`. Their order counts against another's, but not against a plain dict's."""

    def __init__(self, items: list[Any]) -> None:
        self.order = items

    def __eq__(self, other: object) -> bool:
        return self.order == other.order if isinstance(other, OrderedItems) else super().__eq__(other)

    __hash__ = frozenset.__hash__


class Boxed:
    """A box stands in a table for a key that a dict would refuse or would not match, such as a list or NaN."""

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


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def has_own_equality(key: Any) -> bool:
    """Tell whether the key's class has an `__eq__` of which flumec cannot know what it compares."""
    owner = defining_class(key.__class__, "__eq__")
    if owner in _KNOWN_EQUALITIES or _package(owner) in _KNOWN_PACKAGES:
        return False
    return compared_fields(owner, "__eq__") is None


def _form(key: Any) -> Any:
    """Return a hashable value that is equal for equal keys; the key itself where it already is one."""
    kind: Any = type(key)
    if kind in REGULAR:
        return key
    if kind is tuple:
        parts = tuple(map(_form, key))
        return key if all(map(is_, parts, key)) else parts
    if kind is float:
        return key if key == key else _Kind.NAN
    if kind is Boxed:
        return key.form
    if has_own_equality(key):
        return _checked_own_equality(key)
    if isinstance(key, datetime | time | timedelta):
        return _time_form(key)
    if is_numpy_scalar(key):
        return _numpy_form(key)
    if is_nan(key):
        return _Kind.NAN
    if isinstance(key, tuple | str | bytes | Number | date):
        if isinstance(key, tuple) and not all(map(is_, parts := tuple(map(_form, key)), key)):
            return parts
        keeps_hash = defining_class(kind, "__hash__") is defining_class(kind, "__eq__")
        return key if keeps_hash else _built_in(key)
    if isinstance(key, Enum):
        return key
    if isinstance(key, bytearray):
        return bytes(key)
    if isinstance(key, list):
        return (_Kind.LIST, *map(_form, key))
    if isinstance(key, set | frozenset):
        return frozenset(map(_form, key))
    if isinstance(key, Mapping):
        return _Kind.DICT, _items_form(key)
    if (names := compared_fields(kind, "__eq__")) is not None:
        return (_Kind.FIELDS, kind.__qualname__, *(_form(getattr(key, name)) for name in names))
    if isinstance(key, PureWindowsPath):
        return _Kind.NAMED, "PureWindowsPath", str(key).lower()
    if isinstance(key, PurePath):
        return _Kind.NAMED, "PurePosixPath", str(key)
    if _package(kind) in ("uuid", "ipaddress"):
        return _Kind.NAMED, kind.__qualname__, str(key)
    raise UnstableKeyError(key)


def _items_form(key: Mapping[Any, Any]) -> frozenset[Any]:
    items = [(_form(name), _form(value)) for name, value in key.items()]
    if isinstance(key, OrderedDict):
        return OrderedItems(items)
    if isinstance(key, Counter):  # its `==` takes a missing count for 0
        return frozenset((name, count) for name, count in items if count != 0)
    return frozenset(items)


def _built_in(key: Any) -> Any:
    """Return the built-in string, number, tuple or date that a key of a subclass holds."""
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, bytes):
        return bytes(memoryview(key))
    if isinstance(key, tuple):
        return tuple(key)
    if isinstance(key, Rational):
        from fractions import Fraction  # few tasks need it

        return Fraction(int(key.numerator), int(key.denominator))
    if isinstance(key, Decimal):
        return Decimal(key)
    if isinstance(key, Number) and hasattr(key, "__float__"):
        return float(key)
    if isinstance(key, datetime | time):
        return without_subclass(key)
    if isinstance(key, date):
        return date(key.year, key.month, key.day)
    if isinstance(key, timedelta):
        return timedelta(key.days, key.seconds, key.microseconds)
    raise UnstableKeyError(key)


def _checked_own_equality(key: Any) -> Any:
    """Accept a key with its own `__eq__` only if it hashes as the built-in value that it holds.

    Equal keys have equal hashes, so they then hold equal values. Those go to one reducer, where `__eq__` decides.
    """
    held = _built_in(key)
    if type(key).__hash__ is None or _form(held) is not held or hash(key) != hash(held):
        raise UnstableKeyError(key)
    return key


def _time_form(key: datetime | time | timedelta) -> Any:
    if is_nan(key):
        return _Kind.NAT
    plain = key if type(key) is datetime else _built_in(key)
    if not isinstance(plain, timedelta) and is_ambiguous(plain):
        plain = at_fixed_offset(plain)
    nanoseconds = getattr(key, "nanoseconds" if isinstance(key, timedelta) else "nanosecond", 0)
    return (_Kind.NANOSECONDS, plain, nanoseconds) if nanoseconds else plain


def _numpy_form(key: Any) -> Any:
    if key.dtype.kind not in "mM":
        if isinstance(key, Number | str | bytes):
            return _Kind.NAN if is_nan(key) else key
        return _form(key.item())
    if is_nan(key):
        return _Kind.NAT
    if not isinstance(key.item(), int):
        return key.item()
    # `item` gives a bare count for a unit that Python's types lack.
    coarse = key.astype(f"{key.dtype.kind}8[us]")
    nanoseconds = float((key - coarse) / sys.modules["numpy"].timedelta64(1, "ns"))
    return (_Kind.NANOSECONDS, coarse.item(), nanoseconds) if nanoseconds else coarse.item()


def box(key: Any) -> Any:
    """Return the key itself if a dict handles it correctly, else a `Boxed` one."""
    form = _form(key)
    return key if form is key or type(key) is Boxed else Boxed(key, form)


def _columns(keys: Sequence[Any]) -> list[list[Any]]:
    """Return the columns of tuples that have one length, else nothing."""
    widths = set(map(len, keys))
    return [list(map(itemgetter(i), keys)) for i in range(widths.pop())] if len(widths) == 1 else []


def are_plain(keys: Sequence[Any]) -> bool:
    """Return True if no key needs a box. This looks at whole columns and may say no too often."""
    kinds = set(map(type, keys))
    if kinds == {float} or kinds == {datetime}:
        return not has_irregular(keys)
    if kinds == {tuple}:
        columns = _columns(keys)
        return bool(columns) and all(map(are_plain, columns))
    return kinds <= REGULAR


def unbox_all(keys: list[Any]) -> list[Any]:
    if Boxed not in set(map(type, keys)):
        return keys
    return [key.key if type(key) is Boxed else key for key in keys]


def stable_hash(key: Any) -> int:
    """Return the hash of a key that `box` returned. Python's own is used for numbers, as it alone is not salted."""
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
        return stable_hash(key - (EPOCH if key.utcoffset() is None else UTC_EPOCH))
    if isinstance(key, date):
        return key.toordinal()
    if isinstance(key, timedelta):
        return hash((key.days, key.seconds, key.microseconds))
    if isinstance(key, time):
        clock = timedelta(hours=key.hour, minutes=key.minute, seconds=key.second, microseconds=key.microsecond)
        return stable_hash(clock - (key.utcoffset() or timedelta()))
    return stable_hash(key.name) if isinstance(key, Enum) else 0


def stable_hashes(keys: Sequence[Any]) -> Iterable[int]:
    """Return `stable_hash` of each key, without a Python call per key for the usual types."""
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
