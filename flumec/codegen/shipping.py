"""Packs the user's functions, and the modules they need, into the archive that travels with each job."""

from __future__ import annotations

import dis
import functools
import io
import json
import linecache
import marshal
import random
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from flumec.codegen.modules import own_modules
from flumec.graph.functions import captured, code_within
from flumec.graph.nodes import Do, Group, Loop, Node
from flumec.graph.walk import in_order
from flumec.runtime import bundle
from flumec.runtime.errors import UsageError, is_own_file
from flumec.runtime.pickling import cached_again

_CACHED_FUNCTION = type(functools.cache(len))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, note: Callable[[Any], None]) -> None:
        super().__init__(file, 5)
        self._note = note

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop its file name, which tracebacks need
            for code in code_within(value):
                self._note(code)
            return marshal.loads, (marshal.dumps(value),)
        if value is vars(random)["_inst"]:  # behind `from random import choice`: a copy would repeat in every task
            return getattr, (random, "_inst")
        self._note(value)
        reduced = super().reducer_override(value)
        if isinstance(value, _CACHED_FUNCTION):  # it pickles by name, and a task has no script to find that in
            wrapped = value.__wrapped__
            home = cloudpickle.cloudpickle._lookup_module_and_qualname(value, name=wrapped.__qualname__)
            if not home or cloudpickle.cloudpickle._is_registered_pickle_by_value(home[0]):
                return cached_again, (wrapped, value.cache_parameters())
        return reduced


class Shipment:
    def __init__(self) -> None:
        self._pickles: dict[str, bytes] = {}
        self._modules: set[str] = set()
        self._sources: dict[str, str] = {}
        self._by_value = cloudpickle.list_registry_pickle_by_value()

    def add(self, name: str, value: Any, parts: Iterable[tuple[str, Any]]) -> None:
        """Pickle `value`. If that fails, name the culprit among `parts`, which are labels with their functions."""
        try:
            self._pickles[name] = self._dumps(value)
        except Exception as error:
            label, culprit = next(((label, part) for label, part in parts if not self._pickles_alone(part)), (name, 0))
            raise UsageError(
                f"{label} cannot be sent to the tasks{self._trail(culprit)}: {error}. "
                "Create such an object inside the function, or in the setup() of a DoFn"
            ) from None

    def note(self, value: Any) -> None:
        """Remember where a module, class or function comes from, and what its code imports."""
        if isinstance(value, ModuleType):
            self._modules.add(value.__name__)
        elif isinstance(value, type | FunctionType | _CACHED_FUNCTION):
            self._modules.add(value.__module__ or "")
        elif isinstance(value, CodeType) and not is_own_file(value.co_filename):
            if value.co_filename not in self._sources:
                self._sources[value.co_filename] = "".join(linecache.getlines(value.co_filename))
            if value.co_names:
                imports = (step.argval for step in dis.get_instructions(value) if step.opname == "IMPORT_NAME")
                self._modules.update(imports)

    def packages(self) -> list[str]:
        """The large dependencies of flumec that these functions use."""
        return (
            ["pyarrow"] if any(name.startswith(("pyarrow", "flumec.runtime.arrow")) for name in self._modules) else []
        )

    def save(self, path: Path) -> None:
        modules = own_modules(sorted(self._modules - self._by_value))
        info = {"python": bundle.PYTHON, "module_roots": sorted(modules.roots), "sources": self._sources}
        with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:

            def add(name: str, content: bytes | str) -> None:
                member = zipfile.ZipInfo(name)  # with no time, so that the history keeps equal archives once
                member.external_attr = 0o755 << 16
                archive.writestr(member, content)

            add(bundle.INFO_MEMBER, json.dumps(info))
            for name, pickled in self._pickles.items():
                add(bundle.pickle_member(name), pickled)
            # zipimport finds a namespace package only by its folder's own entry.
            for folder in sorted({parent for member in modules.files for parent in Path(member).parents}):
                add(f"{(bundle.MODULES_FOLDER / folder).as_posix()}/", "")
            for member, source in modules.files.items():
                archive.write(source, f"{bundle.MODULES_FOLDER}/{member}")

    def _dumps(self, value: Any) -> bytes:
        stream = io.BytesIO()
        _Pickler(stream, self.note).dump(value)
        return stream.getvalue()

    def _pickles_alone(self, value: Any) -> bool:
        try:
            self._dumps(value)
        except Exception:
            return False
        return True

    def _trail(self, value: Any) -> str:
        """The variables that lead from a function to the object that cannot be pickled."""
        names, seen = [], {id(value)}
        while culprit := next(
            (c for c in captured(value) if id(c[1]) not in seen and not self._pickles_alone(c[1])), None
        ):
            name, value = culprit
            seen.add(id(value))
            names += [repr(name)] if name else []
        return f", because of the variable {', which holds '.join(names)} (a {type(value).__name__})" if names else ""


def check_shippable(roots: Iterable[Node]) -> None:
    """Refuse a function that cannot reach the tasks, before a sample has run any."""
    nodes = in_order(roots, lambda node: (*node.inputs, *node.body) if isinstance(node, Loop) else node.inputs)
    parts = [(node.label, node.function) for node in nodes if isinstance(node, Do)]
    parts += ((node.label, (node.combiner, node.sort_by)) for node in nodes if isinstance(node, Group))
    Shipment().add("the program", parts, parts)
