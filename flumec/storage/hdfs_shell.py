"""HDFS through `hadoop fs`, for clusters whose WebHDFS is off, unreachable or behind Kerberos."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import IO
from urllib.parse import quote

from flumec.runtime.remote import bare_path, literal_glob
from flumec.storage.base import Entry, FileSystem

_LISTED = re.compile(r"([-d])\S+ +\S+ +\S+ +\S+ +(\d+) (\d{4}-\d\d-\d\d \d\d:\d\d) (.+)")
_PATHS_PER_CALL = 1000


class ShellFileSystem(FileSystem):
    def __init__(self, hadoop: Sequence[str]) -> None:
        self._hadoop = list(hadoop)

    def _fs(self, *arguments: str) -> str:
        command = [*self._hadoop, "fs", "-Dipc.client.connect.max.retries=2", *arguments]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        if not done.returncode:
            return done.stdout
        problem = next((line for line in done.stderr.splitlines() if line.startswith(arguments[0][1:])), done.stderr)
        if "No such file" in problem:
            raise FileNotFoundError(problem)
        raise (ConnectionError if "Connect" in problem else OSError)(problem.strip())

    def _list(self, flag: str, pattern: str) -> list[Entry]:
        prefix, entries = pattern.removesuffix(bare_path(pattern)), []
        for match in filter(None, map(_LISTED.fullmatch, self._fs("-ls", flag, pattern).splitlines())):
            kind, size, when, path = match.groups()
            modified = time.mktime(time.strptime(when, "%Y-%m-%d %H:%M"))
            entries.append(Entry(prefix + bare_path(path), int(size), modified, kind == "d"))
        return sorted(entries, key=lambda entry: entry.path)

    def resolve(self, path: str) -> str:
        return path.removesuffix(bare_path(path)) + posixpath.normpath(bare_path(path))

    def stat(self, path: str) -> Entry | None:
        return next(iter(self.glob(literal_glob(path))), None)

    def walk(self, folder: str) -> list[Entry]:
        return [entry for entry in self._list("-R", literal_glob(folder)) if not entry.is_folder]

    def glob(self, pattern: str) -> list[Entry]:
        try:
            return self._list("-d", pattern)
        except FileNotFoundError:
            return []

    def open(self, path: str) -> IO[bytes]:
        with tempfile.TemporaryDirectory() as folder:
            self.download([(path, f"{folder}/copy")])
            return open(f"{folder}/copy", "rb")

    def write(self, path: str, data: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "data").write_bytes(data)
            self.upload([(f"{folder}/data", path)])

    def move(self, moves: Sequence[tuple[str, str]]) -> None:
        self._fs("-mkdir", "-p", *dict.fromkeys(posixpath.dirname(target) for _, target in moves))
        for source, target in moves:
            self._fs("-mv", literal_glob(source), target)

    def delete(self, path: str) -> None:
        self._fs("-rm", "-r", "-f", "-skipTrash", literal_glob(path))

    def download(self, copies: Sequence[tuple[str, str]]) -> None:
        """One call for each source folder."""
        by_folder: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for source, target in copies:
            by_folder[posixpath.dirname(source)].append((source, target))
        for members in by_folder.values():
            with tempfile.TemporaryDirectory() as folder:
                for start in range(0, len(members), _PATHS_PER_CALL):
                    self._fs("-get", *(literal_glob(s) for s, _ in members[start : start + _PATHS_PER_CALL]), folder)
                for source, target in members:
                    os.makedirs(os.path.dirname(target), exist_ok=True)
                    shutil.move(os.path.join(folder, posixpath.basename(source)), target)

    def upload(self, copies: Sequence[tuple[str, str]]) -> None:
        """Two calls in all, by putting a tree of links that has the targets' layout."""
        if not copies:
            return
        prefix = copies[0][1].removesuffix(bare_path(copies[0][1]))
        root = posixpath.commonpath([posixpath.dirname(bare_path(target)) for _, target in copies])
        with tempfile.TemporaryDirectory() as folder:
            for source, target in copies:
                link = Path(folder, posixpath.relpath(bare_path(target), root))
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(os.path.abspath(source))
            self._fs("-mkdir", "-p", prefix + root)
            self._fs("-put", "-f", *(quote(str(top)) for top in Path(folder).iterdir()), prefix + root)
