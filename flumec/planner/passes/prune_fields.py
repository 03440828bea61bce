from __future__ import annotations

import codecs
from collections.abc import Mapping
from dataclasses import replace

from flumec.analysis.steps import Translations
from flumec.graph.facts import Form, batches_behind, facts_of
from flumec.graph.nodes import Do, Node, Read, Shuffling, Union
from flumec.graph.walk import consumers, in_order, rewrite
from flumec.planner.needs import need_of_values, needs_of
from flumec.planner.stages import LogicalPlan
from flumec.runtime.arrow.column_formats import JsonColumns, TextColumns, can_pick
from flumec.runtime.expressions.needs import NOTHING, WHOLE, Aspect, Narrow, Need
from flumec.runtime.formats.base import LEAST_BYTES_FOR_COLUMNS
from flumec.runtime.formats.jsonl import JsonLines
from flumec.runtime.formats.text import Text
from flumec.runtime.operations.aggregates import CountRecords, Fold
from flumec.runtime.operations.ranges import Deal
from flumec.runtime.shapes import Shape


def prune_fields(plan: LogicalPlan) -> LogicalPlan:
    """Leave out the fields that nothing reads: in a reader, and in a new `narrow` step ahead of a grouping or a join.

    A function that stays in Python is no obstacle, as long as it picks its fields out by name. A record that it passes
    to code which cannot be read keeps them all.
    """
    if not plan.reads_functions or plan.context.is_remainder:
        return plan
    nodes, translations = in_order(plan.roots), plan.context.translations
    needs, users = needs_of(nodes, translations), consumers(nodes)
    from_columns: set[Node] = set()
    reads = [node for node in nodes if isinstance(node, Read)]
    as_columns = {
        r for r in reads if _json_suits_columns(r, needs[r], users[r], plan) or _text_suits_columns(r, users, plan)
    }
    if not _pays_for_arrow(reads, as_columns, plan):
        as_columns = set()

    def pruned_reader(read: Read) -> Read:
        if read.format.reads_batches:
            if not all(batches_behind(user) is read for user in users[read]):
                return read
            need = NOTHING
            for user in users[read]:
                need |= needs[user]
            return replace(read, format=read.format.for_need(need))
        if read in as_columns and not isinstance(read.format, Text):
            return replace(read, format=JsonColumns(need=needs[read]))
        if read in as_columns and isinstance(text := read.format, Text):
            return replace(read, format=TextColumns(text.encoding, text.errors))
        return replace(read, format=read.format.for_need(needs[read]))

    def narrowed(old: Shuffling, parent: Node, port: int) -> Node:
        need = need_of_values(old, port, needs[old])
        if not _may_drop(need, from_columns=parent in from_columns) or _has_no_more(parent, need, translations):
            return parent
        return Do(
            name="narrow", location=old.location, parents=(parent,), shape=Shape.MAP_VALUES, function=Narrow(need)
        )

    def rule(old: Node, node: Node) -> Node:
        if isinstance(node, Read):
            node = pruned_reader(node)
        elif isinstance(old, Shuffling):
            parents = (narrowed(old, parent, port) for parent, port in zip(node.parents, old.ports, strict=True))
            node = replace(node, parents=tuple(parents))
        gives_columns = facts_of(node).form is Form.UNPACKED or (isinstance(node, Read) and node.format.reads_columns)
        if gives_columns or any(
            parent in from_columns or not from_columns.isdisjoint(parent.parents) for parent in node.parents
        ):
            from_columns.add(node)
        return node

    return replace(plan, roots=rewrite(plan.roots, rule))


def _json_suits_columns(read: Read, need: Need, users: list[Node], plan: LogicalPlan) -> bool:
    if type(read.format) is not JsonLines or read.format.diverts:
        return False
    if not need.fields or Aspect.EMPTINESS in (need.parts or ()) or not can_pick(need.fields):
        return False
    return any(isinstance(user, Do) and not plan.context.translations.of(user).obstacle for user in users)


def _pays_for_arrow(reads: list[Read], suited: set[Read], plan: LogicalPlan) -> bool:
    """Once Arrow is loaded, a small input is better in columns too, as it may meet the large one."""
    if any(read.format.reads_batches or read.format.reads_columns for read in reads):
        return True
    return (
        sum(file.size for read in suited for file in plan.context.storage.inputs(read.paths)) >= LEAST_BYTES_FOR_COLUMNS
    )


def _text_suits_columns(read: Read, users: Mapping[Node, list[Node]], plan: LogicalPlan) -> bool:
    """Lines are as quick in Python, unless their columns get as far as a shuffle or a total."""
    if type(read.format) is not Text or read.format.diverts or codecs.lookup(read.format.encoding).name != "utf-8":
        return False
    waiting, seen = list(users[read]), set[Node]()
    while waiting:
        node = waiting.pop()
        if isinstance(node, Shuffling) or (isinstance(node, Do) and type(node.function) in (Deal, Fold, CountRecords)):
            return True
        passes_columns = not plan.context.translations.of(node).obstacle if isinstance(node, Do) else False
        if node not in seen and (passes_columns or isinstance(node, Union)):
            seen.add(node)
            waiting += users[node]
    return False


def _may_drop(need: Need | None, *, from_columns: bool) -> bool:
    """Narrowing Python objects takes time, so there it is done only for dicts."""
    if need is None or need.parts is None:
        return need is None and from_columns
    if need.fields:
        return True
    positions = [part for part in need.parts if isinstance(part, int)]
    has_gap = Aspect.EACH not in need.parts and len(positions) <= max([1, *positions])
    items = (each for part, each in need.parts.items() if part not in (Aspect.LENGTH, Aspect.EMPTINESS))
    return (from_columns and has_gap) or any(_may_drop(each, from_columns=from_columns) for each in items)


def _has_no_more(parent: Node, need: Need | None, translations: Translations) -> bool:
    """Say whether the step before builds values that have nothing but what is needed."""
    return isinstance(parent, Do) and need is not None and translations.builds_only(parent, Need({0: WHOLE, 1: need}))
