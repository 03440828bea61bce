"""Joins of two tables."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, cast, get_args, overload

from flumec.api.grouping import Grouping
from flumec.api.join_strategies import KEEPS, by_bloom_filter, by_broadcast, by_shuffle
from flumec.api.naming import call_site, located_at
from flumec.api.primitives import K, Primitives, T_co, V, W
from flumec.graph.nodes import Do, JoinChoice, Node
from flumec.runtime.errors import UsageError

if TYPE_CHECKING:
    from flumec.api.collection import PCollection

Strategy = Literal["auto", "shuffle", "broadcast", "bloom", "skew"]


def _rebuild(
    like: PCollection[Any],
    how: str,
    name: str,
    scale: float | None,
    site: str,
    left: Node,
    right: Node,
    strategy: str,
    small_is_left: bool,
) -> Node:
    build = by_broadcast if strategy == "broadcast" else by_bloom_filter
    with located_at(site):
        return build(like._wrap(left), like._wrap(right), how, name, scale, small_is_left=small_is_left)._node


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
        how: Literal["left"],
        *,
        strategy: Strategy = "auto",
        name: str | None = None,
        scale: float | None = None,
    ) -> PCollection[tuple[K, tuple[V, W | None]]]: ...

    @overload
    def join(
        self: Joins[tuple[K, V]],
        other: Primitives[tuple[K, W]],
        how: Literal["right"],
        *,
        strategy: Strategy = "auto",
        name: str | None = None,
        scale: float | None = None,
    ) -> PCollection[tuple[K, tuple[V | None, W]]]: ...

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
        if how not in KEEPS:
            raise UsageError(f"how= must be one of {', '.join(KEEPS)}, not {how!r}")
        if strategy not in get_args(Strategy):
            raise UsageError(f"strategy= must be one of {', '.join(get_args(Strategy))}, not {strategy!r}")
        self._nodes([other], "join")
        name = name or "join"
        shuffled = by_shuffle(self._all, other._all, how, name, scale)
        # Which side is the small one, and under "auto" which strategy, is known only once the planner has sizes.
        choice = JoinChoice(strategy, KEEPS[how], partial(_rebuild, shuffled, how, name, scale, call_site()))
        return self._wrap(replace(cast("Do", shuffled._node), join=choice))
