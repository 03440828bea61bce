"""Reads the statements and expressions of one function into a `Heap`.

The order of statements is ignored, with one exception: an assignment at the top of a function starts a new variable.
So `row = dict(row)` followed by `row["n"] = 1` does not count as a change to the caller's row.
"""

from __future__ import annotations

import ast
import builtins
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import field
from types import FunctionType
from typing import Protocol

from flumec.analysis.heap import SCALAR, Heap, Place, Value, either, inside, looked_up, reach
from flumec.analysis.source import FunctionNode
from flumec.runtime.records import dataclass

_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_SEE_VARIABLES = frozenset({"eval", "exec", "locals", "vars"})
_JOIN_CONTAINERS = ast.Add | ast.Sub | ast.Mult | ast.BitOr | ast.BitAnd | ast.BitXor


class UnreadableError(Exception):
    """The function uses a construct whose effects cannot be followed."""


@dataclass(frozen=True)
class Arguments:
    positional: tuple[Value, ...] = ()
    named: dict[str, Value] = field(default_factory=dict)
    spread: Value = SCALAR
    """These may go to any parameter, as what `*` and `**` unpack does."""

    @property
    def all(self) -> Value:
        return either([*self.positional, *self.named.values(), self.spread])

    def after(self, *first: Value) -> Arguments:
        return Arguments((*first, *self.positional), self.named, self.spread)


@dataclass(eq=False)
class Nested(Place):
    """A lambda or a `def` inside the function that is being read."""

    node: FunctionNode | None = None
    outer: Body | None = None


class Calls(Protocol):
    """What a body needs to know of the things that it calls."""

    heap: Heap

    def call(self, callee: Value, arguments: Arguments, site: object) -> Value: ...

    def method(self, receiver: Value, name: str, arguments: Arguments, site: object) -> Value: ...

    def attribute(self, owner: Value, name: str) -> Value: ...


class Body:
    """One function, as it is called from one place. `function` is the live function that it is or lies in."""

    def __init__(
        self, node: FunctionNode, function: FunctionType, rebound: frozenset[str], calls: Calls, outer: Body | None
    ) -> None:
        self.node, self.function, self.rebound = node, function, rebound
        self._calls, self._heap, self._outer = calls, calls.heap, outer
        self._statements = node.body if isinstance(node, ast.FunctionDef) else [ast.Return(node.body)]
        own = [each for statement in self._statements for each in _own_nodes(statement)]
        declared = {name for each in own if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names}
        self._locals = {name for each in [*own, *_parameters(node)] for name in _names_bound(each)} - declared
        self._is_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in own)
        lazy = (each for each in own if isinstance(each, FunctionNode | ast.GeneratorExp))
        self._read_later = {name.id for each in lazy for name in ast.walk(each) if isinstance(name, ast.Name)}
        self._variables: dict[tuple[str, object], set[Place]] = defaultdict(set)
        self._version: dict[str, object] = {}
        """For a name, the statement or the comprehension that started the variable which it means here."""

        self._nested: dict[FunctionNode, Nested] = {}
        self._returned: set[Place] = set()
        self._raised: set[Place] = set()

    def bind(self, arguments: Arguments, defaults: dict[str, Value]) -> None:
        signature = self.node.args
        positional = [*signature.posonlyargs, *signature.args]
        given = dict(zip((each.arg for each in positional), arguments.positional, strict=False)) | arguments.named
        for parameter in [*positional, *signature.kwonlyargs]:
            fallback = arguments.spread | defaults.get(parameter.arg, SCALAR)
            self._heap.grow(self._variables[parameter.arg, None], given.get(parameter.arg, fallback))
        for rest in filter(None, [signature.vararg, signature.kwarg]):
            self._heap.grow(self._variables[rest.arg, None], self._heap.make(rest, arguments.all))

    def read(self) -> None:
        self._version = {}
        for statement in self._statements:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)]) if name in self._locals - self._read_later:
                    value = self._evaluate(statement.value)
                    self._version[name] = statement
                    self._set(name, value)
                case _:
                    self._run(statement)

    @property
    def result(self) -> Value:
        returned = frozenset(self._returned)
        return self._heap.make(self, returned, built_in=False) if self._is_generator else returned

    def _run(self, node: ast.AST) -> None:
        heap = self._heap
        match node:
            case ast.expr():
                self._evaluate(node)
            case ast.Return(value=ast.expr() as value):
                heap.grow(self._returned, self._evaluate(value))
            case ast.Assign(targets=targets, value=value):
                assigned = self._evaluate(value)
                for target in targets:
                    self._assign(target, assigned)
            case ast.AnnAssign(target=target, value=value):
                self._assign(target, self._evaluate(value) if value else SCALAR)
            case ast.AugAssign(target=target, op=operator, value=value):
                old, operand = self._evaluate(target), self._evaluate(value)
                heap.change(old, inside(operand))
                self._assign(target, old | self._operation(node, operator, target, value))
            case ast.Delete(targets=targets):
                for target in targets:
                    self._assign(target, SCALAR)
            case ast.For(target=target, iter=iterable):
                self._assign(target, inside(self._evaluate(iterable)))
                self._run_all([*node.body, *node.orelse])
            case ast.withitem(context_expr=manager, optional_vars=target):
                entered = self._calls.method(self._evaluate(manager), "__enter__", Arguments(), node)
                if target:
                    self._assign(target, entered)
            case ast.Raise(exc=ast.expr() as error):
                heap.grow(self._raised, self._evaluate(error))
            case ast.ExceptHandler(name=str(name)):
                # An exception from a helper may carry anything that this function had.
                known = either(map(frozenset, list(self._variables.values())))
                self._set(name, heap.make(node, known | self._raised, built_in=False))
                self._run_all(node.body)
            case ast.Match(subject=subject, cases=cases):
                parts = reach(self._evaluate(subject))
                for each in (each for case in cases for each in ast.walk(case.pattern)):
                    for name in _names_bound(each):
                        self._set(name, parts | heap.make(each, parts))
                self._run_all([each for case in cases for each in [case.guard, *case.body] if each])
            case ast.FunctionDef(name=name, decorator_list=[]):
                self._set(name, self._define(node))
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                raise UnreadableError
            case _:
                self._run_all(list(ast.iter_child_nodes(node)))

    def _run_all(self, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            self._run(node)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                loaded = sys.modules.get(alias.name if alias.asname else alias.name.partition(".")[0])
            else:
                loaded = None if node.level else getattr(sys.modules.get(node.module or ""), alias.name, None)
            for name in _names_bound(alias):
                self._set(name, frozenset([self._heap.state]) if loaded is None else self._heap.live(loaded))

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(id=name):
                self._set(name, value)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for part in parts:
                    self._assign(part, inside(value))
            case ast.Starred(value=rest):
                self._assign(rest, self._heap.make(target, value))
            case ast.Subscript(value=owner, slice=ast.Slice()):
                self._heap.change(self._evaluate(owner), inside(value))
            case ast.Subscript(value=owner, slice=index):
                self._heap.change(self._evaluate(owner), value, self._evaluate(index))
            case ast.Attribute(value=owner):
                self._heap.change(self._evaluate(owner), value)

    def _set(self, name: str, value: Value) -> None:
        if name in self._locals or name in self._version:
            self._heap.grow(self._variables[name, self._version.get(name)], value)
        elif self._outer:
            self._outer._set(name, value)
        else:
            self._heap.change(frozenset([self._heap.state]), value)

    def _get(self, name: str) -> Value:
        if name in self._locals or name in self._version:
            return frozenset(self._variables[name, self._version.get(name)])
        if self._outer:
            # It may be called when a comprehension around it has ended, so it sees every variable of that name.
            variables = [places for (each, _), places in self._outer._variables.items() if each == name]
            return either(map(frozenset, variables)) | self._outer._get(name)
        captured = _captured(self.function, name)
        if name in _SEE_VARIABLES and captured is vars(builtins)[name]:
            raise UnreadableError
        if captured is None or name in self.rebound:  # None is what a variable holds until it is set up
            return inside(frozenset([self._heap.state]))
        return self._heap.live(captured)

    def _define(self, node: FunctionNode) -> Value:
        defaults = either(self._evaluate(each) for each in [*node.args.defaults, *node.args.kw_defaults] if each)
        nested = self._nested.setdefault(node, Nested(built_in=False, node=node, outer=self))
        self._heap.grow(nested.holds, defaults)
        return frozenset([nested])

    def _evaluate(self, node: ast.expr) -> Value:
        heap = self._heap
        match node:
            case ast.Name(id=name):
                return self._get(name)
            case ast.Attribute(value=owner, attr=name):
                return self._calls.attribute(self._evaluate(owner), name)
            case ast.Subscript(value=owner, slice=index):
                self._evaluate(index)
                items = looked_up(self._evaluate(owner))
                return heap.make(node, items) if isinstance(index, ast.Slice) else items
            case ast.Call():
                return self._call(node)
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                return heap.make(node, either(map(self._evaluate, items)))
            case ast.Starred(value=iterable):
                return inside(self._evaluate(iterable))
            case ast.Dict(keys=keys, values=values):
                held = (
                    self._evaluate(key) | self._evaluate(value) if key else inside(self._evaluate(value))
                    for key, value in zip(keys, values, strict=True)
                )
                return heap.make(node, either(held))
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehension(node)
            case ast.BinOp(left=left, op=operator, right=right):
                return self._operation(node, operator, left, right)
            case ast.BoolOp(values=choices):
                return either(map(self._evaluate, choices))
            case ast.IfExp(test=test, body=then, orelse=otherwise):
                self._evaluate(test)
                return self._evaluate(then) | self._evaluate(otherwise)
            case ast.NamedExpr(target=target, value=assigned):
                value = self._evaluate(assigned)
                self._assign(target, value)
                return value
            case ast.Lambda():
                return self._define(node)
            case ast.Yield(value=yielded):
                heap.grow(self._returned, self._evaluate(yielded) if yielded else SCALAR)
                return SCALAR
            case ast.YieldFrom(value=iterable):
                items = inside(self._evaluate(iterable))
                heap.grow(self._returned, items)
                return items
            case ast.Constant() | ast.Compare() | ast.UnaryOp() | ast.JoinedStr() | ast.FormattedValue() | ast.Slice():
                self._run_all(list(ast.iter_child_nodes(node)))
                return SCALAR
        raise UnreadableError

    def _operation(self, site: ast.AST, operator: ast.operator, left: ast.expr, right: ast.expr) -> Value:
        operands = self._evaluate(left) | self._evaluate(right)
        has_constant = isinstance(left, ast.Constant) or isinstance(right, ast.Constant)
        repeats = isinstance(operator, ast.Mult)
        if operands and isinstance(operator, _JOIN_CONTAINERS) and (repeats or not has_constant):
            return self._heap.make(site, inside(operands))
        return SCALAR

    def _comprehension(self, node: _COMPREHENSIONS) -> Value:
        outer = dict(self._version)
        for loop in node.generators:
            items = inside(self._evaluate(loop.iter))
            for name in (name for each in ast.walk(loop.target) for name in _names_bound(each)):
                self._version[name] = node
            self._assign(loop.target, items)
            self._run_all(loop.ifs)
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        held = either(map(self._evaluate, results))
        self._version = outer
        return self._heap.make(node, held, built_in=not isinstance(node, ast.GeneratorExp))

    def _call(self, node: ast.Call) -> Value:
        positional: list[Value] = []
        spread, unpacks = SCALAR, False
        for argument in node.args:
            unpacks = unpacks or isinstance(argument, ast.Starred)
            if unpacks:
                spread |= self._evaluate(argument)
            else:
                positional.append(self._evaluate(argument))
        named = {each.arg: self._evaluate(each.value) for each in node.keywords if each.arg}
        spread |= either(inside(self._evaluate(each.value)) for each in node.keywords if not each.arg)
        arguments = Arguments(tuple(positional), named, spread)
        if isinstance(node.func, ast.Attribute):
            return self._calls.method(self._evaluate(node.func.value), node.func.attr, arguments, (self, node))
        return self._calls.call(self._evaluate(node.func), arguments, (self, node))


def _captured(function: FunctionType, name: str) -> object:
    """Return the value of a variable from outside the function, or None if it has none yet."""
    code = function.__code__
    if name in code.co_freevars and function.__closure__:
        try:
            return function.__closure__[code.co_freevars.index(name)].cell_contents
        except ValueError:
            return None
    return function.__globals__.get(name, vars(builtins).get(name))


def _parameters(node: FunctionNode) -> list[ast.arg]:
    signature = node.args
    rests = filter(None, [signature.vararg, signature.kwarg])
    return [*signature.posonlyargs, *signature.args, *signature.kwonlyargs, *rests]


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield `node` and all below it, except the insides of nested functions and the targets of comprehensions."""
    yield node
    if not isinstance(node, FunctionNode):
        for child in ast.iter_child_nodes(node):
            if not (isinstance(node, ast.comprehension) and child is node.target):
                yield from _own_nodes(child)


def _names_bound(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name) | ast.FunctionDef(name=name):
            return [name]
        case ast.alias(name=imported, asname=renamed):
            return [renamed or imported.partition(".")[0]]
        case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
            return [name]
        case ast.MatchMapping(rest=str(name)):
            return [name]
    return []
