"""Operations on one element at a time: the usual shapes of `parallel_do`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate, overload

from flumec.api.naming import function_name
from flumec.api.pobject import PObject
from flumec.api.primitives import K, PlainOptions, Primitives, S, StepOptions, T_co, U, V
from flumec.graph.nodes import Shape
from flumec.runtime.errors import UsageError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from flumec.api.collection import PCollection

Sides = Sequence[PObject[Any]]


def _part_by_truth(fn: Callable[..., Any], element: Any, *sides: Any) -> int:
    return 0 if fn(element, *sides) else 1


def _part_by_index(fn: Callable[..., Any], n: int, element: Any, *sides: Any) -> int:
    index = operator.index(fn(element, *sides))
    if not 0 <= index < n:
        raise ValueError(f"the partition must be from 0 to {n - 1}, not {index}")
    return index


class Elementwise(Primitives[T_co]):
    @overload
    def map(self, fn: Callable[[T_co], U], **options: Unpack[PlainOptions]) -> PCollection[U]: ...

    @overload
    def map(
        self, fn: Callable[Concatenate[T_co, S], U], *, side: Sides, **options: Unpack[PlainOptions]
    ) -> PCollection[U]: ...

    def map(self, fn: Any, **options: Unpack[StepOptions]) -> PCollection[Any]:
        return self._step(Shape.MAP, fn, options)

    @overload
    def flat_map(self, fn: Callable[[T_co], Iterable[U]], **options: Unpack[PlainOptions]) -> PCollection[U]: ...

    @overload
    def flat_map(
        self, fn: Callable[Concatenate[T_co, S], Iterable[U]], *, side: Sides, **options: Unpack[PlainOptions]
    ) -> PCollection[U]: ...

    def flat_map(self, fn: Any, **options: Unpack[StepOptions]) -> PCollection[Any]:
        return self._step(Shape.FLAT_MAP, fn, options)

    def filter(self, fn: Callable[Concatenate[T_co, S], object], **options: Unpack[StepOptions]) -> PCollection[T_co]:
        return self._step(Shape.FILTER, fn, options)

    @overload
    def key_by(self, fn: Callable[[T_co], K], **options: Unpack[PlainOptions]) -> PCollection[tuple[K, T_co]]: ...

    @overload
    def key_by(
        self, fn: Callable[Concatenate[T_co, S], K], *, side: Sides, **options: Unpack[PlainOptions]
    ) -> PCollection[tuple[K, T_co]]: ...

    def key_by(self, fn: Any, **options: Unpack[StepOptions]) -> PCollection[Any]:
        """`(fn(element), element)` for each element."""
        return self._step(Shape.KEY_BY, fn, options)

    def keys(self: Elementwise[tuple[K, V]], **options: Unpack[StepOptions]) -> PCollection[K]:
        return self._step(Shape.KEYS, None, options)

    def values(self: Elementwise[tuple[K, V]], **options: Unpack[StepOptions]) -> PCollection[V]:
        return self._step(Shape.VALUES, None, options)

    @overload
    def map_values(
        self: Elementwise[tuple[K, V]], fn: Callable[[V], U], **options: Unpack[PlainOptions]
    ) -> PCollection[tuple[K, U]]: ...

    @overload
    def map_values(
        self: Elementwise[tuple[K, V]],
        fn: Callable[Concatenate[V, S], U],
        *,
        side: Sides,
        **options: Unpack[PlainOptions],
    ) -> PCollection[tuple[K, U]]: ...

    def map_values(self, fn: Any, **options: Unpack[StepOptions]) -> PCollection[Any]:
        return self._step(Shape.MAP_VALUES, fn, options)

    @overload
    def flat_map_values(
        self: Elementwise[tuple[K, V]], fn: Callable[[V], Iterable[U]], **options: Unpack[PlainOptions]
    ) -> PCollection[tuple[K, U]]: ...

    @overload
    def flat_map_values(
        self: Elementwise[tuple[K, V]],
        fn: Callable[Concatenate[V, S], Iterable[U]],
        *,
        side: Sides,
        **options: Unpack[PlainOptions],
    ) -> PCollection[tuple[K, U]]: ...

    def flat_map_values(self, fn: Any, **options: Unpack[StepOptions]) -> PCollection[Any]:
        """`(key, each)` for all that `fn(value)` yields."""
        return self._step(Shape.FLAT_MAP_VALUES, fn, options)

    def filter_keys(
        self: Elementwise[tuple[K, V]], fn: Callable[Concatenate[K, S], object], **options: Unpack[StepOptions]
    ) -> PCollection[tuple[K, V]]:
        return self._step(Shape.FILTER_KEYS, fn, options)

    def partition(
        self, fn: Callable[Concatenate[T_co, S], Any], n: int | None = None, **options: Unpack[StepOptions]
    ) -> tuple[PCollection[T_co], ...]:
        """`n` collections, by the index that `fn` returns. Without `n`: those that `fn` accepts, and the rest."""
        if not callable(fn) or (n is not None and (not isinstance(n, int) or n < 1)):
            raise UsageError("partition takes a function, and optionally the number of parts")
        name = options["name"] = options.get("name") or function_name(fn, "partition")
        indexed: Any = self.key_by(
            partial(_part_by_truth, fn) if n is None else partial(_part_by_index, fn, n), **options
        )
        return tuple(
            indexed.filter_keys(partial(operator.eq, index), name=f"{name}[{index}]").values(name=f"{name}[{index}]")
            for index in range(n or 2)
        )
