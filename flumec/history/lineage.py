"""Lineage says which runs wrote a path, and which wrote what those read. A file is its path, size and time."""

from __future__ import annotations

import functools
import json
import os
from collections import Counter, deque
from dataclasses import field
from typing import NamedTuple

from flumec.history.reading import PastRun
from flumec.history.store import HistoryStore
from flumec.runtime.errors import UsageError
from flumec.runtime.records import dataclass
from flumec.storage.paths import absolute, is_within, scheme


class KnownFile(NamedTuple):
    path: str
    size: int
    modified: float


@dataclass
class Data:
    """This is an output, or a run's input."""

    path: str
    files: list[KnownFile]
    writers: dict[str, int] = field(default_factory=dict)
    """It counts how many of the files each run wrote."""
    changed: int = 0
    """It counts the files that a run wrote and that are not as it wrote them."""
    others: list[str] = field(default_factory=list)
    """These other runs wrote to the output, latest first."""


@dataclass
class Lineage:
    outputs: list[Data]
    runs: dict[str, PastRun] = field(default_factory=dict)
    inputs: dict[str, list[Data]] = field(default_factory=dict)
    """They go by run."""


class _Index:
    def __init__(self, store: HistoryStore) -> None:
        self._real_folder = functools.cache(os.path.realpath)
        self.first_writer: dict[KnownFile, str] = {}
        """Later runs list a file too, if they append beside it or reuse it."""
        self.since: dict[str, float] = {}
        self.listings: dict[str, list[tuple[str, list[KnownFile]]]] = {}
        query = "SELECT id, started, json FROM runs JOIN facts ON run = id WHERE name = 'written' ORDER BY started"
        for run, started, text in store.query(query):
            for output, listed in json.loads(text).items():
                files = [self.file(path, *rest) for path, rest in listed.items()]
                self.listings.setdefault(_real(output), []).append((run, files))
                for file in files:
                    self.first_writer.setdefault(file, run)
                    self.since.setdefault(file.path, started)

    def file(self, path: str, size: int, modified: float) -> KnownFile:
        folder, name = os.path.split(path)
        return KnownFile(f"{self._real_folder(folder)}/{name}" if scheme(path) == "file" else path, size, modified)

    def data(self, path: str, files: list[KnownFile]) -> Data:
        return Data(path, files, Counter(self.first_writer[file] for file in files if file in self.first_writer))


def _real(path: str) -> str:
    return os.path.realpath(path) if scheme(path) == "file" else path


def _differs_today(file: KnownFile) -> bool:
    """Only local files are looked at, so that no cluster needs to be up."""
    if scheme(file.path) != "file":
        return False
    if not os.path.exists(file.path):
        return True
    return (os.path.getsize(file.path), os.path.getmtime(file.path)) != (file.size, file.modified)


def _outputs(index: _Index, path: str) -> list[Data]:
    found = []
    for output, listings in index.listings.items():
        if is_within(output, path):
            shown, matching = output, listings
        elif is_within(path, output):
            shown = path
            matching = [(run, own) for run, files in listings if (own := [f for f in files if is_within(f.path, path)])]
        else:
            continue
        if matching:
            latest, files = matching[-1]
            found.append(data := index.data(shown, files))
            data.writers = data.writers or {latest: 0}
            data.changed = sum(map(_differs_today, files))
            data.others = [run for run, _ in reversed(matching) if run not in data.writers]
    return found


def trace(store: HistoryStore, path: str) -> Lineage:
    """`path` is an output, a file in one, or a folder above some."""
    index = _Index(store)
    lineage = Lineage(_outputs(index, _real(absolute(path))))
    if not lineage.outputs:
        raise UsageError(f"no recorded run wrote {path}")
    waiting = deque(run for data in lineage.outputs for run in data.writers)
    while waiting:
        if (name := waiting.popleft()) not in lineage.runs:
            run = lineage.runs[name] = PastRun(store, name)
            lineage.inputs[name] = []
            for source, listed in run.inputs.items():
                data = index.data(source, [index.file(*each) for each in listed])
                unknown = (file.path for file in data.files if file not in index.first_writer)
                data.changed = sum(index.since.get(each, run.started) < run.started for each in unknown)
                lineage.inputs[name].append(data)
                waiting += data.writers
    return lineage
