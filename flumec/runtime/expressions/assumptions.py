"""Checks that a task's modules define the functions that the compiler read in the driver's."""

from __future__ import annotations

import importlib
import operator
from types import FunctionType
from typing import Any

from flumec.runtime.errors import TaskError
from flumec.runtime.expressions.tree import Global
from flumec.runtime.records import dataclass

GETTERS = (operator.itemgetter, operator.attrgetter, operator.methodcaller)


@dataclass(frozen=True)
class Assumption:
    variable: Global
    definition: tuple[object, ...]

    def check(self, step: str) -> None:
        if definition_of(look_up(self.variable)) != self.definition:
            raise TaskError(
                f"{step} uses {self.variable.module}.{self.variable.name}, which is defined otherwise here than in the "
                "driver, where it was compiled. Run with --no-vectorize"
            )


def look_up(variable: Global) -> Any:
    value = importlib.import_module(variable.module)
    for name in variable.name.split("."):
        value = getattr(value, name)
    return value


def definition_of(value: Any) -> tuple[object, ...]:
    """Tell a function, a class or a module from the others that a module's source could put in its place."""
    if type(value) in GETTERS:
        return (repr(value),)
    names = getattr(value, "__module__", None), getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    return (*names, value.__code__.co_firstlineno) if isinstance(value, FunctionType) else names
