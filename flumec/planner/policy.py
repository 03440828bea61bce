"""Defines the passes and policies that users write."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from flumec.planner.checks import problem_after
from flumec.planner.plan import Plan
from flumec.runtime.errors import FlumecError, UsageError, step_failure
from flumec.runtime.records import dataclass

Kind = Literal["reshaping", "annotating"]


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Report an exception as the failure of the pass of this name."""
    try:
        yield
    except FlumecError:
        raise
    except Exception as error:
        raise UsageError(str(step_failure(f"the pass {name}", error))) from error


@dataclass(frozen=True)
class Pass:
    """A pass is a function from a plan to a plan. Make one with `reshaping` or `annotating`."""

    name: str
    function: Callable[[Plan], Plan]
    kind: Kind
    requires: tuple[str, ...] = ()
    """An earlier pass must have set these properties."""

    def __call__(self, plan: Plan) -> Plan:
        if missing := [name for name in self.requires if all(name != had for _, had in plan.properties)]:
            raise UsageError(f"the pass {self.name} requires the property {missing[0]}, which no earlier pass has set")
        with blaming(self.name):
            made = self.function(plan)
        if problem := problem_after(plan, made, self.kind):
            raise UsageError(f"the pass {self.name} is refused: {problem}")
        if made.properties is plan.properties:
            return made
        signed = {key: s if s.author else replace(s, author=self.name) for key, s in made.properties.items()}
        return replace(made, properties=signed)


def reshaping(function: Callable[[Plan], Plan]) -> Pass:
    """Make a pass that changes the graph, `plan.roots`, before it is cut into rounds."""
    return Pass(function.__name__, function, "reshaping")


def annotating(function: Callable[[Plan], Plan], *, requires: Sequence[str] = ()) -> Pass:
    """Make a pass that sets execution properties on `plan.rounds`, and changes nothing else."""
    return Pass(function.__name__, function, "annotating", tuple(requires))


@dataclass(frozen=True)
class Policy:
    passes: Sequence[Pass] = ()
    """These run while planning."""
    runtime: Sequence[Pass] = ()
    """These annotating passes run before each round is submitted."""

    def __post_init__(self) -> None:
        for each in (*self.passes, *self.runtime):
            if not isinstance(each, Pass):
                raise UsageError(f"a policy holds passes, not {each!r}. Decorate it with reshaping or annotating")
        for each in self.runtime:
            if each.kind != "annotating":
                raise UsageError(f"the pass {each.name} reshapes the plan, so it cannot run between rounds")


def passes_of(policy: Policy, kind: Kind) -> list[Pass]:
    return [each for each in policy.passes if each.kind == kind]
