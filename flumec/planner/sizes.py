"""Estimates how many bytes each collection would take if it were stored."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from flumec.graph.nodes import Create, Do, Group, Node, Read
from flumec.runtime.formats.blocks import stored_bytes
from flumec.runtime.records import dataclass
from flumec.runtime.shapes import Shape
from flumec.storage.base import Entry, detail_of
from flumec.storage.storage import Storage

Origin = Literal["listing", "footer", "hint", "sample", "history", "default"]

_DEFAULT_RATIOS = {Shape.FILTER: 0.5, Shape.FILTER_KEYS: 0.5, Shape.KEYS: 0.5, Shape.VALUES: 0.5}
_COMBINED_RATIO = 0.1
_LARGEST = 1e30
"""This keeps a long chain of growing hints finite."""


@dataclass(frozen=True)
class Size:
    bytes: float
    ratio: float
    """This is bytes out per byte in."""
    origin: Origin
    read_back: str | None = None
    """If a sink's records were seen to survive its format, they come back as "values" or as "pairs"."""


Sizes = dict[Node, Size]


def measured(sizes: Sizes) -> dict[int, Size]:
    """Return, by serial, the sizes that a later estimate should start from."""
    return {node.serial: size for node, size in sizes.items() if size.origin in ("sample", "history", "footer")}


def hint_of(node: Node) -> float | None:
    return node.scale if isinstance(node, Do | Group) else None


def _default_ratio(node: Node) -> float:
    if isinstance(node, Do):
        return _COMBINED_RATIO if node.shape is Shape.COMBINE_VALUES else _DEFAULT_RATIOS.get(node.shape, 1)
    return _COMBINED_RATIO if isinstance(node, Group) and node.combiner else 1


def files_to_read(read: Read, storage: Storage) -> list[Entry]:
    """Leave out the files that the reader rules out without opening them."""
    return [entry for entry in storage.inputs(read.paths) if read.format.may_match(entry.path, detail_of(entry))]


def source_sizes(nodes: list[Node], storage: Storage) -> Sizes:
    sizes: Sizes = {}
    for node in nodes:
        if isinstance(node, Read):
            sizes[node] = Size(sum(file.size for file in files_to_read(node, storage)), 1, "listing")
        elif isinstance(node, Create):
            sizes[node] = Size(stored_bytes(node.records), 1, "listing")
    return sizes


def propagate(nodes: list[Node], sources: Sizes, known: Mapping[Node, Size]) -> Sizes:
    """Compute the sizes from the sources down, by the ratios in `known`, else by hints, else by defaults."""
    sizes: Sizes = {}
    for node in nodes:
        hint = hint_of(node)
        fallback = Size(0, _default_ratio(node), "default") if hint is None else Size(0, hint, "hint")
        size = known.get(node, fallback)
        total = min(_LARGEST, size.ratio * sum(sizes[parent].bytes for parent in node.parents))
        sizes[node] = sources.get(node) or Size(total, size.ratio, size.origin, size.read_back)
    return sizes


def source_bytes(nodes: list[Node], sources: Sizes) -> dict[Node, float]:
    """Return for each node the size of the largest input behind it."""
    behind: dict[Node, float] = {}
    for node in nodes:
        behind[node] = sources[node].bytes if node in sources else max(map(behind.__getitem__, node.parents), default=0)
    return behind
