"""These are the steps behind `for_each`."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from types import GeneratorType
from typing import Any


def call_for_effect(function: Callable[..., Any], element: Any, *sides: Any) -> None:
    if isinstance(result := function(element, *sides), GeneratorType):  # or its body would never run
        deque(result, maxlen=0)


def nothing_of(_: Any) -> None:
    """Drop what a DoFn has yielded."""
