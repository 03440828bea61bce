"""Deferred collections."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, overload

from flumec.api.bad_records import divert
from flumec.api.columnar import Columnar
from flumec.api.combining import Combiner, as_combiner
from flumec.api.primitives import K, T_co, U, V
from flumec.api.sinks import Sinks
from flumec.graph.nodes import Shape
from flumec.runtime.combiners import CombineFn


class PCollection(Sinks[T_co], Columnar[T_co]):
    """An immutable bag of elements that exists only once the pipeline runs. Pairs also have the keyed methods."""

    def divert_errors(
        self, *, max_count: int | None = None, max_share: float | None = None
    ) -> tuple[PCollection[T_co], PCollection[dict[str, Any]]]:
        """The good elements of the reader or step just before, and a dict for each record that it failed on.

        The dict has `record`, `error` and `source`. Past either limit the run fails, and writes nothing.
        """
        good, bad = divert(self._batches or self, max_count, max_share)
        rows: PCollection[Any] = good._rows() if self._batches else good
        return rows, bad


PTable = PCollection[tuple[K, V]]


class PGroupedTable(PCollection[tuple[K, Sequence[V]]]):
    """The result of `group_by_key`."""

    @overload
    def combine_values(
        self, fn: CombineFn[V, Any, U], *, name: str | None = None, scale: float | None = None
    ) -> PCollection[tuple[K, U]]: ...

    @overload
    def combine_values(
        self, fn: Callable[[V, V], V], *, name: str | None = None, scale: float | None = None
    ) -> PCollection[tuple[K, V]]: ...

    def combine_values(self, fn: Combiner, *, name: str | None = None, scale: float | None = None) -> PCollection[Any]:
        """One value for each group. Mappers may start the combining, so `fn` must be associative and commutative."""
        return self._step(Shape.COMBINE_VALUES, as_combiner(fn), {"name": name or "combine_values", "scale": scale})
