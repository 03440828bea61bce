"""Decides from a row group's statistics that a program's own filter drops every row of it.

The steps are run on ranges in place of values. A group is skipped only if that shows, too, that no step can raise for
any of its rows, as skipping it must not hide an error.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from itertools import islice, product
from typing import Any

from flumec.runtime.arrow.filters import Bounds
from flumec.runtime.expressions.functions import Attribute, Method, unpack
from flumec.runtime.expressions.inert import is_frozen
from flumec.runtime.expressions.plans import Evaluate, Use
from flumec.runtime.expressions.tree import After, Branch, Build, Call, Expression, Guarded, Literal
from flumec.runtime.irregular import is_ambiguous
from flumec.runtime.records import dataclass

_MOST_CASES = 81
_ORDERED = (int, float, Decimal, str, date, datetime, bool)
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)


@dataclass(frozen=True)
class _Between:
    """Stands for any value of one type within these bounds."""

    least: Any
    most: Any


@dataclass(frozen=True)
class _Exactly:
    value: Any


_EITHER = _Between(False, True)
_ANYTHING = object()
"""This can be carried along, but any operation on it might raise."""


class _CannotTellError(Exception):
    pass


@dataclass(frozen=True)
class Predicate:
    steps: tuple[Evaluate, ...]
    """These follow the reader one after the other, and the last is a filter."""
    columns: tuple[str, ...]
    """Their filters look at these."""

    def excludes(self, names: list[str], bounds: Mapping[str, Bounds], constants: Mapping[str, Any]) -> bool:
        """`names` are all the columns of the rows, and `constants` has those that the file's folders give."""
        looked_at = [name for name in self.columns if name in names]
        cases = [
            [_Exactly(constants[name])] if name in constants else list(_cases(bounds.get(name))) for name in looked_at
        ]
        combinations = list(islice(product(*cases), _MOST_CASES + 1))
        try:
            rows = (
                {**dict.fromkeys(names, _ANYTHING), **dict(zip(looked_at, each, strict=True))} for each in combinations
            )
            return len(combinations) <= _MOST_CASES and all(map(self._drops, rows))
        except Exception:  # some row may raise it too
            return False

    def _drops(self, record: Any) -> bool:
        for step in self.steps:
            result = _estimate(step.formula.result, {step.formula.arguments[0]: record})
            if step.use is Use.RESULT:
                record = result
            elif _truth(result) == _Exactly(False):
                return True
        return False


def _cases(bounds: Bounds | None) -> Iterator[Any]:
    if bounds is None:
        yield _ANYTHING
        return
    if bounds.may_have_nulls:
        yield _Exactly(None)
    if not bounds.only_nulls:
        is_known = type(bounds.least) in _ORDERED and type(bounds.most) is type(bounds.least)
        yield _Between(bounds.least, bounds.most) if is_known and bounds.least <= bounds.most else _ANYTHING
        if type(bounds.least) is float:  # the statistics leave NaN out
            yield _Exactly(math.nan)


def _estimate(expression: Expression, known: dict[Expression, Any]) -> Any:
    if expression not in known:
        known[expression] = _compute(expression, known)
    return known[expression]


def _compute(expression: Expression, known: dict[Expression, Any]) -> Any:
    match expression:
        case Literal(value):
            return _Exactly(value)
        case Build(kind, items, names) if kind in (tuple, dict):
            made = tuple(_estimate(item, known) for item in items)
            return made if kind is tuple else dict(zip(names, made, strict=True))
        case After(first, result):
            for each in first:
                _estimate(each, known)
            return _estimate(result, known)
        case Guarded(body):
            return _estimate(body, known)
        case Branch():
            return _branch(expression, known)
        case Call(function, arguments):
            return _call(function, *(_estimate(each, known) for each in arguments))
    raise _CannotTellError


def _branch(branch: Branch, known: dict[Expression, Any]) -> Any:
    test = _estimate(branch.test, known)
    truth = _truth(test)
    if isinstance(truth, _Exactly):
        return _estimate(branch.then if truth.value else branch.otherwise, known)
    arms = [
        _estimate(arm, {**known, branch.test: _Exactly(taken)} if _is_either(test) else known)
        for taken, arm in ((True, branch.then), (False, branch.otherwise))
    ]
    if not all(_is_either(arm) or (isinstance(arm, _Exactly) and type(arm.value) is bool) for arm in arms):
        return _ANYTHING
    return arms[0] if arms[0] == arms[1] else _EITHER


def _is_either(value: Any) -> bool:
    """The numbers from 0 to 1 compare equal to `_EITHER`, but are no bools."""
    return value == _EITHER and type(value.least) is bool


def _truth(value: Any) -> Any:
    if isinstance(value, _Exactly):
        return _Exactly(bool(value.value))
    if not isinstance(value, _Between):
        raise _CannotTellError
    return _Exactly(bool(value.least)) if type(value.least) is bool and value.least == value.most else _EITHER


def _call(function: Any, *arguments: Any) -> Any:
    first, last = arguments[0], arguments[-1]
    if isinstance(first, tuple | dict) and isinstance(last, _Exactly) and len(arguments) == 2:
        if function is operator.getitem or (function == Method("get") and last.value in first):
            return first[last.value]
        if function is unpack and isinstance(first, tuple) and len(first) == last.value:
            return first
    if not all(isinstance(each, _Exactly | _Between) for each in arguments):
        raise _CannotTellError
    if not all(_is_plain(each.value) for each in arguments if isinstance(each, _Exactly)):
        raise _CannotTellError
    if all(isinstance(each, _Exactly) for each in arguments):
        return _Exactly(function(*(each.value for each in arguments)))
    if function in (bool, operator.not_):
        return _call(function, truth) if isinstance(truth := _truth(first), _Exactly) else _EITHER
    if function in (operator.is_, operator.is_not, operator.eq, operator.ne) and last == _Exactly(None):
        return _Exactly(function in (operator.is_not, operator.ne))
    if function in _COMPARISONS:
        return _compare(function, _ends(first), _ends(last))
    if function is operator.contains and isinstance(first, _Exactly) and type(first.value) in (tuple, frozenset):
        present = [member for member in first.value if member is not None and last.least <= member <= last.most]
        return _EITHER if present else _Exactly(False)
    if isinstance(first, _Between):
        return _of_range(function, first, arguments[1:])
    raise _CannotTellError


def _is_plain(value: Any) -> bool:
    """Statistics are instants, but Python compares the times of one zone by their clocks, which can repeat an hour."""
    if type(value) in (tuple, frozenset):
        return all(map(_is_plain, value))
    return not is_ambiguous(value) if type(value) is datetime else is_frozen(value) or isinstance(value, type)


def _ends(value: _Exactly | _Between) -> tuple[Any, Any]:
    return (value.value, value.value) if isinstance(value, _Exactly) else (value.least, value.most)


def _compare(function: Any, left: tuple[Any, Any], right: tuple[Any, Any]) -> Any:
    (left_least, left_most), (right_least, right_most) = left, right
    if function in (operator.eq, operator.ne):
        are_apart = left_most < right_least or right_most < left_least
        return _Exactly(function is operator.ne) if are_apart else _EITHER
    extremes = {function(left_least, right_most), function(left_most, right_least)}
    return _Exactly(extremes.pop()) if len(extremes) == 1 else _EITHER


def _of_range(function: Any, values: _Between, more: tuple[Any, ...]) -> Any:
    least, most = values.least, values.most
    if type(least) in (date, datetime) and getattr(least, "tzinfo", None) is None and not more:
        if function in (Attribute("year"), Method("date")):
            return _Between(function(least), function(most))
        if function == Attribute("month"):
            return _Between(least.month, most.month) if least.year == most.year else _Between(1, 12)
    if function == Method("startswith") and type(least) is str and len(more) == 1 and type(more[0].value) is str:
        prefix = more[0].value
        return _EITHER if least[: len(prefix)] <= prefix <= most[: len(prefix)] else _Exactly(False)
    raise _CannotTellError
