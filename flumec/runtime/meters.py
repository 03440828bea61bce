"""Measures what each step yields, on a slice of every batch.

A loop has a twin, compiled from the same lines with a call around each step's result. The slice runs through the twin
and the rest through the loop itself, which so pays nothing.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from math import ceil
from typing import Any

from flumec.runtime.formats.blocks import stored_bytes
from flumec.runtime.memory import weigh

_LOT_WEIGHT = 1 << 20
_SHARES = ((1_000, 1), (10_000, 16), (200_000, 64))
"""Up to so many records, one in so many is measured."""
_LEAST_SHARE = 256
_BATCHES_PER_MEASURED = 7
"""By then, a longer slice of one batch in so many is measured, which takes fewer calls."""
_ENCODED_LOTS = 16
"""Of full lots, one in so many is encoded. A loop over large groups takes them singly, and so measures them all."""
_LONG_LIST = 1024


class Meter:
    """A meter finds the stored size of one step's results. Records are encoded in lots as large as real blocks."""

    def __init__(self) -> None:
        self.bytes = self.records = 0.0
        self.scale = 1.0
        """Each record seen now stands for this many."""
        self._lot: list[Any] = []
        self._stands_for = 0.0
        self._check_at = 1
        self._full_lots = 0
        self._bytes_per_weight = 0.0

    def __call__(self, record: Any) -> Any:
        self._lot.append(record)
        self._stands_for += self.scale
        if len(self._lot) >= self._check_at:
            self._check_at = len(self._lot) + len(self._lot) // 2 + 1
            if (weight := weigh(self._lot)) > _LOT_WEIGHT:
                if self._full_lots < 4 or not self._full_lots % _ENCODED_LOTS:
                    self._bytes_per_weight = stored_bytes(self._lot) / weight
                self._full_lots += 1
                self._close_lot(weight * self._bytes_per_weight)
        return record

    def passed(self, record: Any) -> bool:
        self(record)
        return True

    def each(self, records: Iterable[Any] | None) -> Iterable[Any] | None:
        if type(records) is list and len(records) > _LONG_LIST:
            middle = records[len(records) * 15 // 32 : len(records) * 17 // 32]
            self._lot += middle[:-1]
            self._stands_for += self.scale * (len(records) - 1)
            self(middle[-1])
            return records
        return None if records is None else map(self, records)

    def flush(self) -> None:
        if self._lot:
            self._close_lot(stored_bytes(self._lot))

    def _close_lot(self, stored: float) -> None:
        self.bytes += stored * self._stands_for / len(self._lot)
        self.records += self._stands_for
        self._lot, self._stands_for, self._check_at = [], 0.0, 1


class Meters:
    def __init__(self, twin: Callable[[str], Any] | None) -> None:
        self._twin = twin
        self._seen: Counter[str] = Counter()
        self._calls: Counter[str] = Counter()
        self._of_loop: dict[str, dict[str, Meter]] = defaultdict(dict)
        self._running = "", 1.0
        self.calls: dict[str, float] = defaultdict(float)
        """This estimates how often each step has been called."""
        self._each_call_counts = 0.0

    def counted(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return the function for the loop that is starting, which counts its calls if that is a twin."""
        if not (weight := self._each_call_counts):
            return function
        calls = self.calls

        def counting(*arguments: Any) -> Any:
            calls[name] += weight
            return function(*arguments)

        return counting

    def meter(self, name: str) -> Meter:
        loop, scale = self._running
        meter = self._of_loop[loop].get(name) or self._of_loop[loop].setdefault(name, Meter())
        if not meter.scale / 2 < scale < meter.scale * 2:  # early records may be unlike the rest
            meter.flush()
        meter.scale = scale
        return meter

    def run(self, method: Callable[[list[Any], Any], None], loop: str, records: list[Any], flow: Any) -> None:
        if not self._twin:
            method(records, flow)
            return
        seen = self._seen[loop]
        self._seen[loop] += len(records)
        share = next((share for limit, share in _SHARES if seen < limit), _LEAST_SHARE)
        stands_for = _BATCHES_PER_MEASURED if share == _LEAST_SHARE and len(records) >= _LEAST_SHARE else 1
        self._calls[loop] += 1
        if self._calls[loop] % stands_for:
            method(records, flow)
            return
        count = ceil(len(records) * stands_for / share)
        # Every record is as likely to be measured. The largest groups tend to come first in their batch.
        slices = ceil(len(records) / count)
        start = int(self._calls[loop] // stands_for * 0.618034 % 1 * slices) * count
        measured = records[start : start + count]
        method(records[:start], flow)
        self._running = loop, slices * stands_for
        self._each_call_counts = len(records) * stands_for / len(measured)
        self._twin(loop)(measured, flow)
        self._each_call_counts = 0
        method(records[start + count :], flow)

    def results(self, name: str) -> float:
        """Estimate how many records a step has given. Call it after `sizes`."""
        return sum(meters[name].records for meters in self._of_loop.values() if name in meters)

    def sizes(self) -> dict[str, float]:
        meters = {name: meter for meters in self._of_loop.values() for name, meter in meters.items()}
        for meter in meters.values():
            meter.flush()
        return {name: meter.bytes for name, meter in meters.items()}
