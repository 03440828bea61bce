"""Says of each node whether it runs in Arrow or in Python."""

from __future__ import annotations

from collections.abc import Mapping

from flumec.graph.nodes import Node
from flumec.planner.rounds import Channel, Op, Reduce, Scan
from flumec.runtime.expressions.needs import WHOLE, Need
from flumec.runtime.expressions.plans import ArrowGroup, AskPython, Kernel, Shortlist
from flumec.runtime.records import dataclass


@dataclass(frozen=True)
class Engine:
    kernel: Kernel | None = None
    """A step that takes columns has this."""
    group: ArrowGroup | None = None
    shortlist: Shortlist | None = None
    gives_columns: bool = False
    reason: str = ""
    """This says what keeps its function in Python."""
    need: Need = WHOLE
    """A step in Python is given only this much of a record that was in columns."""

    @property
    def is_arrow(self) -> bool:
        return self.group is not None or (self.kernel is not None and not isinstance(self.kernel, AskPython))


PYTHON = Engine()


def gives_columns(producer: Scan | Reduce | Op, engines: Mapping[Node, Engine]) -> bool:
    if isinstance(producer, Scan) and isinstance(producer.source, Channel):
        return producer.source.read_format.reads_columns
    node = (
        producer.source
        if isinstance(producer, Scan)
        else producer.group
        if isinstance(producer, Reduce)
        else producer.node
    )
    return isinstance(node, Node) and engines.get(node, PYTHON).gives_columns
