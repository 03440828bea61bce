from __future__ import annotations

from dataclasses import replace

from flumec.graph.nodes import Do, Group, Node, Union
from flumec.graph.walk import consumers, in_order, rewrite
from flumec.planner.passes.estimate_sizes import estimate_sizes
from flumec.planner.passes.merge_shuffles import merge_shuffles
from flumec.planner.passes.sink_flattens import sink_flattens
from flumec.planner.phases import earliest_phases
from flumec.planner.plan import Plan
from flumec.planner.policy import reshaping
from flumec.planner.sizes import Sizes
from flumec.units import show_bytes

_TABLE_PER_BUDGET_BYTE = 1 / 200
"""A stored byte takes up to 50 in a table, which may have a quarter of a task's memory."""
_TIMES_LARGER, _TIMES_LARGER_TO_STAY = 20, 10
"""Near one threshold a join would flip from run to run, and leave a plan whose sizes have been measured."""
_BLOOM_MATCHES = 0.05
_BLOOM_MOST_BYTES = 100 << 20
_LOCAL_ROUND_BYTES, _CLUSTER_ROUND_BYTES = 128 << 10, 128 << 20
"""Shuffling this much takes about as long as one more round."""
_MOST_TRIALS = 20


@reshaping
def choose_joins(plan: Plan) -> Plan:
    """Give each join the strategy that its sizes call for, or, where the user named one, the side to hold.

    A small side is broadcast when the other is much larger. A Bloom filter is used when few of the larger side's rows
    match. Both need the small side first, so they are taken where that adds no round, or saves more than one costs.
    """
    assert plan.sizes is not None
    nodes = in_order(plan.roots)
    users = consumers(nodes)
    open_joins = (node for node in nodes if isinstance(node, Do) and node.join and node.join.is_open)
    joins = [node for node in open_joins if _has_own_cogroup(node, users)]
    chosen: dict[int, tuple[str, bool]] = {}
    notes = []
    for join in joins:
        strategy, small_is_left, why = _choose(plan, join, chosen)
        notes.append(f"{join.label} is a {strategy} join: {why}.")
        if strategy != "shuffle":
            chosen[join.serial] = strategy, small_is_left
    if chosen:
        merged = _rebuilt(plan, chosen)
        carried = {node.serial: size for node, size in plan.sizes.items() if size.origin in ("sample", "history")}
        plan = estimate_sizes(replace(merged, carried=carried))
    return replace(plan, notes=(*plan.notes, *notes))


def _has_own_cogroup(join: Do, users: dict[Node, list[Node]]) -> bool:
    return len(join.parents) == 1 and isinstance(join.parents[0], Group) and len(users[join.parents[0]]) == 1


def _side_bytes(group: Group, sizes: Sizes, port: int) -> float:
    return sum(sizes[parent].bytes for parent, at in zip(group.parents, group.ports, strict=True) if at == port)


def _choose(plan: Plan, join: Do, chosen: dict[int, tuple[str, bool]]) -> tuple[str, bool, str]:
    group, sizes = join.parents[0], plan.sizes
    assert isinstance(group, Group)
    assert join.join
    assert sizes
    left, right = _side_bytes(group, sizes, 0), _side_bytes(group, sizes, 1)
    small_is_left, small, large = left < right, min(left, right), max(left, right)
    sides = f"the left is about {show_bytes(left)} and the right {show_bytes(right)}"
    if join.join.strategy != "auto":
        return join.join.strategy, small_is_left, f"the program asks for one, and {sides}"
    if any(sizes[parent].origin == "default" for parent in group.parents):
        return "shuffle", False, "the size of a side is not known"
    if any(group.ports[index] == small_is_left for index in group.local):
        return "shuffle", False, "its larger side is grouped on the same key already"
    if large < _LOCAL_ROUND_BYTES:
        return "shuffle", False, f"both sides are small ({sides})"
    fits = small <= _TABLE_PER_BUDGET_BYTE * (plan.options.memory_mb << 20)
    few_match = sizes[join].origin != "default" and sizes[join].bytes < _BLOOM_MATCHES * large
    # Sides that were measured and yet never grouped mean that the last run did not shuffle them.
    was_held = sizes[group].origin != "history" and all(sizes[each].origin == "history" for each in group.parents)
    lopsided = large >= (_TIMES_LARGER_TO_STAY if was_held else _TIMES_LARGER) * small
    if lopsided and fits and not join.join.keeps[not small_is_left]:
        strategy, why = "broadcast", f"{sides}, so the smaller fits in every task"
    elif lopsided and few_match and small <= _BLOOM_MOST_BYTES:
        strategy, why = "bloom", f"{sides}, and few of the larger's rows match"
    elif not lopsided:
        return "shuffle", False, f"{sides}, so neither is much the smaller"
    else:
        return (
            "shuffle",
            False,
            f"{sides}, and the smaller " + ("keeps its unmatched rows" if fits else "is too large to hold"),
        )
    worth_a_round = large >= (_LOCAL_ROUND_BYTES if plan.options.runner == "local" else _CLUSTER_ROUND_BYTES)
    trial = {**chosen, join.serial: (strategy, small_is_left)}
    if worth_a_round or (len(chosen) < _MOST_TRIALS and _rounds(_rebuilt(plan, trial)) <= _rounds(plan)):
        return strategy, small_is_left, why
    return "shuffle", False, f"{sides}, too little to pay for the extra round of a {strategy} join"


def _rounds(plan: Plan) -> int:
    return max(earliest_phases(in_order(plan.roots)).values()) // 2 + 1


def _rebuilt(plan: Plan, chosen: dict[int, tuple[str, bool]]) -> Plan:
    def rule(_: Node, node: Node) -> Node:
        if isinstance(node, Group):
            return replace(node, local=frozenset())
        if not (isinstance(node, Do) and node.join and node.serial in chosen):
            return node
        group = node.parents[0]
        assert isinstance(group, Group)
        fed = list(zip(group.parents, group.ports, strict=True))
        left, right = (Union(name="union", parents=tuple(p for p, at in fed if at == port)) for port in (0, 1))
        return node.join.build(left, right, *chosen[node.serial])

    notes = tuple(note for note in plan.notes if "share one shuffle" not in note)
    return merge_shuffles(sink_flattens(replace(plan, roots=rewrite(plan.roots, rule), notes=notes)))
