"""Defines deferred collections."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar, overload

from flumec.api import (
    aggregates,
    avro,
    bad_records,
    columnar,
    composing,
    elementwise,
    exploring,
    grouping,
    joins,
    orc,
    parquet,
    primitives,
    sampling,
    sets,
    sinks,
    sorting,
    spreading,
    statistics,
    streaming_jobs,
)
from flumec.api.combining import Combiner, as_combiner
from flumec.api.naming import call_site, function_name, function_site
from flumec.api.pobject import PObject, nodes_of
from flumec.api.primitives import K, StepOptions, U, V, checked_scale
from flumec.graph.facts import batches_behind
from flumec.graph.nodes import Do, Node, Subscription
from flumec.runtime.arrow.rows import rows_of
from flumec.runtime.combiners import CombineFn
from flumec.runtime.dofn import DoFn
from flumec.runtime.errors import UsageError
from flumec.runtime.shapes import Shape

if TYPE_CHECKING:
    from flumec.api.pipeline import Pipeline

T_co = TypeVar("T_co", covariant=True)

# What Spark and Crunch call these, where the spelling alone would suggest another method or none.
_OUR_NAMES = {
    "aggregate_by_key": "combine_per_key",
    "combine_by_key": "combine_per_key",
    "count_by_key": "count_per_key",
    "count_by_value": "count",
    "head": "show",
    "left_outer_join": "join",
    "map_partitions": "parallel_do",
    "materialize": "collect",
    "reduce": "aggregate",
    "reduce_by_key": "combine_per_key",
    "repartition": "reshuffle",
    "save_as_text_file": "write_text",
    "sort_by": "sort",
    "sort_by_key": "sort",
    "transform": "apply",
}


def _advice(name: str, methods: list[str]) -> str:
    if name == "value":
        return ". Only a PObject has one: collect() gives the elements, and length() their number"
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    close = [_OUR_NAMES[name]] if name in _OUR_NAMES else get_close_matches(name, methods, n=1, cutoff=0.75)
    return f". Did you mean {close[0]}()?" if close else ""


class PCollection(Generic[T_co]):
    """A PCollection is an immutable bag of elements that exists only once the pipeline runs.

    Pairs also have the keyed methods.
    """

    def __init__(self, pipeline: Pipeline, node: Node) -> None:
        self.pipeline, self._node = pipeline, node
        self._sorted_from: tuple[PCollection[tuple[Any, Any]], bool] | None = None
        """The result of `sort` has its input by key here, and `reverse`. The first few of those need no sort."""

    # What the planner knows directly.
    parallel_do = primitives.parallel_do
    union = primitives.union
    group_by_key = primitives.group_by_key
    cogroup = primitives.cogroup
    collect = primitives.collect
    cache = primitives.cache

    # One element at a time.
    map = elementwise.map
    flat_map = elementwise.flat_map
    filter = elementwise.filter
    key_by = elementwise.key_by
    keys = elementwise.keys
    values = elementwise.values
    map_values = elementwise.map_values
    flat_map_values = elementwise.flat_map_values
    filter_keys = elementwise.filter_keys
    partition = elementwise.partition

    # Arrow batches.
    map_batches = columnar.map_batches
    aggregate_by = columnar.aggregate_by

    # Shuffles by key.
    combine_per_key = grouping.combine_per_key
    count = grouping.count
    count_per_key = grouping.count_per_key
    group_by = grouping.group_by
    distinct = grouping.distinct
    top = grouping.top
    top_per_key = grouping.top_per_key
    join = joins.join
    reshuffle = spreading.reshuffle

    # Single values and figures.
    aggregate = aggregates.aggregate
    length = aggregates.length
    sum = aggregates.sum
    min = aggregates.min
    max = aggregates.max
    mean = aggregates.mean
    as_dict = aggregates.as_dict
    sum_per_key = statistics.sum_per_key
    mean_per_key = statistics.mean_per_key
    min_per_key = statistics.min_per_key
    max_per_key = statistics.max_per_key
    approx_count_distinct = statistics.approx_count_distinct
    approx_count_distinct_per_key = statistics.approx_count_distinct_per_key
    approx_quantiles = statistics.approx_quantiles
    approx_quantiles_per_key = statistics.approx_quantiles_per_key

    # Sets, order and samples.
    intersection = sets.intersection
    subtract = sets.subtract
    subtract_by_key = sets.subtract_by_key
    cross = sets.cross
    sort = sorting.sort
    take = sorting.take
    limit = sorting.limit
    sample = sampling.sample
    sample_n = sampling.sample_n
    sample_per_key = sampling.sample_per_key

    # Bad records and outputs.
    divert_errors = bad_records.divert_errors
    write = sinks.write
    write_text = sinks.write_text
    write_jsonl = sinks.write_jsonl
    write_csv = sinks.write_csv
    write_parquet = parquet.write_parquet
    write_orc = orc.write_orc
    write_avro = avro.write_avro
    for_each = composing.for_each

    # Larger pieces, of this program or from Hadoop Streaming.
    apply = composing.apply
    run_mrjob = streaming_jobs.run_mrjob
    pipe = streaming_jobs.pipe

    # These run at once.
    show = exploring.show
    to_arrow = exploring.to_arrow
    to_pandas = exploring.to_pandas

    if not TYPE_CHECKING:  # a type checker would accept any name

        def __getattr__(self, name: str) -> NoReturn:
            methods = [method for method in dir(type(self)) if not method.startswith("_")]
            advice = "" if name.startswith("_") else _advice(name, methods)
            # With name=, Python adds no guess of its own.
            raise AttributeError(f"a {type(self).__name__} has no attribute {name!r}{advice}", name="")

    def subscribe(self, fn: Callable[[int, list[T_co]], object]) -> None:
        """After each epoch, call `fn(epoch, elements)` in the driver, with all that the collection then holds."""
        if not callable(fn):
            raise UsageError(f"subscribe takes a function of an epoch and a list, not a {type(fn).__name__}")
        if not self.pipeline._has_epochs:
            raise UsageError("subscribe needs a pipeline with read_epochs. Otherwise use collect()")
        parents = nodes_of([self.collect(name="subscribe")], self.pipeline, "subscribe")
        node = Subscription(name="subscribe", location=call_site(), parents=parents, function=list, callback=fn)
        PObject(self.pipeline, node)

    def _step(self, shape: Shape, fn: Any, options: StepOptions) -> PCollection[Any]:
        if unknown := options.keys() - StepOptions.__annotations__.keys():
            raise UsageError(f"{shape.value} has no option {min(unknown)}=")
        needs_function = shape not in (Shape.KEYS, Shape.VALUES, Shape.PAIR_WITH_ONE, Shape.COMBINE_VALUES)
        if needs_function and not (callable(fn) or (isinstance(fn, DoFn) and shape is Shape.PARALLEL_DO)):
            raise UsageError(f"{shape.value} takes a function, not a {type(fn).__name__}")
        sides = options.get("side", ())
        made = self._wrap(
            Do(
                name=options.get("name") or function_name(fn, shape.value),
                location=function_site(fn),
                parents=(self._node,),
                shape=shape,
                function=fn,
                sides=nodes_of(sides if isinstance(sides, Sequence) else [sides], self.pipeline, "side="),
                scale=checked_scale(options.get("scale")),
                deterministic=options.get("deterministic", True),
                mutates=options.get("mutates", False),
            )
        )
        if not options.get("deterministic", True):
            self.pipeline._for_effect.append(made._node)
        return made

    def _nodes(self, others: Iterable[PCollection[Any]], role: str) -> tuple[Node, ...]:
        for other in others:
            if not isinstance(other, PCollection):
                raise UsageError(f"{role} takes collections, not a {type(other).__name__}. See Pipeline.create")
            if other.pipeline is not self.pipeline:
                raise UsageError(f"{role} was given a collection of another pipeline")
        return self._node, *(other._node for other in others)

    def _wrap(self, node: Node) -> PCollection[Any]:
        return PCollection(self.pipeline, node)

    def _wrap_groups(self, node: Node) -> PGroupedTable[Any, Any]:
        return PGroupedTable(self.pipeline, node)

    def _rows(self) -> PCollection[dict[str, Any]]:
        """Return the rows of this collection of Arrow batches. They are only made if a step asks for rows."""
        return self._step(Shape.FLAT_MAP, rows_of, {"name": "rows"})

    @property
    def _batches(self) -> PCollection[Any] | None:
        """If the elements are the rows of Arrow batches, these are the batches, for steps that can use them whole."""
        batches = batches_behind(self._node)
        return self._wrap(batches) if batches else None

    def __iter__(self) -> Iterator[NoReturn]:
        raise UsageError("a collection is deferred and cannot be iterated. Use collect(), and its .value after the run")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a collection cannot go into a task. Pass its collect() or as_dict() with side=")

    def __repr__(self) -> str:
        return f"<PCollection {self._node.label}>"


PTable = PCollection[tuple[K, V]]


class PGroupedTable(PCollection[tuple[K, Sequence[V]]]):
    """This is the result of `group_by_key`."""

    @overload
    def combine_values(
        self, fn: CombineFn[V, Any, U], *, name: str | None = None, scale: float | None = None
    ) -> PCollection[tuple[K, U]]: ...

    @overload
    def combine_values(
        self, fn: Callable[[V, V], V], *, name: str | None = None, scale: float | None = None
    ) -> PCollection[tuple[K, V]]: ...

    def combine_values(self, fn: Combiner, *, name: str | None = None, scale: float | None = None) -> PCollection[Any]:
        """Fold each group into one value. Mappers may start on that, so `fn` must be associative and commutative."""
        return self._step(Shape.COMBINE_VALUES, as_combiner(fn), {"name": name or "combine_values", "scale": scale})
