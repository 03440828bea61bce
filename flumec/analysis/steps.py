"""The one reading of a step's function that the passes share: what it computes, what it reads, and what it keeps."""

from __future__ import annotations

import operator
from functools import cached_property
from typing import Any

from flumec.analysis.effects import effects_of
from flumec.analysis.fields import TRUTH, need_of
from flumec.analysis.translation.calls import Translator, Want
from flumec.graph.nodes import Do
from flumec.runtime.dofn import DoFn, has_finish
from flumec.runtime.expressions.assumptions import Assumption
from flumec.runtime.expressions.by_record import EarlyFilter
from flumec.runtime.expressions.functions import LIST_OF, chained, unpack
from flumec.runtime.expressions.needs import Aspect, Need
from flumec.runtime.expressions.plans import Use
from flumec.runtime.expressions.tree import (
    After,
    Branch,
    Build,
    Call,
    Each,
    Expression,
    Fail,
    Formula,
    Guarded,
    Literal,
    Member,
    Opaque,
    Variable,
    operands_first,
)
from flumec.runtime.operations.bad_records import Diverting
from flumec.runtime.records import dataclass
from flumec.runtime.shapes import Shape
from flumec.runtime.steps import Lenient


@dataclass(frozen=True)
class Translation:
    """A step as a formula of its record and its side inputs."""

    formula: Formula
    use: Use
    assumptions: tuple[Assumption, ...]

    @cached_property
    def obstacle(self) -> Opaque | None:
        """This is the first thing that keeps the step in Python."""
        return obstacle_in(self.formula.result)

    def need(self, after: Need) -> Need:
        """Return what the step needs of a record, if what follows needs this much of each of its results."""
        record, result = self.formula.arguments[0], self.formula.result
        if self.use is Use.TEST:
            return after | need_of(record, result, TRUTH)
        return need_of(record, result, after if self.use is Use.RESULT else Need({Aspect.EACH: after}))


def obstacle_in(root: Expression) -> Opaque | None:
    return next((each for each in operands_first(root, handlers=False) if isinstance(each, Opaque)), None)


class Translations:
    """Translates each function once. It lasts for one plan, as a notebook may change a global before the next."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, Shape, int], tuple[Any, Translation]] = {}

    def of(self, step: Do) -> Translation:
        key = id(step.function), step.shape, len(step.sides)
        if key not in self._known:
            self._known[key] = step.function, _translate(step)
        return self._known[key][1]

    def assumptions_of(self, step: Do) -> tuple[Assumption, ...]:
        """A function that no pass has read may be anything in a task."""
        known = self._known.get((id(step.function), step.shape, len(step.sides)))
        return known[1].assumptions if known else ()

    def builds_only(self, step: Do, need: Need) -> bool:
        """Say whether the step's results are seen to have nothing but what is needed."""
        translation = self.of(step)
        return translation.use is Use.RESULT and _is_within(translation.formula.result, need)

    def keeps_key(self, step: Do) -> bool:
        """Say whether each result of a step on pairs is a pair with the very key of its record."""
        translation = self.of(step)
        record, result = translation.formula.arguments[0], translation.formula.result
        if translation.use is Use.RESULT:
            has_key = _has_key_of(result, record)
        else:  # opaque code could add to a list
            has_key = not translation.obstacle and _all_have_key_of(result, record)
        return has_key and not step.mutates and not effects_of(step.function, sides=len(step.sides)).changes_record


def _translate(step: Do) -> Translation:
    if type(step.function) is EarlyFilter:
        early = step.function.formula
        return Translation(Formula(early.arguments, Guarded(early.result, Literal(True))), Use.TEST, ())
    arguments = (Variable("record"), *(Variable(f"side_{number}") for number in range(1, len(step.sides) + 1)))
    translator = Translator()
    try:
        result, use = _by_shape(step.shape, step.function, list(arguments), translator, step.location)
    except RecursionError:
        result, use = Opaque(arguments, "an expression that is nested too deeply", step.location), Use.ITEMS
    return Translation(Formula(arguments, result), use, tuple(dict.fromkeys(translator.assumptions)))


def _by_shape(
    shape: Shape, function: Any, arguments: list[Expression], translator: Translator, location: str
) -> tuple[Expression, Use]:
    record, *sides = arguments
    if type(function) is Diverting:
        return _diverted(function, arguments, translator, location)

    def called(argument: Expression, want: Want = Want.VALUE) -> Expression:
        return _call_of(function, [argument, *sides], translator, location, want)

    pair = Call(unpack, (record, Literal(2)))
    key, value = (Call(operator.getitem, (pair, Literal(position))) for position in (0, 1))
    match shape:
        case Shape.MAP:
            return called(record), Use.RESULT
        case Shape.FILTER:
            return called(record), Use.TEST
        case Shape.FILTER_KEYS:
            return After((pair,), called(key)), Use.TEST
        case Shape.FLAT_MAP | Shape.PARALLEL_DO:
            return called(record, Want.ITEMS if shape is Shape.FLAT_MAP else Want.ITEMS_OR_NONE), Use.ITEMS
        case Shape.KEY_BY:
            return Build(tuple, (called(record), record)), Use.RESULT
        case Shape.PAIR_WITH_ONE:
            return Build(tuple, (record, Literal(1))), Use.RESULT
        case Shape.KEYS | Shape.VALUES:
            return key if shape is Shape.KEYS else value, Use.RESULT
        case Shape.MAP_VALUES:
            return Build(tuple, (key, called(value))), Use.RESULT
        case Shape.FLAT_MAP_VALUES:
            member = Member("item", called(value, Want.ITEMS))
            return After((key,), Each(member, Build(tuple, (key, member)))), Use.ITEMS
        case Shape.COMBINE_VALUES:
            return Build(tuple, (key, Opaque((value,), "a combiner on whole groups", location))), Use.RESULT


def _call_of(
    function: Any, arguments: list[Expression], translator: Translator, location: str, want: Want
) -> Expression:
    if type(function) is Lenient:
        return Guarded(_call_of(function.predicate, arguments, translator, location, want), Literal(True))
    if not isinstance(function, DoFn):
        return translator.apply(function, arguments, location, want)
    if type(function).setup is DoFn.setup and not has_finish(function):
        return translator.apply(function.process, arguments, location, want)
    # What `process` reads can still be told, though not what it finds in `self`.
    itself = Opaque((), "a DoFn with setup or finish", location)
    if "process" in vars(function):
        return Opaque(tuple(arguments), itself.construct, location)
    return After((itself,), translator.apply(type(function).process, [itself, *arguments], location, want))


def _diverted(
    function: Diverting, arguments: list[Expression], translator: Translator, location: str
) -> tuple[Expression, Use]:
    """A batch with a bad record runs in Python, which reports that record whole."""
    result, use = _by_shape(function.shape, function.function, arguments, translator, location)
    return Guarded(result, Fail((arguments[0],))), use


def _arms(expression: Expression) -> list[Expression]:
    """Return each expression that may turn out to be the result."""
    match expression:
        case After(_, result):
            return _arms(result)
        case Branch(_, then, otherwise) | Guarded(then, otherwise):
            return [*_arms(then), *_arms(otherwise)]
    return [] if isinstance(expression, Fail) else [expression]


def _is_within(result: Expression, need: Need | None) -> bool:
    if need is None or need.is_whole:
        return need is not None
    for arm in _arms(result):
        if not isinstance(arm, Build):
            return False
        needs = map(need.of_field, arm.names) if arm.kind is dict else map(need.of_position, range(len(arm.items)))
        if not all(map(_is_within, arm.items, needs)):
            return False
    return True


def _has_key_of(result: Expression, record: Expression) -> bool:
    return all(
        arm is record
        or (isinstance(arm, Build) and arm.kind is tuple and len(arm.items) == 2 and _is_key(arm.items[0], record))
        for arm in _arms(result)
    )


def _all_have_key_of(results: Expression, record: Expression) -> bool:
    for arm in _arms(results):
        if isinstance(arm, Each):
            holds = (_all_have_key_of if arm.flattens else _has_key_of)(arm.body, record)
        elif isinstance(arm, Call) and arm.function in (LIST_OF, chained):
            holds = all(_all_have_key_of(each, record) for each in arm.arguments)
        else:
            holds = isinstance(arm, Build) and arm.kind is list and all(_has_key_of(i, record) for i in arm.items)
        if not holds:
            return False
    return True


def _is_key(expression: Expression, record: Expression) -> bool:
    match expression:
        case Call(operator.getitem, (Call(function, (inner, _)), Literal(0))) if function is unpack:
            return inner is record
        case Call(operator.getitem, (inner, Literal(0))):
            return inner is record
    return False
