"""The driver asks one thing of a runner: "run this round"."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Protocol

from flumec.options import Options
from flumec.runners.warming import ArrowUse
from flumec.runtime.compression import is_compressed
from flumec.runtime.lines import CopiedSplit, Split
from flumec.runtime.records import dataclass
from flumec.runtime.spec import Settings
from flumec.runtime.summary import TaskSummary
from flumec.storage.base import Entry, FileSystem, detail_of
from flumec.storage.paths import SOURCE, scheme
from flumec.storage.storage import Storage


@dataclass(frozen=True)
class InputFile:
    entry: Entry
    inputs: tuple[str, ...]
    """These inputs of the round read it. A name occurs twice if the user listed the file twice."""
    direct: bool = False
    """A format reads the file itself, so its lines cannot be piped."""
    matching: tuple[tuple[int, int], ...] | None = None
    """If only some ranges of its bytes can have records that the program keeps, these are those."""
    whole: bool = False
    """Its format has one task read all of it, even if it is empty."""
    copy: str | None = None
    """It has been fetched to this local path."""

    @property
    def stored(self) -> str:
        """Return where its bytes are now."""
        return self.copy or self.entry.path

    @property
    def is_read(self) -> bool:
        return self.whole or self.entry.size > 0

    @property
    def is_splittable(self) -> bool:
        return not (self.whole or is_compressed(self.entry.path))

    def split(self, start: int, end: int) -> Split:
        """Return a range of it for a task that can open it as a local file, or need not open it."""
        kind = partial(CopiedSplit, copy=self.copy) if self.copy else Split
        return kind(self.entry.path, start, end, self.inputs, size=self.entry.size, detail=detail_of(self.entry))

    @property
    def ranges(self) -> tuple[tuple[int, int], ...]:
        return ((0, self.entry.size),) if self.matching is None else self.matching

    @property
    def size(self) -> int:
        return sum(end - start for start, end in self.ranges)


@dataclass(frozen=True)
class RoundPlace:
    """This says where a round runs under `--local-below`. Its fields are keys of the plan's and the report's JSON."""

    on: Literal["driver", "cluster"]
    size: int
    """These bytes, of input files and side inputs, were held against the limit."""
    reason: str | None = None
    """It says why a round that is small enough is on the cluster all the same."""


@dataclass(frozen=True)
class JobRequest:
    name: str
    """It is unique within the run."""
    script: Path
    """This is the generated module. The archive of functions is beside it."""
    files: list[InputFile]
    sides: dict[str, Path]
    """Each side input is pickled in a local file."""
    channels: list[str]
    packages: list[str]
    """The tasks need these installed packages, besides flumec's own small ones."""
    shuffles: bool
    shuffle_bytes: float
    """This is an estimate."""
    settings: Settings
    """These are complete but for `inputs`, which a runner fills in if its tasks need it."""
    properties: dict[str, Any] = field(default_factory=dict)
    """`planner/properties.py` defines them."""
    for_driver: tuple[str, ...] = ()
    """The driver will read or commit these channels: outputs, values, and what its own rounds are likely to read."""
    place: RoundPlace | None = None

    @property
    def has_input(self) -> bool:
        """A job without any is not run."""
        return any(file.is_read for file in self.files)

    @property
    def is_on_driver(self) -> bool:
        """Tell whether `--local-below` keeps the job off the cluster."""
        return self.place is not None and self.place.on == "driver"


@dataclass(frozen=True)
class JobResult:
    files: dict[str, list[Entry]]
    """Each channel has its committed part files in the order of their tasks. An empty channel may be absent."""
    summaries: list[TaskSummary]
    """Each mapper leaves one, as does each reducer that had input. `completeness.py` holds a runner to that."""
    details: dict[str, Any] = field(default_factory=dict)
    """These are added to the round's entry in the report."""


@dataclass(frozen=True)
class TaskProgress:
    name: str
    state: Literal["waiting", "running", "done"]
    records: int
    """So many have come into it."""


class ShowStatus(Protocol):
    def __call__(self, text: str, tasks: Sequence[TaskProgress] = (), /) -> None: ...


@dataclass(frozen=True)
class Observer:
    status: ShowStatus
    """It replaces the round's line of progress, and what is known of its tasks."""
    say: Callable[[str], None]
    """It prints a line of progress that stays."""
    note: Callable[[str], None]
    """It prints even in a quiet run, such as a task's log."""


@dataclass(frozen=True)
class RunSession:
    """The driver gives this to a runner for all the jobs of one run."""

    run_id: str
    scratch: Path
    resumed: Mapping[str, Sequence[str]]
    """It holds the folders of each run that this one resumes, latest first."""
    note: Callable[[str], None]
    """It prints what belongs to no round."""
    keeps_files: Callable[[], bool]
    """It tells, as the session ends, whether the run's files must stay."""
    outputs: Sequence[str] = ()
    """These are the paths of the run's outputs."""


def ignore(text: str, tasks: Sequence[TaskProgress] = ()) -> None:
    """Print nothing."""


def local_copies(
    files: list[InputFile], storage: Storage, scratch: Path, in_place: Sequence[str] = ()
) -> list[InputFile]:
    """Copy remote inputs to this machine, once per run, unless tasks can read their scheme `in_place`."""
    reachable = []
    missing: dict[FileSystem, dict[str, str]] = {}
    for file in files:
        path, copy = file.entry.path, None
        if scheme(path) not in ("file", SOURCE, *in_place):
            # A key on S3 may hold `..`, which must not lead out of the folder.
            copy = f"{scratch}/fetched/{path.replace('://', '/', 1).replace('/..', '/%2E.')}"
            if not os.path.exists(copy):
                missing.setdefault(storage.of(path), {})[path] = copy
        reachable.append(replace(file, copy=copy))
    for system, copies in missing.items():  # in one call, which on EMR is one step for each job that wrote them
        system.download([(path, f"{copy}.partial") for path, copy in copies.items()])
        for copy in copies.values():
            os.rename(f"{copy}.partial", copy)
    return reachable


def folder_on(place: str, folders: Sequence[str]) -> str | None:
    """Find a run's folder on the file system with this scheme. A run has at most one on each."""
    return next((folder for folder in folders if scheme(folder) == place), None)


def _installed_hadoop(options: Options) -> FileSystem:
    from flumec.storage.hadoop import HadoopFileSystem
    from flumec.storage.hadoop_gateway import find_hadoop, gateway_for

    return HadoopFileSystem.connect(gateway_for(find_hadoop(), options.jobconf))


class Runner(ABC):
    """Making a runner starts nothing, so that a plan can use its `storage`."""

    parallel_jobs = 1
    """This many rounds may be in `run` at once, each on its own thread."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.storage = Storage(hadoop=lambda: _installed_hadoop(options))

    @property
    def plan_storage(self) -> Storage:
        """Return the storage for a plan that will not be run."""
        return self.storage

    def state_folder(self, folder: str, plan_only: bool) -> str | None:
        """Check the place of the epochs' state. None makes a plan show a first epoch."""
        return folder

    def preview(self, rounds: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """Return entries for a plan that is only shown, given each round's properties. `notes` join its own."""
        return {}

    def load_ahead(self, use: ArrowUse) -> None:  # noqa: B027 - optional
        """Get ready, while the driver plans and compiles, for tasks that work on columns."""

    def release(self) -> None:  # noqa: B027 - optional
        """End what `load_ahead` has started, even if no session came of it."""

    @abstractmethod
    def session(self, session: RunSession) -> AbstractContextManager[None]:
        """Surround all the jobs of a run. Leaving it stops whatever still runs and removes the run's files."""

    @abstractmethod
    def reducers_for(self, shuffle_bytes: float) -> int: ...

    @abstractmethod
    def run(self, job: JobRequest, observer: Observer) -> JobResult:
        """Return once the job has committed, or raise `RunError`."""

    @property
    def folders(self) -> list[str]:
        """List where the current session's files are, besides the scratch folder."""
        return []

    def outlasts_session(self, place: str) -> bool:
        """Tell whether the file system with this scheme can keep files after the session."""
        return True

    def has(self, result: JobResult, files: Sequence[Entry]) -> bool:
        """Tell whether these files of an earlier run's job are as it committed them, and tasks here can read them."""
        with suppress(OSError):
            return all(self.storage.of(entry.path).stat(entry.path) == entry for entry in files)
        return False

    def rejoin(self, run_id: str, name: str, job: JobRequest, observer: Observer) -> JobResult | None:
        """Wait for the job that a dead driver submitted under `name`. Return None if there is none, or it failed."""
        return None

    def abandon(self, runs: Mapping[str, Sequence[str]]) -> None:  # noqa: B027 - optional
        """Stop what these runs left going. The session has succeeded, so their folders are to be freed."""

    def cancel(self) -> None:  # noqa: B027 - optional
        """Make the calls of `run` on other threads end soon."""

    def discard(self, files: Sequence[Entry]) -> None:  # noqa: B027 - optional
        """Free, before the session ends, a channel's remote files that no round will read again."""
