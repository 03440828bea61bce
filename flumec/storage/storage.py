"""Choose among the file systems of a run by a path's scheme."""

from __future__ import annotations

import glob
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from fnmatch import fnmatchcase
from typing import IO

from flumec.runtime.errors import UsageError
from flumec.runtime.lines import Split
from flumec.runtime.records import dataclass
from flumec.storage.base import Entry, FileSystem, NoHadoopError, copy_between, detail_of
from flumec.storage.local import LocalFileSystem, link_or_copy
from flumec.storage.paths import CONTROL, SOURCE, UPLOADING, is_hidden, is_skipped, scheme, shorten
from flumec.storage.sources import Lister, NoFiles
from flumec.storage.tables import refuse_tables

_HADOOP = "*"
_LISTED_SECONDS = 60
"""The first release may have listed a file through `hadoop fs`, which gives times to the minute."""


def _skipped_names(path: str, is_folder: bool) -> list[str]:
    *folders, last = path.split("/")
    return [name for name in folders if is_skipped(name, True)] + ([last] if is_skipped(last, is_folder) else [])


def _is_asked_for(name: str, pattern: str) -> bool:
    """A wildcard matches a skipped name only if it spells out the beginning, or the end, that has it skipped."""
    for part in pattern.split("/"):
        is_spelled_out = part.endswith(UPLOADING) if name.endswith(UPLOADING) else is_hidden(part)
        if part == name or (is_spelled_out and fnmatchcase(name, part)):
            return True
    return False


def _matching(system: FileSystem, path: str) -> tuple[str, list[Entry]]:
    """Return the folder above a glob's first wildcard, and the glob's matches.

    A folder that exists is taken as it is, so the brackets of a working folder called `export[1]` are no wildcard.
    """
    names, pattern = path.split("/"), path
    for index, name in enumerate(names):
        if not glob.has_magic(name):
            continue
        folder, rest = "/".join(names[: index + 1]), "/".join(names[index + 1 :])
        is_bucket = scheme(path) != "file" and index == 2
        if not rest or is_bucket or name in ("*", "**") or not system.folders_among([folder]):
            break
        pattern = f"{glob.escape(folder)}/{rest}"
    else:
        raise UsageError(f"the input {shorten(path)} does not exist")
    matches = [
        match
        for match in system.glob(pattern)
        if all(_is_asked_for(name, path) for name in _skipped_names(match.path, match.is_folder))
    ]
    if not matches:
        raise UsageError(f"no file matches the input {shorten(path)}")
    return "/".join(names[:index]), matches


def _default_s3() -> FileSystem:
    from flumec.storage import s3

    return s3.connect()


@dataclass(frozen=True)
class _StoredSplit(Split):
    storage: Storage = field(kw_only=True, compare=False, repr=False)

    def open(self) -> IO[bytes]:
        return self.storage.of(self.path).open(self.path)


class Storage:
    def __init__(
        self,
        remote: Mapping[str, Callable[[], FileSystem]] | None = None,
        hadoop: Callable[[], FileSystem] | None = None,
    ) -> None:
        """`remote` connects to file systems by their schemes. `hadoop` connects to all others, as one."""
        self._connect = {"s3": _default_s3, **(remote or {}), **({_HADOOP: hadoop} if hadoop else {})}
        self._connected: dict[str, FileSystem] = {"file": LocalFileSystem(), SOURCE: NoFiles()}
        self._listers: dict[str, Lister] = {}
        self._listed: dict[str, list[Entry]] = {}

    def of(self, path: str) -> FileSystem:
        name = scheme(path)
        if name not in ("file", SOURCE) and name not in self._connect:
            name = _HADOOP
        if name not in self._connected:
            problem = f"this runner cannot reach {scheme(path)}:// paths such as {path}"
            if name not in self._connect:
                raise UsageError(problem)
            try:
                self._connected[name] = self._connect[name]()
            except NoHadoopError as error:
                raise UsageError(f"{problem}: {error}") from None
        return self._connected[name]

    @property
    def uses_hadoop(self) -> bool:
        return _HADOOP in self._connected

    def inputs(self, paths: Iterable[str]) -> list[Entry]:
        """List the data files that `paths` name. Each path is listed once, so that every round reads the same files."""
        files = []
        for path in paths:
            if path not in self._listed:
                try:
                    self._listed[path] = self._expand(path)
                except OSError as error:
                    raise UsageError(f"cannot read the input {shorten(path)}: {error}") from None
            files += self._listed[path]
        return files

    def listed_again(self, path: str) -> list[Entry]:
        """List the files that an input has now, which are none if it is gone."""
        try:
            return self._expand(path)
        except UsageError:
            return []

    def changed(self, paths: Iterable[str]) -> str | None:
        """Find a file of these inputs that is no longer as it was listed. A source keeps to its own listing."""
        for path in (path for path in paths if scheme(path) != SOURCE):
            now = set(self.listed_again(path))
            if entry := next((entry for entry in self._listed[path] if entry not in now), None):
                return entry.path
        return None

    def still_has(self, files: Sequence[Entry]) -> bool:
        """Check that these remote files are as they were listed. One listing serves all."""
        if not files:
            return True
        folder = posixpath.commonprefix([entry.path for entry in files]).rpartition("/")[0]
        try:
            found = {entry.path: entry for entry in self.of(folder).walk(folder)}
        except OSError:
            return False
        for entry in files:
            now = found.get(entry.path)
            if not now or now.size != entry.size or abs(now.modified - entry.modified) >= _LISTED_SECONDS:
                return False
        return True

    def split(self, entry: Entry, start: int = 0, end: int | None = None) -> Split:
        """Return a range of a file, or all of it, for a format to read in this process."""
        end = entry.size if end is None else end
        return _StoredSplit(entry.path, start, end, size=entry.size, detail=detail_of(entry), storage=self)

    def attach(self, listers: Mapping[str, Lister]) -> None:
        """Have these list the inputs with their paths."""
        self._listers.update(listers)

    def bind(self, path: str, files: Iterable[Entry]) -> None:
        """Make `path` name these files, for every later call of `inputs`."""
        self._listed[path] = list(files)

    def _expand(self, path: str) -> list[Entry]:
        """A name that exists is taken as it is, even if it looks like a glob or is hidden."""
        if path in self._listers:
            # Two readers of one table must see the same version of it.
            same = (other for other, lister in self._listers.items() if lister == self._listers[path])
            listed = next((self._listed[other] for other in same if other in self._listed), None)
            return self._listers[path].entries(self) if listed is None else listed
        system = self.of(path)
        named = system.stat(path)
        if named and not named.is_folder:
            return [named]
        root, matches = (path, [named]) if named else _matching(system, path)
        found: list[Entry] = []
        files: dict[str, Entry] = {}
        for match in matches:
            below = system.walk(match.path) if match.is_folder else [match]
            found += below
            for entry in below:
                if not _skipped_names(entry.path[len(match.path) :], is_folder=False):
                    files[entry.path] = entry
        if named and found and all(entry.path.startswith(f"{path}/{CONTROL}") for entry in found):
            raise UsageError(f"the input {shorten(path)} does not exist yet: no run has committed it")
        refuse_tables(system, root, matches, found, files)
        return list(files.values())

    def transfer(self, moves: Sequence[tuple[str, str]], keep: bool = False) -> None:
        """Move files within a file system or to another. A source stays with `keep`, and wherever that is free."""
        routes: dict[tuple[FileSystem, FileSystem], list[tuple[str, str]]] = defaultdict(list)
        for source, target in moves:
            routes[self.of(source), self.of(target)].append((source, target))
        local = self._connected["file"]
        for (sources, targets), some in routes.items():
            if sources is local and targets is local:
                link_or_copy(some)
            elif sources is local:
                targets.upload(some)
            elif targets is local:
                sources.download(some)
            elif sources is not targets:
                copy_between(sources, targets, some)
            elif keep:
                sources.copy(some)
            else:
                sources.bring(some)
