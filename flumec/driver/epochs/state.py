"""An incremental program keeps its state in a folder. An epoch's record is committed with its outputs."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, field

import msgspec

from flumec.driver.commit.intents import settle
from flumec.driver.commit.places import CommitPlace
from flumec.runtime.errors import UsageError
from flumec.runtime.records import dataclass
from flumec.storage.base import Entry
from flumec.storage.locks import FolderLock, LockTakenError, take_lock
from flumec.storage.paths import CONTROL, shorten
from flumec.storage.storage import Storage

FORMAT_VERSION = 2
Listing = dict[str, tuple[int, float]]
"""It holds the size and the time of each file."""


def listing_of(entries: list[Entry]) -> Listing:
    return {entry.path: (entry.size, entry.modified) for entry in entries}


@dataclass
class EpochRecord:
    format_version: int = FORMAT_VERSION
    epoch: int = 0
    """In version 1, a record of epoch 0 claims the outputs of a first epoch that has not finished."""
    program: str | None = None
    inputs: list[Listing] = field(default_factory=list)
    outputs: dict[str, Listing] = field(default_factory=dict)
    kept: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each piece of state, it holds the sizes of its files, by their paths within the folder."""
    values: str | None = None
    """This file holds the PObjects' pickled values."""


class StateFolder:
    def __init__(self, path: str, storage: Storage) -> None:
        self.path, self._storage, self._system = path, storage, storage.of(path)

    @property
    def place(self) -> CommitPlace:
        return CommitPlace.within(self._system.resolve(self.path))

    @contextmanager
    def locked(self, note: Callable[[str], None]) -> Iterator[FolderLock]:
        """Keep other drivers out, and finish or undo the commit of one that was killed."""
        self._own_files()  # nothing is written in a folder that is something else
        try:
            lock = take_lock(self._system, self.place.control, note)
        except LockTakenError:
            raise UsageError(
                f"another driver is using the state in {shorten(self.path)}. Run again when it has ended"
            ) from None
        except OSError as error:
            raise UsageError(f"cannot write the state in {shorten(self.path)}: {error}") from None
        try:
            settle(self.place, self._storage)
            yield lock
        finally:
            lock.release()

    def files(self) -> dict[str, Entry]:
        found = self._system.stat(self.path)
        if not found:
            return {}
        if not found.is_folder:
            raise UsageError(f"state= must be a folder, but {shorten(self.path)} is a file")
        files = {entry.path[len(self.path) + 1 :]: entry for entry in self._system.walk(self.path)}
        return {name: entry for name, entry in files.items() if not name.startswith(f"{CONTROL}/")}

    def _own_files(self) -> dict[str, Entry]:
        names = self.files()
        if foreign := next((name for name in names if not re.match(r"\.|epoch-\d+\.|data/\d+-", name)), None):
            raise UsageError(f"{shorten(self.path)} is not a state folder (it holds {foreign}). Choose another path")
        return names

    def latest(self) -> EpochRecord | None:
        names = self._own_files()
        newest = max((name for name in names if re.fullmatch(r"epoch-\d+\.json", name)), default=None)
        if not newest:
            return None
        try:
            stored = json.loads(self.read(newest))
            if stored and stored["format_version"] > FORMAT_VERSION:
                raise UsageError(f"a newer flumec wrote the state in {shorten(self.path)}. Upgrade to use it")
            return msgspec.convert(stored, EpochRecord)
        except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
            raise UsageError(f"{shorten(self.path)}/{newest} is damaged ({error}). Delete the folder") from None

    def read(self, name: str) -> bytes:
        with self._system.open(f"{self.path}/{name}") as file:
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        self._system.write(f"{self.path}/{name}", content)

    def write_record(self, record: EpochRecord) -> None:
        """It appears whole, since a plan reads it without the lock."""
        draft = f"{self.place.work}/record"
        self._system.write(draft, json.dumps(asdict(record)).encode())
        self._system.move([(draft, f"{self.path}/{record_name(record.epoch)}")])

    def remove_unused(self, record: EpochRecord) -> None:
        used = {record_name(record.epoch), record.values, *(name for files in record.kept.values() for name in files)}
        folders = {_top_of(name) for name in used if name}
        unused = self.files().keys() - used
        # A folder in which nothing is used goes whole.
        for name in {name if _top_of(name) in folders else _top_of(name) for name in unused}:
            with suppress(OSError):  # the next epoch tries again
                self._system.delete(f"{self.path}/{name}")

    def is_announced(self, record: EpochRecord) -> bool:
        return self._system.stat(f"{self.path}/{record_name(record.epoch, 'announced')}") is not None

    def mark_announced(self, record: EpochRecord) -> None:
        self.write(record_name(record.epoch, "announced"), b"")


def _top_of(name: str) -> str:
    return "/".join(name.split("/")[:2])


def record_name(epoch: int, suffix: str = "json") -> str:
    return f"epoch-{epoch:09d}.{suffix}"
