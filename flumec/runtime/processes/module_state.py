"""Carries what the driver has set in the user's modules, such as `config.RATE = 3`, to a new interpreter.

That imports the modules itself, and keeps each value that comes out as the driver has it. So sentinels stay the objects
that the modules' functions know, and what cannot be pickled, such as a pool of threads, is the interpreter's own.
"""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import io
import os
import pickle
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import cloudpickle

from flumec.runtime.definitions import CACHED_FUNCTION, DefinitionPickler
from flumec.runtime.libraries import is_importable
from flumec.runtime.memory import ATOMS
from flumec.runtime.records import dataclass

Place = tuple[Any, ...]
"""A place is a module's name, and then the attributes and dictionary keys that lead to a value."""
_ABSENT: Any = object()


class _Variable(NamedTuple):
    kind: str
    likeness: bytes | None
    pickled: bytes | None
    """This is None if the value cannot be pickled."""


@dataclass(frozen=True)
class ModuleState:
    files: dict[str, str | None]
    """This gives the file of each module. One that was made in memory has none."""
    variables: dict[Place, _Variable]

    @staticmethod
    def capture(names: Iterable[str]) -> ModuleState:
        travel_whole = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
        modules = {name: sys.modules[name] for name in sorted(set(names) - travel_whole) if name in sys.modules}
        found: dict[Place, tuple[Any, bytes | None]] = {}
        opened: set[int] = set()
        for name, module in modules.items():
            found.update(_variables_in(module, (name,), set(modules), opened))
        homes: dict[int, Place] = {}
        for place, (value, _) in found.items():
            if type(value) not in ATOMS and not _has_a_name(value):
                homes.setdefault(id(value), place)
        variables = {
            place: _Variable(type(value).__qualname__, likeness, _pickled(value, place, homes) if likeness else None)
            for place, (value, likeness) in found.items()
        }
        return ModuleState({name: getattr(module, "__file__", None) for name, module in modules.items()}, variables)

    def restore(self) -> list[str]:
        """The result is a warning for each variable that could not be given the driver's value."""
        sys.meta_path.insert(0, _KnownFiles(self.files))
        for name in self.files:
            importlib.import_module(name)
        restorer = _Restorer(self.variables)
        for place in self.variables:
            restorer.value_at(place)
        return restorer.warnings


def _has_a_name(value: Any) -> bool:
    is_definition = issubclass(type(value), type | FunctionType | CACHED_FUNCTION)
    return isinstance(value, ModuleType) or (is_definition and is_importable(value))


def _variables_in(
    holder: Any, place: Place, modules: set[str], opened: set[int]
) -> Iterator[tuple[Place, tuple[Any, bytes | None]]]:
    """Yield each value with its likeness. It also looks inside what a pickle would not carry whole."""
    if id(holder) in opened:
        return
    opened.add(id(holder))
    if isinstance(holder, dict):
        members = {key: value for key, value in holder.items() if type(key) in ATOMS}
    else:
        members = {key: value for key, value in vars(holder).items() if not key.startswith(("__", "_abc_"))}
    if isinstance(holder, FunctionType):
        members |= {"__defaults__": holder.__defaults__, "__kwdefaults__": holder.__kwdefaults__}
    for key, value in members.items():
        likeness = _likeness(value)
        yield (*place, key), (value, likeness)
        if issubclass(type(value), type | FunctionType):
            look_inside = len(place) == 1 and value.__module__ == place[0] and is_importable(value)
        else:
            is_object = type(value).__module__ in {*modules, "__main__"} and hasattr(value, "__dict__")
            look_inside = likeness is None and (is_object or isinstance(value, dict | SimpleNamespace))
        if look_inside:
            yield from _variables_in(value, (*place, key), modules, opened)


class _LikenessPickler(pickle.Pickler):
    """This writes the same bytes in two processes for values that the same lines made. They are never loaded."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is tuple:
            return NotImplemented
        if kind is FunctionType:
            line = f"{value.__code__.co_filename}:{value.__code__.co_firstlineno}:{value.__qualname__}"
            held = [] if is_importable(value) else [value.__defaults__, *(value.__closure__ or ())]
            return tuple, (line,), held
        if issubclass(kind, type | CACHED_FUNCTION):
            return tuple, (f"{value.__module__}:{value.__qualname__}",)
        if issubclass(kind, ModuleType):
            return tuple, (value.__name__,)
        if kind is property:
            return tuple, (value.fget, value.fset)
        if kind in (staticmethod, classmethod):
            return tuple, (value.__func__,)
        if kind is CellType:
            return tuple, (value.cell_contents,)
        return NotImplemented


def _likeness(value: Any) -> bytes | None:
    stream = io.BytesIO()
    try:
        _LikenessPickler(stream, 5).dump(sorted(map(repr, value)) if _is_set_of_text(value) else value)
    except Exception:  # a class's own hooks may raise anything
        return None
    return hashlib.sha256(stream.getbuffer()).digest()


def _is_set_of_text(value: Any) -> bool:
    """Its order differs from one interpreter to the next."""
    return type(value) in (set, frozenset) and all(type(member) is str for member in value)


def _pickled(value: Any, place: Place, homes: dict[int, Place]) -> bytes | None:
    """Other variables' values are pickled as their places, so that one object stays one."""

    class Pickler(DefinitionPickler):
        def persistent_id(self, held: Any) -> Any:
            home = homes.get(id(held), place)
            return None if home == place else pickle.dumps(home)

    stream = io.BytesIO()
    try:
        Pickler(stream).dump(value)
    except Exception:
        return None
    return stream.getvalue()


class _KnownFiles:
    """This finds each module where the driver did, which need not be on `sys.path`."""

    def __init__(self, files: dict[str, str | None]) -> None:
        self._files = files

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._files:
            return None
        if file := self._files[name]:
            is_plain_file = file.endswith(".py") and os.path.isfile(file)
            return importlib.util.spec_from_file_location(name, file) if is_plain_file else None
        return PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)


class _Restorer:
    def __init__(self, variables: dict[Place, _Variable]) -> None:
        self._waiting = dict(variables)
        self.warnings: list[str] = []

    def value_at(self, place: Place) -> Any:
        """This first gives the variable the driver's value, unless it has had its turn."""
        if len(place) == 1:
            return sys.modules[place[0]]
        holder, key = self.value_at(place[:-1]), place[-1]
        if holder is _ABSENT:
            return _ABSENT
        if isinstance(holder, dict):
            own = holder.get(key, _ABSENT)
        else:
            own = vars(holder).get(key, _ABSENT) if isinstance(holder, type) else getattr(holder, key, _ABSENT)
        variable = self._waiting.pop(place, None)
        if variable is None or (own is not _ABSENT and variable.likeness and variable.likeness == _likeness(own)):
            return own
        if variable.pickled is not None:
            try:
                value = self._load(variable.pickled)
                if isinstance(holder, dict):
                    holder[key] = value
                else:
                    setattr(holder, key, value)
            except Exception as error:
                self._warn(place, f"cannot be given its value in the tasks ({error})")
                return own
            return value
        if own is _ABSENT or type(own).__qualname__ != variable.kind:
            self._warn(place, f"holds a {variable.kind}, which cannot be sent to the tasks")
        return own

    def _warn(self, place: Place, problem: str) -> None:
        self.warnings.append(f"{'.'.join(map(str, place))} {problem}. They have what importing {place[0]} gives")

    def _load(self, pickled: bytes) -> Any:
        restorer = self

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, home: bytes) -> Any:
                value = restorer.value_at(pickle.loads(home))
                if value is _ABSENT:
                    raise pickle.UnpicklingError("it holds an object that cannot be sent")
                return value

        return Unpickler(io.BytesIO(pickled)).load()
