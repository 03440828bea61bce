"""Translates the functions of a grouping: its combiner, whose accumulators are then columns, and its sort key."""

from __future__ import annotations

import operator
from typing import Any

from flumec.analysis.depth import is_too_deep, too_deep
from flumec.analysis.steps import obstacle_in
from flumec.analysis.translation.calls import Translator
from flumec.runtime.combiners import MEAN, CombineFn, Reduction, Sum
from flumec.runtime.expressions.functions import as_summand
from flumec.runtime.expressions.plans import CombinePlan, Shortlist
from flumec.runtime.expressions.tree import (
    Build,
    Call,
    Count,
    Expression,
    Formula,
    Literal,
    Opaque,
    Variable,
    operands_first,
)
from flumec.runtime.operations.order import Head
from flumec.runtime.operations.selection import Extreme, Largest
from flumec.runtime.ordering import KeyOnly, greatest, least

_VALUE, _LEFT, _RIGHT = Variable("value"), Variable("left"), Variable("right")


def plan_of(combiner: CombineFn[Any, Any, Any], location: str) -> CombinePlan | Opaque:
    """Return the combiner's formulas, or what keeps it in Python."""
    if type(combiner) not in (CombineFn, Reduction, Sum):
        return Opaque((), "a subclass of CombineFn", location)
    start: Expression = _VALUE
    if type(combiner) is Sum:
        start = Call(as_summand, (_VALUE,))
    elif combiner.add is MEAN.add:
        start = Build(tuple, (_VALUE, Literal(1)))
    elif type(combiner) is CombineFn:
        start = _applied(combiner.add, [_applied(combiner.zero, [], location), _VALUE], location)
    if combiner.merge is least or combiner.merge is greatest:
        merge: Expression = Call(combiner.merge, (_LEFT, _RIGHT))
    elif combiner.merge is MEAN.merge and combiner.add is MEAN.add:  # no accumulator in columns is empty
        merge = Build(tuple, tuple(Call(operator.add, (_part(_LEFT, at), _part(_RIGHT, at))) for at in (0, 1)))
    else:
        merge = _applied(combiner.merge, [_LEFT, _RIGHT], location)
    extract = _applied(combiner.extract, [_VALUE], location)
    if obstacle := _obstacle(Build(tuple, (start, merge, extract)), location):
        return obstacle
    return CombinePlan(Formula((_VALUE,), start), Formula((_LEFT, _RIGHT), merge), Formula((_VALUE,), extract))


def shortlist_of(combiner: CombineFn[Any, Any, Any], location: str) -> Shortlist | None:
    """Return how to thin out the values of `top`, of `limit` after a sort, or of `min` or `max` with a key."""
    keeper = getattr(combiner.add, "__self__", None)
    if type(keeper) is Head:
        return Shortlist(Formula((_VALUE,), _part(_VALUE, 0)), keeper.n, greatest=keeper.order.reverse)
    if type(keeper) is Largest:
        count, is_greatest = keeper.n, True
    elif type(keeper) is Extreme:
        count, is_greatest = 1, keeper.beats is operator.gt
    else:
        return None
    key = _VALUE if keeper.key is None else _applied(keeper.key, [_VALUE], location)
    return None if _obstacle(key, location) else Shortlist(Formula((_VALUE,), key), count, is_greatest)


def sort_key_of(sort_by: Any, location: str) -> Formula | Opaque:
    key = _applied(sort_by.key if type(sort_by) is KeyOnly else sort_by, [_VALUE], location)
    return _obstacle(key, location) or Formula((_VALUE,), key)


def _applied(function: Any, arguments: list[Expression], location: str) -> Expression:
    try:
        return Translator().apply(function, arguments, location)
    except RecursionError:
        return too_deep(location)


def _part(pair: Expression, position: int) -> Expression:
    return Call(operator.getitem, (pair, Literal(position)))


def _obstacle(root: Expression, location: str) -> Opaque | None:
    if any(isinstance(each, Count) for each in operands_first(root)):
        return Opaque((), "a counter in a combiner", location)
    return too_deep(location) if is_too_deep(root) else obstacle_in(root)
