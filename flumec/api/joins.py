"""These operations join two tables."""

from __future__ import annotations

from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal, get_args, overload

from flumec.api.naming import call_site
from flumec.api.primitives import K, V, W, checked_scale
from flumec.graph.nodes import JOIN_KINDS, Join, JoinChoice
from flumec.runtime.errors import UsageError
from flumec.runtime.operations.joins import is_unmatched

if TYPE_CHECKING:
    from flumec.api.collection import PCollection

Strategy = Literal["auto", "shuffle", "broadcast", "bloom", "skew"]


@overload
def join(
    self: PCollection[tuple[K, V]],
    other: PCollection[tuple[K, W]],
    how: Literal["inner"] = "inner",
    *,
    strategy: Strategy = "auto",
    name: str | None = None,
    scale: float | None = None,
) -> PCollection[tuple[K, tuple[V, W]]]: ...


@overload
def join(
    self: PCollection[tuple[K, V]],
    other: PCollection[tuple[K, W]],
    how: Literal["left"],
    *,
    strategy: Strategy = "auto",
    name: str | None = None,
    scale: float | None = None,
) -> PCollection[tuple[K, tuple[V, W | None]]]: ...


@overload
def join(
    self: PCollection[tuple[K, V]],
    other: PCollection[tuple[K, W]],
    how: Literal["right"],
    *,
    strategy: Strategy = "auto",
    name: str | None = None,
    scale: float | None = None,
) -> PCollection[tuple[K, tuple[V | None, W]]]: ...


@overload
def join(  # type: ignore[overload-overlap]
    self: PCollection[tuple[K, V]],
    other: PCollection[tuple[K, Any]],
    how: Literal["semi", "anti"],
    *,
    strategy: Strategy = "auto",
    name: str | None = None,
    scale: float | None = None,
) -> PCollection[tuple[K, V]]: ...


@overload
def join(
    self: PCollection[tuple[K, V]],
    other: PCollection[tuple[K, W]],
    how: str,
    *,
    strategy: Strategy = "auto",
    name: str | None = None,
    scale: float | None = None,
) -> PCollection[tuple[K, tuple[V | None, W | None]]]: ...


def join(
    self: PCollection[Any],
    other: PCollection[Any],
    how: str = "inner",
    *,
    strategy: str = "auto",
    name: str | None = None,
    scale: float | None = None,
) -> PCollection[Any]:
    """Return `(key, (left, right))` for each pair of values under one key, with None for a side that is missing.

    A semi join gives the left pairs that have a match, as they are, and an anti join those that have none.
    """
    if how not in (kinds := (*JOIN_KINDS, "semi", "anti")):
        raise UsageError(f"how= must be one of {', '.join(kinds)}, not {how!r}")
    if strategy not in get_args(Strategy):
        raise UsageError(f"strategy= must be one of {', '.join(get_args(Strategy))}, not {strategy!r}")
    if how not in JOIN_KINDS:
        self._nodes([other], "join")
        name = name or f"{how} join"
        # With one pair for each of its keys, the other side repeats no row, and is never None.
        counts: Any = other.keys(name=name).count(name=name)
        options: dict[str, Any] = {"strategy": strategy, "name": name, "scale": scale}
        if how == "semi":
            return join(self, counts, "inner", **options).map_values(itemgetter(0), name=name)
        unmatched = join(self, counts, "left", **options).filter(is_unmatched, name=name)
        return unmatched.map_values(itemgetter(0), name=name)
    node = Join(
        name=name or "join",
        location=call_site(),
        parents=self._nodes([other], "join"),
        choice=JoinChoice(how, strategy),
        scale=checked_scale(scale),
    )
    return self._wrap(node)
