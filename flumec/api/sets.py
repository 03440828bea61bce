"""Operations on the elements of two collections, which compare as keys do."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from flumec.api.hashing import record_hash
from flumec.api.primitives import K, Primitives, T_co, U, V
from flumec.api.statistics import Statistics
from flumec.runtime.errors import UsageError

if TYPE_CHECKING:
    from flumec.api.collection import PCollection

_LEFT, _RIGHT = 1, 2


def _marked(side: int, element: Any) -> tuple[Any, int]:
    return element, side


def _on_both_sides(pair: tuple[Any, int]) -> bool:
    return pair[1] == _LEFT | _RIGHT


def _twice(element: Any) -> tuple[Any, Any]:
    """The value keeps its type, where the key 1.0 may come back as 1."""
    return element, element


def _unmatched(sides: tuple[Sequence[Any], Sequence[Any]]) -> Iterable[Any]:
    return () if sides[1] else sides[0]


def _in_cells(lines: list[range], element: Any) -> list[tuple[int, Any]]:
    return [(cell, element) for cell in lines[record_hash(element) % len(lines)]]


class Sets(Statistics[T_co]):
    def intersection(self, other: Primitives[Any], *, name: str | None = None) -> PCollection[T_co]:
        """The distinct elements that are in both."""
        self._nodes([other], "intersection")
        name = name or "intersection"
        left, right = self.map(partial(_marked, _LEFT), name=name), other._all.map(partial(_marked, _RIGHT), name=name)
        sides = left.union(right).combine_per_key(operator.or_, name=name)
        return sides.filter(_on_both_sides, name=name).keys(name=name)

    def subtract(self, other: Primitives[Any], *, name: str | None = None) -> PCollection[T_co]:
        """The elements that `other` lacks, duplicates included."""
        self._nodes([other], "subtract")
        name = name or "subtract"
        return self.map(_twice, name=name)._without(other, name).values(name=name)

    def subtract_by_key(
        self: Sets[tuple[K, V]], other: Primitives[tuple[K, Any]], *, name: str | None = None
    ) -> PCollection[tuple[K, V]]:
        """The pairs whose key `other` lacks."""
        self._nodes([other], "subtract_by_key")
        name = name or "subtract_by_key"
        return self._without(other._all.keys(name=name), name)

    def _without(self: Sets[tuple[K, V]], keys: Primitives[K], name: str) -> PCollection[tuple[K, V]]:
        return self.cogroup(keys._all.count(name=name), name=name).flat_map_values(_unmatched, name=name)

    def cross(
        self, other: Primitives[U], *, grid: tuple[int, int] = (4, 4), name: str | None = None
    ) -> PCollection[tuple[T_co, U]]:
        """`(a, b)` for every `a` here and `b` in `other`. Neither has to fit in memory.

        This collection is dealt into the rows of `grid` and `other` into its columns. A reducer pairs up a cell.
        """
        self._nodes([other], "cross")
        if not (isinstance(grid, tuple | list) and len(grid) == 2 and all(isinstance(n, int) and n > 0 for n in grid)):
            raise UsageError(f"grid= must be two positive integers, rows and columns, not {grid!r}")
        name, (height, width) = name or "cross", grid
        rows = [range(row * width, (row + 1) * width) for row in range(height)]
        columns = [range(column, height * width, width) for column in range(width)]
        left = self.flat_map(partial(_in_cells, rows), name=name)
        right = other._all.flat_map(partial(_in_cells, columns), name=name)
        return left.join(right, strategy="shuffle", name=name).values(name=name)
