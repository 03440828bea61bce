"""Describes the rounds of a finished plan: what each job reads, runs, shuffles and writes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field
from typing import Literal

from flumec.graph.nodes import Group, Node
from flumec.runtime.formats.base import Format
from flumec.runtime.formats.read_back import ReadBack
from flumec.runtime.records import dataclass

FIGURES = ("read", "shuffled", "intermediate_written", "output_written")


@dataclass(eq=False)
class Channel:
    """A channel is a folder that one round writes."""

    name: str
    kind: Literal["intermediate", "output"]
    node: Node
    """This is the sink, value or cache that it is part of, or the step whose records it keeps for a later round."""
    format: Format
    size: float
    reason: str = ""
    is_cut: bool = False
    """It exists only to carry records to a later round."""
    ordered: bool = False
    is_dealt: bool = False
    """Each of its blocks holds the pairs of one bucket."""
    read_back: ReadBack | None = None
    """It is set on part of a user's output that a later round reads."""
    fallback: tuple[Channel, ...] = ()
    """Under `read_back`, records that the format would change go to these: more of the output, and blocks."""

    @property
    def read_format(self) -> Format:
        return self.read_back or self.format

    def read_with(self) -> tuple[Channel, ...]:
        """Return the folders that a reader of this channel reads."""
        return self, *self.fallback[1:]


@dataclass(frozen=True)
class Port:
    """A port is one side of a grouping."""

    group: Group
    index: int


@dataclass(eq=False)
class Op:
    """An op is one copy of a step. A cut may divide a step into several copies, in several rounds."""

    node: Node
    size: float
    repeat: bool
    targets: list[Target] = field(default_factory=list)
    fused: bool = False
    """It runs inside the loop of its producer."""
    rank: int = 0


Target = Op | Port | Channel


@dataclass(eq=False)
class Scan:
    """A scan reads an input channel: a source, or a channel of an earlier round."""

    source: Node | Channel
    size: float
    targets: list[Target] = field(default_factory=list)


@dataclass(eq=False)
class Reduce:
    group: Group
    size: float
    shuffled: float
    targets: list[Target] = field(default_factory=list)
    shuffle: str = ""
    """Groupings with the same name here share their buckets, and one may feed another inside the reducer."""
    rank: int = 0


@dataclass(eq=False)
class Round:
    """A round is one MapReduce job. Ops are in dependency order."""

    number: int
    scans: list[Scan] = field(default_factory=list)
    map_ops: list[Op] = field(default_factory=list)
    reduces: list[Reduce] = field(default_factory=list)
    reduce_ops: list[Op] = field(default_factory=list)

    def reduce_side(self) -> list[Reduce | Op]:
        """Return the groupings and steps of the reducers, in dependency order."""
        producers: list[Reduce | Op] = [*self.reduces, *self.reduce_ops]
        return sorted(producers, key=lambda producer: producer.rank)

    def map_channels(self) -> list[Channel]:
        return list(_channels([*self.scans, *self.map_ops]))

    def channels(self) -> list[Channel]:
        return [*self.map_channels(), *_channels([*self.reduces, *self.reduce_ops])]

    def estimate(self) -> dict[str, float]:
        """Return its bytes, under the names that plans and reports use."""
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
    channels = dict.fromkeys(target for target in targets if isinstance(target, Channel))
    return (each for channel in channels for each in (channel, *channel.fallback))
