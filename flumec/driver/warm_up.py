"""Lets the runner get ready for Arrow while the driver loads its planner and plans."""

from __future__ import annotations

from contextlib import suppress

from flumec.codegen.shipping import check_shippable
from flumec.driver.context import Run
from flumec.graph.facts import Form, facts_of
from flumec.graph.nodes import Node, Read, Sink
from flumec.graph.reach import held_by, reach_of
from flumec.graph.walk import all_nodes
from flumec.runners.warming import ArrowUse
from flumec.runtime.errors import UsageError
from flumec.runtime.formats.base import LEAST_BYTES_FOR_COLUMNS


def warm_up(roots: tuple[Node, ...], run: Run) -> None:
    """A wrong guess costs only the time of a core that was idle."""
    nodes = all_nodes(roots)
    with suppress(UsageError):  # planning reports it
        if run.options.runner == "local" and any(_may_give_columns(node, run) for node in nodes):
            check_shippable(roots)  # this names the program's classes, as a forked worker must know them
            shows_batches = any(
                facts_of(node).form is Form.BATCHES or (isinstance(node, Sink) and node.format.takes_batches)
                for node in nodes
            )
            run.runner.load_ahead(ArrowUse(reach_of([held_by(node) for node in nodes]).needs, shows_batches))


def _may_give_columns(node: Node, run: Run) -> bool:
    if not (isinstance(node, Read) and run.options.vectorize and run.options.optimize):
        return False
    return node.format.reads_batches or (
        sum(file.size for file in run.storage.inputs(node.paths)) >= LEAST_BYTES_FOR_COLUMNS
    )
