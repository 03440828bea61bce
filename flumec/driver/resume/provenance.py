"""This module records what a run depends on and how it was planned: all that `show`, `diff` and `replay` need."""

from __future__ import annotations

import json
import linecache
import sys
import zipfile
from pathlib import Path
from typing import Any

from flumec import __version__
from flumec.codegen.program import CompiledProgram
from flumec.driver.commit.afterwards import after_commit
from flumec.driver.commit.places import part_files
from flumec.driver.context import Origin, Run
from flumec.driver.planning import Prepared, listing
from flumec.driver.resume.past import Past
from flumec.graph.functions import digest
from flumec.graph.walk import in_order
from flumec.history.record import RunRecord
from flumec.history.secrets import Verbatim
from flumec.planner.stages import PhysicalPlan
from flumec.report.describe import describe
from flumec.report.loops import describe_program
from flumec.runtime import bundle
from flumec.runtime.libraries import is_library

_MOST_BUNDLE_BYTES = 200 << 20
_MOST_TRACED_NODES = 500


def record_start(run: Run, program: Prepared, past: Past, *, epoch: int | None) -> None:
    """Nothing is stored until the run's session begins."""
    record, facts = run.record, run.record.facts
    texts = {path: text.encode(errors="replace") for path, text in _sources(run.origin, program.compiled).items()}
    facts.sources = {path: record.blob(record.secrets.removed(text)) for path, text in texts.items()}
    facts.version = digest(sorted(facts.sources.values()))[:12]
    record.describe(run.origin.parameters, run.options)
    facts.packages = _packages()
    facts.inputs = record.json_blob(Verbatim(listing(program.inputs)))
    facts.outputs = [output.path for output in program.outputs]
    facts.state, facts.epoch = program.key, epoch
    facts.resumes, facts.replays = list(past.resumed), run.origin.replays
    record.begin(run.origin.program, past.identity)
    _record_bundle(run, program.compiled, program.folder)
    _record_planning(record, program)
    _record_pins(run, program)


def record_replan(run: Run, program: Prepared, plan: PhysicalPlan, reason: str) -> None:
    _record_pins(run, program)
    run.record.event("replan", {"reason": reason, "plan": run.record.json_blob(describe(plan))})


def record_success(run: Run, report: dict[str, Any]) -> None:
    facts = run.record.facts
    with after_commit("listing its outputs"):
        facts.written = {path: part_files(path, run.storage) for path in facts.outputs}
    with after_commit("recording it in the history"):
        facts.report = run.record.json_blob(report)
        run.record.end("succeeded")


def _record_pins(run: Run, program: Prepared) -> None:
    pins = {key: (size.ratio, size.origin, size.read_back) for key, size in program.pins.items()}
    run.record.facts.pins = run.record.json_blob(pins)
    if run.options.reuse:
        run.record.facts.reusable_pins = run.record.facts.pins


def _sources(origin: Origin, program: CompiledProgram) -> dict[str, str]:
    linecache.checkcache(origin.program)
    sources = {origin.program: "".join(linecache.getlines(origin.program))}
    for part in program.parts:
        with zipfile.ZipFile(part.folder / bundle.BUNDLE_FILE) as archive:
            shipped = json.loads(archive.read(bundle.INFO_MEMBER))["sources"]
            sources |= {path: text for path, text in shipped.items() if not is_library(path)}
            for name in (name for name in archive.namelist() if name.endswith(".py")):
                sources[name.removeprefix(f"{bundle.MODULES_FOLDER}/")] = archive.read(name).decode(errors="replace")
    return {path: text for path, text in sources.items() if text}


def _packages() -> dict[str, str]:
    """Return the versions of what is loaded. Asking the installed metadata would take longer than a small run."""
    loaded = ((name, vars(module)) for name, module in list(sys.modules.items()) if module and "." not in name)
    found = {name: each["__version__"] for name, each in loaded if isinstance(each.get("__version__"), str)}
    found = {name: version for name, version in found.items() if name not in sys.stdlib_module_names}
    return {"python": sys.version.split()[0], **dict(sorted(found.items())), "flumec": __version__}


def _record_bundle(run: Run, program: CompiledProgram, folder: Path) -> None:
    record, origin = run.record, run.origin
    read = (path for job in program.jobs for each in job.inputs for path in each.paths)
    # The history holds these paths in any case.
    secrets = record.secrets.apart_from([origin.program, str(folder), *read, *(each.path for each in program.outputs)])
    paths = {folder / "manifest.json"}
    for part in program.parts:
        names = [f"{job.name}.py" for job in part.manifest.jobs]
        names += (each.file for job in part.manifest.jobs for each in job.inputs if each.file)
        paths.update(part.folder / name for name in ("manifest.json", bundle.BUNDLE_FILE, *names))
    why = None
    if sum(path.stat().st_size for path in paths) > _MOST_BUNDLE_BYTES:
        why = f"its functions and create()d data take over {_MOST_BUNDLE_BYTES >> 20} MB"
    elif any(secrets.are_in(path.read_bytes()) for path in paths):
        why = "it holds a credential"
    if why:
        paths = {path for path in paths if path.suffix == ".py" and not secrets.are_in(path.read_bytes())}
    record.facts.bundle = {str(path.relative_to(folder)): record.blob(path.read_bytes()) for path in sorted(paths)}
    record.facts.not_kept = why


def _record_planning(record: RunRecord, program: Prepared) -> None:
    """Store the plan after each pass, except for a very large program, where that takes longer than planning."""
    if not (planned := program.planned):
        return
    small = sum(len(in_order(part.roots)) for part in planned.parts) <= _MOST_TRACED_NODES
    previous, stored = None, None
    for name, plan in program.trace:
        if small and plan is not previous:
            stored = record.json_blob(describe(plan, name))
        record.event("pass", {"name": name, "plan": stored})
        previous = plan
    record.facts.plan = record.json_blob(describe_program(planned))
