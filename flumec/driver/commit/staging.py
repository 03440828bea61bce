"""Staging gathers an output's new part files, under their final names, in the hidden folder beside it."""

from __future__ import annotations

import posixpath
import re
from itertools import compress, count, islice, takewhile

from flumec.codegen.manifest import Output
from flumec.driver.commit.checks import check_existing, inputs_within
from flumec.driver.commit.fillers import filler_of, fillers_among
from flumec.driver.commit.partitions import in_partitions_of, is_data, keys_of, one_of_each
from flumec.driver.commit.parts_of import csv_parts, table_parts
from flumec.driver.commit.places import SUCCESS, CommitPlace, files_in, is_part
from flumec.runtime.errors import UsageError
from flumec.runtime.records import dataclass
from flumec.storage.base import Entry, FileSystem
from flumec.storage.storage import Storage


@dataclass(frozen=True)
class Delivery:
    """A delivery says what a run does to an output besides what its mode says."""

    output: Output
    superseded: frozenset[str] = frozenset()
    """An append drops these files, which an earlier attempt at it wrote. They go by their paths in the output."""
    grows: bool = False
    """An epoch appends, and the old and new files get the columns of one run."""
    read_by: tuple[str, ...] = ()
    """These inputs of the run have files in the table whose partitions it replaces."""


@dataclass(frozen=True)
class Staged:
    """Files go by their paths within the output."""

    added: dict[str, Entry]
    kept: dict[str, Entry]
    dropped: dict[str, Entry]
    is_shared: bool
    """The output is a table that other tools may be writing too, so only the replaced partitions may be touched."""


def stage(
    delivery: Delivery, parts: list[Entry], place: CommitPlace, run: str, storage: Storage, *, keep: bool
) -> Staged:
    """With `keep`, the run's own copies of `parts` stay where they are."""
    output, system, folder = delivery.output, storage.of(place.target), place.staged(run)
    existing = check_existing(output, storage)  # another run may have written it since this one began
    is_shared = output.mode == "overwrite_partitions" and system.stat(place.target) is not None
    folders = [_partition_of(part.path) for part in parts]
    if any(folders) or (output.partition_by and (is_shared or output.mode == "append")):
        # A task whose Arrow tables had no rows has left a file outside the partitions.
        parts, folders = list(compress(parts, folders)), list(filter(None, folders))
    if is_shared and not parts:
        return Staged({}, existing, {}, is_shared)
    _check_still_as_read(delivery, folders, storage)
    kept = _kept(delivery, existing, folders, system)
    earlier = {name: entry for name, entry in kept.items() if is_data(name)}
    if folders and (other := next((name for name in earlier if keys_of(name) != keys_of(folders[0])), None)):
        raise UsageError(f"it has partition_by={keys_of(other)}, and the new rows have {keys_of(folders[0])}")

    first = max(map(_number_of, existing), default=-1) + 1 if earlier and not is_shared else 0
    system.write(f"{folder}/{SUCCESS}", b"")
    names = (f"{each}part-{n:05d}{output.suffix}" for n, each in enumerate(folders, first))
    storage.transfer([(part.path, f"{folder}/{name}") for part, name in zip(parts, names, strict=True)], keep)
    fitting = one_of_each(earlier) if is_shared else earlier
    if parts and (tables := table_parts(output, system)):
        if delivery.grows and earlier and tables.widens(folder, earlier.values()):
            copies = [
                (entry.path, f"{folder}/{_partition_of(name)}part-{n:05d}{output.suffix}")
                for n, (name, entry) in enumerate(earlier.items())
            ]
            storage.transfer(copies, keep=True)
            kept, fitting = {}, {}
        if fitting or first or len(parts) > 1:
            tables.even_out(folder, fitting=fitting.values())
    if output.delimiter and (delivery.grows or output.partition_by or output.shards):
        csv_parts(output.delimiter, system).align(fitting.values(), list(_parts(folder, storage).values()))
    if parts or not earlier:
        _fill_up(output, folder, first, storage, is_first=not earlier)
    dropped = {name: entry for name, entry in existing.items() if name not in kept}
    return Staged(_parts(folder, storage), kept, dropped, is_shared)


def _kept(delivery: Delivery, existing: dict[str, Entry], folders: list[str], system: FileSystem) -> dict[str, Entry]:
    """Return the files that stay in the output when new ones come into `folders`. The modes differ in this."""
    output = delivery.output
    if output.mode not in ("append", "overwrite_partitions"):
        return {}
    leaving = in_partitions_of(folders, existing) if output.mode == "overwrite_partitions" else delivery.superseded
    kept = {name: entry for name, entry in existing.items() if name not in leaving}
    if folders and (table_parts(output, system) or delivery.grows or output.partition_by):
        fillers = fillers_among(output, kept, system)
        return {name: entry for name, entry in kept.items() if name not in fillers}
    return kept


def _check_still_as_read(delivery: Delivery, folders: list[str], storage: Storage) -> None:
    """To replace a partition that has changed since the run read it would lose that change."""
    for path in delivery.read_by:
        before, now = (
            in_partitions_of(folders, inputs_within(delivery.output.path, listed, storage))
            for listed in (storage.inputs([path]), storage.listed_again(path))
        )
        if changed := min((name for name in before | now if before.get(name) != now.get(name)), default=None):
            raise UsageError(f"{changed} has changed since this run read that partition. Run again")


def _fill_up(output: Output, folder: str, first: int, storage: Storage, *, is_first: bool) -> None:
    """Give an output with no records one file, and one with `shards=` that many."""
    system, staged = storage.of(folder), _parts(folder, storage)
    wanted = output.shards if output.shards and not output.partition_by else int(is_first)
    if len(staged) >= wanted or (filler := filler_of(output)) is None:
        return
    if model := next(iter(staged.values()), None):  # other tools want the same columns in every file
        if tables := table_parts(output, system):
            filler = tables.filler_like(model)
        elif output.delimiter:
            filler = csv_parts(output.delimiter, system).filler_like(model)
    taken = set(map(_number_of, staged))
    for number in islice((n for n in count(first) if n not in taken), wanted - len(staged)):
        system.write(f"{folder}/part-{number:05d}{output.suffix}", filler)


def _parts(folder: str, storage: Storage) -> dict[str, Entry]:
    return {name: entry for name, entry in files_in(folder, storage).items() if is_part(name)}


def _number_of(name: str) -> int:
    return int(number[1]) if (number := re.match(r"part-(\d+)", posixpath.basename(name))) else -1


def _partition_of(path: str) -> str:
    """Return the `key=value/` folders between a part file and its channel's folder."""
    folders = takewhile(lambda name: "=" in name, reversed(path.split("/")[:-1]))
    return "".join(f"{name}/" for name in reversed(list(folders)))
