"""Imports mrjob on every supported Python.

mrjob 0.7.4 needs three names from `distutils` and `pipes`, which Python 3.12 and 3.13 removed. Stand-ins are put in
place for the import only, so user code still sees the real modules. Where those exist, this also saves the fifth of
a second that setuptools' `distutils` takes to load.
"""

from __future__ import annotations

import functools
import importlib
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


@functools.total_ordering
class _LooseVersion:
    def __init__(self, text: str) -> None:
        self.version = [int(part) for part in re.findall(r"\d+", text)]

    def __eq__(self, other: Any) -> bool:
        return self.version == _numbers(other)

    def __lt__(self, other: Any) -> bool:
        return self.version < _numbers(other)

    def __hash__(self) -> int:
        return hash(tuple(self.version))


def _numbers(version: str | _LooseVersion) -> list[int]:
    return (_LooseVersion(version) if isinstance(version, str) else version).version


_STAND_INS: dict[str, dict[str, Any]] = {
    "pipes": {"quote": shlex.quote},
    "distutils": {},
    "distutils.spawn": {"find_executable": lambda executable, path=None: shutil.which(executable, path=path)},
    "distutils.version": {"LooseVersion": _LooseVersion},
}


@contextmanager
def _stand_ins() -> Iterator[None]:
    real = {module: sys.modules.pop(module) for module in _STAND_INS if module in sys.modules}
    for module, members in _STAND_INS.items():
        sys.modules[module] = ModuleType(module)
        vars(sys.modules[module]).update(members)
    try:
        yield
    finally:
        for module in _STAND_INS:
            del sys.modules[module]
        sys.modules.update(real)


def import_mrjob(name: str) -> Any:
    """Return the module `mrjob.<name>`."""
    with _stand_ins():
        return importlib.import_module(f"mrjob.{name}")


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with _stand_ins():
            super().exec_module(module)


class MrjobFinder:
    """On `sys.meta_path`, it gives the stand-ins to a user's own imports of mrjob too."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith("mrjob.") else None
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.loader.path)
        return spec
