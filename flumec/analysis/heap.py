"""A model of the objects that a function handles: which may hold which, and which may be changed.

Facts are only ever added, so reading a function again and again comes to an end.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import field
from types import BuiltinMethodType, MethodType, MethodWrapperType
from typing import Any

from flumec.runtime.mutation import is_constant
from flumec.runtime.records import dataclass


@dataclass(eq=False)
class Place:
    """Stands for all the objects that one expression makes, or for an argument with everything inside it."""

    holds: set[Place] = field(default_factory=set)
    keys: set[Place] = field(default_factory=set)
    """These were stored in it as a dict's keys. Iterating gives them, and looking something up does not."""

    changed: bool = False
    built_in: bool = True
    """Its objects are lists, dicts, tuples or sets, which reading cannot change."""

    is_object: bool = False
    """A class or a library made it, so a copy keeps whatever is shared inside it."""


Value = frozenset[Place]
"""The places that an expression's value may be. A number or a string is in none."""

SCALAR: Value = frozenset()


@dataclass(eq=False)
class Live(Place):
    """An object that exists already, such as a global variable's value. It is part of the program's state."""

    value: Any = None


class Heap:
    def __init__(self) -> None:
        self.facts = 0
        """How many facts are known. Reading is done once a whole pass adds none."""

        self.state = self.opaque()
        """This place is all that outlives a call: globals, closures and attributes of `self`."""

        self._made: dict[Hashable, Place] = {}
        self._live: dict[Hashable, Live] = {}

    @staticmethod
    def opaque() -> Place:
        """Return a place whose parts are not told apart from the whole."""
        place = Place()
        place.holds.add(place)
        return place

    def make(self, site: Hashable, holds: Value = SCALAR, *, built_in: bool = True, is_object: bool = False) -> Value:
        """Return the objects that are made at `site`."""
        place = self._made.setdefault((site, built_in, is_object), Place(built_in=built_in, is_object=is_object))
        self.grow(place.holds, holds)
        return frozenset([place])

    def live(self, value: Any) -> Value:
        if is_constant(value):
            return SCALAR
        # Each look-up makes a new bound method. Those are equal if they bind one function to one object.
        key = value if type(value) in (MethodType, BuiltinMethodType, MethodWrapperType) else id(value)
        return frozenset([self._live.setdefault(key, Live(holds={self.state}, built_in=False, value=value))])

    def grow(self, known: set[Place], more: Iterable[Place]) -> None:
        before = len(known)
        known.update(more)
        self.facts += len(known) - before

    def change(self, target: Value, stored: Value = SCALAR, keys: Value = SCALAR) -> None:
        """Note that `target` is changed, and may hold `stored` afterwards."""
        for place in target:
            changed = self.state if isinstance(place, Live) else place
            self.facts += not changed.changed
            changed.changed = True
            self.grow(changed.holds, stored)
            self.grow(changed.keys, keys)


def inside(value: Value) -> Value:
    """Return the items and attributes of `value`."""
    return frozenset().union(*(place.holds | place.keys for place in value))


def looked_up(value: Value) -> Value:
    """Return what an index or a key finds in `value`."""
    return frozenset().union(*(place.holds for place in value))


def reach(value: Value) -> Value:
    """Return `value` with everything inside it, at any depth."""
    found, waiting = set(value), list(value)
    while waiting:
        new = inside(frozenset([waiting.pop()])) - found
        found |= new
        waiting += new
    return frozenset(found)


def either(values: Iterable[Value]) -> Value:
    return frozenset().union(*values)
