"""Defines the cut problem, which is a sized graph free of user code, and its answer, which is a layout of phases."""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from flumec.runtime.records import dataclass

Kind = Literal["input", "pd", "gbk", "output"]


@dataclass(frozen=True)
class Vertex:
    kind: Kind
    label: str = ""
    size: float | None = None
    """An input or a grouping has this many bytes. None on a grouping means the sum over its edges."""
    once: bool = False
    """No record may pass through this step twice."""
    needs: tuple[int, ...] = ()
    """These outputs are its side inputs, and must be complete before any round that runs this vertex starts."""
    reluctance: float = 1.0
    """This multiplies the cost of storing this vertex while choosing, but not the estimate. Infinity forbids it."""
    reread: float | None = None
    """If this output can be read back, that takes so many bytes per byte of its parent."""
    cache: bool = False
    """This output exists only to be read back, so every strategy uses it in place of a file."""
    combines: bool = False
    """This grouping includes a combine step, after which Crunch's rule may cut."""


@dataclass(frozen=True)
class Edge:
    """Several edges into a vertex are a flatten. Two edges may join the same pair."""

    source: int
    target: int
    coefficient: float = 1.0


@dataclass(frozen=True)
class FlowGraph:
    """Vertices are in dependency order: an edge, or a need, always points back to a lower index."""

    vertices: tuple[Vertex, ...]
    edges: tuple[Edge, ...]


def map_phase(round_index: int) -> int:
    return 2 * round_index


def reduce_phase(round_index: int) -> int:
    return 2 * round_index + 1


def map_phases(rounds: int) -> int:
    """Return the map phases of the first `rounds` rounds as a bit set: 0b...010101."""
    return (1 << 2 * rounds) // 3


@dataclass
class PhaseFlow:
    """A flow is a share of one vertex's records on its way through one phase.

    It starts at an input, at a grouping, at a file (`reads`), or else at a step fed by other flows of the phase.
    """

    vertex: int
    phase: int
    size: float
    reads: int | None = None
    writes: int | None = None
    feeds: list[tuple[int, int | None]] = field(default_factory=list)
    """Each pair is an edge and the flow that it feeds. That is None for an edge into a grouping or an output."""
    repeat: bool = False
    """An earlier phase already ran this step on these same records."""


@dataclass
class File:
    """A file keeps records between rounds. Exactly one flow writes it."""

    vertex: int
    size: float
    output_edge: int | None = None
    """This is set when nothing extra is stored, because readers use what the writing flow sends along this edge."""
    reason: str = ""
    """This sentence tells the user why the cut is here."""


@dataclass
class Layout:
    """Flows are ordered by phase and, within one, so that a flow comes before those it feeds."""

    rounds: int
    round_of: dict[int, int]
    """This gives the round of each grouping, from 0."""
    flows: list[PhaseFlow]
    files: list[File]
    written: float
    """This counts the bytes of the files, without outputs and shuffles."""
    read: float
    """This counts the bytes of each input and file, once for every round that reads it."""
    exact: bool = True
    """This is False when the search stopped at its budget."""
