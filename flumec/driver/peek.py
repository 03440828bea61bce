"""Finds the first elements of a collection in the driver, with no plan and no job, where no shuffle precedes them."""

from __future__ import annotations

import sys
import time
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from typing import Any

from flumec.driver.inputs import informed, recover_paths, warn_of_partitions
from flumec.graph.interpreter import step_results
from flumec.graph.nodes import Constant, Create, Do, Node, Read, Union
from flumec.graph.walk import in_order
from flumec.runtime.counters import Tally, counting
from flumec.runtime.reading import batches
from flumec.storage.base import detail_of
from flumec.storage.paths import SOURCE, scheme
from flumec.storage.storage import Storage

_MOST_SECONDS, _MOST_RECORDS = 1, 10_000
"""Past both, a filter keeps so little that a run on all cores will be quicker."""


class _TooSparseError(Exception):
    pass


def peek(node: Node, count: int) -> list[Any] | None:
    """Return None if it takes a run."""
    nodes = in_order([node])
    if not all(map(_streams, nodes)):
        return None
    storage = Storage()
    recover_paths((node,), storage, _warn)
    (node,) = informed((node,), storage)
    warn_of_partitions((node,), storage, _warn)
    try:
        with counting(Tally()) as tally, closing(_Streams(storage).of(node)) as records:
            first = list(islice(records, count))
    except _TooSparseError:
        return None
    if tally.warning:
        _warn(f"warning: {tally.warning}")
    return first


def _warn(text: str) -> None:
    print(text, file=sys.stderr)


def _streams(node: Node) -> bool:
    """A step with effects is left to a run, which this may yet need. So are files that only Hadoop's client reaches."""
    if isinstance(node, Read):
        places = [getattr(node.lister, "path", "/"), *node.paths]
        return all(scheme(path) in ("file", "s3", SOURCE) for path in places)
    return node.deterministic if isinstance(node, Do) else isinstance(node, Create | Union | Constant)


class _Streams:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._records_read = storage, 0
        self._deadline = time.monotonic() + _MOST_SECONDS

    def of(self, node: Node) -> Generator[Any, None, None]:
        if isinstance(node, Read):
            yield from self._read(node)
        elif isinstance(node, Create):
            yield from node.records
        elif isinstance(node, Do):
            sides = [side.value for side in node.sides if isinstance(side, Constant)]
            with closing(self._of_parents(node)) as records:
                yield from step_results(node, records, sides)
        else:
            yield from self._of_parents(node)

    def _of_parents(self, node: Node) -> Generator[Any, None, None]:
        for parent in node.parents:
            yield from self.of(parent)

    def _read(self, node: Read) -> Generator[Any, None, None]:
        format = node.format
        for entry in self._storage.inputs(node.paths):
            if (entry.size or not format.splittable) and format.may_match(entry.path, detail_of(entry)):
                for records in batches(format, self._storage.split(entry)):
                    if self._records_read > _MOST_RECORDS and time.monotonic() > self._deadline:
                        raise _TooSparseError
                    self._records_read += format.count(records)
                    yield from records
