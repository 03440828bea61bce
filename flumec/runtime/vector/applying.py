"""Applies a function to vectors: by a kernel if one fits, and otherwise by calling it on each value."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from itertools import repeat
from types import MemberDescriptorType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flumec.runtime.expressions.functions import Attribute, Listed, Method, WithKeywords, max_by, min_by, sorted_by
from flumec.runtime.expressions.inert import SCALAR_TYPES, is_inert
from flumec.runtime.expressions.needs import Narrow
from flumec.runtime.memory import TASK_BUDGET, weigh_items
from flumec.runtime.records import dataclass
from flumec.runtime.vector.arrays import holds_anywhere
from flumec.runtime.vector.building import concatenated, from_python, merged
from flumec.runtime.vector.kernels import KERNELS, NoKernelError
from flumec.runtime.vector.kernels.table import kind_of
from flumec.runtime.vector.values import Column, Lists, Record, Same, UnsuitedError, Variants, Vector

_FIRST_SLICE, _LARGEST_SLICE = 16, 8192
_LEAST_ENCODED = 256
_COMPARE_ITEMS = frozenset(
    [
        *(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge, operator.contains),
        *(min, max, sorted, min_by, max_by, sorted_by, set, frozenset, Method("count"), Method("index")),
    ]
)


@dataclass
class Applier:
    used_python: bool = False
    """Some function had no kernel for its arguments, and was called on each value."""

    def apply(self, function: Callable[..., Any], arguments: Sequence[Vector], size: int) -> Vector:
        """Whatever the function raises for any row is raised here."""
        if not size:
            return Same(None, 0)
        if isinstance(function, Narrow):
            return arguments[0].narrowed(function.need) if function.need else Same(None, size)
        constants = [each.value for each in arguments if isinstance(each, Same)]
        _check_constants(function, constants)
        if len(constants) == len(arguments):
            return Same(function(*constants), size)
        for argument in arguments:
            if parts := argument.parts():
                return merged(
                    [(rows, self._on_part(function, arguments, argument, rows, part)) for rows, part in parts]
                )
        varying = [each for each in arguments if not isinstance(each, Same)]
        lone = varying[0] if len(varying) == 1 and isinstance(varying[0], Column) else None
        if lone and lone.is_encoded and (made := self._on_dictionary(function, arguments, lone)):
            return made
        if (made := _by_kernel(function, arguments)) is not None:
            return made
        self.used_python = True
        _check_identity(function, arguments)
        if lone and lone.kind is not float and size >= _LEAST_ENCODED:
            return self._on_distinct(function, arguments, lone)
        return _by_value(function, arguments, size)

    def _on_part(
        self, function: Callable[..., Any], arguments: Sequence[Vector], divided: Vector, rows: Any, part: Vector
    ) -> Vector:
        return self.apply(function, [part if each is divided else each.take(rows) for each in arguments], len(rows))

    def _on_dictionary(self, function: Callable[..., Any], arguments: Sequence[Vector], lone: Column) -> Vector | None:
        distinct = lone.holding(lone.array.dictionary)
        if distinct.size > lone.size:
            return None
        try:
            made = self.apply(function, _in_place_of(lone, distinct, arguments), distinct.size)
        except Exception:  # the value at fault may be in no row
            return None
        return _expanded(made, lone.array.indices)

    def _on_distinct(self, function: Callable[..., Any], arguments: Sequence[Vector], lone: Column) -> Vector:
        encoded = pc.dictionary_encode(lone.decoded().array)
        distinct = lone.holding(encoded.dictionary)
        return _expanded(_by_value(function, _in_place_of(lone, distinct, arguments), distinct.size), encoded.indices)


def _in_place_of(old: Vector, new: Vector, arguments: Sequence[Any]) -> list[Vector]:
    return [new if each is old else Same(each.value, new.size) for each in arguments]


def _expanded(distinct: Vector, indices: Any) -> Vector:
    return distinct.take(indices if isinstance(distinct, Column) else indices.cast(pa.int64()))


def _check_identity(function: Callable[..., Any], arguments: Sequence[Vector]) -> None:
    """Inside a container a NaN equals the very same object and no other, and a vector keeps no identities."""
    while isinstance(function, WithKeywords | Listed):
        function = function.function
    if function not in _COMPARE_ITEMS or all(kind_of(each) in SCALAR_TYPES for each in arguments):
        return
    if any(_has_nan(each) for each in arguments if not isinstance(each, Same)):
        raise UnsuitedError("only Python knows whether two NaNs are one object")


def _has_nan(vector: Vector) -> bool:
    match vector:
        case Column():
            return vector.kind is float and holds_anywhere(pc.is_nan(vector.array))
        case Record():
            return any(map(_has_nan, vector.items))
        case Lists():
            return _has_nan(vector.flattened())
        case Variants():
            return any(_has_nan(part) for _, part in vector.parts())
    return _holds_nan(vector.value if isinstance(vector, Same) else vector.to_python())


def _holds_nan(value: Any) -> bool:
    if isinstance(value, tuple | list | dict):
        return any(map(_holds_nan, value.values() if isinstance(value, dict) else value))
    return bool(value != value)


def _check_constants(function: Callable[..., Any], constants: list[Any]) -> None:
    for value in constants:
        if is_inert(value):
            continue
        if not (isinstance(function, Attribute) and _is_stored(value, function.name)):
            raise UnsuitedError(f"a {type(value).__name__} may run any code")


def _is_stored(owner: Any, name: str) -> bool:
    """Say whether getting the attribute only reads the object's own dict or slots."""
    kind: Any = type(owner)
    on_class = getattr(kind, name, None)
    is_computed = hasattr(on_class, "__get__") and not isinstance(on_class, MemberDescriptorType)
    if kind.__getattribute__ is not object.__getattribute__ or is_computed:
        return False
    return name in getattr(owner, "__dict__", ()) or hasattr(type(owner), name)


def _by_kernel(function: Callable[..., Any], arguments: Sequence[Vector]) -> Vector | None:
    first = arguments[0]
    if isinstance(function, Attribute | Method) and isinstance(first, Record) and hasattr(first.kind, "_fields"):
        fields = first.kind._fields
        if isinstance(function, Attribute) and function.name in fields:
            return first.item(fields.index(function.name))
        if function.name not in ("_replace", "_asdict"):
            raise UnsuitedError("a named tuple's own method may run any code")
    for kernel in KERNELS.get(function, ()):
        try:
            return kernel(function, *arguments)
        except (NoKernelError, OverflowError, pa.ArrowInvalid, pa.ArrowNotImplementedError):
            continue
    return None


def _by_value(function: Callable[..., Any], arguments: Sequence[Vector], size: int) -> Vector:
    """The slices start small, since a result may be far larger than its argument."""
    made: list[Vector] = []
    start, count, weight = 0, _FIRST_SLICE, 0
    while start < size:
        count = min(count, size - start)
        columns = [
            repeat(each.value, count) if isinstance(each, Same) else each.slice(start, count).to_python()
            for each in arguments
        ]
        results = list(map(function, *columns))
        if len(results) < count:
            raise UnsuitedError("the function raised StopIteration")
        weight += weigh_items(results)
        if weight > TASK_BUDGET.get() // 2:
            raise UnsuitedError("the results of one batch would outgrow the task")
        made.append(from_python(results))
        start, count = start + count, min(8 * count, _LARGEST_SLICE)
    return concatenated(made)
