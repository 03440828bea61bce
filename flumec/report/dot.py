"""Write a plan for Graphviz: a node for every item, in clusters for rounds and loops."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator

from flumec.report.cards import ARROW_COLORS, COLORS, edges, weight
from flumec.report.description import Description, PlanItem, round_items
from flumec.report.wording import Wording

_SHAPES = {"input": "cylinder", "output": "cylinder", "cut": "cylinder", "cache": "cylinder", "value": "note"}


def render(plan: Description) -> str:
    words = Wording(plan)
    caption = [words.title(), *words.summary(), *words.notes()]
    header, *rows = words.comparison() or [[]]
    for name, *cells in rows:
        figures = (f"{title} {cell}".strip() for title, cell in zip(header[1:], cells, strict=True) if cell)
        caption.append(f"{name}: {', '.join(figures)}")
    lines = [
        "digraph plan {",
        f"  graph [fontname=Helvetica, fontsize=12, labelloc=t, labeljust=l, label={_quoted(caption, 120, 'l')}];",
        '  node [fontname=Helvetica, fontsize=11, shape=box, style="filled,rounded"];',
        "  edge [fontname=Helvetica, fontsize=10, arrowsize=0.6];",
        *(f"  {_node(words, item)}" for item in plan["graph"]),
    ]
    for job in plan["rounds"]:
        title = _quoted([words.round_title(job), words.figures(job["estimate"], [job])], 120, "l")
        lines += [f"  subgraph cluster_{job['round']} {{", f'    label={title}; style=rounded; color="#aab3c0";']
        loops: dict[int | None, list[str]] = {}
        for item in round_items(job):
            loops.setdefault(item.get("loop"), []).append(_node(words, item))
        for loop, nodes in loops.items():
            if loop is None:
                lines += (f"    {node}" for node in nodes)
            else:
                lines.append(f'    subgraph cluster_{job["round"]}_{loop} {{ label="loop {loop}"; style=dashed;')
                lines += [*(f"      {node}" for node in nodes), "    }"]
        lines.append("  }")
    return "\n".join([*lines, *_edges(words), "}"])


def _quoted(lines: Iterable[str], width: int = 44, end: str = "n") -> str:
    """Graphviz reads backslashes and HTML entities in a label, and refuses a very long one."""
    wrapped = [part for line in lines for part in textwrap.wrap(line, width, max_lines=8, placeholder=" ...")]
    escaped = (part.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for part in wrapped)
    return " + ".join(f'"{part}\\{end}"' for part in escaped).encode("ascii", "xmlcharrefreplace").decode() or '""'


def _node(words: Wording, item: PlanItem) -> str:
    size = f"{words.size(item['bytes'])} {words.origin(item)}"
    label = _quoted([words.label(item), size, *words.remarks(item), words.reason(item)])
    line, fill = COLORS[words.items[item.get("source", item["id"])]["type"]]
    shape = f", shape={_SHAPES[item['type']]}, style=filled" if item["type"] in _SHAPES else ""
    return f'{item["id"]} [label={label}, color="{line}", fillcolor="{fill}"{shape}];'


def _edges(words: Wording) -> Iterator[str]:
    largest = max((item["bytes"] or 0 for item in words.items.values()), default=0)
    for edge in edges(words):
        look = f'color="{ARROW_COLORS[edge.style]}", penwidth={weight(edge.bytes, largest) * 0.7:.1f}'
        if edge.style == "side":
            look += ", style=dashed"
        side = "" if edge.port is None else f"side {edge.port + 1}"
        if label := ", ".join(filter(None, [side, edge.label])):
            look += f', label=" {label}"'
        yield f"  {edge.source['id']} -> {edge.target['id']} [{look}];"
