"""Choose what a picture shows: a card for each loop and each channel, and the arrows between cards."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import field
from typing import Literal, NamedTuple

from flumec.report.description import PlanItem, round_items
from flumec.report.typeset import clip, width_of, wrap
from flumec.report.wording import Wording, counted
from flumec.runtime.errors import one_line
from flumec.runtime.records import dataclass

CARD_WIDTH = 204
LINE_HEIGHT = 13
INDENT = 9
_MOST_ROWS = 10
_MOST_LOOPS = 24
_DEEPEST = 4

Phase = Literal["map", "reduce", "writes", ""]
Style = Literal["records", "shuffle", "stored", "side"]

COLORS = {  # line, fill
    "input": ("#2563a8", "#e1edfb"),
    "step": ("#596579", "#e9edf2"),
    "union": ("#596579", "#e9edf2"),
    "grouping": ("#b3620a", "#fdeccd"),
    "cut": ("#c0344d", "#fde3e7"),
    "cache": ("#c0344d", "#fde3e7"),
    "value": ("#7551b8", "#ede6fa"),
    "output": ("#22794a", "#dcf3e4"),
}
ARROW_COLORS = {"records": "#8995a7", "shuffle": "#e59a33", "stored": "#dc6c80", "side": "#8f6fcc"}


@dataclass(eq=False)
class Row:
    title: str
    detail: str = ""
    size: str = ""
    origin: str = ""
    remarks: list[str] = field(default_factory=list)
    tip: str = ""
    depth: int = 0
    parent: Row | None = None
    repeat: bool = False
    top: float = 0
    """It is measured from the top of the row's card."""

    @property
    def height(self) -> float:
        return 24 + LINE_HEIGHT * (bool(self.detail or self.origin) + len(self.remarks))


@dataclass(eq=False)
class Card:
    type: str
    caption: str
    tag: str
    phase: Phase
    rows: list[Row] = field(default_factory=list)
    height: float = 0
    x: float = 0
    y: float = 0


@dataclass(frozen=True)
class End:
    card: Card
    row: Row

    @property
    def offset(self) -> float:
        return self.row.top + 12


@dataclass(eq=False)
class Arrow:
    source: End
    target: End
    style: Style
    bytes: float
    label: str = ""
    tip: str = ""
    weight: float = 1


@dataclass(frozen=True)
class Band:
    """A band is a round, or the whole graph."""

    title: str
    figures: str
    cards: list[Card]


def weight(size: float | None, largest: float) -> float:
    """Return a line's width. The square root keeps small flows visible beside large ones."""
    return 1.2 + 6.8 * math.sqrt(size / largest) if size and largest else 1.2


class PlanEdge(NamedTuple):
    source: PlanItem
    target: PlanItem
    style: Style
    bytes: float
    label: str = ""
    port: int | None = None


def edges(words: Wording) -> Iterator[PlanEdge]:
    """Yield every edge of a plan. A combined shuffle has no more bytes than are left after combining."""
    for item in words.items.values():
        size = item["bytes"] or 0
        for link in item["to"]:
            target = words.items[link["id"]]
            if link["shuffled"]:
                yield PlanEdge(item, target, "shuffle", min(size, target.get("shuffled", size)), port=link["port"])
            else:
                label = "no shuffle" if target["type"] == "grouping" else ""
                style: Style = "side" if item["type"] == "value" else "records"
                yield PlanEdge(item, target, style, size, label, link["port"])
        if "source" in item:
            yield PlanEdge(words.items[item["source"]], item, "stored", size)
        for source in (words.items[each] for side in item.get("sides", ()) for each in side["sources"]):
            yield PlanEdge(source, item, "side", source["bytes"] or 0)


def arrange(words: Wording) -> tuple[list[Band], list[Arrow]]:
    plan, ends = words.plan, dict[str, End]()
    bands = []

    def cards(items: list[PlanItem], phase: Phase, joined: set[str]) -> list[Card]:
        heads = [item for item in items if item["id"] not in joined]
        crowd = [item for item in heads if item["type"] == "step"]
        # One card for a crowd of loops, unless a grouping among them would both feed it and be fed by it.
        nested = any(words.items[link["id"]]["type"] == "grouping" for item in items for link in item["to"])
        if not phase or len(crowd) <= _MOST_LOOPS or (phase == "reduce" and nested):
            return [_card(words, [item], phase, joined, ends) for item in heads]
        groups = [*([item] for item in heads if item["type"] != "step"), crowd]
        return [_card(words, group, phase, joined, ends) for group in groups]

    if graph := plan["graph"]:
        parents = Counter(link["id"] for item in graph for link in item["to"])
        # A card ends at a cut, and a step with a side input starts one, so that no arrow points backwards.
        free = {link["id"] for item in graph if "reason" not in item for link in item["to"]}
        steps = (item for item in graph if item["type"] == "step" and not item.get("sides") and "reason" not in item)
        joined = {item["id"] for item in steps if parents[item["id"]] == 1} & free
        bands.append(Band("", "", cards(graph, "", joined)))
    for job in plan["rounds"]:
        loops = ((item["loop"], words.items[link["id"]]) for item in round_items(job) for link in item["to"])
        joined = {target["id"] for loop, target in loops if target.get("fused") and target["loop"] == loop}
        drawn = cards(job["inputs"] + job["map"], "map", joined)
        drawn += cards(job["groupings"] + job["reduce"], "reduce", joined) + cards(job["channels"], "writes", joined)
        bands.append(Band(words.round_title(job), words.figures(job["estimate"], [job]), drawn))
    return bands, _arrows(words, ends)


def _card(words: Wording, heads: list[PlanItem], phase: Phase, joined: set[str], ends: dict[str, End]) -> Card:
    head = heads[0]
    stored = words.items[head["source"]] if "source" in head else None
    tag = f"loop {head['loop']}" if "loop" in head else ""
    card = Card(
        type="cut" if "reason" in head and "kind" not in head else (stored or head)["type"],
        caption=f"read {stored['type']}" if stored else head["type"],
        tag=counted(len(heads), "loop") if len(heads) > 1 else tag,
        phase=phase,
    )
    members: list[tuple[PlanItem, PlanItem | None, int]] = []
    stack: list[tuple[PlanItem, PlanItem | None, int]] = [(each, None, 0) for each in reversed(heads)]
    while stack:
        members.append(stack.pop())
        item, _, depth = members[-1]
        children = [words.items[link["id"]] for link in item["to"] if link["id"] in joined]
        stack += ((child, item, min(_DEEPEST, depth + (len(children) > 1))) for child in reversed(children))

    hidden = range(_MOST_ROWS - 3, len(members) - 2) if len(members) > _MOST_ROWS else range(0)
    for index, (item, parent, depth) in enumerate(members):
        if index not in hidden or index == hidden[0]:
            row = Row(f"… {counted(len(hidden), 'more step')}") if index in hidden else _row(words, item, depth)
            row.depth, row.parent = depth, ends[parent["id"]].row if parent else None
            row.top = card.height or 15
            card.height = row.top + row.height
            card.rows.append(row)
        ends[item["id"]] = End(card, card.rows[-1])
    return card


def _row(words: Wording, item: PlanItem, depth: int) -> Row:
    room = CARD_WIDTH - 30 - INDENT * depth
    size, origin = words.size(item["bytes"]), words.origin(item)
    title, detail = item["name"], os.path.basename(item["location"])
    if "path" in item:
        folder, title = os.path.split(item["path"])
        detail = folder and f"{folder}/"
    elif "kind" in item or "source" in item:
        label = words.items[item.get("source", item["id"])]["label"]
        detail = label.removesuffix(f" ({detail})")
    said = [*words.remarks(item), words.reason(item)]
    return Row(
        title=clip(one_line(title), 12, room - width_of(size, 11) - 8),
        detail=clip(one_line(detail), 10, room - width_of(origin, 10) - 6),
        size=size,
        origin=origin,
        remarks=[line for remark in said for line in wrap(remark, 10, room, 7)],
        tip="\n".join(filter(None, [words.label(item), f"{size} {origin}".strip(), *said])),
        repeat=item.get("repeat", False),
    )


def _arrows(words: Wording, ends: dict[str, End]) -> list[Arrow]:
    arrows: dict[tuple[End, End, Style], Arrow] = {}
    for edge in edges(words):
        start, end = ends[edge.source["id"]], ends[edge.target["id"]]
        if start.card is not end.card:
            arrow = arrows.setdefault((start, end, edge.style), Arrow(start, end, edge.style, 0, edge.label))
            arrow.bytes += edge.bytes
    largest = max((arrow.bytes for arrow in arrows.values()), default=0)
    for arrow in arrows.values():
        arrow.weight = weight(arrow.bytes, largest)
        arrow.tip = f"{arrow.source.row.title} → {arrow.target.row.title} {words.size(arrow.bytes or None)}".strip()
    return list(arrows.values())
