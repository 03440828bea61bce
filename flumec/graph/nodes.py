"""Defines the nodes of a program. They compare by identity, and a pass changes one by making a copy."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import field, replace
from typing import Any

from flumec.runtime.combiners import CombineFn
from flumec.runtime.errors import UsageError
from flumec.runtime.formats.base import Format
from flumec.runtime.records import dataclass
from flumec.runtime.shapes import Shape
from flumec.storage.sources import Lister

new_serial = itertools.count().__next__
_prefix: ContextVar[str] = ContextVar("prefix", default="")


@contextmanager
def named_within(name: str) -> Iterator[None]:
    """Put `name/` before the names of the nodes that are made meanwhile."""
    token = _prefix.set(f"{_prefix.get()}{name}/")
    try:
        yield
    finally:
        _prefix.reset(token)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Node:
    """A node is an operation of a program. `facts.py` says what each kind means."""

    name: str
    location: str = ""
    """This is the user's file and line."""
    parents: tuple[Node, ...] = ()
    """Several parents are a flatten, except under an `Operate`, where they are its arguments."""
    serial: int = field(default_factory=new_serial)
    """Copies keep it, so that a result finds its way back to the user's object."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise UsageError(f"name= must be a string, not {self.name!r}")
        if not self.name.startswith(prefix := _prefix.get()):  # a copy has it already
            object.__setattr__(self, "name", prefix + self.name)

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
    lister: Lister | None = None
    """If a source lists the input, `paths` is one name for it."""
    may_lack_partitions: bool = False
    """Its rows could have the columns of `key=value` folders, and the user has not said whether they should."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Create(Node):
    records: tuple[Any, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Union(Node):
    """Gives the records of all its parents."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Cache(Node):
    """Gives the records of its parents, which are stored for later runs of the pipeline."""


_KEEPS = {"inner": (False, False), "left": (True, False), "right": (False, True), "full": (True, True)}
JOIN_KINDS = tuple(_KEEPS)


@dataclass(frozen=True)
class JoinChoice:
    """This says which rows a join gives, and how it is to find them."""

    how: str
    strategy: str
    small_is_left: bool | None = None
    """For a broadcast or a Bloom filter, the planner says here which side the tasks hold."""

    @property
    def keeps(self) -> tuple[bool, bool]:
        """Say whether the unmatched rows of the left, and of the right, are kept."""
        return _KEEPS[self.how]

    @property
    def is_open(self) -> bool:
        """Say whether the planner has a strategy, or a small side, to choose."""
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
    """It is set on the step that pairs up the sides of a cogroup, when a join has been lowered to those two."""
    weight: int = 1
    """It stands for this many of the user's steps, so that counters come out as written."""

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.parents + self.sides

    def with_inputs(self, new: Callable[[Node], Node]) -> Node:
        return replace(self, parents=tuple(map(new, self.parents)), sides=tuple(map(new, self.sides)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KeyKeepingDo(Do):
    """Its shape could change the key, but its function has been read, and does not."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shuffling(Node):
    """This operation brings together the pairs of each key."""

    ports: tuple[int, ...] = (0,)
    """Each parent feeds the side that has its place here."""
    scale: float | None = None

    def side(self, port: int) -> tuple[Node, ...]:
        return tuple(parent for parent, fed in zip(self.parents, self.ports, strict=True) if fed == port)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Group(Shuffling):
    """Gives each key with its values. Joins and combines are lowered to it."""

    width: int = 1
    cogroup: bool = False
    combiner: CombineFn[Any, Any, Any] | None = None
    sort_by: Callable[[Any], Any] | None = None
    reverse: bool = False
    ranges: int | None = None
    local: frozenset[int] = frozenset()
    """The parents at these indices come from inside the reducer, without crossing the shuffle."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Combine(Shuffling):
    """Gives each key with its values folded into one."""

    combiner: CombineFn[Any, Any, Any]
    ranges: int | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Join(Shuffling):
    """Gives `(key, (left, right))` for each pair of values under one key."""

    ports: tuple[int, ...] = (0, 1)
    choice: JoinChoice


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sink(Node):
    path: str
    format: Format
    mode: str = "error"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Store(Node):
    """Keeps a collection for a later stage of the run, or a later epoch."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Collect(Node):
    """Its value is the list of its parents' records, in the driver."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SmallSide(Collect):
    """Collects the small side of a broadcast join. Columns stay columns in its list."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Operate(Node):
    """Its value is a function of other values, which the driver calls."""

    function: Callable[..., Any]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Subscription(Operate):
    """Gives a collection's records to `callback` after each epoch."""

    callback: Callable[[int, list[Any]], object]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Constant(Node):
    """Its value was computed by an earlier run."""

    value: Any
    carried: bool = False
    """An earlier stage of this run will compute it instead, under the same serial."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Given(Node):
    """Stands in a loop's body for a collection from outside, or from the previous iteration."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GivenValue(Given):
    """This stands likewise for a value."""


@dataclass(frozen=True)
class Restart:
    """Marks the nodes of a monotone delta loop's body that let it go on from its last solution.

    The loop's first invariant is its `init`.
    """

    changed: Node
    """The user's step takes this."""
    candidates: Node
    """The user's step gives this."""
    settled: Node
    """This is the next state, from the state and the candidates."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Loop(Node):
    """Its body is a graph of its own, whose only sources are `states` and `givens`, so no pass ever sees a cycle.

    Each state starts as the parent in its place, and then becomes the result in its place. The first is the loop's.
    """

    states: tuple[Node, ...]
    results: tuple[Node, ...]
    invariants: tuple[Node, ...]
    givens: tuple[Node, ...]
    """One of these stands for each invariant in the body."""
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
