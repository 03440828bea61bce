"""Knows what each name means at a point of the function that is being translated."""

from __future__ import annotations

import ast
import builtins
from collections import Counter
from collections.abc import Iterator
from dataclasses import field, replace
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

from flumec.analysis.source import FunctionNode
from flumec.runtime.expressions.assumptions import GETTERS, Assumption, definition_of
from flumec.runtime.expressions.tree import After, Expression, Fail, Global, Literal, Opaque, Variable
from flumec.runtime.libraries import is_importable, is_users_module
from flumec.runtime.records import dataclass

_OWN_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_BINDING_PARTS = ast.ExceptHandler | ast.MatchAs | ast.MatchStar


class UntranslatableError(Exception):
    """Nothing can be said of the function, not even which fields it reads."""

    def __init__(self, construct: str, location: str) -> None:
        super().__init__(construct)
        self.construct, self.location = construct, location


@dataclass
class FunctionBody:
    """A function that is being translated, with what holds all through it."""

    function: FunctionType
    """A nested function has the one around it here, whose globals it shares."""
    node: FunctionNode
    rebound: frozenset[str]
    assumptions: list[Assumption]
    enclosing: dict[str, Expression] = field(default_factory=dict)
    defaults: dict[str, Expression] = field(default_factory=dict)
    owned: str | None = None
    """This parameter has the record. No caller sees a change to it, as every step behaves as if it had its own copy."""

    @cached_property
    def parameters(self) -> list[str]:
        given = self.node.args
        every = (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
        return [each.arg for each in every if each]

    @cached_property
    def bindings(self) -> Counter[str]:
        """Count for each local variable the places that assign it."""
        statements = self.node.body if isinstance(self.node.body, list) else [self.node.body]
        return Counter([*self.parameters, *(name for statement in statements for name in assigned_in(statement))])

    def location(self, node: ast.AST) -> str:
        return f"{self.function.__code__.co_filename}:{getattr(node, 'lineno', 0)}"

    def outer(self, name: str, node: ast.AST) -> Expression:
        """Return what a name means that the function does not assign."""
        if name in self.enclosing:
            return self.enclosing[name]
        function, code = self.function, self.function.__code__
        if name in self.rebound:
            return Opaque((), f"the variable {name}, which changes", self.location(node))
        if name in code.co_freevars:
            cell = (function.__closure__ or ())[code.co_freevars.index(name)]
            try:
                value = cell.cell_contents
            except ValueError:
                return Fail()
            if is_shipped_by_name(function):
                return Opaque((), f"the variable {name}, which each node makes anew", self.location(node))
            return Literal(value, name)
        if name in function.__globals__:
            if is_shipped_by_name(function):
                return self.member(function.__globals__["__name__"], name, function.__globals__[name])
            return Literal(function.__globals__[name], name)
        return Literal(getattr(builtins, name), name) if hasattr(builtins, name) else Fail()

    def member(self, module: str, name: str, value: Any) -> Expression:
        """Return a variable of a module that each task imports for itself."""
        variable = Global(module, name)
        if isinstance(value, ModuleType) or (callable(value) and _has_a_home(value)) or _is_plain_getter(value):
            self.assumptions.append(Assumption(variable, definition_of(value)))
            return Literal(value, name)
        return variable


def _has_a_home(value: Any) -> bool:
    return type(value) is type(len) or (isinstance(value, type | FunctionType) and is_importable(value))


def _is_plain_getter(value: Any) -> bool:
    """Say whether it is an `itemgetter` or the like, whose `repr` tells all that it does on any node."""
    if type(value) not in GETTERS:
        return False
    maker, arguments = value.__reduce__()
    return maker is type(value) and all(type(each) in (str, int) for each in arguments)


def is_shipped_by_name(function: FunctionType) -> bool:
    """Say whether tasks get a user's function by importing its module, and so with that node's globals."""
    return is_users_module(function.__globals__.get("__name__")) and is_importable(function)


@dataclass
class Point:
    """Holds the variables at one point, and what must be computed on the way there."""

    body: FunctionBody
    variables: dict[str, Expression]
    effects: list[Expression] = field(default_factory=list)
    is_conditional: bool = False
    """The point is inside an expression's branch, where an assignment would hold for only some records."""

    def fork(self, *, is_conditional: bool = False) -> Point:
        """Return the state inside a branch, which has effects of its own."""
        return replace(self, variables=dict(self.variables), effects=[], is_conditional=is_conditional)

    def now(self, expression: Expression) -> Expression:
        """Have it computed at this point, as Python would, even if nothing uses it."""
        if not isinstance(expression, Literal | Variable | InnerFunction):
            self.effects.append(expression)
        return expression

    def ending_in(self, result: Expression) -> Expression:
        effects = [each for each in self.effects if each is not result]
        return After(tuple(effects), result) if effects else result

    def look_up(self, name: str, node: ast.AST) -> Expression:
        if name in self.variables:
            return self.variables[name]
        return Fail() if name in self.body.bindings else self.body.outer(name, node)

    def opaque(self, construct: str, node: ast.AST, *inputs: Expression) -> Opaque:
        return Opaque(inputs, construct, self.body.location(node))


@dataclass(frozen=True, eq=False)
class InnerFunction(Opaque):
    """A lambda or a def inside the function. A call of it is translated, and any other use of it is opaque."""

    body: FunctionBody


def within_scope(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a statement or an expression, but not into the functions that it defines."""
    waiting = [node]
    while waiting:
        yield (current := waiting.pop())
        if not isinstance(current, _OWN_SCOPES):
            waiting += ast.iter_child_nodes(current)


def assigned_in(node: ast.AST) -> list[str]:
    """Return the local variables that it assigns or deletes, once for each place."""
    nodes = list(within_scope(node))
    loops = (loop for each in nodes if isinstance(each, _COMPREHENSIONS) for loop in each.generators)
    private = {target for loop in loops for target in ast.walk(loop.target)}
    names: list[str | None] = []
    for each in nodes:
        if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load) and each not in private:
            names.append(each.id)
        elif isinstance(each, ast.alias):
            names.append(each.asname or each.name.partition(".")[0])
        elif isinstance(each, ast.MatchMapping):
            names.append(each.rest)
        elif isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | _BINDING_PARTS):
            names.append(each.name)
    return [name for name in names if name]


def names_in(node: ast.AST) -> list[str]:
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]


def is_generator(node: FunctionNode) -> bool:
    statements = node.body if isinstance(node.body, list) else [node.body]
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for part in statements for each in within_scope(part))
