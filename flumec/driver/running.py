"""One run, from its plan to its committed outputs."""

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

from flumec.codegen.program import CompiledProgram, compile_program
from flumec.driver.learning import learned_from
from flumec.driver.outputs import check_outputs, commit
from flumec.driver.progress import Progress
from flumec.driver.replanning import Replanner
from flumec.driver.result import RunResult
from flumec.driver.run import Run
from flumec.driver.stages import StageRunner
from flumec.history import sizes
from flumec.options import Options
from flumec.planner.plan import FIGURES, Plan
from flumec.planner.program import plan_program
from flumec.runners.base import Runner
from flumec.runtime.errors import RunError, UsageError
from flumec.storage.paths import shorten

if TYPE_CHECKING:
    from flumec.driver.epochs import Epoch

REPORT_VERSION = 1


def execute(source: Plan | Path, runner: Runner, kept: ExitStack | None, epoch: Epoch | None = None) -> RunResult:
    """Run a program that is yet to be planned, or a compiled folder. Caches stay on disk until `kept` closes."""
    options, storage, started = runner.options, runner.storage, time.monotonic()
    progress = Progress(options.quiet)
    with sigterm_as_interrupt(), _scratch(options, progress) as scratch:
        run = Run(new_run_id(), runner, scratch, progress)
        try:
            planned, replanner = None, None
            if isinstance(source, Path):
                program = CompiledProgram.load(source)
            else:
                planned = plan_program(source)
                replanner = None if planned.has_loops else Replanner(planned.parts[0], scratch)
                names = replanner.value_names if replanner else None
                program = compile_program(planned, scratch / "program", standalone=False, value_names=names)
            outputs = [
                replace(o, mode="overwrite") if options.overwrite and o.mode == "error" else o for o in program.outputs
            ]
            outputs = epoch.with_modes(outputs) if epoch else outputs
            paths = (path for job in program.jobs for each in job.inputs for path in each.paths)
            check_outputs(outputs, storage.inputs(p for p in paths if not p.startswith("slot://")), storage)
            run.last_round = count = len(program.jobs)
            progress.say(f"planned and compiled {count} round{'s' * (count != 1)} for the {options.runner} runner")
            if epoch:
                epoch.begin(run.id)
            with runner.session(run.id, scratch):
                stages = StageRunner(program, run, replanner)
                stages.run([each.store.serial for each in epoch.program.kept] if epoch else ())
                cached = _keep_caches(program, run, kept) if kept and not epoch else {}
                if epoch:
                    epoch.save(stages.slots, run)
                commit(outputs, lambda output: run.parts.get(output.serial, []), storage, run.id)
                if epoch:
                    epoch.commit(run.id)
        except OSError as error:
            raise RunError(str(error)) from None
    for index, execution in stages.executions.items() if planned else ():
        assert planned
        sizes.remember(learned_from(planned.parts[index], execution.measured, execution.inexact))
    extra = {"epoch": epoch.figures(run)} if epoch else {}
    report = write_report(run, time.monotonic() - started, [output.path for output in outputs], **extra)
    return RunResult(report, run.values, cached)


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


def write_report(run: Run, seconds: float, outputs: list[str], **extra: Any) -> dict[str, Any]:
    options, rounds = run.runner.options, run.rounds
    report = {
        "format_version": REPORT_VERSION,
        "run": run.id,
        "runner": options.runner,
        "seconds": round(seconds, 3),
        "totals": {figure: sum(entry[figure] for entry in rounds) for figure in FIGURES},
        "estimate": {figure: sum(entry["estimate"][figure] for entry in rounds) for figure in FIGURES},
        "counters": dict(sorted(run.counters.items())),
        "rounds": rounds,
        "replans": run.replans,
        "outputs": outputs,
        **extra,
    }
    if options.report:
        Path(options.report).write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")
    return report


def _keep_caches(program: CompiledProgram, run: Run, kept: ExitStack) -> dict[int, tuple[str, ...]]:
    cached: dict[int, tuple[str, ...]] = {}
    outside_loops = (program.parts[stage.part] for stage in program.stages if stage.part is not None)
    for serial in (serial for part in outside_loops for serial in part.manifest.caches):
        temp_dir, parts = run.runner.options.temp_dir, run.parts.get(serial, [])
        folder = kept.enter_context(tempfile.TemporaryDirectory(prefix="flumec-cache-", dir=temp_dir))
        run.runner.storage.transfer([(part.path, f"{folder}/part-{number:05d}") for number, part in enumerate(parts)])
        cached[serial] = (os.path.abspath(folder),)
    return cached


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
def sigterm_as_interrupt() -> Iterator[None]:
    """So that a scheduler's SIGTERM cleans up as Ctrl-C does, unless the user's program handles it."""
    ours = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
