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


def import_mrjob(name: str) -> Any:
    """Return the module `mrjob.<name>`."""
    real = {module: sys.modules.pop(module) for module in _STAND_INS if module in sys.modules}
    for module, members in _STAND_INS.items():
        sys.modules[module] = ModuleType(module)
        vars(sys.modules[module]).update(members)
    try:
        return importlib.import_module(f"mrjob.{name}")
    finally:
        for module in _STAND_INS:
            del sys.modules[module]
        sys.modules.update(real)
