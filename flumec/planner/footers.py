"""Gives sizes from the footers of columnar files, which takes no sample and calls no function."""

from __future__ import annotations

import operator
from contextlib import suppress

from flumec.graph.facts import batches_behind
from flumec.graph.nodes import Do, Node, Read
from flumec.graph.walk import consumers
from flumec.planner.sizes import Size, Sizes, files_to_read
from flumec.planner.stages import LoweredPlan
from flumec.runtime.errors import FlumecError
from flumec.runtime.expressions.functions import unpack
from flumec.runtime.expressions.needs import Narrow
from flumec.runtime.expressions.plans import Use
from flumec.runtime.expressions.tree import Call, operands_first
from flumec.storage.storage import Storage

_MOST_OPENED = 8


def within_reach(plan: LoweredPlan, nodes: list[Node]) -> list[Node]:
    """Return the rows of each table, and the steps after them that only rearrange the columns that are read."""
    found: dict[Node, None] = {}
    users = consumers(nodes)
    for node in nodes:
        read = batches_behind(node)
        if isinstance(read, Read) and read.format.has_footers:
            found[node] = None
        elif isinstance(node, Do) and all(each in found and len(users[each]) == 1 for each in node.parents):
            found.update({node: None} if plan.reads_functions and _only_picks(node, plan) else {})
    return list(found)


def _only_picks(step: Do, plan: LoweredPlan) -> bool:
    translation = plan.context.translations.of(step)
    if translation.use is not Use.RESULT or translation.obstacle or step.sides:
        return False
    functions = (each.function for each in operands_first(translation.formula.result) if isinstance(each, Call))
    return all(each in (operator.getitem, unpack) or isinstance(each, Narrow) for each in functions)


def footer_sizes(reached: list[Node], storage: Storage) -> Sizes:
    """Return the ratios of what `within_reach` gave, except after a file that does not tell."""
    sizes: Sizes = {}
    for node in reached:
        read = batches_behind(node)
        if isinstance(read, Read):
            with suppress(FlumecError, OSError):  # the run reports it
                sizes[node] = Size(0, _share_read(read, storage), "footer")
        elif all(parent in sizes for parent in node.parents):
            sizes[node] = Size(0, 1, "footer")
    return sizes


def _share_read(read: Read, storage: Storage) -> float:
    files = [entry for entry in files_to_read(read, storage) if entry.size]
    some = files[:: len(files) // _MOST_OPENED + 1]
    return sum(read.format.bytes_to_read(storage.split(entry)) for entry in some) / (sum(e.size for e in some) or 1)
