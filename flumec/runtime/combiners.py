"""Defines combiners: associative, commutative folds that mappers can start and reducers finish."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from flumec.runtime.mutation import snapshot
from flumec.runtime.ordering import greatest, least

V = TypeVar("V")
A = TypeVar("A")
R = TypeVar("R")
Table = dict[Any, Any]
_ABSENT: Any = object()


def identity(value: Any) -> Any:
    return value


class CombineFn(Generic[V, A, R]):
    """`zero()` makes an accumulator, `add` and `merge` return one, and `extract` turns it into the result.

    `add` and `merge` may change their first argument.
    """

    def __init__(
        self,
        zero: Callable[[], A],
        add: Callable[[A, V], A],
        merge: Callable[[A, A], A],
        extract: Callable[[A], R] = identity,
    ) -> None:
        for role, function in {"zero": zero, "add": add, "merge": merge, "extract": extract}.items():
            if not callable(function):
                raise TypeError(f"CombineFn's {role}= must be a function, not {type(function).__name__}")
        self.zero, self.add, self.merge, self.extract = zero, add, merge, extract

    def _add_pairs(self, table: Table, pairs: Iterable[Any]) -> None:
        zero, add = self.zero, self.add
        for key, value in pairs:
            if key in table:
                table[key] = add(table[key], value)
            else:
                table[key] = add(zero(), value)

    def _merge_pairs(self, table: Table, pairs: Iterable[Any]) -> None:
        merge = self.merge
        for key, accumulator in pairs:
            table[key] = merge(table[key], accumulator) if key in table else accumulator

    def _fold(self, values: Iterable[V]) -> R:
        """Return the result for one whole, non-empty group."""
        table: Table = {}
        self._add_pairs(table, ((None, value) for value in values))
        return self.extract(table[None])

    def _of_nothing(self) -> Any:
        return self.extract(self.zero())


class CopiedZero:
    """This wraps a `zero` that may return a shared object, so that each accumulator is its own."""

    def __init__(self, zero: Callable[[], Any]) -> None:
        self.zero = zero

    def __call__(self) -> Any:
        return snapshot(self.zero())


class Reduction(CombineFn[Any, Any, Any]):
    """This makes a combiner of a two-argument function. The first value is the first accumulator."""

    def __init__(self, function: Callable[[Any, Any], Any], of_nothing: Any = None) -> None:
        super().__init__(type(None), function, function)
        self._empty_result = of_nothing

    def _add_pairs(self, table: Table, pairs: Iterable[Any]) -> None:
        add = self.add
        for key, value in pairs:
            if key in table:
                table[key] = add(table[key], value)
            else:
                table[key] = value

    def _of_nothing(self) -> Any:
        return self._empty_result


class Sum(Reduction):
    def __init__(self) -> None:
        super().__init__(operator.add, of_nothing=0)

    def _add_pairs(self, table: Table, pairs: Iterable[Any]) -> None:
        absent = _ABSENT
        for key, value in pairs:
            total = table.get(key, absent)
            if total is absent:
                table[key] = int(value) if type(value) is bool else value
            else:
                table[key] = total + value

    _merge_pairs = _add_pairs


# Compiled folders refer to these two by their names here.
_least, _greatest = least, greatest


def _no_values() -> tuple[Any, int]:
    return 0, 0


def _add_to_mean(state: tuple[Any, int], value: Any) -> tuple[Any, int]:
    total, count = state
    return (total + value if count else value), count + 1


def _merge_means(left: tuple[Any, int], right: tuple[Any, int]) -> tuple[Any, int]:
    (left_total, left_count), (right_total, right_count) = left, right
    if left_count and right_count:
        return left_total + right_total, left_count + right_count
    return left if left_count else right


def _mean(state: tuple[Any, int]) -> Any:
    total, count = state
    return total / count if count else None


SUM: CombineFn[Any, Any, Any] = Sum()
MIN: CombineFn[Any, Any, Any] = Reduction(_least)
MAX: CombineFn[Any, Any, Any] = Reduction(_greatest)
MEAN: CombineFn[Any, Any, Any] = CombineFn(_no_values, _add_to_mean, _merge_means, _mean)


def extract_all(combiner: CombineFn[Any, Any, Any], accumulators: Iterable[Any]) -> Iterable[Any]:
    return accumulators if combiner.extract is identity else map(combiner.extract, accumulators)
