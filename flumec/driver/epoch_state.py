"""The folder in which an incremental program keeps its state. Writing an epoch's record is that epoch's commit."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field

import msgspec

from flumec.runtime.errors import UsageError
from flumec.storage.base import Entry
from flumec.storage.paths import scheme, shorten
from flumec.storage.storage import Storage

FORMAT_VERSION = 1
Listing = dict[str, tuple[int, float]]
"""The size and the time of each file."""


def listing_of(entries: list[Entry]) -> Listing:
    return {entry.path: (entry.size, entry.modified) for entry in entries}


@dataclass
class EpochRecord:
    format_version: int = FORMAT_VERSION
    epoch: int = 0
    """0 only claims the outputs, so that a first epoch that was killed can be run again."""
    program: str | None = None
    inputs: list[Listing] = field(default_factory=list)
    outputs: dict[str, Listing] = field(default_factory=dict)
    kept: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each piece of state, the sizes of its files, by their paths within the folder."""
    values: str | None = None
    """The file of the PObjects' values, pickled."""


class StateFolder:
    def __init__(self, path: str, storage: Storage) -> None:
        self.path, self._system = path, storage.of(path)

    def files(self) -> dict[str, Entry]:
        found = self._system.stat(self.path)
        if found and not found.is_folder:
            raise UsageError(f"state= must be a folder, but {shorten(self.path)} is a file")
        return {entry.path[len(self.path) + 1 :]: entry for entry in (self._system.walk(self.path) if found else ())}

    def latest(self) -> EpochRecord | None:
        names = self.files()
        if foreign := next((name for name in names if not re.match(r"\.|epoch-\d+\.|data/\d+-", name)), None):
            raise UsageError(f"{shorten(self.path)} is not a state folder (it holds {foreign}). Choose another path")
        newest = max((name for name in names if re.fullmatch(r"epoch-\d+\.json", name)), default=None)
        try:
            stored = newest and json.loads(self.read(newest))
            if stored and stored["format_version"] > FORMAT_VERSION:
                raise UsageError(f"a newer flumec wrote the state in {shorten(self.path)}. Upgrade to use it")
            return msgspec.convert(stored, EpochRecord) if newest else None
        except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
            raise UsageError(f"{shorten(self.path)}/{newest} is damaged ({error}). Delete the folder") from None

    def read(self, name: str) -> bytes:
        with self._system.open(f"{self.path}/{name}") as file:
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        self._system.write(f"{self.path}/{name}", content)

    def commit(self, record: EpochRecord, run_id: str) -> None:
        """A rename never replaces a file, so of two drivers at once the second fails."""
        name, content = _name(record, "json"), json.dumps(asdict(record)).encode()
        if scheme(self.path) == "s3":  # where a write is whole or absent
            self.write(name, content)
        else:
            self.write(f".{run_id}", content)
            self._system.move([(f"{self.path}/.{run_id}", f"{self.path}/{name}")])

    def remove_unused(self, record: EpochRecord) -> None:
        used = {_name(record, "json"), record.values, *(name for files in record.kept.values() for name in files)}
        folders = {"/".join(name.split("/")[:2]) for name in used if name}
        unused = (name for name in self.files() if name not in used)
        for name in {name if (top := "/".join(name.split("/")[:2])) in folders else top for name in unused}:
            with suppress(OSError):  # the next epoch tries again
                self._system.delete(f"{self.path}/{name}")

    def is_announced(self, record: EpochRecord) -> bool:
        return self._system.stat(f"{self.path}/{_name(record, 'announced')}") is not None

    def mark_announced(self, record: EpochRecord) -> None:
        self.write(_name(record, "announced"), b"")


def _name(record: EpochRecord, suffix: str) -> str:
    return f"epoch-{record.epoch:09d}.{suffix}"
