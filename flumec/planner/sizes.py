"""How many bytes each collection would take if it were stored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from flumec.graph.nodes import Create, Do, Group, Node, Read, Shape
from flumec.runtime.memory import weigh_items
from flumec.storage.storage import Storage

Origin = Literal["listing", "hint", "sample", "history", "default"]

_DEFAULT_RATIOS = {Shape.FILTER: 0.5, Shape.FILTER_KEYS: 0.5, Shape.KEYS: 0.5, Shape.VALUES: 0.5}
_COMBINED_RATIO = 0.1
_STORED_PER_MEMORY_BYTE = 0.1
_LARGEST = 1e30
"""Keeps a long chain of growing hints finite."""


@dataclass(frozen=True)
class Size:
    bytes: float
    ratio: float
    """Bytes out per byte in."""
    origin: Origin


Sizes = dict[Node, Size]


def _ratio(node: Node) -> tuple[float, Origin]:
    if isinstance(node, Do | Group) and node.scale is not None:
        return node.scale, "hint"
    if isinstance(node, Do):
        return _COMBINED_RATIO if node.shape is Shape.COMBINE_VALUES else _DEFAULT_RATIOS.get(node.shape, 1), "default"
    return _COMBINED_RATIO if isinstance(node, Group) and node.combiner else 1, "default"


def estimate(nodes: list[Node], storage: Storage) -> Sizes:
    sizes: Sizes = {}
    for node in nodes:
        if isinstance(node, Read):
            sizes[node] = Size(sum(file.size for file in storage.inputs(node.paths)), 1, "listing")
        elif isinstance(node, Create):
            sizes[node] = Size(weigh_items(node.records) * _STORED_PER_MEMORY_BYTE, 1, "default")
        else:
            ratio, origin = _ratio(node)
            sizes[node] = Size(min(_LARGEST, ratio * sum(sizes[p].bytes for p in node.parents)), ratio, origin)
    return sizes
