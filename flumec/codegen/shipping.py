"""Packs the user's functions, and the modules they need, into the archive that travels with each job."""

from __future__ import annotations

import dis
import io
import json
import linecache
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from flumec.codegen.counter_names import shown_counters
from flumec.graph.functions import captured, code_within
from flumec.graph.generators import carried_generators
from flumec.graph.modules import own_modules
from flumec.graph.nodes import Do, Node, Read, Shuffling, Sink
from flumec.graph.reach import Reach, held_by, imports_of, reach_of
from flumec.graph.sentinels import sentinels_made_on_import
from flumec.graph.walk import all_nodes
from flumec.runtime import bundle
from flumec.runtime.definitions import CACHED_FUNCTION, DefinitionPickler, name_of_class, new_generator
from flumec.runtime.errors import UsageError, is_own_file
from flumec.runtime.libraries import is_importable


class _Pickler(DefinitionPickler):
    def __init__(self, file: io.BytesIO, shipment: Shipment) -> None:
        super().__init__(file)
        self._shipment = shipment

    def reducer_override(self, value: Any) -> Any:
        for each in code_within(value) if isinstance(value, CodeType) else [value]:
            self._shipment.note(each)
        if id(value) in self._shipment.renewable:
            self._shipment.renewed.add(id(value))
            return new_generator, (type(value), type(value.bit_generator))
        return super().reducer_override(value)


class Shipment:
    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes
        self._pickles: dict[str, bytes] = {}
        self._modules: set[str] = set()
        self._sources: dict[str, str] = {}
        self._by_value = cloudpickle.list_registry_pickle_by_value()
        self._generators = carried_generators(nodes)
        self.renewable = {id(each.generator) for each in self._generators if each.may_be_renewed}
        """The ids of the random generators that each task may make anew."""
        self.renewed: set[int] = set()
        """Those of them that were pickled. A generator in an imported module is not."""

    def warnings(self) -> list[str]:
        repeating = {id(each.generator): each for each in self._generators if id(each.generator) not in self.renewed}
        return [
            f"{each.step} uses the random generator {each.variable or type(each.generator).__name__!r}. Tasks start "
            "from copies of it, so they draw the same numbers. Use the functions of random or numpy.random, or make "
            "the generator in the function or in the setup() of a DoFn"
            for each in repeating.values()
        ]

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
        elif isinstance(value, type | FunctionType | CACHED_FUNCTION):
            self._modules.add(value.__module__ or "")
            if isinstance(value, FunctionType) and not is_own_file(value.__code__.co_filename):
                self._modules.update(module for module, _ in imports_of(value))  # with relative names resolved
        elif isinstance(value, CodeType) and not is_own_file(value.co_filename):
            if value.co_filename not in self._sources:
                self._sources[value.co_filename] = "".join(linecache.getlines(value.co_filename))
            if value.co_names:
                imports = (step.argval for step in dis.get_instructions(value) if step.opname == "IMPORT_NAME")
                self._modules.update(imports)

    def packages(self) -> list[str]:
        """Return the large or optional dependencies of flumec that these functions and formats use."""
        found = {name for node in self._nodes if isinstance(node, Read | Sink) for name in node.format.packages}
        if any(name.startswith(("pyarrow", "flumec.runtime.arrow")) for name in self._modules):
            found.add("pyarrow")
        return sorted(found)

    def save(self, path: Path) -> None:
        reach = reach_of([held_by(node) for node in self._nodes])
        if subclasses := list(filter(self._pickles_alone, reach.subclasses)):
            self._pickles[bundle.SUBCLASSES] = self._dumps(subclasses)
        modules = own_modules(sorted(self._modules - self._by_value))
        imported = reach.modules & self._modules - self._by_value - {"__main__"}
        shipped = sorted(name for name in imported if name in sys.modules)
        info = {
            "python": bundle.PYTHON,
            "module_roots": sorted(modules.roots),
            "sources": self._sources,
            "modules": sorted(reach.modules),
            "libraries": sorted(reach.libraries),
            "counters": shown_counters(reach),
            "classes": self._classes_made_on_import(shipped, reach),
            "sentinels": list(sentinels_made_on_import(shipped)),
        }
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

    def _classes_made_on_import(self, shipped: list[str], reach: Reach) -> list[tuple[str, str, str]]:
        """A module's variable may hold a class of another name, as from a factory. Each import makes that anew."""
        classes = {id(value) for _, value in reach.objects if issubclass(type(value), type)}
        return [
            (module, variable, name_of_class(value))
            for module in shipped
            for variable, value in vars(sys.modules[module]).items()
            if id(value) in classes and value.__module__ != "builtins" and not is_importable(value)
        ]

    def _dumps(self, value: Any) -> bytes:
        stream = io.BytesIO()
        _Pickler(stream, self).dump(value)
        return stream.getvalue()

    def _pickles_alone(self, value: Any) -> bool:
        try:
            self._dumps(value)
        except Exception:
            return False
        return True

    def _trail(self, value: Any) -> str:
        """Return the variables that lead from a function to the object that cannot be pickled."""
        names, seen = [], {id(value)}
        while culprit := next(
            (c for c in captured(value) if id(c[1]) not in seen and not self._pickles_alone(c[1])), None
        ):
            name, value = culprit
            seen.add(id(value))
            names += [repr(name)] if name else []
        return f", because of the variable {', which holds '.join(names)} (a {type(value).__name__})" if names else ""


def check_shippable(roots: Iterable[Node]) -> list[str]:
    """Refuse a function that cannot reach the tasks, before a sample has run any. The result is the warnings."""
    nodes = all_nodes(roots)
    parts = [(node.label, held_by(node)) for node in nodes if isinstance(node, Do | Shuffling | Read | Sink)]
    shipment = Shipment(nodes)
    shipment.add("the program", parts, parts)
    return shipment.warnings()
