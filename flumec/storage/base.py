"""Every file system gives the driver this interface."""

from __future__ import annotations

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import field
from typing import IO, TypeVar

from flumec.runtime.errors import UsageError
from flumec.runtime.records import dataclass
from flumec.storage.paths import scheme

T = TypeVar("T")
R = TypeVar("R")

REMOTE_READERS = 16


class NoHadoopError(UsageError):
    """This machine has no Hadoop client."""


@dataclass(frozen=True)
class Entry:
    path: str
    size: int
    modified: float = 0.0
    is_folder: bool = False


@dataclass(frozen=True)
class SourceEntry(Entry):
    """A source has listed this file or split, and has more to tell its reader."""

    detail: bytes = field(kw_only=True)


def detail_of(entry: Entry) -> bytes:
    return entry.detail if isinstance(entry, SourceEntry) else b""


@dataclass(frozen=True)
class OutputPlace:
    """This is what a commit must know of the path of an output, which need not exist."""

    missing: int = 0
    """So many of the path's last names have yet to be created."""
    is_encrypted: bool = False
    renames_folders: bool = True
    """A rename is one step. An object store copies each file, and then deletes it."""
    is_replaceable: bool = True
    """Another folder can be renamed to this path, and no right, quota or encryption zone is lost by that."""


def copy_each(copy: Callable[[str, str], None], copies: Sequence[tuple[str, str]]) -> None:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda pair: copy(*pair), copies))


def read_each(read: Callable[[T], R], files: Iterable[T], paths: Iterable[str]) -> Iterator[R]:
    """Yield what `read` gives for each file, in order. If any of their `paths` is remote, several are read at once."""
    if all(scheme(path) == "file" for path in paths):
        yield from map(read, files)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(REMOTE_READERS) as threads:
        yield from threads.map(read, files)


class FileSystem(ABC):
    """Calls take many paths where they can, so that a file system may work on them side by side."""

    @abstractmethod
    def stat(self, path: str) -> Entry | None: ...

    @abstractmethod
    def walk(self, folder: str) -> list[Entry]:
        """List every file below `folder`, hidden ones too, ordered by path."""

    @abstractmethod
    def glob(self, pattern: str) -> list[Entry]: ...

    @abstractmethod
    def open(self, path: str) -> IO[bytes]:
        """Open for reading. Only the bytes that are read are fetched, so the footer of a large file is cheap."""

    @abstractmethod
    def write(self, path: str, data: bytes) -> None:
        """Create a small file, and the folders above it."""

    @abstractmethod
    def move(self, moves: Sequence[tuple[str, str]]) -> None:
        """Rename each file or folder to a path that does not exist, creating the folders above it."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file or a whole folder, if it exists."""

    @abstractmethod
    def download(self, copies: Sequence[tuple[str, str]]) -> None:
        """Copy files from here to local paths, creating the folders above them."""

    @abstractmethod
    def upload(self, copies: Sequence[tuple[str, str]]) -> None:
        """Copy local files to here, creating the folders above them."""

    def bring(self, moves: Sequence[tuple[str, str]]) -> None:
        """Move a job's files to where they are to stay. This need not be atomic."""
        self.move(moves)

    def copy(self, copies: Sequence[tuple[str, str]]) -> None:
        """Copy files within this file system."""
        copy_between(self, self, copies)

    def place(self, path: str) -> OutputPlace:
        return OutputPlace()

    def folders_among(self, paths: Sequence[str]) -> list[str]:
        """Return those of `paths` that are folders, as far as this user may see them."""
        folders = []
        for path in paths:
            with suppress(PermissionError):
                if (found := self.stat(path)) and found.is_folder:
                    folders.append(path)
        return folders

    def resolve(self, path: str) -> str:
        """Return the one spelling of `path`, for telling whether two paths overlap."""
        return path


def copy_between(sources: FileSystem, targets: FileSystem, copies: Sequence[tuple[str, str]]) -> None:
    """Pass each file through this machine's disk."""
    for source, target in copies:
        with tempfile.TemporaryDirectory(prefix="flumec-") as folder:
            sources.download([(source, f"{folder}/file")])
            targets.upload([(f"{folder}/file", target)])
