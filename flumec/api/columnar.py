"""These steps work on Arrow batches. Their results are collections of dicts, which are only made if a step asks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from flumec.api.naming import function_name, function_site, located_at
from flumec.api.primitives import StepOptions, T, check_dofn
from flumec.runtime.arrow.aggregate_steps import Merge, Partial
from flumec.runtime.arrow.aggregates import FUNCTIONS, Aggregation
from flumec.runtime.arrow.batches import Batching, OnBatches, call_on_batch
from flumec.runtime.dofn import DoFn
from flumec.runtime.errors import UsageError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from flumec.api.collection import PCollection

U = TypeVar("U")
Aggregate = str | tuple[str, str]
"""`"count"`, or a function and its column."""


def column_names(given: str | Sequence[str], role: str) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, Sequence) and all(isinstance(n, str) and n for n in names)):
        raise UsageError(f"{role} takes a column's name or a list of them, not {given!r}")
    if len(set(names)) < len(names):
        raise UsageError(f"{role} names a column twice: {given!r}")
    return tuple(names)


def _output(name: str, given: Any) -> tuple[str, str, str]:
    if given == "count":
        return name, "count", ""
    if not (isinstance(given, tuple | list) and len(given) == 2 and given[0] in FUNCTIONS and given[1]):
        raise UsageError(f"{name}= must be 'count' or (function, column), with {', '.join(FUNCTIONS)}, not {given!r}")
    return name, given[0], column_names([given[1]], f"{name}=")[0]


def map_batches(
    self: PCollection[T], fn: Callable[..., Any] | DoFn[Any, Any], **options: Unpack[StepOptions]
) -> PCollection[dict[str, Any]]:
    """Return the rows that `fn` returns for each RecordBatch of these rows, as a batch, a table or a frame.

    A DoFn is set up once in each task, and its methods may also yield several of those.
    """
    check_dofn(fn, "map_batches")
    if not (callable(fn) or isinstance(fn, DoFn)):
        raise UsageError(f"map_batches takes a function or a DoFn, not a {type(fn).__name__}")
    options["name"] = options.get("name") or function_name(fn, "map_batches")
    batches: Any = _as_batches(self)
    with located_at(function_site(fn)):
        if isinstance(fn, DoFn):
            made: PCollection[Any] = batches.parallel_do(OnBatches(fn), **options)
        else:
            made = batches.flat_map(partial(call_on_batch, fn), **options)
    return made._rows()


def aggregate_by(
    self: PCollection[T],
    keys: str | Sequence[str],
    named: Mapping[str, Aggregate] | None = None,
    /,
    *,
    name: str | None = None,
    scale: float | None = None,
    **aggregates: Aggregate,
) -> PCollection[dict[str, Any]]:
    """Return a row for each value of the `keys` columns, with aggregates such as `n="count", total=("sum", "price")`.

    `named` holds those whose names cannot be keywords.
    """
    if not isinstance(named, Mapping | None):
        raise UsageError(f"aggregate_by takes several keys as one list, and then aggregates, not {named!r}")
    outputs = tuple(_output(*each) for each in [*(named or {}).items(), *aggregates.items()])
    aggregation = Aggregation(column_names(keys, "aggregate_by"), outputs)
    if not column_names([*aggregation.keys, *(output[0] for output in outputs)], "aggregate_by"):
        raise UsageError("aggregate_by needs a key or an aggregate")
    name = "aggregate_by" if name is None else name
    partials = _as_batches(self, aggregation.columns).parallel_do(Partial(aggregation), name=name, scale=scale)
    return partials.group_by_key(name=name).parallel_do(Merge(aggregation), name=name)._rows()


def _as_batches(self: PCollection[Any], columns: list[str] | None = None) -> PCollection[Any]:
    return self._batches or self.parallel_do(Batching(columns), name="batches")
