"""Defines the execution properties that passes may set on a round.

`runners/hadoop/jobconf.py` lowers them to job settings.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from flumec.runtime.records import dataclass

PARTITIONERS = ("auto", "hash", "shuffle", "pk2", "greedy", "learned")


@dataclass(frozen=True)
class Setting:
    value: Any
    final: bool = False
    author: str = ""
    """This names the pass that set it."""


Properties = Mapping[tuple[int, str], Setting]
"""The key is a round's number and a property's name."""


def values_of(properties: Properties, round: int) -> dict[str, Any]:
    return {name: setting.value for (number, name), setting in properties.items() if number == round}


def _between(least: float, most: float, kind: Any = int) -> tuple[str, Callable[[Any], bool]]:
    noun = "an integer" if kind is int else "a number"
    return f"{noun} from {least} to {most}", lambda value: isinstance(value, kind) and least <= value <= most


def _is_label(value: Any) -> bool:
    return isinstance(value, str) and value.isascii() and value.replace("-", "").replace("_", "").isalnum()


def _is_jobconf(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(text, str) for pair in value.items() for text in pair)


_LABEL = "a YARN node label", _is_label
PROPERTIES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "reducers": _between(1, 100_000),
    "partitioner": (f"one of {', '.join(PARTITIONERS)}", PARTITIONERS.__contains__),
    "compression_level": _between(1, 19),
    "sort_buffer_mb": _between(1, 2047),
    "heap_mb": _between(64, 1 << 20),
    "merge_factor": _between(2, 10_000),
    "parallel_copies": _between(1, 1000),
    "slow_start": _between(0, 1, int | float),
    "master_attempts": _between(1, 100),
    "master_label": _LABEL,
    "map_label": _LABEL,
    "reduce_label": _LABEL,
    "jobconf": ("a dict of strings", _is_jobconf),
}
"""This says what each must be, in words and as a test."""
