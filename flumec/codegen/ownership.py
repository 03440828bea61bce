"""Decides where a phase copies records, so that each step behaves as if it had records of its own.

A function is given a copy if it may change a record that something else can reach. A result is copied on its way into
a buffer if the step that made it may still change it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import field, replace

from flumec.analysis.effects import Effects, combiner_effects, step_effects
from flumec.graph.nodes import Do, Read
from flumec.planner.rounds import Op, Port, Reduce, Scan, Target
from flumec.runtime.dofn import has_finish
from flumec.runtime.formats.blocks import Blocks
from flumec.runtime.mutation import Guard
from flumec.runtime.records import dataclass
from flumec.runtime.shapes import Shape
from flumec.runtime.spec import Guards, Results

Producer = Scan | Reduce | Op


@dataclass(frozen=True)
class _Records:
    """This says what is certain of the records on an edge."""

    alone: bool = True
    """No other record, consumer or state can reach any part of one."""

    tree: bool = True
    """None holds the same object twice. One that does would change in two places, but not after a cut."""

    passive: bool = True
    """Reading one cannot change it."""

    settled: bool = True
    """No earlier step will change one."""

    def __and__(self, other: _Records) -> _Records:
        return _Records(
            self.alone and other.alone,
            self.tree and other.tree,
            self.passive and other.passive,
            self.settled and other.settled,
        )

    @property
    def copied(self) -> _Records:
        return _Records(passive=self.passive)


@dataclass
class _Decisions:
    record: dict[Op | Port, Guard] = field(default_factory=dict)
    sides: dict[Op, Guard] = field(default_factory=dict)
    unsettled: set[Producer] = field(default_factory=set)


class Ownership:
    """This decides the copies that one phase makes. `producers` are in dependency order."""

    def __init__(self, producers: Sequence[Producer]) -> None:
        self._producers = producers
        self._effects = {each: _effects(each) for each in producers}
        steps = [each.node for each in producers if isinstance(each, Op) and isinstance(each.node, Do)]
        self._side_users = Counter(side for step in steps for side in step.sides)
        # Only the task finds out whether its blocks hold objects that records share, so both cases are decided.
        self._plain = self._decide(_Records())
        self._sharing = self._decide(_Records(alone=False, passive=False))
        self._read_twice: dict[Target | Producer, Results] = {}
        for producer in reversed(producers):
            self._read_twice[producer] = self._how_shared(producer)

    def record_guards(self, consumer: Op | Port) -> Guards:
        return Guards(*(each.record.get(consumer, Guard.NOTHING) for each in (self._plain, self._sharing)))

    def side_guards(self, op: Op) -> Guards:
        return Guards(*(each.sides.get(op, Guard.NOTHING) for each in (self._plain, self._sharing)))

    def is_unsettled(self, producer: Producer) -> bool:
        """Return whether its results must be copied as they enter a buffer."""
        return producer in self._sharing.unsettled and not _has_outbox(producer)

    def results(self, op: Op) -> Results:
        if op in self._sharing.unsettled and _has_outbox(op):
            return Results.COPIED
        effects = self._effects[op]
        makes_objects = effects and (effects.results_hold_objects or effects.results_hold_state)
        return self._read_twice[op] if makes_objects and not _passes_record(op) else Results.AS_THEY_ARE

    def _how_shared(self, producer: Producer) -> Results:
        """Return what must be done for an iterator among its results to be copied later on."""
        if len(producer.targets) > 1:
            return Results.SHARED
        for target in producer.targets:
            if isinstance(target, Op):
                effects = self._effects[target]
                if _passes_record(target):
                    return max(Results.COPYABLE, self._read_twice[target])
                if effects is None or effects.results_hold_record:
                    return self._read_twice[target]
        return Results.AS_THEY_ARE

    def _decide(self, from_blocks: _Records) -> _Decisions:
        decisions = _Decisions()
        arriving: dict[object, _Records] = {}
        for producer in self._producers:
            if isinstance(producer, Scan):
                is_file = isinstance(producer.source, Read) and not _holds_blocks(producer.source)
                made = _Records() if is_file else from_blocks
            elif isinstance(producer, Reduce):
                made = given = from_blocks & arriving.get(producer.group, from_blocks)
                if effects := self._effects[producer]:  # its values were guarded on their way into the grouping
                    made = given & _results(effects, given, from_blocks) & _Records(settled=True)
            else:
                made = self._through(producer, arriving[producer], from_blocks, decisions)
            if not made.settled:
                decisions.unsettled.add(producer)
            for target in producer.targets:
                sent = replace(made, alone=False) if len(producer.targets) > 1 else made
                is_fused = isinstance(target, Op) and target.fused and not _has_outbox(producer)
                if not sent.settled and not is_fused:
                    sent = sent.copied
                if isinstance(target, Port) and target.group.combiner:
                    guard = _guard(combiner_effects(target.group.combiner), sent, passes=False)
                    decisions.record[target] = max(guard, decisions.record.get(target, guard))
                key = target.group if isinstance(target, Port) else target
                arriving[key] = sent & arriving.get(key, sent)
        return decisions

    def _through(self, op: Op, records: _Records, from_blocks: _Records, decisions: _Decisions) -> _Records:
        effects, node = self._effects[op], op.node
        if effects is None or not isinstance(node, Do):
            return records
        guard = decisions.record[op] = _guard(effects, records, passes=_passes_record(op))
        if any(self._side_users[side] > 1 for side in node.sides):
            reading = Guard.NOTHING if from_blocks.passive else Guard.ACTIVE
            decisions.sides[op] = Guard.EVERYTHING if effects.changes_sides else reading
        if node.shape.filters:
            return records
        results = _results(effects, records.copied if guard is Guard.EVERYTHING else records, from_blocks)
        if node.shape is Shape.KEY_BY:
            return results & records & _Records(tree=not effects.results_hold_record)
        if node.shape.keeps_keys:  # the key goes along, once for each result
            return results & records & _Records(alone=not node.shape.yields)
        return results


def _guard(effects: Effects, records: _Records, *, passes: bool) -> Guard:
    """With `passes`, the record goes on to later steps whatever the function does, as after a filter."""
    is_own = records.alone and not passes
    if effects.changes_record and not (is_own and records.tree):
        return Guard.EVERYTHING
    if effects.keeps_record and not records.settled:
        return Guard.EVERYTHING
    return Guard.NOTHING if is_own or records.passive else Guard.ACTIVE


def _results(effects: Effects, given: _Records, sides: _Records) -> _Records:
    results = _Records(
        alone=not (effects.results_hold_state or effects.results_hold_sides or effects.results_overlap),
        tree=not effects.result_repeats,
        passive=not (effects.results_hold_objects or effects.results_hold_state),
    )
    if effects.changes_results:
        results &= _Records(alone=False, settled=False)
    if effects.results_hold_sides:
        results &= sides
    return results & given if effects.results_hold_record else results


def _effects(producer: Producer) -> Effects | None:
    """Return None where it calls no function."""
    if isinstance(producer, Reduce) and producer.group.combiner:
        return combiner_effects(producer.group.combiner)
    if isinstance(producer, Op) and isinstance(producer.node, Do):
        return step_effects(producer.node)
    return None


def _passes_record(op: Op) -> bool:
    return isinstance(op.node, Do) and (op.node.shape.filters or op.node.shape is Shape.KEY_BY)


def _has_outbox(producer: Producer) -> bool:
    return isinstance(producer, Op) and isinstance(producer.node, Do) and has_finish(producer.node.function)


def _holds_blocks(read: Read) -> bool:
    return isinstance(read.format, Blocks) or read.format.name == "read_back"
