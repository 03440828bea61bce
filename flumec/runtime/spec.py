"""What a task knows of its round: the pickled `RoundSpec`, fixed at compile time, and the run's `Settings`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from flumec.runtime.combiners import CombineFn
from flumec.runtime.formats.base import Format
from flumec.runtime.formats.read_back import ReadBack
from flumec.runtime.mutation import Guard
from flumec.runtime.records import dataclass
from flumec.runtime.routes import Routing
from flumec.runtime.unpickling import Unpickled

if TYPE_CHECKING:  # a task with no translated step starts sooner without these
    from flumec.runtime.expressions.assumptions import Assumption
    from flumec.runtime.expressions.plans import ArrowGroup, ArrowPhase

SUMMARY_CHANNEL = "summary"
"""Each task's figures are committed like data, so a retried task is counted once."""
DEFAULT_MEMORY_MB = 512


@dataclass(frozen=True)
class Guards:
    """What to copy. A folder in format 1 says nothing of that, and so gets the safest defaults."""

    plain: Guard = Guard.EVERYTHING
    sharing: Guard = Guard.EVERYTHING
    """This one applies once the task has decoded records that may share objects."""

    @property
    def now(self) -> Guard:
        return self.sharing if Unpickled.may_share else self.plain


class Results(IntEnum):
    """What is done with a step's results."""

    AS_THEY_ARE = 0
    COPYABLE = 1
    """A later step will be given a copy, so each iterator in them is made one that can be copied."""

    SHARED = 2
    """They are made copyable for several later steps, and so must hold no open file."""

    COPIED = 3


@dataclass(frozen=True)
class StepSpec:
    label: str
    function: Any
    yields: bool = False
    weight: int = 1
    """What a counter's increment is multiplied by."""
    outbox: str | None = None
    """The buffer that takes what a DoFn's `finish` yields."""

    record: Guards = Guards()
    sides: Guards = Guards()
    results: Results = Results.COPIED
    assumptions: tuple[Assumption, ...] = ()


@dataclass(frozen=True)
class InputSpec:
    label: str
    format: Format
    loop: str
    channels: tuple[str, ...] = ()
    """The channels of earlier rounds that make up this input."""
    heads: tuple[str, ...] = ()
    """Its records end in these `take` steps and nowhere else, so it need not be read once those are full."""


@dataclass(frozen=True)
class GroupSpec:
    name: str
    label: str
    ports: int
    loop: str
    cogroup: bool = False
    combiner: CombineFn[Any, Any, Any] | None = None
    sort_by: Callable[[Any], Any] | None = None
    reverse: bool = False
    ranges: int | None = None
    arrow: ArrowGroup | None = None


@dataclass(frozen=True)
class PortSpec:
    """A buffer whose records go to one side of a grouping."""

    group: str
    port: int
    bare_keys: bool = False
    """The buffer holds keys that each count 1, instead of pairs."""

    values: Guards = Guards()
    """What a combiner is given copies of."""


@dataclass(frozen=True)
class WriteSpec:
    label: str
    format: Format
    read_back: ReadBack | None = None
    fallback: tuple[str, ...] = ()
    """Under `read_back`, the two channels for a batch that does not survive: for its lines, and for its block."""
    ordered: bool = False
    is_dealt: bool = False


@dataclass
class PhaseSpec:
    """The map side or the reduce side. Buffers are named by the keys of `stages`, `ports` and `writes`."""

    steps: dict[str, StepSpec] = field(default_factory=dict)
    stages: list[str] = field(default_factory=list)
    """Loops that drain the buffer of the same name, in dependency order."""
    ports: dict[str, PortSpec] = field(default_factory=dict)
    writes: dict[str, WriteSpec] = field(default_factory=dict)
    sides: list[str] = field(default_factory=list)
    arrow: ArrowPhase | None = None


@dataclass
class RoundSpec:
    inputs: dict[str, InputSpec] = field(default_factory=dict)
    shuffles: dict[str, list[GroupSpec]] = field(default_factory=dict)
    """By tag. The groupings under one tag share their buckets, so one can feed the next inside the reducer."""
    mapper: PhaseSpec = field(default_factory=PhaseSpec)
    reducer: PhaseSpec = field(default_factory=PhaseSpec)
    lines: dict[int, tuple[str, str]] = field(default_factory=dict)
    """For a line of the generated file: the step that it runs, and the variable holding that step's record."""
    source: str = ""
    metered_source: str = ""
    """The same lines, with each step's result measured. It is not used if the generated file has been edited."""


@dataclass
class Settings:
    """Chosen for each job from the size of its data. The defaults suit a small run under stock mrjob."""

    reducers: int = 1
    buckets: int = 16
    memory_mb: int = DEFAULT_MEMORY_MB
    compression_level: int = 1
    iteration: list[int] = field(default_factory=list)
    """The counters of the loops around the job."""
    routes: dict[str, Routing] = field(default_factory=dict)
    """By tag."""
    inputs: dict[str, list[str]] = field(default_factory=dict)
    """The inputs that each file or folder belongs to."""
    manifests: str | None = None
    """A folder of files whose lines hold not records but splits, which the mapper reads itself."""
    names: dict[str, str] = field(default_factory=dict)
    """The user's name for each file that was copied to the cluster."""
    hdfs: bool | None = None
    """Whether the task's JVM has a gateway to the cluster's files. Under stock mrjob it has none."""
