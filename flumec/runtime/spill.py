"""Records that outgrew memory, in unnamed files that vanish with the task."""

from __future__ import annotations

import copy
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
_CHANGES = frozenset({"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"})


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
    """A group too large for memory. It reads like a list, as often as needed.

    Only a deep copy can be changed, and its first change loads it.
    """

    __slots__ = ("_file", "_is_copy", "_length", "_loaded", "_reverse", "_runs", "_sort_by", "_weight")

    def __init__(self, file: SpillFile, sort_by: Callable[[Any], Any] | None, reverse: bool) -> None:
        self._file, self._sort_by, self._reverse = file, sort_by, reverse
        self._runs: list[list[Extent]] = []
        self._length = self._weight = 0
        self._is_copy = False
        self._loaded: list[Any] | None = None

    def add_run(self, values: list[Any]) -> None:
        if self._sort_by:
            values.sort(key=self._sort_by, reverse=self._reverse)
        weight = weigh_items(values)
        parts = block_ranges(len(values), weight, CHUNK_WEIGHT)
        self._runs.append([self._file.append(values[part]) for part in parts])
        self._length += len(values)
        self._weight += weight

    def __iter__(self) -> Iterator[Any]:
        if self._loaded is not None:
            return iter(self._loaded)
        runs: list[Iterator[Any]] = [chain.from_iterable(map(self._file.read, run)) for run in self._runs]
        if self._sort_by:
            runs = [chain(heapq.merge(*runs, key=self._sort_by, reverse=self._reverse))]
        values: Iterator[Any] = chain.from_iterable(runs)
        return values

    def __len__(self) -> int:
        return self._length if self._loaded is None else len(self._loaded)

    def __sizeof__(self) -> int:
        """What it would take once loaded, so that nothing copies or buffers it as if it were small."""
        return self._weight

    def __getitem__(self, index: Any) -> Any:
        if self._loaded is not None:
            return self._loaded[index]
        picked = range(self._length)[index]
        if isinstance(picked, int):
            return next(islice(self, picked, None))
        forward = picked if picked.step > 0 else picked[::-1]
        values = list(islice(self, forward.start, forward.stop, forward.step)) if forward else []
        return values if picked.step > 0 else values[::-1]

    def __reversed__(self) -> Iterator[Any]:
        return iter(list(self)[::-1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | SpilledValues) and len(self) == len(other) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]

    def __add__(self, other: Sequence[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Sequence[Any]) -> list[Any]:
        return [*other, *self]

    def _changeable(self) -> list[Any]:
        if not self._is_copy:
            raise TypeError("a step that changes its group needs mutates=True")
        if self._loaded is None:
            self._loaded = list(self)
        return self._loaded

    def __getattr__(self, name: str) -> Any:
        if name not in _CHANGES:
            raise AttributeError(f"a group's values have no attribute {name!r}")
        return lambda *arguments, **keywords: getattr(self._changeable(), name)(*arguments, **keywords)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._changeable()[index] = value

    def __delitem__(self, index: Any) -> None:
        del self._changeable()[index]

    def copy(self) -> list[Any]:
        return list(self)

    def __deepcopy__(self, memo: Any) -> Sequence[Any]:
        if self._loaded is not None:
            return copy.deepcopy(self._loaded, memo)
        twin = SpilledValues(self._file, self._sort_by, self._reverse)
        twin._runs, twin._length, twin._weight, twin._is_copy = self._runs, self._length, self._weight, True
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def __repr__(self) -> str:
        return repr(list(self))
