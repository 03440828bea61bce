"""A commit keeps its files where any later run can find them from the output's path alone."""

from __future__ import annotations

import hashlib
import os
import posixpath
from contextlib import suppress

from flumec.runtime.records import dataclass
from flumec.storage.base import Entry
from flumec.storage.paths import CONTROL, scheme
from flumec.storage.storage import Storage

SUCCESS = "_SUCCESS"
INTENT = "intent.json"
_LONGEST_NAME = 200
_LISTINGS = 10

PartFiles = dict[str, list[int | float]]
"""It holds the size and the time of each file."""


@dataclass(frozen=True)
class CommitPlace:
    """Commits change the folder `target`. The hidden folder `control` holds their lock, intent and files."""

    target: str
    control: str

    @staticmethod
    def of_output(target: str) -> CommitPlace:
        """The hidden folder is beside the output, which is renamed whole. A bucket has nothing beside it."""
        parent, _, name = target.rpartition("/")
        if parent.endswith(":/"):
            return CommitPlace.within(target)
        if len(os.fsencode(name)) > _LONGEST_NAME:
            name = hashlib.sha256(os.fsencode(name)).hexdigest()
        return CommitPlace(target, f"{parent}/.{name}{CONTROL}")

    @staticmethod
    def find(output: str, storage: Storage) -> CommitPlace:
        """The hidden folder is inside an output that no other folder can replace, or beside which none can be."""
        target = storage.of(output).resolve(output)
        found, beside = storage.of(target).place(target), CommitPlace.of_output(target)
        if found.renames_folders:
            return beside if found.is_replaceable else CommitPlace.within(target)
        try:
            beside.try_writing(storage)
        except PermissionError:  # a bucket's policy may cover nothing but the output
            return CommitPlace.within(target)
        return beside

    @staticmethod
    def possible(target: str) -> list[CommitPlace]:
        """List where an earlier commit may have been, since rights differ between users and change with time."""
        within = [] if scheme(target) == "file" else [CommitPlace.within(target)]
        return list(dict.fromkeys([CommitPlace.of_output(target), *within]))

    @staticmethod
    def within(folder: str) -> CommitPlace:
        return CommitPlace(folder, f"{folder}/{CONTROL}")

    def try_writing(self, storage: Storage) -> None:
        """Only a write tells whether a commit could, since that also depends on policies, quotas and keys."""
        system = storage.of(self.control)
        found = system.place(self.control)
        # Where folders are real, the nearest one that exists decides, and no other is left behind.
        # Elsewhere the file goes where the next commit removes it, should this run be killed first.
        folder = self.control.rsplit("/", found.missing)[0] if found.renames_folders else self.work
        trial = f"{folder}/{CONTROL}-{os.urandom(6).hex()}"
        system.write(trial, b"")
        system.delete(trial)

    @property
    def is_within(self) -> bool:
        return self == CommitPlace.within(self.target)

    @property
    def intent(self) -> str:
        return f"{self.control}/{INTENT}"

    @property
    def work(self) -> str:
        return f"{self.control}/work"

    def staged(self, run: str) -> str:
        return f"{self.work}/{run}/new"

    def retired(self, run: str) -> str:
        """This folder holds what the run replaces, for as long as its commit may be undone."""
        return f"{self.work}/{run}/old"

    def seal(self, run: str) -> str:
        """This empty file says that the run has committed."""
        return f"{self.work}/{run}/committed"


def is_bookkeeping(name: str) -> bool:
    """Tell whether a path within an output is of a commit, or of a run that works in its encryption zone."""
    return name.startswith(CONTROL)


def is_part(path: str) -> bool:
    return posixpath.basename(path).startswith("part-")


def files_in(folder: str, storage: Storage) -> dict[str, Entry]:
    """Return an output's files by their paths within it. Other runs may be replacing its partitions meanwhile."""
    for _ in range(_LISTINGS - 1):
        with suppress(FileNotFoundError):
            return _files_in(folder, storage)
    return _files_in(folder, storage)


def _files_in(folder: str, storage: Storage) -> dict[str, Entry]:
    system = storage.of(folder)
    files = {entry.path[len(folder) + 1 :]: entry for entry in (system.walk(folder) if system.stat(folder) else [])}
    return {name: entry for name, entry in files.items() if not is_bookkeeping(name)}


def parts_in(folder: str, storage: Storage) -> list[Entry]:
    return [entry for name, entry in files_in(folder, storage).items() if is_part(name)]


def part_files(folder: str, storage: Storage) -> PartFiles:
    return {entry.path: [entry.size, entry.modified] for entry in parts_in(folder, storage)}
