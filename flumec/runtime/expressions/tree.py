"""The expressions that a function is translated to. They compare by identity, and a shared one is computed once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from flumec.runtime.records import dataclass


class Expression:
    @property
    def operands(self) -> tuple[Expression, ...]:
        return ()


@dataclass(frozen=True, eq=False)
class Variable(Expression):
    """Stands for a step's record or for one of its side inputs."""

    name: str


@dataclass(frozen=True, eq=False)
class Literal(Expression):
    value: Any
    name: str = ""
    """Generated code shows a variable's name, and not its value, which may be a secret."""


@dataclass(frozen=True, eq=False)
class Global(Expression):
    """Stands for a variable of an imported module. A node may have another value there, so the task looks it up."""

    module: str
    name: str


@dataclass(frozen=True, eq=False)
class Call(Expression):
    """Applies a function that has no effects. Calling it in Python defines what a kernel must give."""

    function: Callable[..., Any]
    arguments: tuple[Expression, ...]

    @property
    def operands(self) -> tuple[Expression, ...]:
        return self.arguments


@dataclass(frozen=True, eq=False)
class Build(Expression):
    """Makes a tuple, a named tuple, a list, or a dict with the keys `names`."""

    kind: type
    items: tuple[Expression, ...]
    names: tuple[str, ...] = ()

    @property
    def operands(self) -> tuple[Expression, ...]:
        return self.items


@dataclass(frozen=True, eq=False)
class Branch(Expression):
    """Computes each arm only for the records that reach it."""

    test: Expression
    then: Expression
    otherwise: Expression

    @property
    def operands(self) -> tuple[Expression, ...]:
        return self.test, self.then, self.otherwise


@dataclass(frozen=True, eq=False)
class After(Expression):
    """Computes `first` even if the result does not use it, since it may raise or count."""

    first: tuple[Expression, ...]
    result: Expression

    @property
    def operands(self) -> tuple[Expression, ...]:
        return *self.first, self.result


@dataclass(frozen=True, eq=False)
class Member(Expression):
    """Stands for each item of a list in turn, inside an `Each`."""

    name: str
    source: Expression

    @property
    def operands(self) -> tuple[Expression, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False)
class Each(Expression):
    """Makes the list of `body` for each member that meets `condition`. With `flattens`, `body` gives lists to chain."""

    member: Member
    body: Expression
    condition: Expression | None = None
    flattens: bool = False

    @property
    def operands(self) -> tuple[Expression, ...]:
        return (self.member, self.body) if self.condition is None else (self.member, self.condition, self.body)


@dataclass(frozen=True, eq=False)
class Count(Expression):
    """Adds to a counter."""

    name: Expression
    amount: Expression

    @property
    def operands(self) -> tuple[Expression, ...]:
        return self.name, self.amount


@dataclass(frozen=True, eq=False)
class Fail(Expression):
    """Stands for a `raise`. A batch that reaches it runs in Python, which then raises the real error."""

    reads: tuple[Expression, ...] = ()

    @property
    def operands(self) -> tuple[Expression, ...]:
        return self.reads


@dataclass(frozen=True, eq=False)
class Guarded(Expression):
    """Stands for a `try`. A batch whose body raises runs in Python, so `handled` only tells what Python may read."""

    body: Expression
    handled: Expression

    @property
    def operands(self) -> tuple[Expression, ...]:
        return self.body, self.handled


@dataclass(frozen=True, eq=False)
class Opaque(Expression):
    """Stands for code that has no translation. It may use all of each of its inputs."""

    inputs: tuple[Expression, ...]
    construct: str
    location: str

    @property
    def operands(self) -> tuple[Expression, ...]:
        return self.inputs


@dataclass(frozen=True)
class Formula:
    """A whole function, as an expression of its arguments."""

    arguments: tuple[Variable, ...]
    result: Expression


def operands_first(root: Expression, *, handlers: bool = True) -> list[Expression]:
    """Return every expression within `root`, each after its operands. `handlers` includes what only errors reach."""
    ordered: list[Expression] = []
    seen: set[Expression] = set()
    stack = [(root, False)]
    while stack:
        expression, is_expanded = stack.pop()
        if is_expanded:
            ordered.append(expression)
        elif expression not in seen:
            seen.add(expression)
            stack.append((expression, True))
            operands = expression.operands if handlers else _computed_operands(expression)
            stack += [(operand, False) for operand in reversed(list(operands))]
    return ordered


def _computed_operands(expression: Expression) -> Iterable[Expression]:
    if isinstance(expression, Guarded):
        return [expression.body]
    return () if isinstance(expression, Fail) else expression.operands
