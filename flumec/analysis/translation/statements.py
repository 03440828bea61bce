"""Translates the statements of a function to the one expression that it returns."""

from __future__ import annotations

import ast
import copy
import importlib
from collections.abc import Callable
from typing import Any

from flumec.analysis.translation import known
from flumec.analysis.translation.escapes import YIELDED, escape, is_private
from flumec.analysis.translation.expressions import NONE, ExpressionTranslator, bind, call, unrolled_items
from flumec.analysis.translation.scopes import Point, UntranslatableError, assigned_in, names_in, within_scope
from flumec.runtime.expressions.functions import add_up, chained, unchanging, with_item
from flumec.runtime.expressions.tree import Branch, Build, Call, Each, Expression, Fail, Guarded, Literal, Member
from flumec.runtime.records import dataclass

Ending = Callable[[ast.expr | None, Point], Expression]
"""An ending gives the result of a block from what it returns, which is None if it runs off its end."""

_MOST_STATEMENTS = 1000
"""What follows a branch that may return is translated once for each way of getting there."""
_LEAVING = ast.Return | ast.Raise | ast.Continue | ast.Try | ast.For
"""After one of these, the rest of the block may be translated as a part of it."""


@dataclass(eq=False)
class _Binding(ast.stmt):
    """Starts one turn of a loop that has been unrolled."""

    target: ast.expr
    bound: Expression


class StatementTranslator:
    def __init__(self, expressions: ExpressionTranslator) -> None:
        self._expressions = expressions
        self._translated = 0

    def block(self, statements: list[ast.stmt], state: Point, ending: Ending) -> Expression:
        for position, statement in enumerate(statements):
            self._translated += 1
            if self._translated > _MOST_STATEMENTS:
                raise UntranslatableError("too many paths through it", state.body.location(state.body.node))
            if result := self._leave(statement, statements[position + 1 :], state, ending):
                return state.ending_in(result)
        return state.ending_in(ending(None, state))

    def _leave(self, statement: ast.stmt, rest: list[ast.stmt], state: Point, ending: Ending) -> Expression | None:
        """Return the block's result if the statement decides it. Otherwise only carry the statement out."""

        def go_on(first: list[ast.stmt], start: Point) -> Expression:
            return self.block([*first, *rest], start, ending)

        match statement:
            case ast.Return(value):
                return ending(value, state)
            case ast.Continue():
                return ending(None, state)
            case ast.Raise():
                return Fail(escape(statement, state).inputs)
            case ast.If(test, then, otherwise) if _contains(statement, _LEAVING):
                condition = self._expressions.value(test, state)
                return Branch(condition, go_on(then, state.fork()), go_on(otherwise, state.fork()))
            case ast.Try(body, handlers, otherwise, []):
                handled = [go_on(each.body, _after_failure(statement, each, state)) for each in handlers]
                return Guarded(go_on([*body, *otherwise], state.fork()), _any_of(handled))
            case ast.For(target, source, body, []) if not _contains(statement, ast.Break | ast.Continue):
                trial = state.fork()
                items = self._expressions.items(source, trial)
                if (turns := unrolled_items(items)) is not None and bind(target, NONE, state.fork()):
                    trial.now(items)
                    return go_on([each for turn in turns for each in (_Binding(target, turn), *body)], trial)
        if not self._carry_out(statement, state):
            opaque = state.now(escape(statement, state))
            if _contains(statement, ast.Return | ast.Continue):
                return Branch(opaque, state.opaque("a return", statement, *_gathered(state)), go_on([], state.fork()))
        return None

    def _carry_out(self, statement: ast.stmt, state: Point) -> bool:
        """Return False if it has no translation."""
        value = self._expressions.value
        match statement:
            case _Binding(target, bound):
                return bind(target, bound, state)
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                return True
            case ast.Assign(targets, source):
                made = state.now(value(source, state))
                return all(self._assign(target, made, state) for target in targets)
            case ast.AnnAssign(target, _, source) if source:
                return self._assign(target, state.now(value(source, state)), state)
            case ast.AugAssign(ast.Name() | ast.Subscript(ast.Name(), ast.Constant()) as target, op, source):
                if type(op) not in known.OPERATORS:
                    return False
                old = Call(unchanging, (value(target, state),))
                return self._assign(
                    target, state.now(call(known.OPERATORS[type(op)], old, value(source, state))), state
                )
            case ast.Expr(expression):
                self._evaluate(expression, state)
                return True
            case ast.If():
                return self._merge_branches(statement, state)
            case ast.For():
                return self._gather(statement, state)
            case ast.Assert(test, message):
                state.now(Branch(value(test, state), NONE, Fail(escape(message, state).inputs if message else ())))
                return True
            case ast.FunctionDef(name, decorator_list=[]):
                state.variables[name] = self._expressions.nested(statement, state)
                return True
            case ast.Import(aliases) if all(each.name in known.STEADY_MODULES for each in aliases):
                for alias in aliases:
                    state.variables[alias.asname or alias.name] = Literal(
                        importlib.import_module(alias.name), alias.name
                    )
                return True
            case ast.ImportFrom(str(name), aliases, 0) if name in known.STEADY_MODULES:
                home = importlib.import_module(name)
                for alias in aliases:
                    found = Literal(getattr(home, alias.name), alias.name) if hasattr(home, alias.name) else Fail()
                    state.variables[alias.asname or alias.name] = state.now(found)
                return True
        return False

    def _assign(self, target: ast.expr, value: Expression, state: Point) -> bool:
        match target:
            case ast.Subscript(ast.Name(name), ast.Constant(str(key))) if is_private(name, state.body):
                state.variables[name] = state.now(Call(with_item, (state.look_up(name, target), Literal(key), value)))
                return True
        return bind(target, value, state)

    def _evaluate(self, expression: ast.expr, state: Point) -> None:
        value, items = self._expressions.value, self._expressions.items
        match expression:
            case ast.Yield(item):
                _extend(YIELDED, Build(list, (value(item, state) if item else NONE,)), state)
            case ast.YieldFrom(source):
                _extend(YIELDED, items(source, state), state)
            case ast.Call(ast.Attribute(ast.Name(name), method), [item], []) if _grows(name, method, item, state):
                _extend(name, Build(list, (value(item, state),)) if method == "append" else items(item, state), state)
            case _:
                state.now(value(expression, state))

    def _merge_branches(self, statement: ast.If, state: Point) -> bool:
        """After an `if` that cannot leave, each variable is what the branch that was taken made it."""
        test = state.now(Call(bool, (self._expressions.value(statement.test, state),)))
        ends: list[dict[str, Expression]] = []

        def ending(_: ast.expr | None, end: Point) -> Expression:
            ends.append(end.variables)
            return NONE

        arms = [self.block(part, state.fork(), ending) for part in (statement.body, statement.orelse)]
        state.now(Branch(test, *arms))
        then, otherwise = ends
        for name in {**then, **otherwise}:
            if then.get(name) is otherwise.get(name):
                continue
            merged: Expression = Branch(test, then.get(name, NONE), otherwise.get(name, NONE))
            if name == YIELDED or names_in(state.body.node).count(name) > names_in(statement).count(name):
                state.now(merged)
            if name not in then or name not in otherwise:
                merged = Branch(test, merged if name in then else Fail(), merged if name in otherwise else Fail())
            state.variables[name] = merged
        return True

    def _gather(self, loop: ast.For, state: Point) -> bool:
        """Translate a loop whose turns only add to one list or total, and so do not depend on each other."""
        if loop.orelse or _contains(loop, ast.Break | ast.Return) or not bind(loop.target, NONE, state.fork()):
            return False
        gathered = _gatherer(loop, state)
        if gathered is None:
            return False
        name, statements, is_total = gathered
        member = Member("item", self._expressions.items(loop.iter, state))
        inner = state.fork()
        seen = {**state.body.enclosing, **state.variables}
        stale = state.opaque("a variable that a loop has set", loop, member, *seen.values())
        inner.variables.update(dict.fromkeys(assigned_in(loop), stale))
        inner.variables[YIELDED] = Build(list, ())
        bind(loop.target, member, inner)
        added = Each(member, self.block(statements, inner, lambda _, end: end.variables[YIELDED]), flattens=True)
        state.variables.update(dict.fromkeys(set(assigned_in(loop)) - {name}, stale))
        if is_total:
            state.variables[name] = state.now(Call(add_up, (added, state.variables[name])))
        else:
            _extend(name, added, state)
        return True


def _contains(statement: ast.stmt, kinds: Any) -> bool:
    """A `break` or a `continue` counts only if it is the statement's own, or that of a loop around it."""
    inner = (
        each for each in within_scope(statement) if each is not statement and isinstance(each, ast.For | ast.While)
    )
    theirs = {
        node
        for loop in inner
        for part in loop.body
        for node in ast.walk(part)
        if isinstance(node, ast.Break | ast.Continue)
    }
    return any(isinstance(each, kinds) and each not in theirs for each in within_scope(statement))


def _grows(name: str, method: str, item: ast.expr, state: Point) -> bool:
    is_local = name in state.variables and name not in state.body.parameters
    is_list = is_local and method in ("append", "extend") and not isinstance(item, ast.Starred)
    return is_list and is_private(name, state.body) and _starts_as_list(name, state)


def _starts_as_list(name: str, state: Point) -> bool:
    assignments = (each for each in ast.walk(state.body.node) if isinstance(each, ast.Assign | ast.AnnAssign))
    return all(isinstance(each.value, ast.List | ast.ListComp) for each in assignments if name in assigned_in(each))


def _extend(name: str, items: Expression, state: Point) -> None:
    old = state.variables[name]
    is_empty = name == YIELDED and isinstance(old, Build) and not old.items
    state.variables[name] = state.now(items if is_empty else Call(chained, (old, items)))


def _gathered(state: Point) -> list[Expression]:
    return [state.variables[YIELDED]] if YIELDED in state.variables else []


def _any_of(results: list[Expression]) -> Expression:
    """Return what stands for whichever of several handlers runs."""
    return results[0] if len(results) == 1 else Guarded(results[0], _any_of(results[1:]))


def _after_failure(statement: ast.Try, handler: ast.ExceptHandler, state: Point) -> Point:
    """Return the state in which a handler starts. The body may have stopped anywhere."""
    failed = state.fork()
    for part in statement.body:
        if not isinstance(part, ast.Return) or assigned_in(part):
            failed.now(escape(part, failed))
    if handler.name:
        failed.variables[handler.name] = failed.opaque("an exception", handler)
    return failed


def _gatherer(loop: ast.For, state: Point) -> tuple[str, list[ast.stmt], bool] | None:
    """Return what the loop adds to, its body with a `yield` for each addition, and whether that is a total."""
    rewriter = _AdditionsAsYields(state)
    body = [rewriter.visit(copy.deepcopy(statement)) for statement in loop.body]
    if len(rewriter.targets) != 1:
        return None
    ((name, is_total),) = rewriter.targets
    changes_more = any(_changes_an_object(node) for statement in body for node in within_scope(statement))
    if changes_more or name in names_in(loop.target) or any(name in names_in(statement) for statement in body):
        return None
    return name, body, is_total


def _changes_an_object(node: ast.AST) -> bool:
    return isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)


class _AdditionsAsYields(ast.NodeTransformer):
    def __init__(self, state: Point) -> None:
        self._state = state
        self.targets: set[tuple[str, bool]] = set()

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.FunctionDef() | ast.Lambda():
                return node
            case ast.Yield() | ast.YieldFrom():
                self.targets.add((YIELDED, False))
            case ast.AugAssign(ast.Name(name), ast.Add(), item) if name in self._state.variables:
                self.targets.add((name, True))
                return ast.copy_location(ast.Expr(ast.Yield(item)), node)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method), [item], [])) if _grows(
                name, method, item, self._state
            ):
                self.targets.add((name, False))
                return ast.copy_location(ast.Expr(ast.Yield(item) if method == "append" else ast.YieldFrom(item)), node)
        return self.generic_visit(node)
