"""States what each kind of node means. Passes ask here, so a new kind of node is described in one place."""

from __future__ import annotations

from collections.abc import Hashable
from enum import Enum
from typing import Any

from flumec.graph.nodes import (
    Cache,
    Collect,
    Combine,
    Constant,
    Create,
    Do,
    Given,
    Group,
    Join,
    KeyKeepingDo,
    Loop,
    Node,
    Operate,
    Read,
    Sink,
    Store,
    Union,
)
from flumec.runtime.arrow.batches import makes_batches
from flumec.runtime.arrow.rows import rows_of
from flumec.runtime.errors import UsageError
from flumec.runtime.records import dataclass


class Effect(Enum):
    """An effect is what a node does to a property of its parents' records, such as their order."""

    SETS = "sets"
    KEEPS = "keeps"
    LOSES = "loses"


class Form(Enum):
    """A form says what a node's records are."""

    ROWS = "rows"
    BATCHES = "Arrow batches"
    UNPACKED = "the rows of its parent's Arrow batches"
    AS_GIVEN = "whatever its parents' are"


@dataclass(frozen=True)
class Facts:
    settings: tuple[Hashable, ...] = ()
    """These plain values decide its records, together with its inputs and what it holds."""
    holds: tuple[Any, ...] = ()
    """These are the user's functions and data in it."""
    hints: tuple[Hashable, ...] = ()
    """These may change the plan, but not the records."""
    is_repeatable: bool = False
    """Another node with the same facts and inputs gives the same records, so one can stand for both."""
    partitioning: Effect = Effect.LOSES
    """The property is that each pair lies in the bucket of its key."""
    order: Effect = Effect.KEEPS
    """The property is that the records come in a promised order across the part files."""
    form: Form = Form.ROWS


def facts_of(node: Node) -> Facts:
    match node:
        case Read():
            form = Form.BATCHES if node.format.reads_batches else Form.ROWS
            return Facts((node.paths, node.format, node.incremental), is_repeatable=True, form=form)
        case Do():
            return Facts(
                (node.shape, len(node.sides), node.deterministic, node.mutates),
                holds=(node.function,),
                hints=(node.scale, node.join),
                is_repeatable=node.deterministic,
                partitioning=Effect.KEEPS if node.shape.keeps_keys or isinstance(node, KeyKeepingDo) else Effect.LOSES,
                form=_form_after(node),
            )
        case Group():
            settings = node.ports, node.width, node.cogroup, node.reverse, node.ranges
            return _by_key(settings, (node.combiner, node.sort_by), node.scale, node.ranges)
        case Combine():
            return _by_key((node.ports, node.ranges), (node.combiner,), node.scale, node.ranges)
        case Join():
            is_by_key = node.choice.strategy in ("auto", "shuffle")
            return Facts(
                (node.ports, node.choice.how),
                hints=(node.scale, node.choice),
                is_repeatable=True,
                partitioning=Effect.SETS if is_by_key else Effect.LOSES,
                order=Effect.LOSES,
            )
        case Create():
            return Facts(holds=(node.records,))
        case Constant():
            return Facts((node.carried,), holds=(node.value,))
        case Operate():
            return Facts(holds=(node.function,))
        case Sink():
            return Facts((node.path, node.mode), holds=(node.format,), form=Form.AS_GIVEN)
        case Loop():
            return Facts((node.max_iters, node.restart is not None))
        case Union() | Cache() | Store() | Collect() | Given():
            return Facts(form=Form.AS_GIVEN)
    raise UsageError(f"{node.label} is a {type(node).__name__}, which is not a kind of node that flumec can run")


def _by_key(settings: tuple[Hashable, ...], holds: tuple[Any, ...], scale: float | None, ranges: int | None) -> Facts:
    """With `ranges`, keys go to reducers by their value and not by their hash."""
    return Facts(
        settings,
        holds,
        hints=(scale,),
        is_repeatable=True,
        partitioning=Effect.LOSES if ranges else Effect.SETS,
        order=Effect.SETS if ranges else Effect.LOSES,
    )


def _form_after(step: Do) -> Form:
    if step.function is rows_of:
        return Form.UNPACKED
    if step.shape.filters:
        return Form.AS_GIVEN
    return Form.BATCHES if makes_batches(step.function) else Form.ROWS


def identity_of(node: Node) -> object:
    """Return a value that is equal for nodes of one process that can stand for each other."""
    facts = facts_of(node)
    if not facts.is_repeatable:
        return node
    return type(node), node.inputs, facts.settings, facts.hints, tuple(map(id, facts.holds))


def batches_behind(node: Node) -> Node | None:
    """Return the Arrow batches whose rows are the node's records, if there are any."""
    return node.parents[0] if facts_of(node).form is Form.UNPACKED else None


def ordered_nodes(nodes: list[Node]) -> set[Node]:
    """Return those whose records are in a promised order."""
    ordered: set[Node] = set()
    for node in nodes:
        effect = facts_of(node).order
        if effect is Effect.SETS or (effect is Effect.KEEPS and not ordered.isdisjoint(node.parents)):
            ordered.add(node)
    return ordered
