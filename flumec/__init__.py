"""flumec compiles a program over deferred collections to the fewest MapReduce rounds."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Any

from flumec.runtime.collecting import rare_collections as _rare_collections

__version__ = "0.2.0"

if sys.version_info >= (3, 12):
    from flumec.runtime.mrjob_compat import MrjobFinder as _MrjobFinder

    sys.meta_path.insert(0, _MrjobFinder)

if TYPE_CHECKING:
    from flumec.api.collection import PCollection, PGroupedTable, PTable
    from flumec.api.loops import iterate, iterate_delta
    from flumec.api.pipeline import Pipeline
    from flumec.api.pobject import PObject, operate
    from flumec.driver.result import RunResult
    from flumec.runtime.combiners import MAX, MEAN, MIN, SUM, CombineFn
    from flumec.runtime.counters import counter
    from flumec.runtime.dofn import DoFn, Tagged
    from flumec.runtime.errors import FlumecError, RunError, UsageError

__all__ = [
    "MAX",
    "MEAN",
    "MIN",
    "SUM",
    "CombineFn",
    "DoFn",
    "FlumecError",
    "PCollection",
    "PGroupedTable",
    "PObject",
    "PTable",
    "Pipeline",
    "RunError",
    "RunResult",
    "Tagged",
    "UsageError",
    "counter",
    "iterate",
    "iterate_delta",
    "operate",
]

# Names load on first use, because every task imports this package and needs almost none of it.
_HOMES = {
    "api.collection": ("PCollection", "PGroupedTable", "PTable"),
    "api.loops": ("iterate", "iterate_delta"),
    "api.pipeline": ("Pipeline",),
    "api.pobject": ("PObject", "operate"),
    "driver.result": ("RunResult",),
    "runtime.combiners": ("MAX", "MEAN", "MIN", "SUM", "CombineFn"),
    "runtime.counters": ("counter",),
    "runtime.dofn": ("DoFn", "Tagged"),
    "runtime.errors": ("FlumecError", "RunError", "UsageError"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "io":
            return importlib.import_module("flumec.io")
        for module, names in _HOMES.items():
            if name in names:
                with _rare_collections():
                    globals()[name] = getattr(importlib.import_module(f"flumec.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'flumec' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
