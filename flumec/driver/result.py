"""A run returns a `RunResult`, which holds its report."""

from __future__ import annotations

import json
from dataclasses import field
from pathlib import Path
from typing import Any

from flumec.driver.commit.afterwards import after_commit
from flumec.driver.context import Run, RunState
from flumec.history.entries import assemble_report
from flumec.runtime.records import dataclass


@dataclass(frozen=True)
class RunResult:
    """`print(result)` shows the table of bytes."""

    report: dict[str, Any]
    """It is what `--report` writes: the bytes and records of each round and channel, beside their estimates."""
    _values: dict[int, Any] = field(default_factory=dict, repr=False)
    _cached: dict[int, tuple[str, ...]] = field(default_factory=dict, repr=False)

    @property
    def counters(self) -> dict[str, int]:
        counters: dict[str, int] = self.report["counters"]
        return counters

    def __str__(self) -> str:
        from flumec.report.run_text import run_table

        return run_table(self.report)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """A notebook shows the table too."""
        printer.text(str(self))


def write_report(run: Run, state: RunState, seconds: float, outputs: list[str], **extra: Any) -> dict[str, Any]:
    options = run.options
    report = assemble_report(
        state.rounds,
        run=run.id,
        runner=options.runner,
        seconds=seconds,
        counters=state.counters,
        reused=state.reused,
        replans=state.replans,
        outputs=outputs,
    )
    report |= extra
    if state.demands:
        from flumec.driver.suggestion import suggest_local_below

        with after_commit("looking for small rounds"):
            if suggestion := suggest_local_below(state, options, seconds):
                report["suggestion"] = suggestion
    if options.report:
        with after_commit("writing the report"):
            Path(options.report).write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")
    return report
