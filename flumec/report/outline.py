"""Arrange a plan as sections of lines, for the terminal and for the tables of the page."""

from __future__ import annotations

from collections.abc import Iterator

from flumec.report.description import Link, PlanItem, RoundData
from flumec.report.wording import Wording, tree_marks
from flumec.runtime.records import dataclass


@dataclass(frozen=True)
class OutlineLine:
    margin: str
    tree: str
    text: str
    size: str = ""
    origin: str = ""
    remarks: str = ""
    reason: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    figures: str
    parts: dict[str, list[OutlineLine]]


def outline(words: Wording) -> list[Section]:
    if words.plan["graph"]:
        return [Section("Nodes", "", {"": list(_graph(words))})]
    return [_round(words, job) for job in words.plan["rounds"]]


def _line(words: Wording, item: PlanItem, margin: str, tree: str = "", *remarks: str) -> OutlineLine:
    text = f"group {words.label(item)}" if item["type"] == "grouping" and "loop" in item else words.label(item)
    said = "; ".join([*remarks, *words.remarks(item)])
    return OutlineLine(margin, tree, text, words.size(item["bytes"]), words.origin(item), said, words.reason(item))


def _graph(words: Wording) -> Iterator[OutlineLine]:
    parents: dict[str, list[str]] = {}
    for item in words.plan["graph"]:
        sources = [f"from {', '.join(parents[item['id']])}"] if item["id"] in parents else []
        yield _line(words, item, item["id"], f"{item['type']:<9}", *sources)
        for link in item["to"]:
            parents.setdefault(link["id"], []).append(item["id"])


def _round(words: Wording, job: RoundData) -> Section:
    def loops(items: list[PlanItem]) -> list[OutlineLine]:
        heads = sorted((item for item in items if not item.get("fused")), key=lambda item: item["loop"])
        return [line for head in heads for line in _loop(words, head)]

    parts = {
        "map": loops([*job["inputs"], *job["map"]]),
        "reduce": loops([*job["groupings"], *job["reduce"]]),
        "writes": [_line(words, channel, channel["type"]) for channel in job["channels"]],
    }
    return Section(words.round_title(job), words.figures(job["estimate"], [job]), {k: v for k, v in parts.items() if v})


def _loop(words: Wording, head: PlanItem) -> Iterator[OutlineLine]:
    """Only a fork indents, so that a long chain stays in one column."""

    def branches(item: PlanItem, indent: str) -> list[tuple[PlanItem, Link, str, str]]:
        links = item["to"]
        if len(links) == 1 and item is not head:
            return [(item, links[0], indent, indent)]
        marked = list(zip(links, tree_marks(len(links)), strict=True))
        return [(item, link, indent + branch, indent + below) for link, (branch, below) in reversed(marked)]

    yield _line(words, head, f"loop {head['loop']}")
    stack = branches(head, "")
    while stack:
        source, link, tree, indent = stack.pop()
        target = words.items[link["id"]]
        if target.get("fused"):
            margin = "" if target["loop"] == source["loop"] else f"loop {target['loop']}"
            yield _line(words, target, margin, tree)
            stack += branches(target, indent)
        else:
            yield OutlineLine("", tree, f"→ {_destination(target, link)}")


def _destination(target: PlanItem, link: Link) -> str:
    if "kind" in target:
        return target["name"]
    if target["type"] != "grouping":
        return f"loop {target['loop']}"
    side = "" if link["port"] is None else f", side {link['port'] + 1}"
    if link["shuffled"]:
        return f"shuffle to loop {target['loop']}{side}"
    return f"loop {target['loop']}{side}, inside the reducer"
