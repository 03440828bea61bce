"""Defines the basic operations, and the options that steps share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from inspect import isgeneratorfunction
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypedDict, TypeVar, overload

from flumec.analysis.effects import isolated
from flumec.api.naming import call_site
from flumec.api.pobject import PObject
from flumec.graph.facts import batches_behind
from flumec.graph.nodes import Cache, Collect, Group, Union
from flumec.runtime.dofn import DoFn
from flumec.runtime.errors import UsageError
from flumec.runtime.operations.outputs import PickOutput
from flumec.runtime.shapes import Shape

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from flumec.api.collection import PCollection, PGroupedTable

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
W = TypeVar("W")
X = TypeVar("X")
S = ParamSpec("S")
"""The values of side inputs. mypy infers a lambda's result only without it, so most steps have an overload for each."""


class PlainOptions(TypedDict, total=False):
    name: str | None
    scale: float | None
    """Bytes out per byte in: a hint for the planner."""
    deterministic: bool
    mutates: bool


class StepOptions(PlainOptions, total=False):
    side: Sequence[PObject[Any]]
    """Their values follow the element as arguments."""


class Outputs(dict[str, "PCollection[Any]"]):
    """Holds the named outputs of a step, by item or by attribute."""

    def __getattr__(self, name: str) -> PCollection[Any]:
        if name not in self:
            raise AttributeError(f"there is no output {name!r}, only {', '.join(self)}")
        return self[name]


def checked_scale(scale: float | None) -> float | None:
    if scale is not None and not (isinstance(scale, int | float) and math.isfinite(scale) and scale >= 0):
        raise UsageError(f"scale= is bytes out per byte in, a number from 0 up, not {scale!r}")
    return scale


def check_dofn(fn: Any, operation: str) -> None:
    if isinstance(fn, type) and issubclass(fn, DoFn):
        raise UsageError(f"{operation} takes an instance of a DoFn: write {fn.__name__}()")
    if isinstance(fn, DoFn) and isgeneratorfunction(fn.setup):  # its body would never run
        raise UsageError(f"{type(fn).__name__}.setup cannot yield. Yield those records from finish")


@overload
def parallel_do(
    self: PCollection[T], fn: DoFn[T, U] | Callable[[T], Iterable[U] | None], **options: Unpack[PlainOptions]
) -> PCollection[U]: ...


@overload
def parallel_do(
    self: PCollection[T],
    fn: DoFn[T, U] | Callable[Concatenate[T, S], Iterable[U] | None],
    *,
    side: Sequence[PObject[Any]],
    **options: Unpack[PlainOptions],
) -> PCollection[U]: ...


@overload
def parallel_do(
    self: PCollection[T],
    fn: DoFn[T, Any] | Callable[Concatenate[T, S], Iterable[Any] | None],
    *,
    outputs: Sequence[str],
    **options: Unpack[StepOptions],
) -> Outputs: ...


def parallel_do(
    self: PCollection[T], fn: Any, *, outputs: Sequence[str] | None = None, **options: Unpack[StepOptions]
) -> Any:
    """Return all that `fn`, a function or a `DoFn`, yields for each element.

    With `outputs`, it yields `Tagged(name, value)`, and an untagged value goes to the first name.
    """
    check_dofn(fn, "parallel_do")
    made = self._step(Shape.PARALLEL_DO, fn, options)
    if outputs is None:
        return made
    if isinstance(outputs, str) or not outputs or len(set(outputs)) < len(outputs):
        raise UsageError(f"outputs= must be a list of different names, not {outputs!r}")
    return Outputs({name: made.flat_map(PickOutput(name, outputs), name=f"output {name}") for name in outputs})


def union(self: PCollection[T], *others: PCollection[U]) -> PCollection[T | U]:
    """Return the elements of this collection and of `others`, duplicates included."""
    parents = self._nodes(others, "union")
    batches = tuple(filter(None, map(batches_behind, parents)))
    if len(batches) == len(parents):
        united: PCollection[Any] = self._wrap(Union(name="union", location=call_site(), parents=batches))._rows()
        return united
    return self._wrap(Union(name="union", location=call_site(), parents=parents))


def group_by_key(
    self: PCollection[tuple[K, V]],
    *,
    sort_by: Callable[[V], Any] | None = None,
    reverse: bool = False,
    ranges: int | None = None,
    name: str | None = None,
) -> PGroupedTable[K, V]:
    """Return one `(key, values)` for each key. The values are a sequence, in the order of `sort_by` if it is given.

    With `ranges`, the keys must be the integers below it, and the groups come in order across the part files.
    """
    if sort_by is not None and not callable(sort_by):
        raise UsageError(f"sort_by= takes a function of a value, not {sort_by!r}")
    if reverse and sort_by is None:
        raise UsageError("reverse= needs sort_by=")
    if ranges is not None and (not isinstance(ranges, int) or ranges < 1):
        raise UsageError(f"ranges= must be a positive integer, not {ranges!r}")
    node = Group(
        name=name or "group_by_key",
        location=call_site(),
        parents=(self._node,),
        sort_by=isolated(sort_by),
        reverse=reverse,
        ranges=ranges,
    )
    return self._wrap_groups(node)


@overload
def cogroup(
    self: PCollection[tuple[K, V]], other: PCollection[tuple[K, W]], /, *, name: str | None = None
) -> PCollection[tuple[K, tuple[Sequence[V], Sequence[W]]]]: ...


@overload
def cogroup(
    self: PCollection[tuple[K, V]],
    second: PCollection[tuple[K, W]],
    third: PCollection[tuple[K, X]],
    /,
    *,
    name: str | None = None,
) -> PCollection[tuple[K, tuple[Sequence[V], Sequence[W], Sequence[X]]]]: ...


@overload
def cogroup(
    self: PCollection[tuple[K, Any]], *others: PCollection[tuple[K, Any]], name: str | None = None
) -> PCollection[tuple[K, tuple[Sequence[Any], ...]]]: ...


def cogroup(self: PCollection[T], *others: PCollection[Any], name: str | None = None) -> PCollection[Any]:
    """Return one `(key, (values here, values in each other, ...))` for each key that any of the tables has."""
    parents = self._nodes(others, "cogroup")
    ports = tuple(range(len(parents)))
    name = name or "cogroup"
    return self._wrap(
        Group(name=name, location=call_site(), parents=parents, ports=ports, width=len(ports), cogroup=True)
    )


def collect(self: PCollection[T], *, name: str | None = None) -> PObject[list[T]]:
    """Return all the elements as a list, which must fit in the driver's memory."""
    return PObject(self.pipeline, Collect(name=name or "collect", location=call_site(), parents=(self._node,)))


def cache(self: PCollection[T]) -> PCollection[T]:
    """Return the same elements, computed once and stored, also for later runs of this pipeline."""
    cached = self._wrap(Cache(name="cache", location=call_site(), parents=((self._batches or self)._node,)))
    rows: PCollection[Any] = cached._rows() if self._batches else cached
    return rows
