"""Operations that shuffle by key."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

from flumec.api.combining import Combiner, check_key, largest, smaller
from flumec.api.elementwise import Elementwise
from flumec.api.primitives import K, T_co, U, V
from flumec.graph.nodes import Shape
from flumec.runtime.combiners import SUM, CombineFn

if TYPE_CHECKING:
    from flumec.api.collection import PCollection, PGroupedTable


def _under_one_key(element: Any) -> tuple[None, Any]:
    return None, element


class Grouping(Elementwise[T_co]):
    @overload
    def combine_per_key(
        self: Grouping[tuple[K, V]], fn: CombineFn[V, Any, U], *, name: str | None = None, scale: float | None = None
    ) -> PCollection[tuple[K, U]]: ...

    @overload
    def combine_per_key(
        self: Grouping[tuple[K, V]], fn: Callable[[V, V], V], *, name: str | None = None, scale: float | None = None
    ) -> PCollection[tuple[K, V]]: ...

    def combine_per_key(
        self: Grouping[Any], fn: Combiner, *, name: str | None = None, scale: float | None = None
    ) -> PCollection[Any]:
        """One value for each key. Mappers start the combining, so `fn` must be associative and commutative."""
        name = name or "combine_per_key"
        return self.group_by_key(name=name).combine_values(fn, name=name, scale=scale)

    def count(self, *, name: str | None = None, scale: float | None = None) -> PCollection[tuple[T_co, int]]:
        """Each distinct element, with how often it occurs."""
        name = name or "count"
        return self._step(Shape.PAIR_WITH_ONE, None, {"name": name}).combine_per_key(SUM, name=name, scale=scale)

    def count_per_key(
        self: Grouping[tuple[K, V]], *, name: str | None = None, scale: float | None = None
    ) -> PCollection[tuple[K, int]]:
        name = name or "count_per_key"
        return self.keys(name=name).count(name=name, scale=scale)

    def group_by(self, fn: Callable[[T_co], K], *, name: str | None = None) -> PGroupedTable[K, T_co]:
        """The elements, grouped by `fn(element)`."""
        return self.key_by(fn, name=name).group_by_key(name=name or "group_by")

    def distinct(
        self, key: Callable[[T_co], Any] | None = None, *, name: str | None = None, scale: float | None = None
    ) -> PCollection[T_co]:
        """One of each element, or with `key` the smallest element for each key."""
        check_key(key)
        name = name or "distinct"
        if key is not None:
            keyed: PCollection[Any] = self.key_by(key, name=name)
            return keyed.combine_per_key(smaller, name=name, scale=scale).values(name=name)
        return self.count(name=name, scale=scale).keys(name=name, scale=1)

    def top(self, n: int, key: Callable[[T_co], Any] | None = None, *, name: str | None = None) -> PCollection[T_co]:
        """The `n` largest elements, largest first. Among equal keys the smaller element wins."""
        name = name or "top"
        best = self.map(_under_one_key, name=name).top_per_key(n, key, name=name)
        return best.values(name=name, scale=1).flat_map(list, name=name)

    def top_per_key(
        self: Grouping[tuple[K, V]], n: int, key: Callable[[V], Any] | None = None, *, name: str | None = None
    ) -> PCollection[tuple[K, list[V]]]:
        """For each key, a list of its `n` largest values, largest first."""
        return self.combine_per_key(largest(n, key), name=name or "top_per_key")
