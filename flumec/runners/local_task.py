"""Run one attempt at a task in a local worker, doing what Hadoop's task JVM does around the generated class."""

from __future__ import annotations

import functools
import importlib.util
import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from flumec.runtime import bundle
from flumec.runtime.lines import Split
from flumec.runtime.loops import Loops
from flumec.runtime.records import dataclass
from flumec.runtime.spec import RoundSpec, Settings
from flumec.runtime.task import MapTask, ReduceTask
from flumec.runtime.unpickling import loads

if TYPE_CHECKING:
    from flumec.runtime.job import RoundJob

OWN_FILES = "_files"
"""This folder of an attempt holds the part files that a format writes itself."""
_PROGRESS = "_progress"
_SECONDS_BETWEEN_PROGRESS = 0.02


class Segment(NamedTuple):
    """A mapper left one line of the shuffle here."""

    key: bytes
    path: str
    offset: int
    length: int


class _LocalHost:
    def __init__(self, folder: Path, sides: dict[str, Path], files: ExitStack) -> None:
        self._folder, self._sides, self._files = folder, sides, files
        self._open: dict[str, IO[bytes]] = {}
        self._numbers, self._next_progress = count(), 0.0
        self.segments: dict[int, list[Segment]] = defaultdict(list)

    def _file(self, name: str) -> IO[bytes]:
        if name not in self._open:
            self._open[name] = self._files.enter_context((self._folder / name).open("wb"))
        return self._open[name]

    def write(self, channel: str, lines: bytes) -> None:
        self._file(channel).write(lines)

    def shuffle(self, reducer: int, line: bytes) -> None:
        file = self._file("_shuffle")
        key = b"\t".join(line[:256].split(b"\t", 3)[:3])
        self.segments[reducer].append(Segment(key, file.name, file.tell(), len(line)))
        file.write(line)

    def create(self, channel: str, folder: str) -> IO[bytes]:
        parent = self._folder / OWN_FILES / channel / folder
        parent.mkdir(parents=True, exist_ok=True)
        return self._files.enter_context((parent / f"{next(self._numbers):05d}").open("wb"))

    def advance(self, records: int) -> None:
        if time.monotonic() >= self._next_progress:
            self._next_progress = time.monotonic() + _SECONDS_BETWEEN_PROGRESS
            os.pwrite(self._file(_PROGRESS).fileno(), records.to_bytes(8, "big"), 0)

    def side(self, name: str) -> Any:
        return loads(self._sides[name].read_bytes())


def load_round(script: Path) -> tuple[Loops, RoundSpec]:
    """Each task gets functions of its own, as it would on a cluster."""
    spec = bundle.load(str(script.with_name(bundle.BUNDLE_FILE)), script.stem)
    loops = Loops(str(script), spec)
    return _edited_job(script).loops(spec) if loops.are_edited else loops, spec


@functools.lru_cache(maxsize=1)
def _edited_job(script: Path) -> RoundJob:
    spec = importlib.util.spec_from_file_location(f"flumec_{script.stem}", script)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(script.read_bytes(), script, "exec"), vars(module))  # an import would leave a __pycache__
    job: RoundJob = getattr(module, script.stem.title().replace("_", ""))([])
    return job


@dataclass(frozen=True)
class Attempt:
    script: Path
    folder: Path
    """It takes a file for each channel. The runner commits them by renaming."""
    settings: Settings
    sides: dict[str, Path]

    @property
    def log(self) -> Path:
        return self.folder / "_log"

    def records_so_far(self) -> int | None:
        """Return None before the task has begun."""
        try:
            return int.from_bytes((self.folder / _PROGRESS).read_bytes(), "big")
        except FileNotFoundError:
            return None

    def map(self, splits: list[Split]) -> dict[int, list[Segment]]:
        with self._hosted() as host:
            MapTask(*load_round(self.script), self.settings, host).run(splits)
        return host.segments

    def reduce(self, segments: list[Segment], reducer: int) -> None:
        with self._hosted() as host:
            ReduceTask(*load_round(self.script), self.settings, host).run(_sorted_lines(segments), reducer)

    @contextmanager
    def _hosted(self) -> Iterator[_LocalHost]:
        shutil.rmtree(self.folder, ignore_errors=True)  # of an attempt that died
        self.folder.mkdir(parents=True)
        tempfile.tempdir = str(self.folder)
        os.environ["mapreduce_task_attempt_id"] = self.folder.name
        with ExitStack() as files:
            log = sys.stdout = sys.stderr = self.log.open("a", 1, "utf-8", "backslashreplace")
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            files.callback(log.flush)
            host = _LocalHost(self.folder, self.sides, files)
            host.advance(0)
            yield host


def _sorted_lines(segments: list[Segment]) -> Iterator[bytes]:
    for segment in sorted(segments, key=lambda segment: segment.key):
        with open(segment.path, "rb", buffering=0) as file:
            yield os.pread(file.fileno(), segment.length, segment.offset)
