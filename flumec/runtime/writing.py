"""Writes a channel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from flumec.runtime.errors import step_failure
from flumec.runtime.memory import block_ranges
from flumec.runtime.shuffle import first_refused
from flumec.runtime.spec import WriteSpec


class Writer:
    """Encodes records in batches large enough to compress well."""

    def __init__(
        self, channel: str, spec: WriteSpec, write: Callable[[str, bytes], None], counts: Counter[str]
    ) -> None:
        self._channel, self._spec, self._write, self._counts = channel, spec, write, counts
        self._records: list[Any] = []
        self._weight = 0

    def add(self, records: list[Any], weight: int) -> None:
        self._records += records
        self._weight += weight
        if self._weight >= self._spec.format.batch_weight:
            self.flush()

    def flush(self) -> None:
        for part in block_ranges(len(self._records), self._weight, 2 * self._spec.format.batch_weight):
            records = self._records[part]
            try:
                encoded = self._encode(records)
            except Exception as error:
                raise step_failure(self._spec.label, error, first_refused(self._spec.format.encode, records)) from None
            for channel, lines in encoded.items():
                self._write(channel, lines)
                self._counts[channel] += len(records)
        self._records, self._weight = [], 0

    def _encode(self, records: list[Any]) -> dict[str, bytes]:
        spec, lines = self._spec, self._spec.format.encode(records)
        if not spec.read_back or spec.read_back.survives(records, lines):
            return {self._channel: lines}
        return dict(zip(spec.fallback, (lines, spec.read_back.encode(records)), strict=True))
