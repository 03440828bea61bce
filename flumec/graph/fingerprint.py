"""A digest of everything that a function carries with it, equal in every process.

It follows the user's own functions, classes, modules and constants. A library stands for itself by name and version.
It cannot see what a function reads from files, the clock or the network.
"""

from __future__ import annotations

import copyreg
import dis
import hashlib
import re
import sys
from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property, partial
from importlib.util import find_spec, resolve_name
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from flumec.graph.functions import Arbitrary, captured, code_within, is_library
from flumec.graph.nodes import Do, Loop, Node
from flumec.graph.walk import in_order
from flumec.runtime.errors import is_own_file
from flumec.runtime.memory import ATOMS

_NOT_BEHAVIOUR = re.compile(
    "_abc_impl|__(annotations|builtins|cached|dataclass_fields|dataclass_params|dict|doc|file|firstlineno|loader"
    "|module|orig_bases|parameters|path|slotnames|spec|static_attributes|weakref)__"
)
_NOT_MEANING = re.compile(
    "name|location|serial|parents|sides|scale|join|callback|states|results|invariants|givens|until|restart"
)
_DESCRIPTORS = ("member_descriptor", "getset_descriptor", "_tuplegetter")


class DoubtError(Exception):
    """There is no telling whether this is what an earlier run had."""


def fingerprint(value: Any) -> str:
    digest = _Digest()
    try:
        digest.add(value)
    except Exception as error:  # a class's own hooks may raise anything
        raise DoubtError(f"{type(error).__name__}: {error}") from None
    return digest.hash.hexdigest()[:32]


def program_fingerprint(roots: tuple[Node, ...]) -> str:
    """Of the operations and how they connect. Names, lines and hints do not count, nor what the input files hold."""
    return fingerprint(_outline(roots))


def _outline(roots: tuple[Node, ...], states: tuple[Node, ...] = ()) -> list[Any]:
    places = {node: place for place, node in enumerate(in_order([*states, *roots]))}
    outline: list[Any] = [[places[root] for root in roots]]
    for node in places:
        own = [getattr(node, each.name) for each in fields(node) if not _NOT_MEANING.fullmatch(each.name)]
        body = _outline(node.body, (*node.states, *node.givens)) if isinstance(node, Loop) else None
        own += [bool(node.restart)] if isinstance(node, Loop) else []
        sides = len(node.sides) if isinstance(node, Do) else 0
        outline.append((type(node).__name__, own, [places[each] for each in node.inputs], sides, body))
    return outline


def _is_foreign(module: str | None) -> bool:
    """Whether a module is flumec's or a library's, as opposed to the user's."""
    found = sys.modules.get(module or "")
    path = getattr(found, "__file__", None)
    if path is None:
        places = list(getattr(found, "__path__", ()))
        return all(map(is_library, places)) if places else module in sys.builtin_module_names
    return is_library(path) or is_own_file(path)


def _version(module: str | None) -> str:
    package = (module or "").partition(".")[0]
    return "" if package == "flumec" else str(getattr(sys.modules.get(package), "__version__", ""))


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}

    def _note(self, *atoms: Any) -> None:
        self.hash.update(ascii(atoms).encode())

    def add(self, value: Any) -> None:
        if (
            type(value) in ATOMS
            or value is Ellipsis
            or (type(value) in (tuple, list) and ATOMS.issuperset(map(type, value)))
        ):
            self._note(value)
        elif id(value) in self._seen:
            self._note("again", self._seen[id(value)][0])
        else:
            if type(value) not in (tuple, frozenset):  # whether equal ones are one object is an accident
                self._seen[id(value)] = len(self._seen), value
            parts = self._parts(value)
            self._note(type(value).__name__, len(parts))
            for part in parts:
                self.add(part)

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (tuple, list):
            return list(value)
        if type(value) in (dict, MappingProxyType):
            return [tuple(value), tuple(value.values())]
        if isinstance(value, set | frozenset):
            return [tuple(sorted(map(ascii if ATOMS.issuperset(map(type, value)) else fingerprint, value)))]
        if isinstance(value, CodeType):
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags & 0xEC  # stars and generators
            handlers = getattr(value, "co_exceptiontable", b"")
            return [value.co_code, handlers, value.co_consts, value.co_names, value.co_varnames, counts]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType | type):
            return self._namespace(value)
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, cached_property):
            return [value.func]
        if type(value) is Arbitrary or type(value).__name__ in _DESCRIPTORS:
            return []
        if isinstance(value, MethodType | partial):  # these may have a `__wrapped__` too, which is not all they hold
            return self._reduced(value)
        if "__wrapped__" in getattr(value, "__dict__", ()) or isinstance(value, staticmethod | classmethod):
            return [type(value), value.__wrapped__, *self._state(value)]
        return self._reduced(value)

    def _state(self, wrapper: Any) -> list[Any]:
        return [] if _is_foreign(type(wrapper).__module__) else [vars(wrapper)]

    def _reduced(self, value: Any) -> list[Any]:
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            module = getattr(value, "__module__", None) or type(value).__module__
            if not (isinstance(value, BuiltinFunctionType) or _is_foreign(module)):
                return [type(value), getattr(value, "__dict__", None)]
            return [reduced, module, _version(module)]
        return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]

    def _function(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        if is_library(code.co_filename) or is_own_file(code.co_filename):
            held = [item for name, item in captured(function) if name in code.co_freevars]
            return [function.__module__, code.co_name, _version(function.__module__), held]
        imported = list(_imported_by(function))
        return [code, list(captured(function)), vars(function), imported]

    def _namespace(self, value: ModuleType | type) -> list[Any]:
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if _is_foreign(module):
            return [module, value.__name__, _version(module)]
        members = [(name, member) for name, member in vars(value).items() if not _NOT_BEHAVIOUR.fullmatch(name)]
        # Code may convert by the types of a class's fields. Their text is enough, without addresses.
        types = re.sub(r" at 0x\w+", "", ascii(vars(value).get("__annotations__", {})))
        return [value.__name__, getattr(value, "__bases__", ()), members, types]


def _imported_by(function: FunctionType) -> Iterator[ModuleType | str]:
    """The user's modules that a function imports when it is called, and the names of the libraries."""
    for code in (each for each in code_within(function.__code__) if each.co_names):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                name = resolve_name("." * level.argval + step.argval, function.__globals__.get("__package__"))
                if _is_installed(name):
                    yield name
                else:  # as the statement does, which also loads the members that are modules
                    __import__(name, fromlist=members.argval or ())
                    yield sys.modules[name]


def _is_installed(module: str) -> bool:
    """Without importing it, as a function may import a library that only the nodes have."""
    spec = find_spec(module.partition(".")[0])
    path = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    return not path or path in ("built-in", "frozen") or is_library(path) or is_own_file(path)
