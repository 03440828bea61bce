"""Finds the syntax tree of a live function.

A tree is accepted only if compiling it gives the function's own bytecode. That tells two lambdas on one line apart,
and notices a file that was edited after it was loaded.
"""

from __future__ import annotations
import __future__

import ast
import functools
import inspect
import linecache
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Any

from flumec.graph.functions import code_within
from flumec.runtime.records import dataclass

FunctionNode = ast.FunctionDef | ast.Lambda

_FIRST_TAG = 1_000_000
"""Each lambda is moved to a line of its own from here on, by which its compiled code is recognised."""
_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


@dataclass(frozen=True)
class FunctionSource:
    node: FunctionNode
    rebound: frozenset[str]
    """These names are declared `global` or `nonlocal` somewhere in the file, so their values may change."""


def source_of(function: FunctionType) -> FunctionSource | None:
    """Return None where the source is missing, as for code from `exec`, or is not what the function runs."""
    code = function.__code__
    file = _parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
    node = file.find(code) if file else None
    return FunctionSource(node, file.rebound) if file and node else None


@functools.lru_cache(maxsize=64)
def _parse(text: str) -> _ParsedFile | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python gave them when it loaded the file
            return _ParsedFile(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError):
        return None


class _ParsedFile:
    def __init__(self, tree: ast.Module) -> None:
        self._imports = list(_module_level_imports(tree))
        self._starting_at: dict[int, list[tuple[FunctionNode, ast.stmt]]] = {}
        self._depths: dict[ast.AST, int] = {}
        """Each lambda has the number of lambdas here that it is part of, itself included."""
        self._compiled: dict[tuple[ast.stmt, int, bool, int], dict[FunctionNode, list[CodeType]]] = {}
        rebound: set[str] = set()
        for statement in tree.body:
            for node in ast.walk(statement):
                if isinstance(node, ast.Global | ast.Nonlocal):
                    rebound.update(node.names)
                elif isinstance(node, FunctionNode):
                    self._starting_at.setdefault(_first_line(node), []).append((node, statement))
                if isinstance(node, ast.Lambda):
                    for inner in filter(lambda each: isinstance(each, ast.Lambda), ast.walk(node)):
                        self._depths[inner] = self._depths.get(inner, 0) + 1
        self.rebound = frozenset(rebound)

    def find(self, live: CodeType) -> FunctionNode | None:
        flags = live.co_flags & __future__.annotations.compiler_flag
        # A file's imports change how its calls compile. A notebook compiles each statement without them.
        for with_imports in (True, False):
            for node, statement in self._starting_at.get(live.co_firstlineno, ()):
                key = statement, self._depths.get(node, 0), with_imports, flags
                if key not in self._compiled:
                    self._compiled[key] = self._compile(*key)
                if _behaviour(live) in map(_behaviour, self._compiled[key].get(node, ())):
                    return node
        return None

    def _compile(
        self, statement: ast.stmt, depth: int, with_imports: bool, flags: int
    ) -> dict[FunctionNode, list[CodeType]]:
        """Return the code of a statement's lambdas of one depth, or with depth 0 that of its defs.

        Moving a lambda can change the bytecode of the function around it, so only those that are sought move.
        """
        functions = (node for node in ast.walk(statement) if isinstance(node, FunctionNode))
        sought = [node for node in functions if self._depths.get(node, 0) == depth]
        module = ast.Module([*self._imports, statement] if with_imports else [statement], [])
        with _on_lines_of_their_own(sought if depth else []), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            starts = {(_first_line(node), getattr(node, "name", "<lambda>")): node for node in sought}
            try:
                compiled = compile(module, "", "exec", flags, dont_inherit=True)
            except (SyntaxError, ValueError, RecursionError):
                return {}
        found: dict[FunctionNode, list[CodeType]] = {}
        for code in code_within(compiled):
            if node := starts.get((code.co_firstlineno, code.co_name)):
                found.setdefault(node, []).append(code)
        return found


@contextmanager
def _on_lines_of_their_own(lambdas: list[FunctionNode]) -> Iterator[None]:
    moves = [(node, _FIRST_TAG + number - node.lineno) for number, node in enumerate(lambdas)]
    for node, lines in moves:
        _move(node, lines)
    try:
        yield
    finally:
        for node, lines in moves:
            _move(node, -lines)


def _move(function: FunctionNode, lines: int) -> None:
    """Its body moves with it, or Python 3.12 would compile it differently. The lambdas within it stay."""
    parts: list[Any] = [function]
    for part in parts:  # it grows
        parts += [child for child in ast.iter_child_nodes(part) if not isinstance(child, ast.Lambda)]
        if hasattr(part, "lineno"):
            part.lineno += lines
            part.end_lineno += lines


def _module_level_imports(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import) or (isinstance(child, ast.ImportFrom) and child.module != "__future__"):
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            yield from _module_level_imports(child)


def _first_line(node: FunctionNode) -> int:
    if isinstance(node, ast.FunctionDef) and node.decorator_list:
        return node.decorator_list[0].lineno
    return node.lineno


def _behaviour(code: CodeType) -> tuple[object, ...]:
    """Return all of a code object but its place in the file."""
    names = code.co_names, code.co_varnames, code.co_freevars
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & _STARRED
    return code.co_code, getattr(code, "co_exceptiontable", b""), names, signature, _exactly(code.co_consts)


def _exactly(constant: object) -> object:
    """Tell apart the constants that `==` takes for one, such as 0.0 and -0.0, or `(1,)` and `(1.0,)`."""
    if isinstance(constant, CodeType):
        return _behaviour(constant)
    if isinstance(constant, tuple | frozenset):
        return type(constant)(map(_exactly, constant))
    return type(constant), repr(constant) if isinstance(constant, float | complex) else constant
