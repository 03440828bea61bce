"""Renders one round as the source of an MRJob."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import replace

from flumec.codegen.arrow import notes_on_group
from flumec.codegen.heads import heads_of
from flumec.codegen.loops import PhaseWriter, RecordLoop
from flumec.codegen.names import Names
from flumec.codegen.source import module_source
from flumec.graph.nodes import Create, Group, Node, Read, Sink
from flumec.planner.engines import PYTHON, Engine
from flumec.planner.rounds import Channel, Op, Reduce, Round, Scan
from flumec.planner.stages import PhysicalPlan
from flumec.runtime.formats.blocks import Blocks
from flumec.runtime.records import dataclass
from flumec.runtime.spec import GroupSpec, InputSpec, RoundSpec
from flumec.storage.paths import shorten


@dataclass(frozen=True)
class Rendered:
    name: str
    spec: RoundSpec
    input_names: dict[Scan, str]
    group_names: dict[Group, str]
    meters: dict[str, Op | Reduce]


def describe_source(source: Node | Channel) -> str:
    if isinstance(source, Channel):
        return f"{source.name}: {source.node.label}"
    if isinstance(source, Read) and not isinstance(source.format, Blocks):
        more = f" and {len(source.paths) - 2} more" if len(source.paths) > 2 else ""
        return f"{source.name} {', '.join(map(shorten, source.paths[:2]))}{more}"
    return source.label


def describe_channel(channel: Channel) -> str:
    return shorten(channel.node.path) if isinstance(channel.node, Sink) else channel.node.label


def _input_spec(scan: Scan, loop: str) -> InputSpec:
    source = scan.source
    if isinstance(source, Channel):
        return InputSpec(describe_source(source), source.read_format, loop, tuple(c.name for c in source.read_with()))
    assert isinstance(source, Read | Create)
    return InputSpec(describe_source(source), source.format if isinstance(source, Read) else Blocks(), loop)


def _group_spec(group: Group, name: str, engine: Engine) -> GroupSpec:
    return GroupSpec(
        name=name,
        label=group.label,
        ports=group.width,
        loop=f"reduce_{name}",
        cogroup=group.cogroup,
        combiner=group.combiner,
        sort_by=group.sort_by,
        reverse=group.reverse,
        ranges=group.ranges,
        arrow=engine.group,
    )


def render(job: Round, plan: PhysicalPlan, value_name: Callable[[Node], str]) -> Rendered:
    names, spec = Names(), RoundSpec()
    input_names = {scan: names.of(scan, re.sub(r"_\d+$", "", scan.source.name)) for scan in job.scans}
    group_names = {reduce.group: names.of(reduce.group, reduce.group.name) for reduce in job.reduces}
    mapper = PhaseWriter([*job.scans, *job.map_ops], plan, names, value_name, maps=True)
    reducer = PhaseWriter(job.reduce_side(), plan, names, value_name, maps=False)
    for scan, name in input_names.items():
        heads = tuple(names.of(op, op.node.name) for op in heads_of(scan))
        spec.inputs[name] = replace(_input_spec(scan, f"map_{name}"), heads=heads)
        mapper.add_loop(f"map_{name}", f"Map: {spec.inputs[name].label}", scan.targets)
    mapper.add_stages()
    mapper.add_arrow({scan: f"map_{name}" for scan, name in input_names.items()})
    tags: dict[str, str] = {}
    for reduce in job.reduces:
        name = group_names[reduce.group]
        engine = plan.engines.get(reduce.group, PYTHON)
        group = _group_spec(reduce.group, name, engine)
        spec.shuffles.setdefault(tags.setdefault(reduce.shuffle, name), []).append(group)
        reducer.add_loop(f"reduce_{name}", f"Reduce: each key of {reduce.group.label}", reduce.targets, reduce)
        reducer.loops[-1].notes = notes_on_group(reduce.group, engine)
    reducer.add_stages()
    reducer.add_arrow({reduce: f"reduce_{group_names[reduce.group]}" for reduce in job.reduces})
    spec.mapper, spec.reducer = mapper.spec, reducer.spec

    loops = mapper.loops + reducer.loops
    name = f"round_{job.number}"
    fill = functools.partial(module_source, job.number, _summary(job, group_names), loops, shuffles=bool(job.reduces))
    spec.source, spec.metered_source = fill(metered=False), fill(metered=True)
    spec.lines = _blame_lines(spec.source, loops)
    return Rendered(name, spec, input_names, group_names, {**mapper.meters, **reducer.meters})


def _summary(job: Round, group_names: dict[Group, str]) -> list[str]:
    reads = dict.fromkeys(f"reads     {describe_source(scan.source)}" for scan in job.scans)
    shuffles = (
        f"groups    {name}: {group.label}{', combined in the mappers' * bool(group.combiner)}"
        f"{', fed inside the reducer' * bool(group.local)}"
        for group, name in group_names.items()
    )
    return [*reads, *shuffles, *(f"writes    {c.name}: {describe_channel(c)}" for c in job.channels())]


def _blame_lines(source: str, loops: list[RecordLoop]) -> dict[int, tuple[str, str]]:
    heads = [number for number, line in enumerate(source.split("\n"), 1) if line == "        for record in records:"]
    return {
        head + offset: line.blame
        for head, loop in zip(heads, loops, strict=True)
        for offset, line in enumerate(loop.body, 1)
        if line.blame
    }
