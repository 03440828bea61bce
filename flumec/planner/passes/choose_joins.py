from __future__ import annotations

from dataclasses import replace
from math import ceil

from flumec.graph.nodes import Do, Group, Join, JoinChoice, Node
from flumec.graph.walk import consumers, in_order, rewrite
from flumec.planner.engines import PYTHON
from flumec.planner.passes.choose_engines import choose_engines
from flumec.planner.passes.estimate_sizes import estimate_sizes
from flumec.planner.passes.lower_nodes import lower_nodes
from flumec.planner.passes.merge_shuffles import merge_shuffles
from flumec.planner.phases import earliest_phases
from flumec.planner.sizes import measured
from flumec.planner.stages import Known, LogicalPlan, LoweredPlan
from flumec.runtime.operations.joins import BLOOM_BITS
from flumec.units import show_bytes

_TABLE_PER_BUDGET_BYTE = 1 / 200
"""A stored byte takes up to 50 in a table, which may have a quarter of a task's memory."""
_COLUMNS_PER_BUDGET_BYTE = 1 / 64
_TIMES_LARGER, _TIMES_LARGER_IN_ARROW = 20, 1.5
"""Half of it will do for a side that the last run held. Near one threshold a join would flip from run to run."""
_BLOOM_MATCHES = 0.05
_BLOOM_MOST_BYTES = 100 << 20
_LOCAL_ROUND_BYTES, _CLUSTER_ROUND_BYTES = 128 << 10, 128 << 20
"""Shuffling this much takes about as long as one more round."""
_MOST_TRIALS = 20


def choose_joins(plan: LogicalPlan) -> LogicalPlan:
    """Give each join the strategy that its sizes call for, or, where the user named one, the side to hold.

    A small side is broadcast when the other is much larger. A Bloom filter is used when few of the larger side's rows
    match. Both need the small side first, so they are taken where that adds no round, or saves more than one costs.
    """
    joins = [node for node in in_order(plan.roots) if isinstance(node, Join) and node.choice.is_open]
    if not joins:
        return plan
    chooser = _Chooser(plan, joins)
    notes = []
    for join in joins:
        choice, why = chooser.choose(join)
        chooser.choices[join.serial] = choice
        notes.append(f"{join.label} is a {choice.strategy} join: {why}.{chooser.costs(join)}")
    if all(choice.strategy == "shuffle" for choice in chooser.choices.values()):
        known = Known({node.serial: size for node, size in chooser.sizes.items()}, is_complete=True)
    else:
        known = chooser.known()
    return replace(_with_choices(plan, chooser.choices), notes=(*plan.notes, *notes), known=known)


def _with_choices(plan: LogicalPlan, choices: dict[int, JoinChoice]) -> LogicalPlan:
    def rule(_: Node, node: Node) -> Node:
        return replace(node, choice=choices.get(node.serial, node.choice)) if isinstance(node, Join) else node

    return replace(plan, roots=rewrite(plan.roots, rule))


class _Chooser:
    """Starts from the sizes that the plan would have if every join were a shuffle."""

    def __init__(self, plan: LogicalPlan, joins: list[Join]) -> None:
        self._plan = plan
        self.choices = {join.serial: join.choice for join in joins}
        """A join that has not had its turn is lowered to a shuffle, as it has no small side yet."""
        self._shuffling = self._lowered(self.choices)
        sized = choose_engines(estimate_sizes(self._shuffling))
        self.sizes, self._engines = sized.sizes, sized.engines
        self._users = consumers(in_order(self._shuffling.roots))
        self._pairings = {node.serial: node for node in self._users if isinstance(node, Do) and node.join}

    def choose(self, join: Join) -> tuple[JoinChoice, str]:
        """Return the choice, and the reason for it."""
        shuffle = replace(join.choice, strategy="shuffle")
        if join.serial not in self._pairings:
            return shuffle, "another join gives the same rows"
        pairing, sizes = self._pairings[join.serial], self.sizes
        group = pairing.parents[0]
        assert isinstance(group, Group)
        left, right = (sum(sizes[parent].bytes for parent in group.side(port)) for port in (0, 1))
        small, large = sorted((left, right))
        small_port = 0 if left < right else 1
        held = replace(join.choice, small_is_left=left < right)
        sides = f"the left is about {show_bytes(left)} and the right {show_bytes(right)}"
        if join.choice.strategy != "auto":
            return held, f"the program asks for one, and {sides}"
        if len(self._users[group]) > 1:
            return shuffle, "it shares its grouping"
        if any(sizes[parent].origin == "default" for parent in group.parents):
            return shuffle, "the size of a side is not known"
        if any(group.ports[index] != small_port for index in group.local):
            return shuffle, "its larger side is grouped on the same key already"
        if large < _LOCAL_ROUND_BYTES:
            return shuffle, f"both sides are small ({sides})"

        # Sides that were measured and yet never grouped mean that the last run did not shuffle them.
        was_held = sizes[group].origin != "history" and all(sizes[each].origin == "history" for each in group.parents)
        in_arrow = self._engines.get(group, PYTHON).is_arrow
        times_larger = _TIMES_LARGER_IN_ARROW if in_arrow else _TIMES_LARGER
        if large < (times_larger / 2 if was_held else times_larger) * small:
            return shuffle, f"{sides}, so neither is much the smaller"
        fits = small <= (_COLUMNS_PER_BUDGET_BYTE if in_arrow else _TABLE_PER_BUDGET_BYTE) * (
            self._plan.options.memory_mb << 20
        )
        few_match = sizes[pairing].origin != "default" and sizes[pairing].bytes < _BLOOM_MATCHES * large
        if fits and not join.choice.keeps[small_port]:
            choice, why = replace(held, strategy="broadcast"), f"{sides}, so the smaller fits in every task"
        elif few_match and not in_arrow and small <= _BLOOM_MOST_BYTES:
            choice, why = replace(held, strategy="bloom"), f"{sides}, and few of the larger's rows match"
        else:
            return shuffle, f"{sides}, and the smaller {'keeps its unmatched rows' if fits else 'is too large to hold'}"
        round_bytes = _LOCAL_ROUND_BYTES if self._plan.options.runner == "local" else _CLUSTER_ROUND_BYTES
        if large >= round_bytes or self._adds_no_round(join, choice):
            return choice, why
        return shuffle, f"{sides}, too little to pay for the extra round of a {choice.strategy} join"

    def costs(self, join: Join) -> str:
        """Say how many bytes each strategy would move, if the sizes of the sides are known."""
        if not (pairing := self._pairings.get(join.serial)):
            return ""
        group, sizes = pairing.parents[0], self.sizes
        assert isinstance(group, Group)
        if any(sizes[parent].origin == "default" for parent in group.parents):
            return ""
        small, large = sorted(sum(sizes[parent].bytes for parent in group.side(port)) for port in (0, 1))
        tasks = ceil(large / _CLUSTER_ROUND_BYTES) or 1
        moved = {"shuffle": small + large, "broadcast": small * (1 + tasks)}
        if sizes[pairing].origin != "default":
            bloom_filter = min(small, BLOOM_BITS // 8)  # it is stored compressed
            moved["bloom"] = small + min(large, sizes[pairing].bytes) + bloom_filter * (1 + tasks)
        chosen = self.choices[join.serial].strategy
        others = " and ".join(f"{name} {show_bytes(size)}" for name, size in moved.items() if name != chosen)
        own = f" It moves about {show_bytes(moved[chosen])}." if chosen in moved else ""
        return f"{own} Passed over: {others}."

    def known(self) -> Known:
        """A sample of a broadcast's table would match few rows, so its result keeps the size that the shuffle had."""
        sizes = measured(self.sizes)
        for serial, choice in self.choices.items():
            if choice.strategy == "broadcast" and serial in sizes:
                (group,) = self._pairings[serial].parents
                assert isinstance(group, Group)
                large = sum(self.sizes[parent].bytes for parent in group.side(1 if choice.small_is_left else 0))
                sizes[serial] = replace(sizes[serial], ratio=sizes[serial].bytes / (large or 1))
        return Known(sizes, has_sampled=all(choice.strategy != "bloom" for choice in self.choices.values()))

    def _adds_no_round(self, join: Join, choice: JoinChoice) -> bool:
        if sum(each.small_is_left is not None for each in self.choices.values()) >= _MOST_TRIALS:
            return False
        return _rounds(self._lowered({**self.choices, join.serial: choice})) <= _rounds(self._shuffling)

    def _lowered(self, choices: dict[int, JoinChoice]) -> LoweredPlan:
        return merge_shuffles(lower_nodes(_with_choices(self._plan, choices)))


def _rounds(plan: LoweredPlan) -> int:
    return max(earliest_phases(in_order(plan.roots)).values()) // 2 + 1
