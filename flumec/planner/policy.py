"""Passes and policies. The built-in passes are made and checked as a user's are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from flumec.planner.checks import problem_after
from flumec.planner.plan import Plan
from flumec.runtime.errors import FlumecError, UsageError, step_failure

Kind = Literal["reshaping", "annotating", "planning"]


@dataclass(frozen=True)
class Pass:
    """A function from a plan to a plan. Make one with `reshaping` or `annotating`."""

    name: str
    function: Callable[[Plan], Plan]
    kind: Kind
    requires: tuple[str, ...] = ()
    """Properties that an earlier pass must have set."""

    def __call__(self, plan: Plan) -> Plan:
        if missing := [name for name in self.requires if all(name != had for _, had in plan.properties)]:
            raise UsageError(f"the pass {self.name} requires the property {missing[0]}, which no earlier pass has set")
        try:
            made = self.function(plan)
        except FlumecError:
            raise
        except Exception as error:
            raise UsageError(str(step_failure(f"the pass {self.name}", error))) from error
        if problem := problem_after(plan, made, self.kind):
            raise UsageError(f"the pass {self.name} is refused: {problem}")
        if made.properties is plan.properties:
            return made
        signed = {key: s if s.author else replace(s, author=self.name) for key, s in made.properties.items()}
        return replace(made, properties=signed)


def reshaping(function: Callable[[Plan], Plan]) -> Pass:
    """A pass that changes the graph, `plan.roots`, before it is cut into rounds."""
    return Pass(function.__name__, function, "reshaping")


def annotating(function: Callable[[Plan], Plan], *, requires: Sequence[str] = ()) -> Pass:
    """A pass that sets execution properties on `plan.rounds`, and changes nothing else."""
    return Pass(function.__name__, function, "annotating", tuple(requires))


def planning(function: Callable[[Plan], Plan]) -> Pass:
    """One of flumec's own passes that add sizes, cuts or rounds."""
    return Pass(function.__name__, function, "planning")


@dataclass(frozen=True)
class Policy:
    passes: Sequence[Pass] = ()
    """Run while planning."""
    runtime: Sequence[Pass] = ()
    """Annotating passes that run before each round is submitted."""

    def __post_init__(self) -> None:
        for each in (*self.passes, *self.runtime):
            if not isinstance(each, Pass):
                raise UsageError(f"a policy holds passes, not {each!r}. Decorate it with reshaping or annotating")
        for each in self.runtime:
            if each.kind != "annotating":
                raise UsageError(f"the pass {each.name} reshapes the plan, so it cannot run between rounds")
