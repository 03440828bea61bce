"""Reads the cases in this folder, and writes a plan as they show it.

Each pass has a file of cases. A case is a title, a program over the pipeline `p`, and the plan before and after the
pass. The program may set `options`.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import flumec
from flumec.graph.facts import Form, facts_of
from flumec.graph.nodes import Do, Group, Join, KeyKeepingDo, Read, Shuffling
from flumec.graph.walk import in_order
from flumec.options import Options
from flumec.planner.program import plan_program
from flumec.planner.rounds import Channel, Op, Port
from flumec.planner.stages import Context, LogicalPlan, PhysicalPlan, PlacedPlan, SizedPlan
from flumec.runtime.expressions.needs import Narrow
from flumec.storage.storage import Storage

FOLDER = Path(__file__).parent
_CASE = re.compile(r"^# (.+?)\n(.*?)^-- before\n(.*?)^-- after\n(.*?)(?=^# |\Z)", re.MULTILINE | re.DOTALL)


@dataclass
class Case:
    pass_name: str
    title: str
    program: str
    before: str
    after: str

    def build(self, folder):
        """Return the pipeline, and its options."""
        names = {"p": flumec.Pipeline(), "flumec": flumec, "folder": folder, "options": {}}
        source = folder / "case.py"
        source.write_text(self.program)
        exec(compile(self.program, str(source), "exec"), names)
        return names["p"], {"sample": False, **names["options"]}

    def plans(self, pipeline, options):
        """Return the text of the plan before and after the pass. With a loop, it has a paragraph for each part."""
        steps = []
        plan_program(LogicalPlan(Context(Options.of(options), Storage()), pipeline._roots()), steps)
        places = [place for place, (name, _) in enumerate(steps) if name == self.pass_name]
        if places == [0]:
            return _graph(LogicalPlan(None, pipeline._roots())), _text(steps[0][1])
        return tuple("--\n".join(_text(steps[place + offset][1]) for place in places) for offset in (-1, 0))


def cases():
    return [
        Case(path.stem, *parts) for path in sorted(FOLDER.glob("*.txt")) for parts in _CASE.findall(path.read_text())
    ]


def _text(plan):
    return _rounds(plan) if isinstance(plan, PhysicalPlan) else _graph(plan)


def _graph(plan):
    nodes = in_order(plan.roots)
    numbers = {node: f"%{number}" for number, node in enumerate(nodes, 1)}
    lines = []
    for node in nodes:
        inputs = [numbers[each] for each in node.inputs]
        if isinstance(node, Shuffling) and any(node.ports):
            inputs = [f"{port}: {each}" for port, each in zip(node.ports, inputs, strict=True)]
        kind = node.shape.value if isinstance(node, Do) else type(node).__name__
        name = "" if node.name == kind.lower() else f' "{node.name}"'
        remarks = "".join(f" [{remark}]" for remark in _remarks(plan, node, numbers))
        lines.append(f"{numbers[node]} = {kind}({', '.join(inputs)}){name}{remarks}\n")
    return "".join(lines)


def _remarks(plan, node, numbers):
    if facts_of(node).form is Form.BATCHES:
        yield "batches"
    if isinstance(node, Do) and node.weight != 1:
        yield f"stands for {node.weight}"
    if isinstance(node, KeyKeepingDo):
        yield "keeps the key"
    if isinstance(node, Do) and isinstance(node.function, Narrow):
        yield f"to {', '.join(node.function.need.fields) if node.function.need else 'nothing'}"
    if need := isinstance(node, Read) and getattr(node.format, "need", None):
        yield f"reads {', '.join(sorted(need.fields or ['all']))}"
    if predicate := isinstance(node, Read) and getattr(node.format, "predicate", None):
        yield f"skips by {', '.join(predicate.columns)}"
    if isinstance(node, Do | Group) and (engine := getattr(plan, "engines", {}).get(node)):
        yield "Arrow" if engine.is_arrow else f"Python: {engine.reason}"
    if isinstance(node, Join):
        held = {None: "", True: ", holds the left", False: ", holds the right"}[node.choice.small_is_left]
        yield f"{node.choice.how}, {node.choice.strategy}{held}"
    if isinstance(node, Group) and node.combiner:
        yield "combines"
    if isinstance(node, Group):
        yield from (f"takes {numbers[node.parents[index]]} in the reducer" for index in sorted(node.local))
    if isinstance(plan, SizedPlan) and not node.is_value:
        size = plan.sizes[node]
        yield size.origin if size.origin in ("listing", "footer") else f"x{size.ratio:g} by {size.origin}"
    if isinstance(plan, PlacedPlan) and any(plan.problem.nodes[file.vertex] is node for file in plan.layout.files):
        yield "cut"


def _rounds(plan):
    def name(target):
        if isinstance(target, Port):
            return f"shuffle {target.group.name}"
        if isinstance(target, Channel):
            return f"write {target.name}"
        return f"{target.node.name} (fused)" if target.fused else target.node.name

    lines = []
    for job in plan.rounds:
        lines.append(f"round {job.number}\n")
        producers = [(f"read {scan.source.name}", scan) for scan in job.scans]
        for each in [*job.map_ops, *job.reduce_side()]:
            producers.append((each.node.name if isinstance(each, Op) else f"reduce {each.group.name}", each))
        lines += [f"  {title} -> {', '.join(map(name, each.targets))}\n" for title, each in producers]
    return "".join(lines)
