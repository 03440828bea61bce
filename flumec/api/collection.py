"""Deferred collections."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, overload

from flumec.api.bad_records import divert
from flumec.api.columnar import Columnar
from flumec.api.combining import Combiner, as_combiner
from flumec.api.naming import call_site
from flumec.api.pobject import PObject, nodes_of
from flumec.api.primitives import K, T_co, U, V
from flumec.api.sinks import Sinks
from flumec.graph.nodes import Shape, Subscription
from flumec.runtime.combiners import CombineFn
from flumec.runtime.errors import UsageError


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

    def subscribe(self, fn: Callable[[int, list[T_co]], object]) -> None:
        """After each epoch, call `fn(epoch, elements)` in the driver, with all that the collection then holds."""
        if not callable(fn):
            raise UsageError(f"subscribe takes a function of an epoch and a list, not a {type(fn).__name__}")
        if not self.pipeline._has_epochs:
            raise UsageError("subscribe needs a pipeline with read_epochs. Otherwise use collect()")
        parents = nodes_of([self.collect(name="subscribe")], self.pipeline, "subscribe")
        node = Subscription(name="subscribe", location=call_site(), parents=parents, function=list, callback=fn)
        PObject(self.pipeline, node)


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
