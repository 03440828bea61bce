"""A plan, for people and for programs."""

from __future__ import annotations

import json
from typing import Any

from flumec.codegen.names import one_line
from flumec.codegen.rounds import describe_channel, describe_source
from flumec.planner.plan import FIGURES, Op, Plan, Round
from flumec.report.units import show_bytes


def _steps(ops: list[Op]) -> list[dict[str, Any]]:
    return [{"name": op.node.name, "location": op.node.location, "label": op.node.label} for op in ops]


def _round(job: Round) -> dict[str, Any]:
    return {
        "round": job.number,
        "inputs": [{"label": describe_source(scan.source), "bytes": scan.size} for scan in job.scans],
        "map": _steps(job.map_ops),
        "groupings": [{"label": reduce.group.label, "bytes": reduce.shuffled} for reduce in job.reduces],
        "reduce": _steps(job.reduce_ops),
        "channels": [
            {"name": c.name, "kind": c.kind, "label": describe_channel(c), "bytes": c.size} for c in job.channels()
        ],
        "estimate": job.estimate(),
    }


class PlanView:
    """What `Pipeline.plan` returns. `print` shows it."""

    def __init__(self, plan: Plan) -> None:
        self.rounds = list(map(_round, plan.rounds))
        self.estimate = {figure: sum(job["estimate"][figure] for job in self.rounds) for figure in FIGURES}

    def to_dict(self) -> dict[str, Any]:
        return {"rounds": self.rounds, "estimate": self.estimate}

    def render(self, format: str = "text") -> str:
        if format == "json":
            return json.dumps(self.to_dict(), indent=1)
        lines = []
        for job in self.rounds:
            lines.append(f"round {job['round']}")
            for part in ("inputs", "map", "groupings", "reduce", "channels"):
                for each in job[part]:
                    size = f"  ~{show_bytes(each['bytes'])}" if "bytes" in each else ""
                    lines.append(f"  {part:<10}{one_line(each['label'])}{size}")
        written, read = show_bytes(self.estimate["intermediate_written"]), show_bytes(self.estimate["read"])
        return "\n".join([*lines, f"estimate: {written} written between rounds, {read} read"])

    def __repr__(self) -> str:
        return self.render()
