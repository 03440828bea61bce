"""Defines the types that a plan goes through. Each pass says in its signature which it takes and which it gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import Any, TypeVar

from flumec.analysis.steps import Translations
from flumec.graph.nodes import Node
from flumec.graph.walk import in_order
from flumec.options import Options
from flumec.planner.cut.model import Layout
from flumec.planner.engines import Engine
from flumec.planner.flowgraph import CutProblem
from flumec.planner.policy import Policy
from flumec.planner.properties import Properties, values_of
from flumec.planner.recall import Recall
from flumec.planner.rounds import Round
from flumec.planner.sizes import Size, Sizes
from flumec.runtime.records import dataclass
from flumec.storage.storage import Storage

MOST_READ_NODES = 2000


@dataclass(frozen=True)
class Context:
    """Holds what planning is given, beside the graph. No pass changes it."""

    options: Options
    storage: Storage
    policy: Policy = field(default_factory=Policy)
    recall: Recall | None = None
    """This looks up the sizes that earlier runs measured."""
    pins: dict[str, Size] | None = None
    """A resumed run must plan as before, so it uses these sizes as they are. Planning adds those that it finds."""
    translations: Translations = field(default_factory=Translations)
    first_round: int = 1
    first_channel: int = 1
    column_slots: frozenset[int] = frozenset()
    """These may be written in columns, since the parts that read them will expect that."""
    is_remainder: bool = False
    """The graph is what is left of a plan, and has been through the passes once."""


@dataclass(frozen=True)
class GraphPlan:
    """Every stage has a graph."""

    context: Context
    roots: tuple[Node, ...]
    notes: tuple[str, ...] = ()
    """Each is a sentence on something that a pass did and that a user would want to know."""

    @property
    def reads_functions(self) -> bool:
        """Say whether the passes may look inside functions. That would take too long in a very large graph."""
        return self.options.vectorize and len(in_order(self.roots)) <= MOST_READ_NODES

    @property
    def options(self) -> Options:
        return self.context.options


@dataclass(frozen=True)
class Known:
    """Holds the sizes that an earlier estimate gave, by serial."""

    sizes: Mapping[int, Size] = field(default_factory=dict)
    is_complete: bool = False
    """That estimate was of this very graph."""
    has_sampled: bool = False
    """That estimate has taken from a sample all that one can tell."""


@dataclass(frozen=True)
class LogicalPlan(GraphPlan):
    """The graph has the program's own operations, with joins and combines among them, and no loop."""

    known: Known = field(default_factory=Known)


@dataclass(frozen=True)
class LoweredPlan(GraphPlan):
    """The graph has only what a job can run: sources, steps, groupings and results."""

    known: Known = field(default_factory=Known)


Rewritable = TypeVar("Rewritable", LogicalPlan, LoweredPlan)
"""A pass that tidies a graph works at either of these stages."""


@dataclass(frozen=True, kw_only=True)
class SizedPlan(GraphPlan):
    """The graph is final, and every collection has a size."""

    sizes: Sizes
    engines: Mapping[Node, Engine] = field(default_factory=dict)
    """A node that is not here runs in Python, as nothing in the plan has columns."""


@dataclass(frozen=True, kw_only=True)
class PlacedPlan(SizedPlan):
    """Every grouping has its round, and every cut its place."""

    problem: CutProblem
    layout: Layout


@dataclass(frozen=True, kw_only=True)
class PhysicalPlan(PlacedPlan):
    """The jobs are made."""

    rounds: tuple[Round, ...]
    properties: Properties = field(default_factory=dict)

    def properties_of(self, round: int) -> dict[str, Any]:
        return values_of(self.properties, round)


def rounds_in(plan: GraphPlan) -> tuple[Round, ...]:
    """Return the rounds of a plan at any stage."""
    return plan.rounds if isinstance(plan, PhysicalPlan) else ()
