"""Defines the order of `sort`: by key, and among equal keys by the element's `repr`, so that no plan can change it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from operator import itemgetter
from types import MethodType
from typing import Any

from flumec.runtime.combiners import CombineFn
from flumec.runtime.memory import weigh_items
from flumec.runtime.ordering import KeyOnly, ranks, run_starts, sorted_group
from flumec.runtime.ties import digest, exact_text, is_printed_whole, shortened, stable_repr

first, second = itemgetter(0), itemgetter(1)
_CHUNK_WEIGHT = 2 << 20
_EQUAL_IS_SAME = ({str}, {int}, {bytes})


def tie_text(element: Any) -> str:
    """Return what orders the elements of one key. It is short, because the bounds of ranges hold many."""
    if not is_printed_whole(element):
        # Different objects can have one `repr`, so their content decides after it.
        return f"{shortened(stable_repr(element))}\0{digest(exact_text(element))}"
    try:
        return shortened(repr(element))
    except ValueError:  # it holds an integer that is too long to write in decimal
        return shortened(exact_text(element))


class Order:
    """Works on items: `(key, element)` if `keyed`, and otherwise elements that are their own keys."""

    def __init__(self, *, keyed: bool, reverse: bool) -> None:
        self.keyed, self.reverse = keyed, reverse

    def elements(self, items: Sequence[Any]) -> Iterable[Any]:
        """Return the elements of items that are sorted by key, with their ties in order. The items may be on disk."""
        if type(items) is list:
            return self._untied(items)
        return chain.from_iterable(map(self._untied, self._whole_ties(iter(items))))

    def _untied(self, items: list[Any]) -> list[Any]:
        if not self.keyed and set(map(type, items)) in _EQUAL_IS_SAME:
            return items
        elements, starts = list(map(second, items)) if self.keyed else items.copy(), self.starts(items)
        if len(starts) < len(items):
            for start, end in pairwise([*starts, len(items)]):
                if end - start > 1:
                    elements[start:end] = sorted(elements[start:end], key=tie_text, reverse=self.reverse)
        return elements

    def starts(self, items: list[Any]) -> list[int]:
        """Return where each run of equal keys starts. Like `sorted`, it asks only `<` of a key."""
        keys = list(map(first, items)) if self.keyed else items
        return run_starts(ranks(keys), reverse=self.reverse)

    def _whole_ties(self, items: Iterator[Any]) -> Iterator[list[Any]]:
        """Yield chunks that never part equal keys."""
        held: list[Any] = []
        step = 16
        while chunk := list(islice(items, step)):
            step = max(1, _CHUNK_WEIGHT * len(chunk) // weigh_items(chunk))
            chunk = [held.pop(), *chunk] if held else chunk
            if last := self.starts(chunk)[-1]:
                yield held + chunk[:last]
                held = []
            held += chunk[last:]
        yield held


def is_ordering(function: Any) -> bool:
    return type(function) is MethodType and function.__func__ is Order.elements


class Head:
    def __init__(self, n: int, reverse: bool) -> None:
        self.n, self.order = n, Order(keyed=True, reverse=reverse)

    def add(self, kept: list[Any], pair: tuple[Any, Any]) -> list[Any]:
        kept.append(pair)
        return self._trim(kept) if len(kept) > 2 * self.n + 64 else kept

    def merge(self, kept: list[Any], more: list[Any]) -> list[Any]:
        return self._trim(kept + more)

    def extract(self, kept: list[Any]) -> list[Any]:
        return list(map(second, self._trim(kept)))

    def _trim(self, pairs: list[Any]) -> list[Any]:
        pairs = sorted_group(pairs, KeyOnly(first), self.order.reverse)
        pairs = pairs[: next((start for start in self.order.starts(pairs) if start >= self.n), None)]
        return list(zip(map(first, pairs[: self.n]), self.order.elements(pairs), strict=False))


def head(n: int, *, reverse: bool = False) -> CombineFn[Any, Any, list[Any]]:
    """Return a combiner from `(key, element)` pairs to the first `n` elements."""
    keeper = Head(n, reverse)
    return CombineFn(list, keeper.add, keeper.merge, keeper.extract)
