"""Applies the `filters=` of a columnar reader to a row group's statistics, and then to its rows."""

from __future__ import annotations

import math
from collections.abc import Collection, Container, Mapping
from dataclasses import replace
from datetime import date, datetime, time, timezone
from decimal import Decimal
from functools import reduce
from operator import eq, ge, gt, le, lt, ne
from typing import Any, NamedTuple

from flumec.runtime.arrow import pa, pc
from flumec.runtime.arrow.casts import cast, demand_of
from flumec.runtime.arrow.from_rows import ColumnOfRows, array_of
from flumec.runtime.arrow.nesting import decoded, take_rows
from flumec.runtime.arrow.rows import values_of
from flumec.runtime.arrow.schemas import NESTED, ColumnError, are_comparable, family, plain, widen
from flumec.runtime.errors import UsageError
from flumec.runtime.plain import to_plain
from flumec.runtime.records import dataclass

_KERNELS = {"==": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
_OPERATORS = (*_KERNELS, "in", "not in")
_IN_PYTHON = {"==": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
_PYTHON_TYPES = {
    "boolean": "a bool",
    "string": "a str",
    "binary": "bytes",
    "uuid": "a UUID",
    "date": "a date",
    "time": "a time",
    "duration": "a timedelta",
    "timestamp": "a date, or a datetime with no zone",
    "zoned timestamp": "a datetime with a zone",
    **dict.fromkeys(["integer", "floating", "decimal"], "a number"),
}


class Bounds(NamedTuple):
    """Bounds are what is known of a column in a row group. NaNs lie outside these bounds."""

    least: Any
    most: Any
    may_have_nulls: bool
    only_nulls: bool

    @staticmethod
    def of(value: Any) -> Bounds:
        """Return the bounds of a column that has this value in every row."""
        return Bounds(value, value, value is None, value is None)


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str
    value: Any

    @property
    def _is_set(self) -> bool:
        return self.operator in ("in", "not in")

    @property
    def _values(self) -> list[Any]:
        return list(self.value) if self._is_set else [self.value]

    def for_type(self, kind: Any, hint: str) -> Condition:
        """Return the same condition, with values that Python compares with those of a column of this type."""
        held, values = family(kind), []
        for given in self._values:
            value = _comparable(to_plain(given), held)
            if value is not None and held != "null" and not _can_compare(value, held, self.column):
                advice = hint or f". Compare it with {_PYTHON_TYPES.get(held, 'None, or use a filter step')}"
                raise ColumnError(self.column, f"holds {kind} values, which filters= compares with {given!r}{advice}")
            values.append(value)
        if held == "date" and any(isinstance(value, datetime) for value in values):
            return self._for_dates(values)
        return replace(self, value=tuple(values) if self._is_set else values[0])

    def _for_dates(self, values: list[Any]) -> Condition:
        """A date stands for its midnight, so no date equals a datetime later in the day."""
        dates = tuple(value for value in values if not isinstance(value, datetime))
        if self._is_set:
            return replace(self, value=dates)
        if self.operator == "==":
            return replace(self, operator="in", value=())
        if self.operator == "!=":
            return replace(self, value=None)
        return replace(self, operator="<=" if "<" in self.operator else ">", value=values[0].date())

    def excludes(self, bounds: Bounds) -> bool:
        """Tell whether no row within `bounds` can pass."""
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
        column = decoded(column)
        if self.value is None:
            return column.is_null() if self.operator == "==" else column.is_valid()
        try:
            column, values = self._in_one_type(column)
        except ColumnError:  # no type holds both, such as the largest integers and a fraction
            return pa.array(map(self._holds_for, values_of(column)), pa.bool_())
        if not self._is_set:
            return pc.call_function(_KERNELS[self.operator], [column, values[0]])
        if pa.types.is_floating(column.type):  # is_in compares bits, so -0.0 must become 0.0
            column, values = pc.add(column, 0.0), pc.add(values, 0.0)
        found = pc.is_in(column, values)
        return found if self.operator == "in" else pc.invert(found)

    def _in_one_type(self, column: Any) -> list[Any]:
        arrays = [column, array_of(self._values, ColumnOfRows(self.column, column.type))]
        demand = demand_of(lambda: [pa.table({self.column: array}) for array in arrays])
        kind = widen(arrays[0].type, arrays[1].type, self.column, demand)
        if family(kind) in (*NESTED, "uuid", "null"):
            raise ColumnError(self.column, "has no kernel")
        if pa.types.is_floating(kind):
            kind = pa.float64()
        elif pa.types.is_decimal(kind) and kind.bit_width < 128:
            kind = pa.decimal128(kind.precision, kind.scale)
        return [cast(array, plain(kind), self.column) for array in arrays]

    def _holds_for(self, value: Any) -> bool:
        if self._is_set:
            return (value in self.value) == (self.operator == "in")
        return value is not None and bool(_IN_PYTHON[self.operator](value, self.value))


def _comparable(value: Any, held: str) -> Any:
    """Convert a value to what it means beside a column of the family `held`."""
    if held == "decimal" and isinstance(value, float) and math.isfinite(value):
        return Decimal(repr(value))  # 9.99 means what was typed, and not the float that is nearest to it
    if held == "floating" and isinstance(value, Decimal):
        return float(value)
    if held == "timestamp" and type(value) is date:
        return datetime.combine(value, time())
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return value.astimezone(timezone.utc)
    if held == "date" and isinstance(value, datetime) and value.time() == time():
        return value.date()
    return value


def _can_compare(value: Any, held: str, column: str) -> bool:
    if type(value) in (int, float, Decimal):
        return held in ("integer", "floating", "decimal")
    given = family(array_of([value], ColumnOfRows(column)).type)
    return held not in NESTED and (are_comparable(given, held) or (given, held) == ("timestamp", "date"))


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

    def for_types(self, kinds: Mapping[str, Any], from_folders: Container[str]) -> Filters:
        """Fit each condition to the type that its column has in a file, or raise `ColumnError`."""

        def fitted(condition: Condition) -> Condition:
            hint = ". Give its type in partition_types=" if condition.column in from_folders else ""
            return condition.for_type(kinds[condition.column], hint)

        return Filters(tuple(tuple(map(fitted, each)) for each in self.alternatives))

    def exclude(self, bounds: Mapping[str, Bounds]) -> bool:
        return bool(self.alternatives) and all(
            any(c.column in bounds and c.excludes(bounds[c.column]) for c in each) for each in self.alternatives
        )

    def apply(self, batch: Any) -> Any:
        if not self.alternatives:
            return batch
        masks = (reduce(pc.and_kleene, (c.mask(batch[c.column]) for c in each)) for each in self.alternatives)
        mask = reduce(pc.or_kleene, masks)
        try:
            return batch.filter(mask)
        except pa.ArrowNotImplementedError:
            return take_rows(batch, pc.indices_nonzero(mask))


def _condition(given: Any) -> Condition:
    if not (isinstance(given, list | tuple) and len(given) == 3 and isinstance(given[0], str)):
        raise UsageError(f"filters= takes a list of (column, operator, value), and {given!r} is not one")
    column, operator, value = given[0], "==" if given[1] == "=" else given[1], given[2]
    if operator not in _OPERATORS:
        raise UsageError(f"filters= has no operator {operator!r}, only {', '.join(_OPERATORS)}")
    value = to_plain(value)
    several = isinstance(value, Collection) and not isinstance(value, str | bytes)
    if several == (operator in _KERNELS) or (value is None and operator not in ("==", "!=")):
        raise UsageError(f"filters= cannot use {operator!r} with {value!r}")
    return Condition(column, operator, tuple(value) if several else value)
