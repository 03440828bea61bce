from __future__ import annotations

import os
from dataclasses import replace

from flumec.analysis.combiners import plan_of, shortlist_of, sort_key_of
from flumec.analysis.depth import is_too_deep, too_deep
from flumec.graph.facts import Form, facts_of
from flumec.graph.nodes import Do, Group, Node, Read, Union
from flumec.graph.walk import consumers, in_order
from flumec.planner.engines import PYTHON, Engine
from flumec.planner.needs import is_part_of_a_join, need_of_input, needs_of
from flumec.planner.stages import SizedPlan
from flumec.runtime.dofn import DoFn
from flumec.runtime.expressions.needs import NOTHING, WHOLE, Need
from flumec.runtime.expressions.plans import ArrowGroup, AskPython, Evaluate, OwnKernel, Pair, PassOn, Unpack
from flumec.runtime.expressions.tree import Opaque
from flumec.runtime.operations.aggregates import CountRecords, Fold
from flumec.runtime.operations.bad_records import BadRecordTally
from flumec.runtime.operations.joins import BuildFilter, Matched, Probe
from flumec.runtime.operations.order import is_ordering
from flumec.runtime.operations.ranges import Deal, SampleKeys
from flumec.runtime.shapes import Shape

_FROM_PYTHON = "its records are Python objects"


def choose_engines(plan: SizedPlan) -> SizedPlan:
    """Decide which steps and groupings work on columns.

    Columns start at a reader or a batch function, and go on for as long as functions have translations. A `filter` or
    a `key_by` that has none is called in Python, but its records stay in columns. After any other, they are objects.
    """
    nodes = in_order(plan.roots)
    if not (plan.options.optimize and plan.reads_functions and any(map(_starts_columns, nodes))):
        return plan
    chooser = _EngineChooser(plan, nodes)
    for node in nodes:
        chooser.engines[node] = chooser.choose(node)
    return replace(plan, engines=chooser.engines)


def _starts_columns(node: Node) -> bool:
    return facts_of(node).form is Form.UNPACKED or (isinstance(node, Read) and node.format.reads_columns)


def _because_of(obstacle: Opaque) -> str:
    return f"{obstacle.construct} ({os.path.basename(obstacle.location)})" if obstacle.location else obstacle.construct


class _EngineChooser:
    def __init__(self, plan: SizedPlan, nodes: list[Node]) -> None:
        self._sizes, self._translations = plan.sizes, plan.context.translations
        self._users, self._needs = consumers(nodes), needs_of(nodes, self._translations)
        self.engines: dict[Node, Engine] = {}

    def choose(self, node: Node) -> Engine:
        if _starts_columns(node):
            return Engine(Unpack(self._needs[node]) if isinstance(node, Do) else None, gives_columns=True)
        takes_columns = any(self.engines[parent].gives_columns for parent in node.parents)
        if isinstance(node, Do):
            return self._step(node) if takes_columns else self._step_on_objects(node)
        if isinstance(node, Group):
            return self._group(node) if takes_columns else Engine(reason=_FROM_PYTHON)
        return Engine(PassOn(), gives_columns=True) if isinstance(node, Union) and takes_columns else PYTHON

    def _step_on_objects(self, step: Do) -> Engine:
        takes_batches = any(facts_of(parent).form is Form.BATCHES for parent in step.parents)
        return Engine(reason="it takes Arrow batches whole" if takes_batches else _FROM_PYTHON)

    def _step(self, step: Do) -> Engine:
        function = step.function
        if step.join and is_part_of_a_join(step):
            group = self.engines[step.parents[0]].group
            if group and group.is_join and len(step.parents) == 1:
                return Engine(Pair(step.join.keeps), gives_columns=True)
            return Engine(reason="it shares its grouping with other steps")
        if type(function) in (Probe, Deal) or is_ordering(function):
            return Engine(OwnKernel(), gives_columns=True)
        if type(function) in (CountRecords, BadRecordTally, BuildFilter, Matched, SampleKeys):
            return Engine(OwnKernel())
        if type(function) is Fold:
            if shortlist := shortlist_of(function.combiner, step.location):
                return Engine(OwnKernel(shortlist=shortlist))
            combine = plan_of(function.combiner, step.location)
            return Engine(reason=_because_of(combine)) if isinstance(combine, Opaque) else Engine(OwnKernel(combine))
        if is_part_of_a_join(step):
            return Engine(reason="it passes on the rows that no task matched")
        translation = self._translations.of(step)
        obstacle = too_deep(step.location) if is_too_deep(translation.formula.result) else translation.obstacle
        if obstacle is None:
            return Engine(Evaluate(translation.formula, translation.use), gives_columns=True)
        reason = _because_of(obstacle)
        if step.shape in (Shape.FILTER, Shape.KEY_BY) and not isinstance(function, DoFn):
            makes_key = step.shape is Shape.KEY_BY
            need = translation.need(Need({0: WHOLE}) if makes_key else NOTHING)
            if not need.is_whole:
                return Engine(AskPython(need, makes_key), gives_columns=True, reason=reason)
        return Engine(reason=reason, need=need_of_input(step, 0, self._needs[step], self._translations))

    def _group(self, group: Group) -> Engine:
        shortlist = shortlist_of(group.combiner, group.location) if group.combiner else None
        if shortlist:
            return Engine(shortlist=shortlist, reason="Arrow picks its candidates, and Python orders those")
        if group.ranges and group.combiner:
            return Engine(reason="it combines the values of ranges")
        sort_key = sort_key_of(group.sort_by, group.location) if group.sort_by else None
        if isinstance(sort_key, Opaque):
            return Engine(reason=_because_of(sort_key))
        in_columns = sum(self._sizes[parent].bytes for parent in group.parents if self.engines[parent].gives_columns)
        if 2 * in_columns < sum(self._sizes[parent].bytes for parent in group.parents):
            return Engine(reason="most of its records are Python objects")
        combine = plan_of(group.combiner, group.location) if group.combiner else None
        if isinstance(combine, Opaque):
            return Engine(reason=_because_of(combine))
        users = self._users[group]
        is_join = all(
            isinstance(user, Do) and user.join and is_part_of_a_join(user) and len(user.parents) == 1 for user in users
        )
        return Engine(group=ArrowGroup(combine, is_join, sort_key), gives_columns=True)
