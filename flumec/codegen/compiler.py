"""Writes a plan to a folder: a module for each round, the functions they call, and the manifest."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flumec import __version__
from flumec.codegen.code_key import code_key
from flumec.codegen.keyed import describe_keys
from flumec.codegen.manifest import FORMAT_VERSION, Job, JobChannel, JobInput, Manifest, Output, Value
from flumec.codegen.names import Names
from flumec.codegen.rounds import Rendered, describe_channel, describe_source, render
from flumec.codegen.shipping import Shipment
from flumec.graph.fingerprint import pickled_with_fingerprint
from flumec.graph.functions import digest
from flumec.graph.nodes import Cache, Constant, Create, Do, Node, Operate, Read, Sink
from flumec.graph.walk import in_order
from flumec.planner.recall import keys_of
from flumec.planner.rounds import Channel, Op, Round, Scan
from flumec.planner.stages import PhysicalPlan
from flumec.runtime import bundle, wire
from flumec.runtime.arrow.csv.format import Csv
from flumec.runtime.arrow.table_output import TableOutput
from flumec.runtime.errors import UsageError
from flumec.runtime.formats.base import FileFormat, Format, OutputLayout
from flumec.runtime.memory import block_ranges, weigh_items
from flumec.runtime.records import dataclass
from flumec.runtime.spec import RoundSpec, Settings
from flumec.storage.sources import Lister

_DRIVER_MEMBER = "driver"
_LISTERS = "listers of sources"
_CREATED_BLOCKS = 32
"""At least this many where there are enough records, since a block is the least that a mapper can take."""


@dataclass(frozen=True)
class Compiled:
    folder: Path
    manifest: Manifest
    driver_objects: dict[str, Any]
    """The function or the constant of each value that has one."""
    plan: PhysicalPlan | None = None
    value_names: Names | None = None

    def skipping_formats(self, job: Job) -> dict[str, Any]:
        """Return, by its input's name, each of a job's formats that skips files or ranges. An edited job skips none."""
        source, formats = self.driver_objects.get(f"skipping in {job.name}", ("", {}))
        return formats if formats and (self.folder / f"{job.name}.py").read_text(encoding="utf-8") == source else {}

    @property
    def listers(self) -> dict[str, Lister]:
        """Return what lists each input that a source gives, by its path."""
        listers: dict[str, Lister] = self.driver_objects.get(_LISTERS, {})
        return listers

    @staticmethod
    def load(folder: Path) -> Compiled:
        manifest = Manifest.load(folder)
        return Compiled(folder, manifest, bundle.load(str(folder / bundle.BUNDLE_FILE), _DRIVER_MEMBER))


def compile_plan(plan: PhysicalPlan, folder: Path, *, standalone: bool, value_names: Names | None = None) -> Compiled:
    """A folder that is not `standalone` is run by this process, so what only the driver calls need not pickle."""
    return _Compiler(plan, folder, value_names or Names()).compile(standalone)


class _Compiler:
    def __init__(self, plan: PhysicalPlan, folder: Path, value_names: Names) -> None:
        self._plan, self._folder = plan, folder
        self._shipment, self._names = Shipment(in_order(plan.roots)), value_names
        self._keys = keys_of(in_order(plan.roots))
        self._skipping: dict[str, tuple[str, dict[str, Format]]] = {}
        self._created: dict[Node, str] = {}

    def compile(self, standalone: bool) -> Compiled:
        self._folder.mkdir(parents=True, exist_ok=True)
        jobs = [self._job(job) for job in self._plan.rounds]
        nodes = in_order(self._plan.roots)
        sinks = [node for node in nodes if isinstance(node, Sink)]
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            flumec_version=__version__,
            jobs=jobs,
            outputs=list(map(_output, sinks)),
            values=[self._value(node) for node in nodes if node.is_value],
            caches=[node.serial for node in nodes if isinstance(node, Cache)],
        )
        held = {
            n: n.function if isinstance(n, Operate) else n.value for n in nodes if isinstance(n, Operate | Constant)
        }
        driver_objects = {self._value_name(node): thing for node, thing in held.items()} | self._skipping
        if listers := {node.paths[0]: node.lister for node in nodes if isinstance(node, Read) and node.lister}:
            driver_objects[_LISTERS] = listers
        try:  # also finds the modules of whatever they may hand to a task
            self._shipment.add(_DRIVER_MEMBER, driver_objects, ((node.label, thing) for node, thing in held.items()))
        except UsageError:
            if standalone:
                raise
        self._shipment.save(self._folder / bundle.BUNDLE_FILE)
        manifest.packages = self._shipment.packages()
        manifest.save(self._folder)
        return Compiled(self._folder, manifest, driver_objects, self._plan, self._names)

    def _value_name(self, node: Node) -> str:
        return self._names.of(node.serial, node.name)

    def _value(self, node: Node) -> Value:
        value = Value(self._value_name(node), node.label, node.serial, "collect")
        if isinstance(node, Operate):
            value.kind, value.arguments = "operate", list(map(self._value_name, node.parents))
        elif isinstance(node, Constant):
            value.kind = "carried" if node.carried else "constant"
        return value

    def _job(self, job: Round) -> Job:
        rendered = render(job, self._plan, self._value_name)
        self._shipment.add(rendered.name, rendered.spec, _functions(rendered.spec))
        (self._folder / f"{rendered.name}.py").write_text(rendered.spec.source, encoding="utf-8")
        inputs = [self._input(scan, name) for scan, name in rendered.input_names.items()]
        self._write_default_settings(rendered, inputs)
        formats = {name: each.format for name, each in rendered.spec.inputs.items()}
        if skipping := {name: format for name, format in formats.items() if format.skips}:
            self._skipping[f"skipping in {rendered.name}"] = rendered.spec.source, skipping
        by_name = {rendered.group_names[reduce.group]: reduce for reduce in job.reduces}
        return Job(
            name=rendered.name,
            number=job.number,
            inputs=inputs,
            shuffles=[
                JobChannel(rendered.group_names[r.group], "shuffle", r.group.label, r.shuffled) for r in job.reduces
            ],
            channels=_channels(job, rendered),
            sides=list(dict.fromkeys(rendered.spec.mapper.sides + rendered.spec.reducer.sides)),
            estimate=job.estimate(),
            meters={name: (p.node if isinstance(p, Op) else p.group).serial for name, p in rendered.meters.items()},
            keyed={
                tag: describe_keys([by_name[g.name] for g in groups]) for tag, groups in rendered.spec.shuffles.items()
            },
            deterministic=_are_deterministic(job.map_ops),
            signature=digest([self._keys[reduce.group].exact for reduce in job.reduces]),
            properties=self._plan.properties_of(job.number),
            code=code_key(rendered.spec),
            deterministic_reducers=_are_deterministic(job.reduce_ops),
            shuffles_columns=all(group.arrow for groups in rendered.spec.shuffles.values() for group in groups),
        )

    def _input(self, scan: Scan, name: str) -> JobInput:
        source = scan.source
        described = JobInput(name, describe_source(source), scan.size)
        if isinstance(source, Channel):
            described.channels = [each.name for each in source.read_with()]
        elif isinstance(source, Read):
            described.paths, described.direct = list(source.paths), isinstance(source.format, FileFormat)
            described.whole = not source.format.splittable
        elif isinstance(source, Create):
            described.file = self._created.get(source) or self._write_created(source)
        return described

    def _write_created(self, node: Create) -> str:
        name = self._created[node] = f"created_{len(self._created) + 1}.blocks"
        weight = weigh_items(node.records)
        with (self._folder / name).open("wb") as file:
            for part in block_ranges(len(node.records), weight, min(2 << 20, weight // _CREATED_BLOCKS + 1)):
                try:
                    pickled = pickled_with_fingerprint(list(node.records[part]), self._shipment.note)
                    file.write(wire.pack(pickled) + b"\n")
                except OSError:
                    raise
                except Exception as error:
                    raise UsageError(f"{node.label} holds an element that cannot be sent to a task: {error}") from None
        return name

    def _write_default_settings(self, rendered: Rendered, inputs: list[JobInput]) -> None:
        """Write settings for running the round by hand under stock mrjob. flumec's own runners bring their settings."""
        settings = Settings(memory_mb=self._plan.options.memory_mb)
        for each in inputs:
            paths = [file.path for file in self._plan.context.storage.inputs(each.paths)]
            for path in [str(self._folder / each.file)] if each.file else paths:
                settings.inputs.setdefault(path, []).append(each.name)
        (self._folder / f"{rendered.name}.json").write_text(json.dumps(asdict(settings), indent=1), encoding="utf-8")


def _are_deterministic(ops: list[Op]) -> bool:
    return all(op.node.deterministic for op in ops if isinstance(op.node, Do))


def _output(sink: Sink) -> Output:
    content = sink.format.empty_part()
    empty = None if content is None else base64.b64encode(content).decode()
    layout = sink.format.layout if isinstance(sink.format, FileFormat) else OutputLayout()
    return Output(
        sink.label,
        sink.path,
        sink.mode,
        sink.format.suffix,
        empty,
        sink.serial,
        partition_by=list(layout.partition_by),
        shards=layout.shards,
        delimiter=(sink.format.options.delimiter or ",") if isinstance(sink.format, Csv) else None,
        is_table=isinstance(sink.format, TableOutput),
        max_file_bytes=layout.max_file_bytes,
    )


def _channels(job: Round, rendered: Rendered) -> list[JobChannel]:
    measured = {target: name for name, producer in rendered.meters.items() for target in producer.targets}
    inexact = {each for channel in job.channels() for each in channel.fallback[:1]}
    return [
        JobChannel(
            channel.name,
            channel.kind,
            describe_channel(channel),
            channel.size,
            part_of=None if channel.is_cut else channel.node.serial,
            measures=measured.get(channel) if channel.is_cut else None,
            inexact=channel in inexact,
            is_dealt=channel.is_dealt,
        )
        for channel in job.channels()
    ]


def _functions(spec: RoundSpec) -> Iterator[tuple[str, Any]]:
    for phase in (spec.mapper, spec.reducer):
        yield from ((step.label, step.function) for step in phase.steps.values())
    yield from ((group.label, (group.combiner, group.sort_by)) for groups in spec.shuffles.values() for group in groups)
