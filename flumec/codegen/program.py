"""Writes a whole program as a compiled folder."""

from __future__ import annotations

from pathlib import Path

from flumec import __version__
from flumec.codegen.compiler import Compiled, compile_plan
from flumec.codegen.manifest import FORMAT_VERSION, Job, Manifest, Output
from flumec.planner.loops.divide import Stage
from flumec.planner.program import Program
from flumec.planner.stages import PhysicalPlan
from flumec.runtime.records import dataclass
from flumec.storage.sources import Lister


@dataclass(frozen=True)
class CompiledProgram:
    stages: list[Stage]
    parts: list[Compiled]

    @property
    def jobs(self) -> list[Job]:
        return [job for part in self.parts for job in part.manifest.jobs]

    @property
    def outputs(self) -> list[Output]:
        return [output for part in self.parts for output in part.manifest.outputs]

    @property
    def listers(self) -> dict[str, Lister]:
        return {path: lister for part in self.parts for path, lister in part.listers.items()}

    @staticmethod
    def load(folder: Path) -> CompiledProgram:
        stages = Manifest.load(folder).stages
        if not stages:
            return CompiledProgram([Stage(part=0)], [Compiled.load(folder)])
        return CompiledProgram(stages, [Compiled.load(part) for part in part_folders(folder)])


def part_folders(folder: Path) -> list[Path]:
    return sorted(folder.glob("part_[0-9]*"), key=lambda path: (len(path.name), path.name))


def compile_program(program: Program[PhysicalPlan], folder: Path, *, standalone: bool) -> CompiledProgram:
    if not program.has_loops:
        part = compile_plan(program.parts[0], folder, standalone=standalone)
        return CompiledProgram(program.stages, [part])
    numbered = enumerate(program.parts, 1)
    parts = [compile_plan(part, folder / f"part_{number}", standalone=standalone) for number, part in numbered]
    Manifest(FORMAT_VERSION, __version__, [], [], [], [], stages=program.stages).save(folder)
    return CompiledProgram(program.stages, parts)
