"""Divides a program at its loops into parts that have none, and says in which order the driver runs them.

A collection or a value passes between parts in a slot, which is named by a serial.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import field

from flumec.graph.nodes import Constant, Create, Given, Loop, Node, Read, Store, is_empty
from flumec.graph.walk import consumers, in_order, rewrite, substitute
from flumec.planner.loops.rotation import rotate
from flumec.runtime.errors import UsageError
from flumec.runtime.formats.blocks import Blocks
from flumec.runtime.records import dataclass

MOST_NESTED = 32
_SLOTS = "slot://"


@dataclass
class Repeat:
    label: str
    max_iters: int
    unmet: str
    states: list[int]
    first: list[int | None]
    """Each state starts as this slot, or has None if the body does not read it."""
    results: list[int]
    until: int | None
    slot: int
    body: list[Stage]
    blocked: list[str]
    """These say why the body's first grouping does not share the shuffle of the previous iteration's last."""


@dataclass
class Stage:
    """A stage is a part, by its index, or a loop."""

    part: int | None = None
    loop: Repeat | None = None
    reads: list[int] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)

    @property
    def uses(self) -> list[int]:
        """A loop also needs the slots that its states start as, but only as it starts."""
        return [*self.reads, *(slot for slot in (self.loop.first if self.loop else ()) if slot is not None)]


def slot_path(slot: int) -> str:
    return f"{_SLOTS}{slot}"


def is_slot(path: str) -> bool:
    return path.startswith(_SLOTS)


def store(node: Node, name: str = "") -> Store:
    return Store(name=name or node.name, location=node.location, parents=(node,))


def divide(roots: tuple[Node, ...], optimize: bool) -> tuple[list[Stage], list[tuple[Node, ...]]]:
    """Return the stages, and the roots of each part."""
    if not any(isinstance(node, Loop) for node in in_order(roots)):
        return [Stage(part=0, writes=[root.serial for root in roots if isinstance(root, Store)])], [roots]
    divider = _Divider(optimize)
    return divider.sequence(roots, (), {}, 0)[0], divider.parts


def _levels(nodes: list[Node], roots: tuple[Node, ...]) -> dict[Node, int]:
    """Count the loops that run before each node. Roots come as early as they can, and the rest as late."""
    levels: dict[Node, int] = {}
    for node in nodes:
        levels[node] = max((levels[each] for each in node.inputs), default=0) + isinstance(node, Loop)
    users, wanted = consumers(nodes), set(roots)
    for node in reversed(nodes):
        if node not in wanted and not isinstance(node, Loop):
            levels[node] = min(levels[user] - isinstance(user, Loop) for user in users[node])
    return levels


class _Divider:
    def __init__(self, optimize: bool) -> None:
        self._optimize = optimize
        self.parts: list[tuple[Node, ...]] = []
        self._blocked: dict[int, list[str]] = {}
        self._slots: dict[Node, int] = {}
        """Each node that reads a slot has that slot here."""

    def _rotated(self, _: Node, node: Node) -> Node:
        if isinstance(node, Loop) and self._optimize:
            node, self._blocked[node.serial] = rotate(node)
        return node

    def _reader(self, node: Node, slot: int) -> Node:
        if node.is_value:
            reader: Node = Constant(name=node.name, location=node.location, serial=slot, value=None, carried=True)
        else:
            reader = Read(name=node.name, location=node.location, paths=(slot_path(slot),), format=Blocks())
        self._slots[reader] = slot
        return reader

    def sequence(
        self, roots: tuple[Node, ...], exports: tuple[Node, ...], given: dict[Node, Node], depth: int
    ) -> tuple[list[Stage], list[int]]:
        """Return the stages that compute `roots`, and the slot in which they leave each of `exports`."""
        if depth > MOST_NESTED:
            raise UsageError(f"loops can be nested {MOST_NESTED} deep at most. Merge some into one")
        wanted = rewrite((*roots, *exports), self._rotated)
        roots, exports, nodes = wanted[: len(roots)], wanted[len(roots) :], in_order(wanted)
        levels, users, readers = _levels(nodes, wanted), consumers(nodes), dict(given)
        made: dict[int, list[Node]] = defaultdict(list)
        starts = {p for n in nodes if isinstance(n, Loop) for p in n.parents if not is_empty(p)} | set(exports)
        for node in nodes:
            leaves = any(levels[user] > levels[node] and _uses(user, node) for user in users[node])
            is_source = isinstance(node, Read | Create | Constant)
            if isinstance(node, Loop):
                readers[node] = self._reader(node, node.serial)
            elif not isinstance(node, Given) and (node in starts or (leaves and not is_source)):
                made[levels[node]].append(node if node.is_value else store(node))
                readers[node] = self._reader(node, made[levels[node]][-1].serial)
        stages: list[Stage] = []
        for level in range(max(levels.values(), default=0) + 1):
            loops = (node for node in nodes if isinstance(node, Loop) and levels[node] == level)
            stages += (self._loop(loop, readers, depth) for loop in loops)
            if here := tuple(dict.fromkeys([*(root for root in roots if levels[root] == level), *made[level]])):
                earlier = {n: r for n, r in readers.items() if isinstance(n, Loop | Given) or levels[n] < level}
                self.parts.append(substitute(here, earlier))
                reads = [self._slots[node] for node in in_order(self.parts[-1]) if node in self._slots]
                writes = [root.serial for root in here if isinstance(root, Store)]
                stages.append(Stage(part=len(self.parts) - 1, reads=reads, writes=writes))
        return stages, [self._slots[readers[node]] for node in exports]

    def _loop(self, loop: Loop, readers: dict[Node, Node], depth: int) -> Stage:
        given = {state: self._reader(state, state.serial) for state in loop.states}
        given |= {inner: readers.get(outer, outer) for inner, outer in zip(loop.givens, loop.invariants, strict=True)}
        # A source is read in place, and so stands in the body itself.
        sources = {inner: outer for inner, outer in given.items() if outer not in self._slots}
        body, slots = self.sequence((), substitute(loop.body, sources), given, depth + 1)
        first = [None if is_empty(parent) else self._slots[readers[parent]] for parent in loop.parents]
        states, results = [state.serial for state in loop.states], slots[: len(loop.states)]
        until, blocked = slots[-1] if loop.until else None, self._blocked.get(loop.serial, [])
        repeat = Repeat(
            label=loop.label,
            max_iters=loop.max_iters,
            unmet=loop.unmet,
            states=states,
            first=first,
            results=results,
            until=until,
            slot=loop.serial,
            body=body,
            blocked=blocked,
        )
        inside = [*(slot for stage in body for slot in stage.uses), *slots]
        return Stage(loop=repeat, reads=inside, writes=[loop.serial])


def _uses(user: Node, node: Node) -> bool:
    """A loop may list an invariant that its body does not read."""
    if not isinstance(user, Loop):
        return True
    read = set(in_order(user.body))
    return any(outer is node and inner in read for inner, outer in zip(user.givens, user.invariants, strict=True))
