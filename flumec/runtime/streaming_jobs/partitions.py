"""Takes an MRJob's lines from its mappers to its reducers. They travel in lists, one for each partition of the keys."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import repeat
from operator import itemgetter, mod
from typing import Any
from zlib import crc32

from flumec.runtime.dofn import DoFn, MakesFresh
from flumec.runtime.memory import TASK_BUDGET, weigh_items
from flumec.runtime.operations.heads import itself
from flumec.runtime.ordering import KeyOnly
from flumec.runtime.spill import SpilledValues, SpillFile

_LINES_AT_ONCE = 1024
_MOST_HELD_BYTES = 16 << 20


def key_of(line: bytes) -> bytes:
    return line.partition(b"\t")[0]


class Partitioner(DoFn[bytes, tuple[int, list[bytes]]], MakesFresh):
    def __init__(self, count: int) -> None:
        self.count = count

    def setup(self) -> None:
        self._new: list[bytes] = []
        self._held: defaultdict[int, list[bytes]] = defaultdict(list)
        self._weight = 0

    def process(self, element: bytes, /, *sides: Any) -> Iterable[tuple[int, list[bytes]]] | None:
        self._new.append(element)
        if len(self._new) < _LINES_AT_ONCE:
            return None
        self._deal()
        return self.finish() if self._weight > min(_MOST_HELD_BYTES, TASK_BUDGET.get() // 8) else None

    def finish(self) -> Iterable[tuple[int, list[bytes]]]:
        self._deal()
        held, self._held, self._weight = self._held, defaultdict(list), 0
        return iter(held.items())

    def _deal(self) -> None:
        keys = map(itemgetter(0), map(bytes.partition, self._new, repeat(b"\t")))
        lists = map(self._held.__getitem__, map(mod, map(crc32, keys), repeat(self.count)))
        deque(map(list.append, lists, self._new), maxlen=0)
        self._weight += weigh_items(self._new)
        self._new.clear()


class SortedLines(MakesFresh):
    """It sorts a partition by key, or by whole lines. One that outgrows memory is sorted on disk."""

    def __init__(self, sorts_values: bool) -> None:
        self.sorts_values = sorts_values

    def __call__(self, lists: Iterable[list[bytes]]) -> Iterator[bytes]:
        lines: list[bytes] = []
        on_disk, weight = None, 0
        for some in lists:
            lines += some
            weight += weigh_items(some)
            if weight > TASK_BUDGET.get() // 4:
                if on_disk is None:
                    on_disk = SpilledValues(SpillFile(), KeyOnly(itself if self.sorts_values else key_of), False)
                on_disk.add_run(lines)
                lines, weight = [], 0
        if on_disk is None:
            return iter(sorted(lines, key=None if self.sorts_values else key_of))
        on_disk.add_run(lines)
        return iter(on_disk)
