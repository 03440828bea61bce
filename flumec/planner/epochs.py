"""Rewrites a program into one epoch of it: an ordinary program over the new files and the stored state.

A collection either grows, so that an epoch has only its new records to make, or is replaced, and made again whole.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeGuard

from flumec.graph.nodes import (
    Combine,
    Create,
    Do,
    Group,
    Join,
    Loop,
    Node,
    Read,
    Shuffling,
    Sink,
    Store,
    Union,
    is_empty,
    new_serial,
)
from flumec.graph.walk import in_order, rewrite, substitute
from flumec.planner.loops.divide import store
from flumec.planner.lowering import as_one_node
from flumec.runtime.combiners import CombineFn, Reduction, Sum, identity
from flumec.runtime.formats.blocks import Blocks
from flumec.runtime.operations.loops import value_of
from flumec.runtime.records import dataclass
from flumec.runtime.shapes import Shape
from flumec.runtime.steps import if_unseen


@dataclass(frozen=True)
class Kept:
    name: str
    grows: bool
    store: Store


@dataclass(frozen=True)
class EpochProgram:
    roots: tuple[Node, ...]
    kept: list[Kept]
    growing_outputs: frozenset[str]
    notes: tuple[str, ...]


def for_epoch(
    roots: tuple[Node, ...], new_files: Mapping[Node, tuple[str, ...]], state: Mapping[str, tuple[str, ...]] | None
) -> EpochProgram:
    """`state` holds the files under each name in `kept`, or is None in a first epoch."""
    return _Rewriter(new_files, state).rewrite(rewrite(roots, _with_whole_combines))


def _nothing(like: Node) -> Node:
    return Create(name=like.name, location=like.location, records=())


def _union(*parents: Node) -> Node:
    return Union(name="union", parents=parents)


def _another(node: Node, *parents: Node, **changes: Any) -> Node:
    return replace(node, parents=parents, serial=new_serial(), **changes)


def _step(like: Node, parent: Node, shape: Shape, function: Any = None, *, mutates: bool = False) -> Node:
    return Do(
        name=like.name, location=like.location, parents=(parent,), shape=shape, function=function, mutates=mutates
    )


def _is_inner_join(node: Node) -> bool:
    return isinstance(node, Join) and node.choice.how == "inner"


def _without_empty_joins(roots: tuple[Node, ...]) -> tuple[Node, ...]:
    """An epoch with nothing on one side of an inner join need not read the other."""
    empty: set[Node] = set()

    def rule(_: Node, node: Node) -> Node:
        if _is_inner_join(node) and not empty.isdisjoint(node.parents):
            node = _nothing(node)
        passes_on = isinstance(node, Do | Shuffling | Union) and empty.issuperset(node.parents)
        if passes_on or is_empty(node):
            empty.add(node)
        return node

    return rewrite(roots, rule)


def _with_whole_combines(_: Node, node: Node) -> Node:
    """Even where its grouping is shared, a combine keeps accumulators and not values between epochs."""
    return whole if isinstance(whole := as_one_node(node), Combine) else node


def _unfinished(combiner: CombineFn[Any, Any, Any]) -> CombineFn[Any, Any, Any]:
    """Return the same combiner, yielding its accumulators."""
    twin = copy.copy(combiner)
    twin.extract = identity
    return twin


class _Rewriter:
    def __init__(self, new_files: Mapping[Node, tuple[str, ...]], state: Mapping[str, tuple[str, ...]] | None) -> None:
        self._new_files, self._state = new_files, state
        self._static: set[Node] = set()
        self._new: dict[Node, Node] = {}
        """This has the new records of each collection that grows."""
        self._old: dict[Node, Node] = {}
        self._whole: dict[Node, Node] = {}
        self._kept: dict[Node, Kept] = {}
        """The key is the node that reads it. Only what some node reads is really kept."""
        self._notes: dict[Node, str] = {}
        self._derived: set[Node] = set()
        """A delta loop's step makes these of its last solution. Their old records are made again, not stored."""

    def rewrite(self, roots: tuple[Node, ...]) -> EpochProgram:
        self._visit(roots)
        made = [self._new.get(root) or self._whole[root] for root in roots]
        kept: list[Kept] = []
        while True:
            reached = in_order([*made, *(each.store for each in kept)])
            if len(found := [self._kept[node] for node in reached if node in self._kept]) == len(kept):
                break
            kept = found
        growing = frozenset(root.path for root in roots if isinstance(root, Sink) and root in self._new)
        notes = tuple(dict.fromkeys(self._notes[node] for node in reached if node in self._notes))
        return EpochProgram(_without_empty_joins((*made, *(each.store for each in kept))), kept, growing, notes)

    def _visit(self, roots: tuple[Node, ...]) -> None:
        for node in in_order(roots, lambda each: () if each in self._whole else each.inputs):
            if node in self._whole:
                continue
            if not (isinstance(node, Read) and node.incremental) and self._static.issuperset(node.inputs):
                self._static.add(node)
            if not node.is_value and (new := self._grown(node)):
                self._new[node] = new
                self._old[node] = self._old_of(node) or self._keep(node, new, grows=True)
                self._whole[node] = _union(self._old[node], new)
            else:
                self._whole[node] = self._replaced(node)

    def _stored(self, like: Node) -> tuple[str, Node]:
        """Names go by the order of the program, which is fixed while its fingerprint is."""
        name = str(len(self._kept))
        paths = (self._state or {}).get(name, ())
        read = Read(name=f"state of {like.name}", location=like.location, paths=paths, format=Blocks())
        return name, read if paths else _nothing(like)

    def _keep(self, like: Node, records: Node, *, grows: bool) -> Node:
        name, old = self._stored(like)
        self._kept[old] = Kept(name, grows, store(records, f"state of {like.name}"))
        return old

    def _said(self, node: Node, note: str) -> Node:
        self._notes[node] = note
        return node

    def _is_growing_join(self, node: Node) -> bool:
        return _is_inner_join(node) and all(side in self._new for side in node.parents)

    def _old_of(self, node: Node) -> Node | None:
        if self._derived.isdisjoint(node.parents):
            return None
        self._derived.add(node)
        return replace(node.with_inputs(lambda each: self._old.get(each) or self._whole[each]), serial=new_serial())

    def _grown(self, node: Node) -> Node | None:
        """Return the new records of a collection that only grows, or else None."""
        if node in self._static:  # all of it is new in the first epoch
            made = node.with_inputs(lambda each: self._new.get(each) or self._whole[each])
            return made if self._state is None or isinstance(node, Sink) else _nothing(node)
        if isinstance(node, Read):
            paths = self._new_files[node]
            return replace(node, paths=paths, incremental=False) if paths else _nothing(node)
        if self._is_growing_join(node):
            left, right = node.parents
            terms = [] if left in self._static else [_another(node, self._new[left], self._whole[right])]
            if right not in self._static:
                terms.append(_another(node, (self._whole if not terms else self._old)[left], self._new[right]))
            return self._said(_union(*terms), f"{node.label} is incremental: it joins new rows with stored ones.")
        if isinstance(node, Do) and node.shape is Shape.KEYS and self._is_growing_combine(node.parents[0]):
            return self._said(self._unseen(node), f"{node.label} is incremental: it passes on the keys that are new.")
        sides = node.sides if isinstance(node, Do) else ()
        if isinstance(node, Shuffling | Loop) or not self._static.issuperset(sides):
            return None
        if not all(parent in self._new for parent in node.parents):
            return None
        return node.with_inputs(lambda each: self._new.get(each) or self._whole[each])

    def _is_growing_combine(self, node: Node) -> TypeGuard[Combine]:
        if not isinstance(node, Combine) or node.ranges:
            return False
        return node.parents[0] in self._new and node.parents[0] not in self._derived

    def _accumulated(self, combine: Node) -> Node:
        assert isinstance(combine, Combine)
        return _another(combine, self._new[combine.parents[0]], combiner=_unfinished(combine.combiner))

    def _unseen(self, keys: Node) -> Node:
        name, seen = self._stored(keys)
        parents = self._accumulated(keys.parents[0]), seen
        both = Group(name=keys.name, location=keys.location, parents=parents, ports=(0, 1), width=2, cogroup=True)
        unseen = _step(keys, both, Shape.FLAT_MAP_VALUES, if_unseen)
        self._kept[seen] = Kept(name, True, store(unseen, f"state of {keys.name}"))
        return replace(keys, parents=(unseen,))

    def _replaced(self, node: Node) -> Node:
        if self._is_growing_combine(node):
            name, old = self._stored(node)
            merger = node.combiner if type(node.combiner) is Sum else Reduction(node.combiner.merge)
            merged = _another(node, _union(old, self._accumulated(node)), combiner=merger, scale=None)
            self._kept[old] = Kept(name, False, store(merged, f"state of {node.name}"))
            self._said(merged, f"{node.label} is incremental: it merges new values into stored accumulators.")
            extract = node.combiner.extract
            return merged if extract is identity else _step(node, merged, Shape.MAP_VALUES, extract, mutates=True)
        whole = node.with_inputs(self._whole.__getitem__)
        if isinstance(node, Loop) and (restarted := self._restarted(node, whole)):
            return self._said(restarted, f"{node.label} is incremental: it goes on from its last solution.")
        if isinstance(node, Do) and all(parent in self._new for parent in node.parents):
            return self._said(whole, f"{node.label} is recomputed from stored records, as its side input changes.")
        if isinstance(node, Shuffling | Loop):
            grows = all(each in self._new or each in self._static for each in node.inputs)
            why = "it needs all of its input" if grows else "its input is replaced in each epoch"
            return self._said(whole, f"{node.label} is recomputed from stored state, as {why}.")
        return whole

    def _restarted(self, loop: Loop, whole: Node) -> Node | None:
        """The first candidates are the new part of `init`, and what new records add to a step of the old solution."""
        if not loop.restart or not all(each in self._new or each in self._static for each in loop.invariants):
            return None
        name, old = self._stored(loop)
        stand_in = _nothing(loop)
        self._derived.add(stand_in)
        self._old[stand_in] = self._whole[stand_in] = _step(loop, old, Shape.MAP_VALUES, value_of)
        self._new[stand_in] = _nothing(loop)
        self._kept[old] = Kept(name, False, store(old))  # holds its name while the step takes others
        outside = {**dict(zip(loop.givens, loop.invariants, strict=True)), loop.restart.changed: stand_in}
        (candidates,) = substitute([loop.restart.candidates], outside, fresh=True)
        self._visit((candidates,))
        if candidates not in self._new:
            return None
        offered = _union(self._new[loop.invariants[0]], self._new[candidates])
        (first,) = substitute(
            [loop.restart.settled], {loop.states[0]: old, loop.restart.candidates: offered}, fresh=True
        )
        restarted = replace(whole, parents=(first,))
        self._kept[old] = Kept(name, False, store(restarted, f"state of {loop.name}"))
        return restarted
