"""These are the calls behind `plan`, `compile` and `run`, from a `Pipeline` or from the command line.

Each imports the planner itself, since a run starts its workers first.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flumec.driver.context import Origin, Run
from flumec.driver.inputs import informed, recover_paths, warn_of_partitions
from flumec.driver.progress import Progress
from flumec.driver.result import RunResult
from flumec.driver.warm_up import warm_up
from flumec.graph.class_names import name_classes
from flumec.graph.nodes import Node, Read
from flumec.graph.walk import in_order
from flumec.options import Options
from flumec.planner.properties import PARTITIONERS
from flumec.planner.skew import partitioners
from flumec.runners import make_runner
from flumec.runtime.collecting import rare_collections
from flumec.runtime.errors import UsageError

if TYPE_CHECKING:
    from flumec.planner.stages import PhysicalPlan
    from flumec.report.view import PlanView


def plan(
    roots: tuple[Node, ...], options: Options, format: str | None = None, after: str | None = None, program: str = ""
) -> PlanView:
    from flumec.driver.planning import unplanned
    from flumec.planner.program import plan_program_until
    from flumec.planner.stages import PhysicalPlan
    from flumec.report.view import PlanView, check_format

    check_format(format)
    name_classes(roots)
    runner = make_runner(options)
    if _has_epochs(roots):
        from flumec.driver.epochs.epoch import next_epoch

        whole = next_epoch(roots, options, runner, plan_only=True).unplanned(options)
    else:
        whole = unplanned(informed(roots, runner.plan_storage), options, runner.plan_storage)
    planned = plan_program_until(whole, after)
    parts = [part for part in planned.parts if isinstance(part, PhysicalPlan)]
    rounds = {name: properties for part in parts for name, properties in _rounds_for_runner(part).items()}
    return PlanView(planned, format, after, preview=runner.preview(rounds), source=program or _file_of(roots))


def _rounds_for_runner(part: PhysicalPlan) -> dict[str, dict[str, Any]]:
    """Return the properties of each round by its name, without those that are expected to run on the driver."""
    numbers = [each.number for each in part.rounds]
    if part.options.driver_limit:
        from flumec.runners.placing import expected_places

        numbers = [number for number, place in expected_places(part).items() if place.on == "cluster"]
    return {f"round_{number}": part.properties_of(number) for number in numbers}


def compile_to(path: str, roots: tuple[Node, ...], options: Options) -> None:
    """Fill a new or empty folder, or replace what an earlier compile wrote in it."""
    from flumec.codegen.manifest import MANIFEST_FILE, Manifest
    from flumec.codegen.program import compile_program, part_folders
    from flumec.driver.planning import unplanned
    from flumec.planner.program import plan_program

    folder = Path(path).absolute()
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not is_free and not (folder / MANIFEST_FILE).exists():
        raise UsageError(f"{path} exists and is not a compiled folder. Choose another path")
    if _has_epochs(roots):
        raise UsageError("a program with read_epochs is planned anew for each epoch, so it has no compiled form")
    name_classes(roots)
    storage = make_runner(options).storage
    planned = plan_program(unplanned(informed(roots, storage), options, storage))
    if between_rounds := planned.parts[0].context.policy.runtime:
        names = ", ".join(each.name for each in between_rounds)
        Progress(options.quiet).note(f"warning: a compiled folder keeps no run-time pass, so it lacks {names}")
    with tempfile.TemporaryDirectory(prefix="flumec-") as trial:  # so that a failure leaves the folder as it was
        compile_program(planned, Path(trial), standalone=True)
    if (folder / MANIFEST_FILE).exists():
        earlier = Manifest.load(folder)
        for job in earlier.jobs:
            for name in (f"{job.name}.py", f"{job.name}.json", *(each.file for each in job.inputs if each.file)):
                (folder / Path(name).name).unlink(missing_ok=True)
        if earlier.stages:
            for part in part_folders(folder):
                shutil.rmtree(part)
    compile_program(planned, folder, standalone=True)


@rare_collections()
def run(
    roots: tuple[Node, ...],
    options: Options,
    kept: ExitStack | None = None,
    show: Callable[[RunResult], object] = id,
    origin: Origin | None = None,
) -> RunResult:
    """Plan, compile and run. Cached collections stay on disk until `kept` closes. `show` gets each watched epoch."""
    _check_options(options)
    name_classes(roots)
    origin = origin or Origin(_file_of(roots))
    if _has_epochs(roots):
        from flumec.driver.epochs.running import run_epochs

        return run_epochs(roots, origin, options, show)
    if options.state or options.watch:
        raise UsageError("--state and --watch are for programs that call read_epochs")
    this = Run(origin, options)
    with this.recording_early_failure(), ExitStack() as stack:
        recover_paths(roots, this.storage, this.progress.note)
        warn_of_partitions(roots, this.storage, this.progress.note)
        roots = informed(roots, this.storage)
        stack.callback(this.runner.release)
        warm_up(roots, this)
        from flumec.driver.lifecycle import execute
        from flumec.driver.planning import unplanned

        return execute(unplanned(roots, options, this.storage), this, kept=kept)


def run_compiled(folder: Path, options: Options) -> RunResult:
    from flumec.driver.lifecycle import execute
    from flumec.driver.planning import recover_compiled

    _check_options(options)
    if options.policies:
        raise UsageError("a compiled folder has its policy built in. Compile the program again to change it")
    folder = folder.absolute()
    this = Run(Origin(str(folder)), options)
    with this.recording_early_failure():
        recover_compiled(folder, this)
        return execute(folder, this)


def _file_of(roots: tuple[Node, ...]) -> str:
    return next((root.location.rpartition(":")[0] for root in roots), "")


def _check_options(options: Options) -> None:
    if options.partitioner not in PARTITIONERS:
        raise UsageError(f"partitioner must be one of {', '.join(PARTITIONERS)}, not {options.partitioner!r}")
    if options.partitioner == "learned":
        partitioners.named("learned")  # missing numpy or bad weights must not surface rounds later
    if options.report and (Path(options.report).is_dir() or not Path(options.report).absolute().parent.is_dir()):
        raise UsageError(f"the report needs a file name in a folder that exists, not {options.report}")


def _has_epochs(roots: tuple[Node, ...]) -> bool:
    return any(isinstance(node, Read) and node.incremental for node in in_order(roots))
