"""A plan: the logical graph, and from the later passes on, the rounds that compute it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from flumec.graph.nodes import Group, Node
from flumec.options import Options
from flumec.planner.cut.model import Layout
from flumec.planner.flowgraph import Lowered
from flumec.planner.sizes import Sizes
from flumec.runtime.formats.base import LineFormat
from flumec.storage.storage import Storage

FIGURES = ("read", "shuffled", "intermediate_written", "output_written")


@dataclass(eq=False)
class Channel:
    """A folder that one round writes."""

    name: str
    kind: Literal["intermediate", "output"]
    node: Node
    """The sink, value or cache that it is part of, or else the step whose records it keeps for a later round."""
    format: LineFormat
    size: float
    reason: str = ""
    is_cut: bool = False
    """It exists only to carry records to a later round."""


@dataclass(frozen=True)
class Port:
    """One side of a grouping."""

    group: Group
    index: int


@dataclass(eq=False)
class Op:
    """One copy of a step. A cut may divide a step into several copies, in several rounds."""

    node: Node
    size: float
    repeat: bool
    targets: list[Target] = field(default_factory=list)
    fused: bool = False
    """It runs inside the loop of its producer."""


Target = Op | Port | Channel


@dataclass(eq=False)
class Scan:
    """An input channel: a source, or a channel of an earlier round."""

    source: Node | Channel
    size: float
    targets: list[Target] = field(default_factory=list)


@dataclass(eq=False)
class Reduce:
    group: Group
    size: float
    shuffled: float
    targets: list[Target] = field(default_factory=list)


@dataclass(eq=False)
class Round:
    """One MapReduce job. Ops are in dependency order."""

    number: int
    scans: list[Scan] = field(default_factory=list)
    map_ops: list[Op] = field(default_factory=list)
    reduces: list[Reduce] = field(default_factory=list)
    reduce_ops: list[Op] = field(default_factory=list)

    def map_channels(self) -> list[Channel]:
        return list(_channels([*self.scans, *self.map_ops]))

    def channels(self) -> list[Channel]:
        return [*self.map_channels(), *_channels([*self.reduces, *self.reduce_ops])]

    def estimate(self) -> dict[str, float]:
        """Bytes, under the names that plans and reports use."""
        passing_through = sum(channel.size for channel in self.map_channels()) if self.reduces else 0
        channels = self.channels()
        return {
            "read": sum({scan.source: scan.size for scan in self.scans}.values()),
            "shuffled": passing_through + sum(reduce.shuffled for reduce in self.reduces),
            "intermediate_written": sum(channel.size for channel in channels if channel.kind == "intermediate"),
            "output_written": sum(channel.size for channel in channels if channel.kind == "output"),
        }


def _channels(producers: list[Scan | Reduce | Op]) -> Iterator[Channel]:
    targets = (target for producer in producers for target in producer.targets)
    return iter(dict.fromkeys(target for target in targets if isinstance(target, Channel)))


@dataclass(frozen=True)
class Plan:
    roots: tuple[Node, ...]
    options: Options
    storage: Storage
    sizes: Sizes | None = None
    lowered: Lowered | None = None
    layout: Layout | None = None
    rounds: tuple[Round, ...] = ()
