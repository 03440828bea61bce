"""A plan: the logical graph, and from the later passes on, the rounds that compute it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from flumec.graph.nodes import Group, Node
from flumec.options import Options
from flumec.planner.cut.model import Layout
from flumec.planner.flowgraph import Lowered
from flumec.planner.learned import Recall
from flumec.planner.properties import Setting
from flumec.planner.sizes import Size, Sizes
from flumec.runtime.formats.base import Format
from flumec.runtime.formats.read_back import ReadBack
from flumec.storage.storage import Storage

if TYPE_CHECKING:
    from flumec.planner.policy import Policy

FIGURES = ("read", "shuffled", "intermediate_written", "output_written")


@dataclass(eq=False)
class Channel:
    """A folder that one round writes."""

    name: str
    kind: Literal["intermediate", "output"]
    node: Node
    """The sink, value or cache that it is part of, or else the step whose records it keeps for a later round."""
    format: Format
    size: float
    reason: str = ""
    is_cut: bool = False
    """It exists only to carry records to a later round."""
    ordered: bool = False
    read_back: ReadBack | None = None
    """Set on part of a user's output that a later round reads."""
    fallback: tuple[Channel, ...] = ()
    """Under `read_back`, for records that the format would change: more of the output, and their blocks."""

    @property
    def read_format(self) -> Format:
        return self.read_back or self.format

    def read_with(self) -> tuple[Channel, ...]:
        """The folders that a reader of this channel reads."""
        return self, *self.fallback[1:]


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
    rank: int = 0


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
    shuffle: str = ""
    """Groupings with the same name here share their buckets, and one may feed another inside the reducer."""
    rank: int = 0


@dataclass(eq=False)
class Round:
    """One MapReduce job. Ops are in dependency order."""

    number: int
    scans: list[Scan] = field(default_factory=list)
    map_ops: list[Op] = field(default_factory=list)
    reduces: list[Reduce] = field(default_factory=list)
    reduce_ops: list[Op] = field(default_factory=list)

    def reduce_side(self) -> list[Reduce | Op]:
        """In dependency order."""
        producers: list[Reduce | Op] = [*self.reduces, *self.reduce_ops]
        return sorted(producers, key=lambda producer: producer.rank)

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
    channels = dict.fromkeys(target for target in targets if isinstance(target, Channel))
    return (each for channel in channels for each in (channel, *channel.fallback))


@dataclass(frozen=True)
class Upcoming:
    round: int
    read: float
    """The real bytes of its input."""
    shuffled: float
    """An estimate, scaled by those."""


@dataclass(frozen=True)
class Plan:
    roots: tuple[Node, ...]
    options: Options
    storage: Storage
    recall: Recall | None = None
    first_round: int = 1
    first_channel: int = 1
    """Both are higher in a plan for the rest of a run."""
    carried: Mapping[int, Size] = field(default_factory=dict)
    """For the rest of a run: the sizes that its first plan measured or recalled, by serial."""
    sizes: Sizes | None = None
    lowered: Lowered | None = None
    layout: Layout | None = None
    rounds: tuple[Round, ...] = ()
    notes: tuple[str, ...] = ()
    """What the passes did that a user would want to know, a sentence each."""
    policy: Policy | None = None
    pins: dict[str, Size] | None = None
    """Sizes to use as they are, by the key of each operation. Planning adds those that it finds."""
    trace: list[tuple[str, Plan]] | None = None
    """Takes the plan after each pass."""
    is_remainder: bool = False
    properties: Mapping[tuple[int, str], Setting] = field(default_factory=dict)
    """By round and name."""
    finished: tuple[Mapping[str, Any], ...] = ()
    upcoming: Upcoming | None = None
    """For a run-time pass: the report's entries of the rounds that have run, and the round about to."""

    def get(self, round: int, name: str) -> Any:
        """The value of a property, or None."""
        return setting.value if (setting := self.properties.get((round, name))) else None

    def set(self, round: int, *, final: bool = False, **values: Any) -> Plan:
        """A plan with these properties on a round. One that is not final gives way to one that is."""
        properties = dict(self.properties)
        for name, value in values.items():
            old = properties.get((round, name))
            if not (old and old.final and (not final or old.value == value)):
                properties[round, name] = Setting(value, final)
        return replace(self, properties=properties)

    def properties_of(self, round: int) -> dict[str, Any]:
        return {name: setting.value for (number, name), setting in self.properties.items() if number == round}
