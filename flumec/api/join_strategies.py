"""The ways to join two tables. All give the same rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

from flumec.api.pobject import operate
from flumec.runtime.dofn import DoFn
from flumec.runtime.keys import box, stable_hash

if TYPE_CHECKING:
    from flumec.api.collection import PCollection

Sides = tuple[Sequence[Any], Sequence[Any]]
KEEPS = {"inner": (False, False), "left": (True, False), "right": (False, True), "full": (True, True)}
"""Whether each kind of join keeps the unmatched rows of its left and of its right."""
_NOTHING = (None,)
_BLOCK = 1000
_BLOOM_BITS = 1 << 26
"""8 MB, which passes one in eight absent keys at ten million present ones, and one in a thousand at one million."""


def _inner(sides: Sides) -> Iterable[Any]:
    left, right = sides
    if type(left) is list and type(right) is list:
        return [(left[0], right[0])] if len(left) == 1 == len(right) else product(left, right)
    return _from_disk(left, right)


def _from_disk(left: Sequence[Any], right: Sequence[Any]) -> Iterator[Any]:
    """Block nested loops, since each pass over a group on disk decodes it again."""
    rest = iter(left)
    while block := [value for _, value in zip(range(_BLOCK), rest, strict=False)]:
        yield from ((a, b) for b in right for a in block)


def _left(sides: Sides) -> Iterable[Any]:
    return _inner((sides[0], sides[1] or [None]))


def _right(sides: Sides) -> Iterable[Any]:
    return _inner((sides[0] or [None], sides[1]))


def _full(sides: Sides) -> Iterable[Any]:
    return _inner((sides[0] or [None], sides[1] or [None]))


_PAIRINGS = {"inner": _inner, "left": _left, "right": _right, "full": _full}


def by_shuffle(
    left: PCollection[Any], right: PCollection[Any], how: str, name: str, scale: float | None
) -> PCollection[Any]:
    return left.cogroup(right, name=name).flat_map_values(_PAIRINGS[how], name=name, scale=scale)


def _index(pairs: list[Any]) -> dict[Any, list[Any]]:
    table: dict[Any, list[Any]] = {}
    for key, value in pairs:
        table.setdefault(box(key), []).append(value)
    return table


class _Probe:
    def __init__(self, keeps: bool, small_is_left: bool) -> None:
        self.missing, self.small_is_left = _NOTHING if keeps else (), small_is_left

    def __call__(self, pair: Any, table: dict[Any, list[Any]]) -> list[Any]:
        key, value = pair
        matches = table.get(key if type(key) is str or type(key) is int else box(key), self.missing)
        if self.small_is_left:
            return [(key, (match, value)) for match in matches]
        return [(key, (value, match)) for match in matches]


class _Matched(DoFn[Any, Any]):
    """Yields each key of the table that the task met, once."""

    def setup(self) -> None:
        self.met: set[Any] = set()

    def process(self, pair: Any, /, *sides: Any) -> list[Any]:
        key = box(pair[0])
        if key not in sides[0] or key in self.met:
            return []
        self.met.add(key)
        return [pair[0]]


class _Unmatched:
    def __init__(self, small_is_left: bool) -> None:
        self.small_is_left = small_is_left

    def __call__(self, pair: Any, matched: set[Any]) -> list[Any]:
        key, value = pair
        return [] if box(key) in matched else [(key, (value, None) if self.small_is_left else (None, value))]


def _key_set(keys: list[Any]) -> set[Any]:
    return set(map(box, keys))


def by_broadcast(
    left: PCollection[Any], right: PCollection[Any], how: str, name: str, scale: float | None, *, small_is_left: bool
) -> PCollection[Any]:
    """Every task holds the small table, and the large one is not shuffled."""
    small, large = (left, right) if small_is_left else (right, left)
    keeps_small, keeps_large = KEEPS[how] if small_is_left else reversed(KEEPS[how])
    table = operate(_index, small.collect(name=f"{name}'s small side"), name=f"{name}'s table")
    rows = large.flat_map(_Probe(keeps_large, small_is_left), side=[table], name=name, scale=scale)
    if not keeps_small:
        return rows
    # No task knows that a key has no match anywhere, so those rows wait for one more pass over the small side.
    met = large.parallel_do(_Matched(), side=[table], name=f"{name}'s matched keys", scale=0).collect(name=name)
    return rows.union(small.flat_map(_Unmatched(small_is_left), side=[operate(_key_set, met, name=name)], name=name))


def _bits(key: Any) -> tuple[int, int]:
    mixed = hash((stable_hash(box(key)), 1))
    return mixed % _BLOOM_BITS, (mixed >> 30) % _BLOOM_BITS


class _BuildFilter(DoFn[Any, bytes]):
    def setup(self) -> None:
        self.bits = bytearray(_BLOOM_BITS // 8)

    def process(self, pair: Any, /, *sides: Any) -> None:
        for bit in _bits(pair[0]):
            self.bits[bit >> 3] |= 1 << (bit & 7)

    def finish(self) -> Iterator[bytes]:
        from backports import zstd

        yield zstd.compress(self.bits)


def _merge_filters(compressed: list[bytes]) -> bytes:
    from backports import zstd

    bits = 0
    for each in compressed:
        bits |= int.from_bytes(zstd.decompress(each), "little")
    return bits.to_bytes(_BLOOM_BITS // 8, "little")


def _may_match(pair: Any, bits: bytes) -> int:
    first, second = _bits(pair[0])
    return bits[first >> 3] >> (first & 7) & bits[second >> 3] >> (second & 7) & 1


def _alone_on_the_left(value: Any) -> tuple[Any, None]:
    return value, None


def _alone_on_the_right(value: Any) -> tuple[None, Any]:
    return None, value


def by_bloom_filter(
    left: PCollection[Any], right: PCollection[Any], how: str, name: str, scale: float | None, *, small_is_left: bool
) -> PCollection[Any]:
    """A filter of the small table's keys keeps the large one's unmatched rows out of the shuffle."""
    small, large = (left, right) if small_is_left else (right, left)
    partial_filters = small.parallel_do(_BuildFilter(), name=f"{name}'s Bloom filter", scale=0).collect(name=name)
    bits = operate(_merge_filters, partial_filters, name=f"{name}'s Bloom filter")
    if KEEPS[how][small_is_left]:
        likely, absent = large.partition(_may_match, side=[bits], name=f"{name}'s Bloom filter")
    else:
        likely, absent = large.filter(_may_match, side=[bits], name=f"{name}'s Bloom filter"), None
    rows = by_shuffle(small, likely, how, name, scale) if small_is_left else by_shuffle(likely, small, how, name, scale)
    if absent is None:
        return rows
    return rows.union(absent.map_values(_alone_on_the_right if small_is_left else _alone_on_the_left, name=name))
