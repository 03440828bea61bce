"""Joins of two tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, Literal, overload

from flumec.api.grouping import Grouping
from flumec.api.primitives import K, Primitives, T_co, V, W
from flumec.runtime.errors import UsageError

if TYPE_CHECKING:
    from flumec.api.collection import PCollection

Sides = tuple[Sequence[Any], Sequence[Any]]
Strategy = Literal["auto", "shuffle"]


def _inner(sides: Sides) -> Iterable[Any]:
    left, right = sides
    if type(left) is list and type(right) is list:
        return product(left, right)
    # A group on disk is read once per pass, so the larger one goes outside.
    if len(left) >= len(right):
        return ((a, b) for a in left for b in right)
    return ((a, b) for b in right for a in left)


def _left(sides: Sides) -> Iterable[Any]:
    return _inner((sides[0], sides[1] or [None]))


def _right(sides: Sides) -> Iterable[Any]:
    return _inner((sides[0] or [None], sides[1]))


def _full(sides: Sides) -> Iterable[Any]:
    return _inner((sides[0] or [None], sides[1] or [None]))


_PAIRINGS = {"inner": _inner, "left": _left, "right": _right, "full": _full}


class Joins(Grouping[T_co]):
    @overload
    def join(
        self: Joins[tuple[K, V]],
        other: Primitives[tuple[K, W]],
        how: Literal["inner"] = "inner",
        *,
        strategy: Strategy = "auto",
        name: str | None = None,
        scale: float | None = None,
    ) -> PCollection[tuple[K, tuple[V, W]]]: ...

    @overload
    def join(
        self: Joins[tuple[K, V]],
        other: Primitives[tuple[K, W]],
        how: str,
        *,
        strategy: Strategy = "auto",
        name: str | None = None,
        scale: float | None = None,
    ) -> PCollection[tuple[K, tuple[V | None, W | None]]]: ...

    def join(
        self: Joins[Any],
        other: Primitives[Any],
        how: str = "inner",
        *,
        strategy: str = "auto",
        name: str | None = None,
        scale: float | None = None,
    ) -> PCollection[Any]:
        """`(key, (left, right))` for each pair of values under one key, with None for a side that is missing."""
        if how not in _PAIRINGS:
            raise UsageError(f"how= must be one of {', '.join(_PAIRINGS)}, not {how!r}")
        if strategy not in ("auto", "shuffle"):
            raise UsageError(f"strategy= must be auto or shuffle, not {strategy!r}")
        name = name or "join"
        return self.cogroup(other, name=name).flat_map_values(_PAIRINGS[how], name=name, scale=scale)
