"""Says where a shuffle's buckets and heavy keys go, when that is not left to their hash."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

from flumec.runtime.records import dataclass

if TYPE_CHECKING:
    from flumec.runtime.spec import Settings

_GOLDEN = 2654435769
"""This is 2**32 over the golden ratio, whose multiples fall evenly whatever their stride."""


@lru_cache(maxsize=4)
def bucket_slots(buckets: int) -> list[int]:
    """The bucket of a key is at its hash, modulo the length of this list.

    That is a prime, as an integer is its own hash and keys often share a factor.
    """
    slots = 8191 if buckets <= 512 else 131071
    return [(at & 0xFFFFFFFF) * buckets >> 32 for at in range(0, slots * _GOLDEN, _GOLDEN)]


@dataclass
class Route:
    turns: list[int]
    """These reducers take the records in turn. A reducer's share is how often it occurs."""
    dealt: int = 0
    """Among several reducers, this side of the join is dealt. Each gets all of the other side."""


@dataclass
class Routing:
    routes: list[Route]
    """There is one for each bucket, and then one for each heavy key, which so has a bucket of its own."""
    heavy: list[int]
    """These are the hashes of those keys."""


def routes_of(settings: Settings, tag: str) -> list[Route]:
    """Return the route of each bucket of a shuffle, and then of each heavy key."""
    if tag in settings.routes:
        return settings.routes[tag].routes
    # Neighbouring buckets share a reducer, so that ranges of keys come out in order.
    return [Route([bucket * settings.reducers // settings.buckets]) for bucket in range(settings.buckets)]
