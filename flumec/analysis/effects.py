"""What a step's function may do to the objects that it is given, and what its results may share with them."""

from __future__ import annotations

import copy
from typing import Any

from flumec.analysis.bodies import Arguments, Nested
from flumec.analysis.calls import CallReader, methods_of
from flumec.analysis.heap import Live, Value, either, inside, reach
from flumec.graph.nodes import Do
from flumec.runtime.arrow.rows import rows_of
from flumec.runtime.combiners import CombineFn, CopiedZero
from flumec.runtime.dofn import DoFn, MakesFresh, has_finish
from flumec.runtime.mutation import OnCopies
from flumec.runtime.records import dataclass
from flumec.runtime.shapes import Shape


@dataclass(frozen=True)
class Effects:
    """Each field is true unless the code rules it out.

    They hold for records that reading cannot change. `runtime.mutation` finds the others, such as iterators.
    """

    changes_record: bool = True
    changes_sides: bool = True
    keeps_record: bool = True
    """It may still hold the record when the call has ended."""

    changes_results: bool = True
    """It may change a result after handing it on, as a DoFn does that yields a list and then clears it."""

    results_hold_record: bool = True
    results_hold_sides: bool = True
    results_hold_state: bool = True
    results_hold_objects: bool = True
    """A result may hold what the function made of other types than the built-in containers and scalars."""

    results_overlap: bool = True
    """The results of one call may hold the same object."""

    result_repeats: bool = True
    """One result may hold the same object twice."""


UNKNOWN = Effects()
_MOST_PASSES = 30
_MAKES_FRESH_ROWS = Effects(*[False] * 10)


def effects_of(function: Any, *, sides: int = 0, yields: bool = False) -> Effects:
    """Read a function or a DoFn. With `yields`, its results are the items of what it returns."""
    if function is rows_of or isinstance(function, MakesFresh):
        return _MAKES_FRESH_ROWS
    reader = CallReader()
    heap = reader.heap
    record, side = heap.opaque(), heap.opaque()
    arguments = Arguments((frozenset([record]), *[frozenset([side])] * sides))
    calls = [(function, arguments)]
    if isinstance(function, DoFn):
        calls = [(each, arguments if each == function.process else Arguments()) for each in methods_of(function)]
    returned = _settle(reader, calls)
    if returned is None:
        return UNKNOWN

    results = inside(returned) if yields else returned
    held = reach(results)
    lasting = reach(frozenset([heap.state, side]))
    state = reach(frozenset([heap.state]))
    holds_state = not held.isdisjoint(state) or any(isinstance(place, Live | Nested) for place in held)
    is_lazy = yields and not all(place.built_in for place in returned)
    changed_later = held if is_lazy else held & lasting
    return Effects(
        changes_record=record.changed or record in lasting,
        changes_sides=side.changed,
        keeps_record=record in lasting or has_finish(function),
        changes_results=any(place.changed for place in changed_later) or (holds_state and heap.state.changed),
        results_hold_record=record in held,
        results_hold_sides=side in held,
        results_hold_state=holds_state,
        results_hold_objects=not all(place.built_in for place in held),
        results_overlap=yields and bool(results),
        result_repeats=not all(place.is_object or place.holds | place.keys <= {place} for place in results)
        or (record in held and len(record.holds) > 1),
    )


def step_effects(step: Do) -> Effects | None:
    """Return None for a step that has no function, such as `keys()`."""
    if step.function is None:
        return None
    if step.mutates:
        return UNKNOWN
    if step.shape is Shape.COMBINE_VALUES:
        return combiner_effects(step.function)
    return effects_of(step.function, sides=len(step.sides), yields=step.shape.yields)


def combiner_effects(combiner: CombineFn[Any, Any, Any]) -> Effects:
    """Read a combiner as a function of a group's values, since an accumulator may hold any of them."""
    return effects_of(combiner._fold)


def isolated(key: Any) -> Any:
    """Return a `key=` function that cannot change the element which it is asked about."""
    return OnCopies(key) if key is not None and effects_of(key).changes_record else key


def with_fresh_zero(combiner: CombineFn[Any, Any, Any]) -> CombineFn[Any, Any, Any]:
    """Return a combiner whose accumulators share nothing with each other, or with the program's variables."""
    if _makes_fresh_result(combiner.zero):
        return combiner
    twin = copy.copy(combiner)
    twin.zero = CopiedZero(combiner.zero)
    return twin


def _makes_fresh_result(function: Any) -> bool:
    reader = CallReader()
    returned = _settle(reader, [(function, Arguments())])
    return returned is not None and reach(returned).isdisjoint(reach(frozenset([reader.heap.state])))


def _settle(reader: CallReader, calls: list[tuple[Any, Arguments]]) -> Value | None:
    """Follow the calls until that adds no fact, and return their results. None means that they cannot be read."""
    for _ in range(_MOST_PASSES):
        known = reader.heap.facts
        reader.start_pass()
        try:
            results = [reader.call(reader.heap.live(each), given, place) for place, (each, given) in enumerate(calls)]
        except Exception:  # besides UnreadableError, the attribute hooks of a live object may raise anything
            return None
        if reader.heap.facts == known:
            return either(results)
    return None
