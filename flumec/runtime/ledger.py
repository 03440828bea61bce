"""Counts what a task receives and leaves behind, so that the driver can find skew and missing output."""

from __future__ import annotations

import heapq
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import IO, TYPE_CHECKING, Any

from flumec.runtime.errors import show_record
from flumec.runtime.keys import box, stable_hash
from flumec.runtime.spec import SUMMARY_CHANNEL, GroupSpec
from flumec.runtime.summary import LedgerEntries, ShuffleLoads

_LARGE, _KEPT = 200, 16
if TYPE_CHECKING:
    from flumec.runtime.task import Host


class Ledger:
    """A ledger stands between a task and its host. Its entries go into the task's summary."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._lines_sent = 0
        self._lines_received = 0
        self._piped_channels: set[str] = set()
        self._own_files: Counter[str] = Counter()

    def write(self, channel: str, lines: bytes) -> None:
        self._piped_channels.add(channel)
        self._host.write(channel, lines)

    def shuffle(self, reducer: int, line: bytes) -> None:
        self._lines_sent += 1
        self._host.shuffle(reducer, line)

    def create(self, channel: str, folder: str) -> IO[bytes]:
        self._own_files[channel] += 1
        return self._host.create(channel, folder)

    def side(self, name: str) -> Any:
        return self._host.side(name)

    def advance(self, records: int) -> None:
        self._host.advance(records)

    def receive(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        for line in lines:
            self._lines_received += 1
            yield line

    def entries(self) -> LedgerEntries:
        return LedgerEntries(
            mappers=int(os.environ.get("mapreduce_job_maps", 0)),
            lines_sent=self._lines_sent,
            lines_received=self._lines_received,
            parts=self._own_files + Counter(self._piped_channels - {SUMMARY_CHANNEL}),
        )


class LoadLog:
    """A reducer notes here the records of its buckets and of its largest keys."""

    def __init__(self) -> None:
        self._records: dict[str, Counter[tuple[int, int]]] = defaultdict(Counter)
        self._largest: dict[str, list[tuple[int, int, str, list[int]]]] = defaultdict(list)

    def received(self, tag: str, bucket: int, side: int, records: int) -> None:
        self._records[tag][bucket, side] += records

    def grouped(self, tag: str, bucket: int, group: GroupSpec, batch: list[Any]) -> None:
        if group.combiner or group.ranges:
            return
        values = list(map(itemgetter(1), batch))
        columns = [list(map(len, map(itemgetter(n), values) if group.cogroup else values)) for n in range(group.ports)]
        if max(map(max, columns)) < _LARGE:
            return
        keys = (key for key, _ in batch)
        found = []
        for sides, key in heapq.nlargest(_KEPT, zip(zip(*columns, strict=True), keys, strict=True), key=_total):
            if max(sides) >= _LARGE:
                found.append((bucket, stable_hash(box(key)), show_record(key)[:80], list(sides)))
        by_hash = {}
        for entry in (*found, *self._largest[tag]):
            _, hashed, _, counts = entry
            by_hash[hashed] = counts, entry
        self._largest[tag] = [entry for _, entry in heapq.nlargest(_KEPT, by_hash.values(), key=_total)]

    def summary(self) -> dict[str, ShuffleLoads]:
        return {
            tag: ShuffleLoads([(*place, n) for place, n in records.items()], self._largest[tag])
            for tag, records in self._records.items()
        }


def _total(counted: tuple[Iterable[int], Any]) -> int:
    sides, _ = counted
    return sum(sides)
