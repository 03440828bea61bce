"""What the compiler tells a task about the steps and groupings that work on columns."""

from __future__ import annotations

from dataclasses import field
from enum import Enum

from flumec.runtime.expressions.needs import Need
from flumec.runtime.expressions.tree import Formula
from flumec.runtime.records import dataclass


class Use(Enum):
    """Says what a step does with the result of its formula."""

    RESULT = "gives it"
    TEST = "keeps the record if it is true"
    ITEMS = "gives each of its items"


@dataclass(frozen=True)
class Evaluate:
    """Runs a translated step."""

    formula: Formula
    use: Use


@dataclass(frozen=True)
class Unpack:
    """Turns the Arrow batches of a reader or a batch function into columns."""

    need: Need


@dataclass(frozen=True)
class AskPython:
    """Calls a filter's or a key's function in Python, on the fields that it reads. The records stay in columns."""

    need: Need
    makes_key: bool


@dataclass(frozen=True)
class Pair:
    """Pairs up the sides of a shuffle join."""

    keeps: tuple[bool, bool]


@dataclass(frozen=True)
class OwnKernel:
    """Runs one of flumec's own functions, for which `vector/own_steps.py` has a kernel."""

    combine: CombinePlan | None = None
    shortlist: Shortlist | None = None


@dataclass(frozen=True)
class PassOn:
    """Stands for a union, which computes nothing."""


Kernel = Evaluate | Unpack | AskPython | Pair | OwnKernel | PassOn


@dataclass(frozen=True)
class CombinePlan:
    """A combiner as formulas. Its accumulators are the combiner's own, so Python can take over at any point."""

    start: Formula
    """This makes an accumulator of one value."""
    merge: Formula
    extract: Formula


@dataclass(frozen=True)
class Shortlist:
    """For a combiner that keeps a few values: only those that may be among them are handed to it, in Python."""

    key: Formula
    count: int
    greatest: bool


@dataclass(frozen=True)
class ArrowGroup:
    """A grouping whose pairs cross the shuffle as columns."""

    combine: CombinePlan | None = None
    is_join: bool = False
    """All its consumers pair up its sides, so no list of a key's values is made."""
    sort_key: Formula | None = None


@dataclass(frozen=True)
class ArrowStep:
    label: str
    step: str | None
    """This is its name among the phase's steps. A union has none."""
    kernel: Kernel
    sides: tuple[str, ...]
    targets: tuple[str, ...]
    is_metered: bool


@dataclass
class ArrowPhase:
    """Each target is the name of a buffer. A batch that cannot stay in columns goes into that buffer as records."""

    entries: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """These loops start the phase, and their columns go to these targets instead."""
    steps: dict[str, ArrowStep] = field(default_factory=dict)
    """The key is the step's buffer."""
    needs: dict[str, Need] = field(default_factory=dict)
    """A buffer of a step that stays Python gets only this much of each record."""
    shortlists: dict[str, Shortlist] = field(default_factory=dict)
    """The key is a port's buffer."""
    meters: dict[str, str] = field(default_factory=dict)
    """The records of each of these loops are measured under this name."""
    may_repeat: bool = True
    """Every step is deterministic, so a batch that fails may be run again to show its record whole."""
