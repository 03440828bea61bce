"""The calls behind `plan`, `compile` and `run`, from a `Pipeline` or from the command line."""

from __future__ import annotations

import json
import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flumec.codegen.compiler import Compiled, compile_plan
from flumec.codegen.manifest import MANIFEST_FILE, Manifest
from flumec.codegen.shipping import check_shippable
from flumec.driver.execution import Execution
from flumec.driver.learning import learned_from
from flumec.driver.outputs import check_outputs, commit
from flumec.driver.progress import Progress
from flumec.driver.replanning import Replanner
from flumec.driver.result import RunResult
from flumec.graph.nodes import Node
from flumec.history import sizes
from flumec.options import Options
from flumec.planner.optimizer import optimize
from flumec.planner.plan import FIGURES, Plan
from flumec.runners import make_runner
from flumec.runners.base import Runner
from flumec.runtime.errors import RunError, UsageError
from flumec.storage.paths import shorten

if TYPE_CHECKING:
    from flumec.report.view import PlanView

REPORT_VERSION = 1


def plan(roots: tuple[Node, ...], options: Options, format: str | None = None, after: str | None = None) -> PlanView:
    from flumec.report.view import PlanView, check_format

    check_format(format)
    runner = make_runner(options)
    planned = optimize(replace(_unplanned(roots, options, runner), storage=runner.plan_storage), after)
    return PlanView(planned, format, after, preview=runner.preview([f"round_{job.number}" for job in planned.rounds]))


def compile_to(path: str, roots: tuple[Node, ...], options: Options) -> None:
    """Fill a new or empty folder, or replace what an earlier compile wrote in it."""
    folder = Path(path).absolute()
    if folder.exists() and not (folder.is_dir() and ((folder / MANIFEST_FILE).exists() or not any(folder.iterdir()))):
        raise UsageError(f"{path} exists and is not a compiled folder. Choose another path")
    planned = optimize(_unplanned(roots, options))
    with tempfile.TemporaryDirectory(prefix="flumec-") as trial:  # so that a failure leaves the folder as it was
        compile_plan(planned, Path(trial), standalone=True)
    if (folder / MANIFEST_FILE).exists():
        for job in Manifest.load(folder).jobs:
            for name in (f"{job.name}.py", f"{job.name}.json", *(each.file for each in job.inputs if each.file)):
                (folder / Path(name).name).unlink(missing_ok=True)
    compile_plan(planned, folder, standalone=True)


def run(roots: tuple[Node, ...], options: Options, kept: ExitStack | None = None) -> RunResult:
    """Plan, compile and run. Cached collections stay on disk until `kept` closes."""
    return _run(roots, options, kept)


def run_compiled(folder: Path, options: Options) -> RunResult:
    return _run(folder.absolute(), options, None)


def _unplanned(roots: tuple[Node, ...], options: Options, runner: Runner | None = None) -> Plan:
    check_shippable(roots)
    return Plan(roots, options, (runner or make_runner(options)).storage, recall=sizes.recall)


def _run(source: tuple[Node, ...] | Path, options: Options, kept: ExitStack | None) -> RunResult:
    started, run_id = time.monotonic(), f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
    runner, progress = make_runner(options), Progress(options.quiet)
    if options.report and (Path(options.report).is_dir() or not Path(options.report).absolute().parent.is_dir()):
        raise UsageError(f"the report needs a file name in a folder that exists, not {options.report}")
    with _sigterm_as_interrupt(), _scratch(options, progress) as scratch:
        try:
            if isinstance(source, Path):
                planned, replanner, program = None, None, Compiled.load(source)
            else:
                planned = optimize(_unplanned(source, options, runner))
                replanner = Replanner(planned, scratch)
                program = replanner.compile()
            manifest, storage = program.manifest, runner.storage
            outputs = [
                replace(o, mode="overwrite") if options.overwrite and o.mode == "error" else o for o in manifest.outputs
            ]
            inputs = storage.inputs(path for job in manifest.jobs for each in job.inputs for path in each.paths)
            check_outputs(outputs, inputs, storage)
            count = len(manifest.jobs)
            progress.say(f"planned and compiled {count} round{'s' * (count != 1)} for the {options.runner} runner")
            with runner.session(run_id, scratch):
                execution = Execution(program, runner, scratch, progress, replanner)
                execution.run()
                cached = _keep_caches(manifest, execution, runner, kept) if kept else {}
                commit(outputs, lambda output: execution.parts[output.serial], storage, run_id)
        except OSError as error:
            raise RunError(str(error)) from None
    if planned:
        sizes.remember(learned_from(planned, execution.measured, execution.inexact))
    report = _report(run_id, options, execution, time.monotonic() - started)
    report["outputs"] = [output.path for output in outputs]
    if options.report:
        Path(options.report).write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")
    return RunResult(report, execution.values.by_serial, cached)


def _report(run_id: str, options: Options, execution: Execution, seconds: float) -> dict[str, Any]:
    rounds = sorted(execution.rounds, key=lambda entry: entry["round"])
    return {
        "format_version": REPORT_VERSION,
        "run": run_id,
        "runner": options.runner,
        "seconds": round(seconds, 3),
        "totals": {figure: sum(entry[figure] for entry in rounds) for figure in FIGURES},
        "estimate": {figure: sum(entry["estimate"][figure] for entry in rounds) for figure in FIGURES},
        "counters": dict(sorted(execution.counters.items())),
        "rounds": rounds,
        "replans": execution.replans,
    }


def _keep_caches(
    manifest: Manifest, execution: Execution, runner: Runner, kept: ExitStack
) -> dict[int, tuple[str, ...]]:
    cached = {}
    for serial in manifest.caches:
        folder = kept.enter_context(tempfile.TemporaryDirectory(prefix="flumec-cache-", dir=runner.options.temp_dir))
        parts = execution.parts[serial]
        runner.storage.transfer([(part.path, f"{folder}/part-{number:05d}") for number, part in enumerate(parts)])
        cached[serial] = (os.path.abspath(folder),)
    return dict(cached)


@contextmanager
def _scratch(options: Options, progress: Progress) -> Iterator[Path]:
    try:
        folder = os.path.abspath(tempfile.mkdtemp(prefix="flumec-", dir=options.temp_dir))
    except OSError as error:
        raise UsageError(f"cannot make a temporary folder: {error}") from None
    try:
        yield Path(folder)
    finally:
        if options.keep_temp:
            progress.note(f"temporary files are kept in {shorten(folder)}")
        else:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """So that a scheduler's SIGTERM cleans up as Ctrl-C does, unless the user's program handles it."""
    ours = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
