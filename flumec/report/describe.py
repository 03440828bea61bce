"""Turns a plan, after any pass, into its description."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from flumec.codegen.rounds import describe_channel, describe_source
from flumec.graph.nodes import (
    Cache,
    Collect,
    Combine,
    Constant,
    Create,
    Do,
    Group,
    Join,
    Node,
    Operate,
    Read,
    Shuffling,
    Sink,
    Store,
    Union,
)
from flumec.graph.walk import in_order
from flumec.planner.engines import PYTHON
from flumec.planner.flowgraph import collects_behind
from flumec.planner.loops.divide import slot_path
from flumec.planner.properties import values_of
from flumec.planner.rounds import FIGURES, Channel, Op, Port, Reduce, Round, Scan, Target
from flumec.planner.stages import GraphPlan, PhysicalPlan, PlacedPlan, SizedPlan, rounds_in
from flumec.report.description import FORMAT_VERSION, Description, ItemType, Link, PlanItem, RoundData
from flumec.runtime.dofn import has_finish
from flumec.runtime.formats.blocks import Blocks
from flumec.storage.paths import shorten

_TYPES: tuple[tuple[tuple[type[Node], ...], ItemType], ...] = (
    ((Read, Create), "input"),
    ((Shuffling,), "grouping"),
    ((Union,), "union"),
    ((Cache, Store), "cache"),
    ((Sink,), "output"),
    ((Collect, Operate, Constant), "value"),
)


def describe(plan: GraphPlan, after: str | None = None, abstract: bool = False, prefix: str = "n") -> Description:
    """All but `strategies`, which take a search each."""
    layout, options = plan.layout if isinstance(plan, PlacedPlan) else None, plan.options
    describer = _Describer(plan, prefix)
    rounds = [describer.round(job) for job in rounds_in(plan)]
    if options.driver_limit and isinstance(plan, PhysicalPlan):
        _add_places(rounds, plan)
    has_rounds = bool(rounds) or (after is None and layout is not None)
    estimate: dict[str, Any] = {f: sum(job["estimate"][f] for job in rounds) if has_rounds else None for f in FIGURES}
    if layout and (abstract or not has_rounds):
        estimate.update(intermediate_written=layout.written, read=layout.read)
    return {
        "format_version": FORMAT_VERSION,
        "program": None,
        "abstract": abstract,
        "after": after,
        "strategy": (options.cut if options.optimize else "separate") if layout else None,
        "replication": options.replication,
        "exact": layout.exact if layout else None,
        "estimate": estimate,
        "notes": list(plan.notes),
        "rounds": rounds,
        "loops": [],
        "graph": [] if has_rounds else describer.graph(),
        "strategies": [],
    }


def _add_places(rounds: list[RoundData], plan: PhysicalPlan) -> None:
    from flumec.runners.placing import expected_places

    places = expected_places(plan)
    for job in rounds:
        place = places[job["round"]]
        job["place"] = {"on": place.on, "size": place.size, "reason": place.reason}


def _type(node: Node) -> ItemType:
    return next((name for classes, name in _TYPES if isinstance(node, classes)), "step")


def _pruning(read: Read) -> Any:
    fields, skips_by = read.format.pruning
    columns = {} if fields is None else {"columns": sorted(fields)}
    return {**columns, "skips": sorted(skips_by)} if skips_by else columns


def _port(group: Node, index: int) -> int | None:
    return index if isinstance(group, Join) or (isinstance(group, Group) and group.width > 1) else None


class _Describer:
    def __init__(self, plan: GraphPlan, prefix: str) -> None:
        self._plan, self._prefix = plan, prefix
        self._sizes = plan.sizes if isinstance(plan, SizedPlan) else {}
        self._properties = plan.properties if isinstance(plan, PhysicalPlan) else {}
        self._engines = plan.engines if isinstance(plan, SizedPlan) else {}
        self._nodes = in_order(plan.roots)
        self._behind = collects_behind(self._nodes)
        self._ids: dict[Hashable, str] = {}
        self._copies = Counter(op.node for job in rounds_in(plan) for op in (*job.map_ops, *job.reduce_ops))
        self._channels_of: dict[Node, list[Channel]] = {}
        self._readers: dict[Node | Channel, set[int]] = {}
        for job in rounds_in(plan):
            for channel in job.channels():
                self._channels_of.setdefault(channel.node, []).append(channel)
            sides = (channel for op in (*job.map_ops, *job.reduce_ops) for channel in self._side_channels(op.node))
            for source in (*(scan.source for scan in job.scans), *sides):
                self._readers.setdefault(source, set()).add(job.number)

    def graph(self) -> list[PlanItem]:
        items = {node: self._item(node, node, _type(node)) for node in self._nodes}
        for node, item in items.items():
            if item["type"] == "value":
                item["bytes"] = item["origin"] = None
            ports = node.ports if isinstance(node, Shuffling) else [0] * len(node.parents)
            for index, (parent, port) in enumerate(zip(node.parents, ports, strict=True)):
                shuffled = isinstance(node, Shuffling) and not (isinstance(node, Group) and index in node.local)
                items[parent]["to"].append({"id": item["id"], "port": _port(node, port), "shuffled": shuffled})
            if isinstance(node, Do):
                item["sides"] = [{"label": side.label, "sources": [self._id(side)]} for side in node.sides]
        if isinstance(self._plan, PlacedPlan):
            layout, problem = self._plan.layout, self._plan.problem
            for flow in layout.flows:
                for node in problem.shuffles.get(flow.vertex, [problem.nodes[flow.vertex]]):
                    rounds = items[node].setdefault("rounds", [])
                    if flow.reads is None and flow.phase // 2 + 1 not in rounds:
                        rounds.append(flow.phase // 2 + 1)
            for file in layout.files:
                items[problem.nodes[file.vertex]]["reason"] = file.reason
        return list(items.values())

    def round(self, job: Round) -> RoundData:
        items: dict[Scan | Reduce | Op, PlanItem] = {scan: self._scan(scan) for scan in job.scans}
        items.update((op, self._op(op)) for op in job.map_ops)
        mappers = set(items)
        shuffles: dict[str, int] = {}
        for each in job.reduce_side():
            if isinstance(each, Op):
                items[each] = self._op(each)
            else:
                item = items[each] = self._item(each.group, each.group, "grouping", each.size)
                item.update(
                    {"shuffled": each.shuffled, "shuffle": shuffles.setdefault(each.shuffle, len(shuffles) + 1)}
                )
        for producer, item in items.items():
            item["to"] = [self._link(target, producer in mappers) for target in producer.targets]
        _number_loops(items)
        spare = {each for channel in job.channels() for each in channel.fallback}

        def described(producers: Sequence[Scan | Reduce | Op]) -> list[PlanItem]:
            return [items[producer] for producer in producers]

        return {
            "round": job.number,
            "loops": [],
            "properties": values_of(self._properties, job.number),
            "inputs": described(job.scans),
            "map": described(job.map_ops),
            "groupings": described(job.reduces),
            "reduce": described(job.reduce_ops),
            "channels": [self._channel(channel) for channel in job.channels() if channel not in spare],
            "estimate": job.estimate(),
        }

    def _id(self, thing: Hashable) -> str:
        return self._ids.setdefault(thing, f"{self._prefix}{len(self._ids) + 1}")

    def _item(self, thing: Hashable, node: Node, type: ItemType, size: float | None = None) -> PlanItem:
        known = self._sizes.get(node)
        # Where records only pass through, a default ratio says nothing.
        passive = _type(node) in ("union", "cache", "output", "value")
        item: PlanItem = {
            "id": self._id(thing),
            "type": type,
            "name": node.name,
            "location": shorten(node.location),
            "label": describe_source(node),
            "bytes": known.bytes if size is None and known else size,
            "origin": known.origin if known and not (passive and known.origin == "default") else None,
            "to": [],
        }
        if isinstance(node, Read) and not isinstance(node.format, Blocks):
            item["path"] = item["label"].removeprefix(f"{node.name} ")
        elif isinstance(node, Store | Read):
            item["slot"] = slot_path(node.serial) if isinstance(node, Store) else "".join(node.paths[:1])
        elif isinstance(node, Sink):
            item["path"] = item["label"] = shorten(node.path)
        elif isinstance(node, Shuffling) and type == "grouping":
            item["combines"] = isinstance(node, Group | Combine) and node.combiner is not None
        elif isinstance(node, Do) and type == "step":
            item["deterministic"] = node.deterministic
        if isinstance(node, Read):
            item.update(_pruning(node))
        elif type in ("step", "grouping") and isinstance(self._plan, PlacedPlan):
            engine = self._engines.get(node, PYTHON)
            item["engine"] = "arrow" if engine.is_arrow else "python"
            if engine.reason:
                item["why_python"] = engine.reason
        return item

    def _scan(self, scan: Scan) -> PlanItem:
        if not isinstance(scan.source, Channel):
            return self._item(scan, scan.source, "input", scan.size)
        item = self._item(scan, scan.source.node, "input", scan.size)
        item.update({"name": scan.source.name, "label": describe_source(scan.source), "source": self._id(scan.source)})
        return item

    def _op(self, op: Op) -> PlanItem:
        item = self._item(op, op.node, "step", op.size)
        item.update({"fused": op.fused, "repeat": op.repeat, "copies": self._copies[op.node]})
        item["sides"] = [
            {"label": side.label, "sources": list(map(self._id, self._channels_behind([side])))}
            for side in (op.node.sides if isinstance(op.node, Do) else ())
        ]
        return item

    def _channel(self, channel: Channel) -> PlanItem:
        item = self._item(channel, channel.node, "cut" if channel.is_cut else _type(channel.node), channel.size)
        item.update({"name": channel.name, "label": describe_channel(channel), "kind": channel.kind})
        item.update({"reason": channel.reason, "read_by": sorted(self._readers.get(channel, ()))})
        if channel.fallback:
            item["fallback"] = [each.name for each in channel.fallback]
        return item

    def _link(self, target: Target, maps: bool) -> Link:
        if isinstance(target, Port):
            return {"id": self._id(target.group), "port": _port(target.group, target.index), "shuffled": maps}
        return {"id": self._id(target), "port": None, "shuffled": False}

    def _side_channels(self, node: Node) -> list[Channel]:
        return self._channels_behind(node.sides) if isinstance(node, Do) else []

    def _channels_behind(self, values: Iterable[Node]) -> list[Channel]:
        collects = (collect for value in values for collect in self._behind.get(value, ()))
        return [channel for collect in collects for channel in self._channels_of.get(collect, ())]


def _number_loops(items: dict[Scan | Reduce | Op, PlanItem]) -> None:
    """As the compiler has it: a fused step runs in its producer's loop, or in the one that follows a `finish`."""
    inherited: dict[Scan | Reduce | Op, int] = {}
    count = 0
    for producer, item in items.items():
        if producer not in inherited:
            count += 1
        loop = item["loop"] = inherited.get(producer, count)
        fused = [target for target in producer.targets if isinstance(target, Op) and target.fused]
        if fused and isinstance(producer, Op) and isinstance(producer.node, Do) and has_finish(producer.node.function):
            loop = count = count + 1
        inherited.update(dict.fromkeys(fused, loop))
