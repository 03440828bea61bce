"""This module takes a program from its graph, or from a compiled folder, to what a run needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from flumec.codegen.manifest import Manifest, Output
from flumec.codegen.program import CompiledProgram, compile_program, part_folders
from flumec.codegen.shipping import check_shippable
from flumec.driver.commit.recovery import recover
from flumec.driver.context import Run
from flumec.driver.progress import Progress
from flumec.driver.resume.job_key import outputs_key
from flumec.graph.nodes import Node, Sink
from flumec.history import sizes
from flumec.options import Options
from flumec.planner import policies
from flumec.planner.loops.divide import is_slot
from flumec.planner.optimizer import Step
from flumec.planner.program import Program, plan_program
from flumec.planner.sizes import Size
from flumec.planner.stages import Context, LogicalPlan, PhysicalPlan
from flumec.runtime.records import dataclass
from flumec.storage.base import Entry
from flumec.storage.paths import SOURCE, scheme
from flumec.storage.storage import Storage


@dataclass(frozen=True)
class Prepared:
    """A prepared program is compiled in `folder`, and its inputs are listed."""

    source: LogicalPlan | Path
    planned: Program[PhysicalPlan] | None
    trace: list[Step]
    pins: dict[str, Size]
    """The planner adds to it each size that it goes by, also when it plans again."""
    compiled: CompiledProgram
    folder: Path
    inputs: dict[str, list[Entry]]
    outputs: list[Output]
    """Their modes take `--overwrite` into account."""
    key: str | None
    """It names all that decides the outputs, or is None if that is in doubt."""

    @property
    def input_files(self) -> list[Entry]:
        return [entry for files in self.inputs.values() for entry in files]


def unplanned(roots: tuple[Node, ...], options: Options, storage: Storage) -> LogicalPlan:
    for warning in check_shippable(roots):
        Progress(options.quiet).note(f"warning: {warning}")
    return LogicalPlan(Context(options, storage, policies.load(options), recall=sizes.recall), roots)


def prepare(source: LogicalPlan | Path, run: Run, pins: dict[str, Size]) -> Prepared:
    trace: list[Step] = []
    if isinstance(source, Path):
        planned, folder = None, source
        compiled = CompiledProgram.load(folder)
        run.storage.attach(compiled.listers)
    else:
        pinned = replace(source, context=replace(source.context, pins=pins))
        planned, folder = plan_program(pinned, trace), run.scratch / "program"
        compiled = compile_program(planned, folder, standalone=False)
    inputs = {path: run.storage.inputs([path]) for path in _input_paths(compiled)}
    outputs = compiled.outputs
    if run.options.overwrite:
        outputs = [replace(output, mode="overwrite") if output.mode == "error" else output for output in outputs]
    key = outputs_key(compiled, listing(inputs))
    return Prepared(source, planned, trace, pins, compiled, folder, inputs=inputs, outputs=outputs, key=key)


def listing(inputs: Mapping[str, list[Entry]]) -> dict[str, list[list[Any]]]:
    """Give each file as the history stores it."""
    return {path: [[entry.path, entry.size, entry.modified] for entry in files] for path, files in inputs.items()}


def output_paths(source: LogicalPlan | Path) -> list[str]:
    if isinstance(source, Path):
        return [output.path for part in (source, *part_folders(source)) for output in Manifest.load(part).outputs]
    return [root.path for root in source.roots if isinstance(root, Sink)]


def _input_paths(program: CompiledProgram) -> list[str]:
    return [path for job in program.jobs for each in job.inputs for path in each.paths if not is_slot(path)]


def recover_compiled(folder: Path, run: Run) -> None:
    """Settle the commits that killed runs have left in its inputs and outputs."""
    inputs = [path for path in _input_paths(CompiledProgram.load(folder)) if scheme(path) != SOURCE]
    recover(inputs, output_paths(folder), run.storage, run.progress.note)
