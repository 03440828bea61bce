"""These types hold a plan as plain data. That is the JSON format, and every other format is rendered from it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, TypedDict

FORMAT_VERSION = 1

ItemType = Literal["input", "step", "union", "grouping", "cut", "cache", "value", "output"]


class Link(TypedDict):
    id: str
    port: int | None
    """The records enter this side of a cogroup, counted from 0."""
    shuffled: bool
    """It is False into a grouping that is fed inside the reducer of another, and into anything but a grouping."""


class Side(TypedDict):
    label: str
    sources: list[str]
    """The value is computed from these items."""


class _Common(TypedDict):
    id: str
    type: ItemType
    name: str
    location: str
    label: str
    bytes: float | None
    origin: str | None
    to: list[Link]


class PlanItem(_Common, total=False):
    path: str
    """A user's input or output has this."""
    source: str
    """An input that an earlier round wrote names that channel here."""
    slot: str
    """A channel for a later part of the program has this, as does the input that reads it."""
    loop: int
    """Items of one round with the same number run in one loop."""
    fused: bool
    repeat: bool
    copies: int
    deterministic: bool
    sides: list[Side]
    engine: Literal["arrow", "python"]
    """A step or a grouping has this."""
    why_python: str
    columns: list[str]
    """An input has this if only these of its columns are read."""
    skips: list[str]
    """An input has this if it skips row groups and folders by the program's filters on these columns."""
    combines: bool
    shuffled: float
    shuffle: int
    """Groupings of one round with the same number share a shuffle."""
    kind: str
    """A channel names the estimate that it counts towards: intermediate or output."""
    reason: str
    read_by: list[int]
    fallback: list[str]
    """An output that is read back has these channels, planned as empty, for records that its format would change."""
    rounds: list[int]
    """In a graph whose cuts are placed, these rounds will run this item."""


class PlaceData(TypedDict):
    """It has the fields of a `RoundPlace`, as the estimates have them."""

    on: Literal["driver", "cluster"]
    size: int
    reason: str | None


class _Round(TypedDict):
    round: int
    loops: list[str]
    """These loops repeat it, outermost first."""
    properties: dict[str, Any]
    inputs: list[PlanItem]
    map: list[PlanItem]
    groupings: list[PlanItem]
    reduce: list[PlanItem]
    channels: list[PlanItem]
    estimate: dict[str, float]


class RoundData(_Round, total=False):
    place: PlaceData
    """A round has this under `--local-below`."""


class LoopData(TypedDict):
    label: str
    max_iters: int
    until: bool
    rounds: list[int]
    """These are the rounds of its own body, without the loops inside it."""
    jobs_per_iteration: int
    inner_loops: int
    blocked: list[str]


class _Strategy(TypedDict):
    strategy: str
    chosen: bool


class Alternative(_Strategy, total=False):
    """It has either the figures or an error."""

    rounds: int
    written: float
    read: float
    cost: float | None
    exact: bool
    error: str


class Description(TypedDict):
    format_version: int
    program: str | None
    """It is the program's file. A notebook has none, and a run's record names it apart from its plans."""
    abstract: bool
    after: str | None
    strategy: str | None
    replication: float
    exact: bool | None
    estimate: dict[str, Any]
    notes: list[str]
    rounds: list[RoundData]
    loops: list[LoopData]
    graph: list[PlanItem]
    """This is the logical graph in dependency order, while there are no rounds yet."""
    strategies: list[Alternative]


def round_items(job: RoundData) -> list[PlanItem]:
    return [*job["inputs"], *job["map"], *job["groupings"], *job["reduce"], *job["channels"]]


def all_items(plan: Description) -> Iterator[PlanItem]:
    yield from plan["graph"]
    for job in plan["rounds"]:
        yield from round_items(job)
