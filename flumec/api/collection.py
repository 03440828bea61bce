"""Deferred collections."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, NoReturn, overload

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

# What Spark and Crunch call these, where the spelling alone would suggest another method or none.
_OUR_NAMES = {
    "aggregate_by_key": "combine_per_key",
    "combine_by_key": "combine_per_key",
    "count_by_key": "count_per_key",
    "count_by_value": "count",
    "left_outer_join": "join",
    "map_partitions": "parallel_do",
    "materialize": "collect",
    "reduce": "aggregate",
    "reduce_by_key": "combine_per_key",
    "save_as_text_file": "write_text",
    "sort_by": "sort",
    "sort_by_key": "sort",
}


def _advice(name: str, methods: list[str]) -> str:
    if name == "value":
        return ". Only a PObject has one: collect() gives the elements, and length() their number"
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    close = [_OUR_NAMES[name]] if name in _OUR_NAMES else get_close_matches(name, methods, n=1, cutoff=0.75)
    return f". Did you mean {close[0]}()?" if close else ""


class PCollection(Sinks[T_co], Columnar[T_co]):
    """An immutable bag of elements that exists only once the pipeline runs. Pairs also have the keyed methods."""

    if not TYPE_CHECKING:  # a type checker would accept any name

        def __getattr__(self, name: str) -> NoReturn:
            methods = [method for method in dir(type(self)) if not method.startswith("_")]
            advice = "" if name.startswith("_") else _advice(name, methods)
            # With name=, Python adds no guess of its own.
            raise AttributeError(f"a {type(self).__name__} has no attribute {name!r}{advice}", name="")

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
