"""The `filters=` of a Parquet reader, applied to a row group's statistics and then to its rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

from flumec.runtime.arrow.schemas import ColumnError, are_comparable, family, plain
from flumec.runtime.errors import UsageError

_KERNELS = {"==": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
_OPERATORS = (*_KERNELS, "in", "not in")


class Bounds(NamedTuple):
    """What is known of a column in a row group. NaNs lie outside these bounds."""

    least: Any
    most: Any
    may_have_nulls: bool
    only_nulls: bool


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str
    value: Any

    @property
    def _is_set(self) -> bool:
        return self.operator in ("in", "not in")

    @cached_property
    def _values(self) -> Any:
        import pyarrow as pa

        return pa.array(list(self.value) if self._is_set else [self.value])

    def check(self, kind: Any, hint: str) -> None:
        if not are_comparable(family(kind), family(self._values.type)):
            raise ColumnError(self.column, f"holds {kind} values, which filters= compares with {self.value!r}{hint}")

    def excludes(self, bounds: Bounds) -> bool:
        """Whether no row within `bounds` can pass."""
        least, most, value = bounds.least, bounds.most, self.value
        if self.operator == "not in":
            return False
        if self.operator in ("==", "in"):
            return all(
                not bounds.may_have_nulls if each is None else bounds.only_nulls or _outside(each, least, most)
                for each in (value if self._is_set else [value])
            )
        if bounds.only_nulls or least is None or value is None:
            return bounds.only_nulls
        if self.operator == "!=":
            return bool(least == most == value) and not isinstance(least, float)
        return bool({"<": least >= value, "<=": least > value, ">": most <= value, ">=": most < value}[self.operator])

    def mask(self, column: Any) -> Any:
        import pyarrow as pa
        import pyarrow.compute as pc

        values = self._values
        column = column.cast(values.type if pa.types.is_null(column.type) else plain(column.type))
        if self.value is None:
            return column.is_null() if self.operator == "==" else column.is_valid()
        if not self._is_set:
            return pc.call_function(_KERNELS[self.operator], [column, values[0]])
        if "floating" in (family(column.type), family(values.type)):  # is_in compares bits, so -0.0 must become 0.0
            column, values = (pc.add(each.cast(pa.float64()), 0.0) for each in (column, values))
        found = pc.is_in(column, values.cast(column.type) if pa.types.is_null(values.type) else values)
        return found if self.operator == "in" else pc.invert(found)


def _outside(value: Any, least: Any, most: Any) -> bool:
    return least is not None and bool(value < least or value > most)


@dataclass(frozen=True)
class Filters:
    alternatives: tuple[tuple[Condition, ...], ...] = ()
    """A row passes if it meets all the conditions of any of them."""

    @staticmethod
    def of(given: Any) -> Filters:
        if not isinstance(given, list | tuple):
            raise UsageError(f"filters= takes a list such as [('year', '>=', 2020)], not {given!r}")
        nested = all(isinstance(each, list | tuple) and each and not isinstance(each[0], str) for each in given)
        return Filters(tuple(tuple(map(_condition, each)) for each in (given if nested else [given])))

    @property
    def conditions(self) -> list[Condition]:
        return [condition for each in self.alternatives for condition in each]

    def exclude(self, bounds: Mapping[str, Bounds]) -> bool:
        return bool(self.alternatives) and all(
            any(c.column in bounds and c.excludes(bounds[c.column]) for c in each) for each in self.alternatives
        )

    def apply(self, batch: Any) -> Any:
        if not self.alternatives:
            return batch
        import pyarrow.compute as pc

        masks = (reduce(pc.and_kleene, (c.mask(batch[c.column]) for c in each)) for each in self.alternatives)
        return batch.filter(reduce(pc.or_kleene, masks))


def _condition(given: Any) -> Condition:
    if not (isinstance(given, list | tuple) and len(given) == 3 and isinstance(given[0], str)):
        raise UsageError(f"filters= takes a list of (column, operator, value), and {given!r} is not one")
    column, operator, value = given[0], "==" if given[1] == "=" else given[1], given[2]
    if operator not in _OPERATORS:
        raise UsageError(f"filters= has no operator {operator!r}, only {', '.join(_OPERATORS)}")
    several = isinstance(value, Collection) and not isinstance(value, str | bytes)
    if several == (operator in _KERNELS) or (value is None and operator not in ("==", "!=")):
        raise UsageError(f"filters= cannot use {operator!r} with {value!r}")
    return Condition(column, operator, tuple(value) if several else value)
