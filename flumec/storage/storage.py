"""All the file systems of a run, chosen by a path's scheme."""

from __future__ import annotations

import glob
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from flumec.runtime.errors import UsageError
from flumec.storage.base import Entry, FileSystem
from flumec.storage.local import LocalFileSystem, link_or_copy
from flumec.storage.paths import is_hidden, scheme, shorten


def _strays_into_hidden(path: str, pattern: str) -> bool:
    """A wildcard matches a hidden name only if it starts as one does."""
    asked_for = list(filter(is_hidden, pattern.split("/")))
    return any(is_hidden(name) and not any(fnmatchcase(name, part) for part in asked_for) for name in path.split("/"))


def _default_s3() -> FileSystem:
    from flumec.storage import s3

    return s3.connect()


class Storage:
    def __init__(self, remote: Mapping[str, Callable[[], FileSystem]] | None = None) -> None:
        self._connect = {"s3": _default_s3, **(remote or {})}
        self._connected: dict[str, FileSystem] = {"file": LocalFileSystem()}
        self._listed: dict[str, list[Entry]] = {}

    def of(self, path: str) -> FileSystem:
        name = scheme(path)
        if name not in self._connected:
            if name not in self._connect:
                raise UsageError(f"this runner cannot reach {name}:// paths such as {path}")
            self._connected[name] = self._connect[name]()
        return self._connected[name]

    def inputs(self, paths: Iterable[str]) -> list[Entry]:
        """The data files that `paths` name. Each path is listed once, so that every round reads the same files."""
        files = []
        for path in paths:
            if path not in self._listed:
                try:
                    self._listed[path] = self._expand(path)
                except OSError as error:
                    raise UsageError(f"cannot read the input {shorten(path)}: {error}") from None
            files += self._listed[path]
        return files

    def changed(self, paths: Iterable[str]) -> str | None:
        """A file of these inputs that is no longer as it was listed."""
        for path in paths:
            try:
                now = set(self._expand(path))
            except UsageError:
                now = set()
            if entry := next((entry for entry in self._listed[path] if entry not in now), None):
                return entry.path
        return None

    def bind(self, path: str, files: Iterable[Entry]) -> None:
        """Make `path` name these files, for every later call of `inputs`."""
        self._listed[path] = list(files)

    def _expand(self, path: str) -> list[Entry]:
        """A name that exists is taken as it is, even if it looks like a glob or is hidden."""
        system = self.of(path)
        if named := system.stat(path):
            matches = [named]
        elif not glob.has_magic(path):
            raise UsageError(f"the input {shorten(path)} does not exist")
        else:
            matches = [match for match in system.glob(path) if not _strays_into_hidden(match.path, path)]
            if not matches:
                raise UsageError(f"no file matches the input {shorten(path)}")
        files: dict[str, Entry] = {}
        for match in matches:
            for entry in system.walk(match.path) if match.is_folder else [match]:
                if not any(map(is_hidden, entry.path[len(match.path) :].split("/"))):
                    files[entry.path] = entry
        return list(files.values())

    def transfer(self, moves: Sequence[tuple[str, str]], keep: bool = False) -> None:
        """Move files within a file system or to another. A source stays with `keep`, and wherever that is free."""
        if not moves:
            return
        source, target = moves[0]
        if scheme(source) == scheme(target) == "file":
            link_or_copy(moves)
        elif self.of(source) is self.of(target) and not keep:
            self.of(source).move(moves)
        elif scheme(source) == "file":
            self.of(target).upload(moves)
        elif scheme(target) == "file":
            self.of(source).download(moves)
        else:
            for source, target in moves:
                with tempfile.TemporaryDirectory(prefix="flumec-") as folder:
                    self.of(source).download([(source, f"{folder}/file")])
                    self.of(target).upload([(f"{folder}/file", target)])
