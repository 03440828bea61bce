"""Finds the objects, modules and libraries that the user's functions can get at."""

from __future__ import annotations

import dis
import functools
import gc
import logging
import sys
from collections.abc import Iterable, Iterator
from dataclasses import field
from importlib.util import resolve_name
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from flumec.graph.facts import facts_of
from flumec.graph.functions import captured, code_within
from flumec.graph.nodes import Node, Read
from flumec.runtime.libraries import is_users_class, is_users_file, is_users_module
from flumec.runtime.memory import ATOMS
from flumec.runtime.pickling import is_plain
from flumec.runtime.processes.forking import ANY_LIBRARY, Needs
from flumec.runtime.records import dataclass

LOOKS_UP_GLOBALS = frozenset({"globals", "eval", "exec", "__globals__", "f_globals"})
"""Code that uses one of these names may use any global of its module."""
LOOKS_UP_MODULES = frozenset({"__import__", "import_module", "modules", "run_path", "eval", "exec"})
"""Code that uses one of these names may use any module."""
_CONTAINERS = (list, tuple, dict, set, frozenset)
_LARGE = 64


@dataclass
class Reach:
    objects: list[tuple[str, Any]] = field(default_factory=list)
    """Each comes with the name of the nearest variable that leads to it. Built-in containers are left out."""
    modules: set[str] = field(default_factory=set)
    """The user's own modules, by their full names."""
    libraries: set[str] = field(default_factory=set)
    """The other modules, by their top-level names."""
    lists_subclasses: bool = False
    """Whether some code calls `__subclasses__`, and so can use classes that nothing names."""
    subclasses: list[type] = field(default_factory=list)

    @property
    def needs(self) -> Needs:
        return Needs(frozenset(self.modules), frozenset(self.libraries))

    def note_module(self, name: object) -> None:
        if not isinstance(name, str):
            return
        if is_users_module(name):
            self.modules.add(name)
        else:
            self.libraries.add(name.partition(".")[0])


def held_by(node: Node) -> Any:
    """Return the user's functions and data in a node. A reader's format may hold the class of the records."""
    return node.format if isinstance(node, Read) else facts_of(node).holds


def reach_of(start: Any) -> Reach:
    """This follows the user's code and all data, but not the code of libraries."""
    reach = Reach()
    seen: dict[int, Any] = {}
    _walk(start, reach, seen)
    if reach.lists_subclasses:
        for _, value in reach.objects:  # it grows
            if issubclass(type(value), type) and is_users_module(value.__module__):
                reach.subclasses += type.__subclasses__(value)
                _walk(type.__subclasses__(value), reach, seen)
    return reach


def _walk(start: Any, reach: Reach, seen: dict[int, Any]) -> None:
    waiting: list[tuple[str, Any]] = [("", start)]
    while waiting:
        name, value = waiting.pop()
        if type(value) in ATOMS or id(value) in seen:
            continue
        seen[id(value)] = value
        if type(value) not in _CONTAINERS:
            reach.objects.append((name, value))
            if id(type(value)) not in seen:
                waiting.append((name, type(value)))
        elif len(value) > _LARGE and is_plain(value):
            continue
        members = [(inner or name, member) for inner, member in _members(value, reach) if type(member) not in ATOMS]
        waiting += reversed(members)


def _members(value: Any, reach: Reach) -> Iterable[tuple[str, Any]]:
    kind = type(value)  # `isinstance` would ask a proxy for its `__class__`, which may run any code
    if kind is FunctionType:
        return _members_of_function(value, reach)
    if issubclass(kind, ModuleType):
        reach.note_module(value.__name__)
        return _globals(vars(value)) if is_users_module(value.__name__) else ()
    if issubclass(kind, type):
        reach.note_module(value.__module__)
        if not is_users_class(value):
            return ()
        return [*vars(value).items(), ("", value.__bases__)]
    if issubclass(kind, functools.cached_property):  # its lock is of no consequence
        return [("", value.func)]
    if issubclass(kind, logging.Logger | FrameType | CodeType):  # these lead to the whole process
        return ()
    if kind is BuiltinFunctionType:
        reach.note_module(value.__module__)
    elif kind.__name__ == "cython_function_or_method":
        reach.note_module(value.__module__)
        return ()
    return (("", member) for member in gc.get_referents(value))


def _members_of_function(function: FunctionType, reach: Reach) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    yield from vars(function).items()
    if not is_users_file(code.co_filename):
        reach.note_module(function.__globals__.get("__name__"))
        yield from ((name, item) for name, item in captured(function) if name in code.co_freevars)
        yield "", function.__defaults__
        return
    if function.__globals__.get("__name__") in sys.modules:
        reach.note_module(function.__globals__["__name__"])
    yield from captured(function)
    names = names_in(code)
    reach.lists_subclasses |= "__subclasses__" in names
    if names & LOOKS_UP_GLOBALS:
        yield from _globals(function.__globals__)
    if names & LOOKS_UP_MODULES:
        reach.libraries.add(ANY_LIBRARY)
    for module, _ in imports_of(function):
        reach.note_module(module)
        yield "", sys.modules.get(module)


def _globals(namespace: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in namespace.items() if not name.startswith("__")]


def names_in(code: CodeType) -> set[str]:
    """Return the globals and attributes that some code names."""
    return {name for each in code_within(code) for name in each.co_names}


def imports_of(function: FunctionType) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Return the modules that a function imports when it is called, each with the names that it takes from them."""
    package = function.__globals__.get("__package__")
    for level, name, members in _import_statements(function.__code__):
        if package or not level:
            yield resolve_name("." * level + name, package), members


@functools.lru_cache(maxsize=4096)
def _import_statements(outer: CodeType) -> list[tuple[int, str, tuple[str, ...]]]:
    found = []
    for code in code_within(outer):
        if dis.opmap["IMPORT_NAME"] not in code.co_code[::2]:
            continue
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                found.append((level.argval, step.argval, members.argval or ()))
    return found
