"""What a run returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class RunResult:
    """`print(result)` shows the table of bytes."""

    report: dict[str, Any]
    """What `--report` writes: the bytes and records of each round and channel, beside their estimates."""
    _values: dict[int, Any] = field(default_factory=dict, repr=False)
    _cached: dict[int, tuple[str, ...]] = field(default_factory=dict, repr=False)

    @property
    def counters(self) -> dict[str, int]:
        counters: dict[str, int] = self.report["counters"]
        return counters

    def __str__(self) -> str:
        from flumec.report.run_text import run_table

        return run_table(self.report)
