"""A replay runs a stored program and plan again, whatever its source says today."""

from __future__ import annotations

import json
import os
import posixpath
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from flumec.codegen.manifest import Manifest
from flumec.codegen.program import CompiledProgram
from flumec.driver.commit.recovery import recover
from flumec.driver.context import Origin, Run
from flumec.driver.lifecycle import execute
from flumec.driver.planning import listing, recover_compiled
from flumec.driver.result import RunResult
from flumec.history.reading import find_run
from flumec.history.secrets import MASK
from flumec.history.store import HistoryStore
from flumec.options import Options, Trait, declarations
from flumec.runtime import bundle
from flumec.runtime.errors import UsageError
from flumec.runtime.stores import AwaitingReceipts
from flumec.storage.paths import absolute, shorten
from flumec.storage.sources import SplitLister
from flumec.storage.storage import Storage


def replay(name: str, *, into: str | None, allow_changed_inputs: bool, **chosen: Any) -> RunResult:
    """With `into`, the outputs go under that folder, each by its own name."""
    with closing(HistoryStore()) as store, tempfile.TemporaryDirectory(prefix="flumec-replay-") as folder:
        past = find_run(store, name)
        facts = past.facts
        if facts.not_kept or facts.epoch:
            why = facts.not_kept or "an epoch's state is replaced by the next"
            raise UsageError(f"the run {past.id} cannot be replayed, as {why}")
        run = Run(Origin(past.program, facts.parameters, replays=past.id), _options(facts.options, chosen))
        recover(past.inputs, (), run.storage, run.progress.note)
        for relative, digest in facts.bundle.items():
            path = Path(folder, relative)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(store.blob(digest))
        for archive in Path(folder).rglob(bundle.BUNDLE_FILE):
            _prefer_stored_modules(archive, past.id)
            if into:
                _redirect(archive.parent, facts.outputs, absolute(into))
        program = CompiledProgram.load(Path(folder))
        if into:
            _refuse_stores(program)
        if not allow_changed_inputs:
            _refuse_sources(program)
            run.storage.attach(program.listers)
            _check_inputs(past.inputs, run.storage)
        recover_compiled(Path(folder), run)
        return execute(Path(folder), run)


def _options(stored: dict[str, Any], chosen: dict[str, Any]) -> Options:
    known = {each.name for each in declarations() if Trait.ONE_RUN not in each.traits}
    options = {name: value for name, value in stored.items() if name in known}
    options["jobconf"] = {key: value for key, value in options["jobconf"].items() if MASK not in value}
    options["jobconf"] |= chosen.pop("jobconf", {})
    return Options.of({**options, **{name: value for name, value in chosen.items() if value is not None}})


def _refuse_stores(program: CompiledProgram) -> None:
    for each in (each for part in program.parts for each in part.driver_objects.values()):
        if isinstance(each, AwaitingReceipts):
            raise UsageError(f"--into cannot redirect {each.label}, which would write to its own store")


def _refuse_sources(program: CompiledProgram) -> None:
    for lister in program.listers.values():
        if isinstance(lister, SplitLister):
            advice = "Pass --allow-changed-inputs to replay all the same"
            raise UsageError(f"nothing tells whether {lister.label} has changed. {advice}")


def _check_inputs(stored: dict[str, list[list[Any]]], storage: Storage) -> None:
    for path, files in listing({path: storage.inputs([path]) for path in stored}).items():
        before = {name: rest for name, *rest in stored[path]}
        now = {name: rest for name, *rest in files}
        if changed := [name for name in {*before, *now} if before.get(name) != now.get(name)]:
            name = min(changed)
            what = "is gone"
            if name in now:
                what = "has changed" if name in before else "is new"
            raise UsageError(f"the input {shorten(name)} {what}. Pass --allow-changed-inputs to replay all the same")


def _prefer_stored_modules(path: Path, run: str) -> None:
    """Tasks would otherwise import the user's modules from where they lie today."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if bundle.pickle_member("driver") not in members:
        raise UsageError(f"the run {run} cannot be replayed, as a function of its operate() could not be stored")
    info = {**json.loads(members[bundle.INFO_MEMBER]), "module_roots": [os.devnull]}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {**members, bundle.INFO_MEMBER: json.dumps(info).encode()}.items():
            archive.writestr(name, content)


def _redirect(folder: Path, paths: list[str], into: str) -> None:
    manifest = Manifest.load(folder)
    shared = posixpath.commonprefix([f"{posixpath.dirname(path)}/" for path in paths]).rpartition("/")[0]
    for output in manifest.outputs:
        output.path = f"{into}/{output.path.removeprefix(shared).replace('://', '/').lstrip('/')}"
    manifest.save(folder)
