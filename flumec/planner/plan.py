"""Defines the plan as the passes of a policy see it. The built-in passes use the types in `stages.py`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any

from flumec.graph.nodes import Node
from flumec.options import Options
from flumec.planner.properties import Properties, Setting, values_of
from flumec.planner.rounds import Round
from flumec.planner.sizes import Sizes
from flumec.runtime.records import dataclass
from flumec.storage.storage import Storage


@dataclass(frozen=True)
class Upcoming:
    round: int
    read: float
    """Its input has this many bytes."""
    shuffled: float
    """This is an estimate, scaled by the real input."""


@dataclass(frozen=True)
class Plan:
    """A reshaping pass gets the graph. An annotating pass also gets the sizes and the rounds."""

    roots: tuple[Node, ...]
    options: Options
    storage: Storage
    notes: tuple[str, ...] = ()
    """Each is a sentence on something that a pass did and that a user would want to know."""
    sizes: Sizes | None = None
    rounds: tuple[Round, ...] = ()
    properties: Properties = field(default_factory=dict)
    finished: tuple[Mapping[str, Any], ...] = ()
    """A run-time pass finds the report's entries of the rounds that have run here."""
    upcoming: Upcoming | None = None
    """A run-time pass finds the round that is about to run here."""

    def get(self, round: int, name: str) -> Any:
        """Return the value of a property, or None."""
        return setting.value if (setting := self.properties.get((round, name))) else None

    def set(self, round: int, *, final: bool = False, **values: Any) -> Plan:
        """Return a plan with these properties on a round. One that is not final gives way to one that is."""
        properties = dict(self.properties)
        for name, value in values.items():
            old = properties.get((round, name))
            if not (old and old.final and (not final or old.value == value)):
                properties[round, name] = Setting(value, final)
        return replace(self, properties=properties)

    def properties_of(self, round: int) -> dict[str, Any]:
        return values_of(self.properties, round)
