from __future__ import annotations

from collections import Counter
from dataclasses import replace

from flumec.graph.nodes import Cache, Collect, Do, Group, Node, Sink
from flumec.graph.walk import in_order
from flumec.planner.learned import Keys, keys_of
from flumec.planner.phases import earliest_phases
from flumec.planner.plan import Plan
from flumec.planner.policy import planning
from flumec.planner.sizes import Size, Sizes, hint_of, propagate, source_bytes, source_sizes

_SIMILAR = 4
"""History is used for inputs up to this many times larger or smaller."""


@planning
def estimate_sizes(plan: Plan) -> Plan:
    """Give every collection a size: from history, else from its hint, else from a sample, else by default."""
    nodes = in_order(plan.roots)
    sources = source_sizes(nodes, plan.storage)
    keys = keys_of(nodes) if plan.recall or plan.pins is not None else {}
    exact, near = _recalled(plan, nodes, sources, keys)
    names = _pin_names(nodes, sources, keys) if plan.pins is not None else {}
    pinned = {node: plan.pins[name] for node, name in names.items() if plan.pins and name in plan.pins}
    exact.update(pinned)
    unknown = [n for n in nodes if isinstance(n, Do | Group) and n not in exact and hint_of(n) is None]
    sampled: Sizes = {}
    if unknown and plan.options.sample and _sizes_matter(plan, nodes):
        from flumec.planner.sampling import sample_sizes

        sampled = {n: size for n, size in sample_sizes(nodes, sources, plan.storage).items() if hint_of(n) is None}
    # After an edit before it, a user's function probably shrinks its input as it did, but a grouping may not.
    trusted: Sizes = {
        node: size for node, size in near.items() if isinstance(node, Do) and node.function and size.origin == "history"
    }
    known: Sizes = {**near, **sampled, **trusted, **exact}
    for node in nodes:
        if isinstance(node, Sink) and node in known and node in sampled and node not in pinned:
            known[node] = replace(known[node], read_back=sampled[node].read_back)
    sizes = propagate(nodes, sources, known)
    if plan.pins is not None:
        plan.pins.update({name: sizes[node] for node, name in names.items()})
    return replace(plan, sizes=sizes)


def _pin_names(nodes: list[Node], sources: Sizes, keys: dict[Node, Keys]) -> dict[Node, str]:
    behind, seen, names = source_bytes(nodes, sources), Counter[str](), {}
    for node in (node for node in nodes if node not in sources):
        seen[name := f"{keys[node].exact}-{behind[node]:.0f}"] += 1
        names[node] = f"{name}-{seen[name]}"
    return names


def _sizes_matter(plan: Plan, nodes: list[Node]) -> bool:
    """With one round there is no cut to place, so only a join's strategy or a policy depends on them."""
    if plan.policy and (plan.policy.passes or plan.policy.runtime):
        return True
    has_choice = any(isinstance(node, Do) and node.join and node.join.is_open for node in nodes)
    return plan.options.optimize and (has_choice or max(earliest_phases(nodes).values(), default=0) > 1)


def _recalled(plan: Plan, nodes: list[Node], sources: Sizes, keys: dict[Node, Keys]) -> tuple[Sizes, Sizes]:
    carried = {node: plan.carried[node.serial] for node in nodes if node.serial in plan.carried}
    exact: Sizes = {node: size for node, size in carried.items() if size.origin == "history"}
    near: Sizes = carried
    if plan.recall:
        behind = source_bytes(nodes, sources)
        learned = plan.recall(key for pair in keys.values() for key in pair)
        for node in (node for node in nodes if isinstance(node, Do | Group | Sink | Collect | Cache)):
            for found, key in zip((exact, near), keys[node], strict=True):
                entry = learned.get(key)
                if entry and behind[node] / _SIMILAR <= entry.source_bytes <= behind[node] * _SIMILAR:
                    found[node] = Size(0, entry.ratio, "history", entry.read_back)
    return exact, near
