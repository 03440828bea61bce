"""Checks the outputs before a run, and makes them appear whole at its end."""

from __future__ import annotations

import base64
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, takewhile
from pathlib import Path

from flumec.codegen.manifest import Output
from flumec.driver import parquet_parts
from flumec.runtime.arrow.parquet_writer import SUFFIX as PARQUET
from flumec.runtime.errors import RunError, UsageError
from flumec.storage.base import Entry
from flumec.storage.paths import is_hidden, is_within, scheme, shorten
from flumec.storage.storage import Storage

_SUCCESS = "_SUCCESS"
PartFiles = dict[str, list[float]]
"""The size and the time of each file."""


def parts_in(folder: str, storage: Storage) -> list[Entry]:
    system = storage.of(folder)
    entries = system.walk(folder) if system.stat(folder) else []
    return [entry for entry in entries if posixpath.basename(entry.path).startswith("part-")]


def part_files(folder: str, storage: Storage) -> PartFiles:
    return {entry.path: [entry.size, entry.modified] for entry in parts_in(folder, storage)}


def staging_path(target: str, run_id: str) -> str:
    """With `.new`, where a run stages an output, and with `.old`, where it puts the one that it replaces."""
    parent, name = posixpath.split(target)
    return f"{parent}/.{name[:100]}.flumec-{run_id}"


def check_outputs(outputs: list[Output], inputs: Iterable[Entry], storage: Storage) -> None:
    """Refuse what would lose data, before any work is done."""
    resolved = [(storage.of(output.path).resolve(output.path), output) for output in outputs]
    ordered = sorted(resolved, key=lambda pair: pair[0] + "/")
    for (outer, first), (inner, second) in pairwise(ordered):
        if is_within(inner, outer):
            raise UsageError(f"{first.label} and {second.label} both write in {shorten(first.path)}")
    for path, output in resolved:
        if scheme(path) == "file":
            _check_parent(path, output)
    replaced = [(path, output) for path, output in resolved if _check_existing(output, storage)]
    for entry in inputs if replaced else ():
        source = storage.of(entry.path).resolve(entry.path)
        for path, output in replaced:
            if is_within(source, path):
                raise UsageError(
                    f"overwriting {shorten(output.path)} would destroy {shorten(entry.path)}, an input of this run"
                )


def _check_parent(path: str, output: Output) -> None:
    """An output is staged beside its target."""
    parent = next((str(above) for above in Path(path).parents if os.path.exists(above)), path)
    if not (os.path.isdir(parent) and os.access(parent, os.W_OK)):
        why = "is not writable" if os.path.isdir(parent) else "is a file"
        raise UsageError(f"cannot write the output {shorten(output.path)}: {shorten(parent)} {why}")


def _check_existing(output: Output, storage: Storage) -> bool:
    """Return whether committing will remove files."""
    system, shown = storage.of(output.path), shorten(output.path)
    existing = system.stat(output.path)
    if existing is None:
        return False
    if not existing.is_folder:
        raise UsageError(f"the output {shown} is a file, but an output is a folder of part files. Choose another path")
    names = [entry.path[len(existing.path) + 1 :] for entry in system.walk(existing.path)]
    if names and output.mode == "error":
        raise UsageError(f"the output {shown} already exists. Pass --overwrite, or choose another path")
    foreign = next((name for name in names if not _is_job_file(name)), None)
    if foreign or (names and _SUCCESS not in names):
        why = f"it holds {foreign}" if foreign else f"it has no {_SUCCESS}"
        raise UsageError(f"{shown} is not a job's output ({why}), so it is left alone. Choose another path")
    return bool(names) and output.mode == "overwrite"


def _is_job_file(name: str) -> bool:
    *folders, base = name.split("/")
    named_by_job = base.startswith("part-") or base == _SUCCESS or (is_hidden(base) and base.endswith(".crc"))
    return (named_by_job or base == ".DS_Store") and all("=" in folder for folder in folders)


@dataclass(frozen=True)
class _Places:
    target: str
    staged: str
    retired: str


def commit(
    outputs: list[Output],
    parts: Mapping[int, list[Entry]],
    storage: Storage,
    run_id: str,
    keep: bool,
    before_swaps: Callable[[dict[str, PartFiles]], None],
) -> None:
    """Stage every output beside its target, then swap them all in. If a swap fails, the earlier ones are undone.

    `before_swaps` gets the files that each output is about to receive.
    """
    staged, afterwards, coming = [], [], {}
    with ExitStack() as leftovers:
        try:
            for output in outputs:
                target = storage.of(output.path).resolve(output.path)
                hidden = staging_path(target, run_id)
                place = _Places(target, f"{hidden}.new", f"{hidden}.old")
                leftovers.callback(_remove_quietly, storage, place.staged)
                output = _with_real_mode(output, place, storage)
                _stage(output, parts.get(output.serial, []), place, storage, keep)
                staged.append((output, place))
                files = part_files(place.staged, storage).items()
                coming[output.path] = {output.path + path.removeprefix(place.staged): rest for path, rest in files}
            before_swaps(coming)
            with ExitStack() as undo:
                for output, place in staged:
                    _check_existing(output, storage)  # another run may have written it meanwhile
                    if scheme(place.target) == "s3":
                        afterwards.append(_publish(output, place, storage, run_id, undo))
                    else:
                        _swap(output, place, storage, undo)
                undo.pop_all()
        except (OSError, UsageError) as error:
            raise RunError(f"cannot write the output {shorten(output.path)}: {error}") from None
        for _, place in staged:
            _remove_quietly(storage, place.retired)
        for remove_replaced in afterwards:
            with suppress(OSError):  # the output is committed, and the next commit tries again
                remove_replaced()


def _remove_quietly(storage: Storage, path: str) -> None:
    with suppress(OSError):
        storage.of(path).delete(path)


def _with_real_mode(output: Output, place: _Places, storage: Storage) -> Output:
    """The one file of an empty Parquet output need not have the columns of the rows that come later."""
    appends = output.mode == "append" and output.suffix == PARQUET
    if appends and not parquet_parts.has_rows(storage.of(place.target), place.target):
        return replace(output, mode="overwrite")
    return output


def _stage(output: Output, parts: list[Entry], place: _Places, storage: Storage, keep: bool) -> None:
    system, first = storage.of(place.target), 0
    if output.mode == "append" and system.stat(place.target):
        numbers = (re.match(r"part-(\d+)", posixpath.basename(entry.path)) for entry in system.walk(place.target))
        first = 1 + max((int(number.group(1)) for number in numbers if number), default=-1)
    system.write(f"{place.staged}/{_SUCCESS}", b"")
    storage.transfer(
        [
            (part.path, f"{place.staged}/{_partition_of(part)}part-{n:05d}{output.suffix}")
            for n, part in enumerate(parts, first)
        ],
        keep,
    )
    if not parts and not first and output.empty_part is not None:
        system.write(f"{place.staged}/part-00000{output.suffix}", base64.b64decode(output.empty_part))
    if output.suffix == PARQUET and (first or len(parts) > 1):
        parquet_parts.even_out(system, place.staged, place.target if first else None)


def _partition_of(part: Entry) -> str:
    """The `key=value/` folders between a part file and its channel's folder."""
    folders = takewhile(lambda name: "=" in name, reversed(part.path.split("/")[:-1]))
    return "".join(f"{name}/" for name in reversed(list(folders)))


def _publish(output: Output, place: _Places, storage: Storage, run_id: str, undo: ExitStack) -> Callable[[], None]:
    from flumec.storage.s3_commit import publish

    return publish(storage.of(place.target), place.staged, place.target, run_id, output.mode == "append", undo)


def _swap(output: Output, place: _Places, storage: Storage, undo: ExitStack) -> None:
    system = storage.of(place.target)
    if not system.stat(place.target):
        moves = [(place.staged, place.target)]
    elif output.mode == "append" and system.walk(place.target):
        parts = (entry.path[len(place.staged) :] for entry in system.walk(place.staged))
        moves = [(place.staged + part, place.target + part) for part in parts if part != f"/{_SUCCESS}"]
    else:
        moves = [(place.target, place.retired), (place.staged, place.target)]
    for source, target in moves:
        system.move([(source, target)])
        undo.callback(partial(system.move, [(target, source)]))
