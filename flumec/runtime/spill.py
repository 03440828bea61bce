"""Records that outgrew memory, in unnamed files that vanish with the task."""

from __future__ import annotations

import heapq
import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from flumec.runtime.memory import block_ranges, weigh_items
from flumec.runtime.pickling import dumps

CHUNK_WEIGHT = 1 << 20
Extent = tuple[int, int]


class SpillFile:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="flumec-")  # noqa: SIM115 - lives as long as its readers
        weakref.finalize(self, self._file.close)
        self.size = 0

    def append(self, value: Any) -> Extent:
        length = self._file.write(dumps(value))
        self._file.flush()
        self.size += length
        return self.size - length, length

    def read(self, extent: Extent) -> Any:
        return pickle.loads(os.pread(self._file.fileno(), extent[1], extent[0]))


class SpilledValues(Sequence[Any]):
    """A group too large for memory. It reads like a list, as often as needed, but cannot be changed."""

    __slots__ = ("_file", "_length", "_reverse", "_runs", "_sort_by")

    def __init__(self, file: SpillFile, sort_by: Callable[[Any], Any] | None, reverse: bool) -> None:
        self._file, self._sort_by, self._reverse = file, sort_by, reverse
        self._runs: list[list[Extent]] = []
        self._length = 0

    def add_run(self, values: list[Any]) -> None:
        if self._sort_by:
            values.sort(key=self._sort_by, reverse=self._reverse)
        parts = block_ranges(len(values), weigh_items(values), CHUNK_WEIGHT)
        self._runs.append([self._file.append(values[part]) for part in parts])
        self._length += len(values)

    def __iter__(self) -> Iterator[Any]:
        runs: list[Iterator[Any]] = [chain.from_iterable(map(self._file.read, run)) for run in self._runs]
        if self._sort_by:
            runs = [chain(heapq.merge(*runs, key=self._sort_by, reverse=self._reverse))]
        values: Iterator[Any] = chain.from_iterable(runs)
        return values

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        picked = range(self._length)[index]
        if isinstance(picked, int):
            return next(islice(self, picked, None))
        forward = picked if picked.step > 0 else picked[::-1]
        values = list(islice(self, forward.start, forward.stop, forward.step)) if forward else []
        return values if picked.step > 0 else values[::-1]

    def __reversed__(self) -> Iterator[Any]:
        return reversed(list(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | SpilledValues) and len(self) == len(other) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]

    def __add__(self, other: Sequence[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Sequence[Any]) -> list[Any]:
        return [*other, *self]

    def __deepcopy__(self, memo: Any) -> SpilledValues:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def __repr__(self) -> str:
        return f"<{self._length} values on disk>"

    def __str__(self) -> str:
        return str(list(self))
