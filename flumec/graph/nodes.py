"""The nodes of a program. They compare by identity, and a pass changes one by making a copy."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from flumec.runtime.combiners import CombineFn
from flumec.runtime.errors import UsageError
from flumec.runtime.formats.base import Format

new_serial = itertools.count().__next__


class Shape(Enum):
    """How a step calls its function. Knowing it lets the compiler write a plain statement, and see what keeps keys."""

    PARALLEL_DO = "parallel_do"
    MAP = "map"
    FLAT_MAP = "flat_map"
    FILTER = "filter"
    KEY_BY = "key_by"
    KEYS = "keys"
    VALUES = "values"
    MAP_VALUES = "map_values"
    FLAT_MAP_VALUES = "flat_map_values"
    FILTER_KEYS = "filter_keys"
    PAIR_WITH_ONE = "pair_with_one"
    COMBINE_VALUES = "combine_values"

    @property
    def yields(self) -> bool:
        return self in (Shape.PARALLEL_DO, Shape.FLAT_MAP, Shape.FLAT_MAP_VALUES)

    @property
    def keeps_keys(self) -> bool:
        return self.filters or self in (Shape.MAP_VALUES, Shape.FLAT_MAP_VALUES, Shape.COMBINE_VALUES)

    @property
    def filters(self) -> bool:
        return self in (Shape.FILTER, Shape.FILTER_KEYS)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Node:
    name: str
    location: str = ""
    """The user's file and line."""
    parents: tuple[Node, ...] = ()
    """Several parents are a flatten, except under an `Operate`, where they are its arguments."""
    serial: int = field(default_factory=new_serial)
    """Kept by copies, so that a result finds its way back to the user's object."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise UsageError(f"name= must be a string, not {self.name!r}")

    @property
    def label(self) -> str:
        return f"{self.name} ({os.path.basename(self.location)})" if self.location else self.name

    @property
    def is_value(self) -> bool:
        return isinstance(self, Collect | Operate | Constant | GivenValue)

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.parents

    def with_inputs(self, new: Callable[[Node], Node]) -> Node:
        return replace(self, parents=tuple(map(new, self.parents)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label}>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Read(Node):
    paths: tuple[str, ...]
    format: Format
    incremental: bool = False
    """Its new files form the next epoch."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Create(Node):
    records: tuple[Any, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Union(Node):
    pass


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Cache(Node):
    pass


@dataclass(frozen=True)
class JoinChoice:
    """Marks the step that pairs up a cogroup's sides, for the planner to replace with another strategy."""

    strategy: str
    keeps: tuple[bool, bool]
    """Whether the unmatched rows of the left, and of the right, are kept."""
    build: Callable[[Node, Node, str, bool], Node]
    """Takes the left, the right, a strategy, and whether the left is the small side."""

    @property
    def is_open(self) -> bool:
        """Whether the planner has a strategy, or a small side, to choose."""
        return self.strategy not in ("shuffle", "skew")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Do(Node):
    shape: Shape
    function: Any = None
    sides: tuple[Node, ...] = ()
    scale: float | None = None
    deterministic: bool = True
    mutates: bool = False
    join: JoinChoice | None = None
    weight: int = 1
    """How many of the user's steps this one stands for, so that counters come out as written."""

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.parents + self.sides

    def with_inputs(self, new: Callable[[Node], Node]) -> Node:
        return replace(self, parents=tuple(map(new, self.parents)), sides=tuple(map(new, self.sides)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Group(Node):
    ports: tuple[int, ...] = (0,)
    """The side of a cogroup that each parent feeds."""
    width: int = 1
    cogroup: bool = False
    combiner: CombineFn[Any, Any, Any] | None = None
    sort_by: Callable[[Any], Any] | None = None
    reverse: bool = False
    ranges: int | None = None
    local: frozenset[int] = frozenset()
    """The indices of the parents that come from inside the reducer, without crossing the shuffle."""
    scale: float | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sink(Node):
    path: str
    format: Format
    mode: str = "error"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Store(Sink):
    """Keeps a collection for a later stage of the run, or a later epoch."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Collect(Node):
    """A value: the records of its parents as a list, in the driver."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Operate(Node):
    """A value: a function of other values, called in the driver."""

    function: Callable[..., Any]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Subscription(Operate):
    """A collection's records, which `callback` is given after each epoch."""

    callback: Callable[[int, list[Any]], object]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Constant(Node):
    """A value that an earlier run computed."""

    value: Any
    carried: bool = False
    """An earlier stage of this run will compute it instead, under the same serial."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Given(Node):
    """In a loop's body: a collection that comes from outside, or from the previous iteration."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GivenValue(Given):
    pass


@dataclass(frozen=True)
class Restart:
    """How a monotone delta loop goes on from its last solution. The loop's first invariant is its `init`."""

    changed: Node
    candidates: Node
    """The input and the result of the user's step, in the body."""
    settle: Callable[[Node, Node], Node]
    """Takes a state and candidates, and returns the next state."""
    solution: Callable[[Node], Node]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Loop(Node):
    """Its body is a graph of its own, whose only sources are `states` and `givens`, so no pass ever sees a cycle.

    Each state starts as the parent in its place, and then becomes the result in its place. The first is the loop's.
    """

    states: tuple[Node, ...]
    results: tuple[Node, ...]
    invariants: tuple[Node, ...]
    givens: tuple[Node, ...]
    """What stands for each invariant in the body."""
    until: Node | None
    max_iters: int
    restart: Restart | None = None

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.parents + self.invariants

    def with_inputs(self, new: Callable[[Node], Node]) -> Node:
        return replace(self, parents=tuple(map(new, self.parents)), invariants=tuple(map(new, self.invariants)))

    @property
    def body(self) -> tuple[Node, ...]:
        return (*self.results, self.until) if self.until else self.results

    @property
    def unmet(self) -> str:
        return f"{self.label} did not converge within max_iters={self.max_iters}"


def is_empty(node: Node) -> bool:
    return isinstance(node, Create) and not node.records


def given_for(node: Node) -> Given:
    return (GivenValue if node.is_value else Given)(name=node.name, location=node.location)
