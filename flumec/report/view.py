"""Show a plan, for people and for programs."""

from __future__ import annotations

import json
import math
import os
from functools import cached_property, partial
from typing import Any

from flumec.planner.cut import STRATEGIES, place
from flumec.planner.loops.divide import Stage
from flumec.planner.passes.place_cuts import PASS_THROUGH
from flumec.planner.program import Program
from flumec.planner.stages import GraphPlan, PlacedPlan
from flumec.report.description import Alternative, Description
from flumec.report.loops import describe_program
from flumec.runtime.errors import UsageError
from flumec.storage.paths import shorten

FORMATS = ("text", "json", "dot", "svg", "html")


def check_format(format: str | None) -> None:
    if format is not None and format not in FORMATS:
        raise UsageError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")


class PlanView:
    """`Pipeline.plan` returns this. It prints in its format, text by default, and a notebook shows its picture."""

    def __init__(
        self,
        plan: GraphPlan | Program[GraphPlan],
        format: str | None = None,
        after: str | None = None,
        abstract: bool = False,
        preview: dict[str, Any] | None = None,
        source: str = "",
    ) -> None:
        program = plan if isinstance(plan, Program) else Program([Stage(part=0)], [plan])
        self._plan, self._format = program.parts[0], format
        self._described = describe_program(program, after and after.replace("-", "_"), abstract)
        self._described["program"] = shorten(os.path.abspath(source)) if os.path.isfile(source) else None
        self._preview = dict(preview or {})
        self._described["notes"] += self._preview.pop("notes", [])
        self.rounds = self._described["rounds"]
        self.estimate = self._described["estimate"]

    @cached_property
    def _description(self) -> Description:
        """Comparing the strategies plans the graph again for each, so it waits until someone looks."""
        described = self._described
        if not described["loops"]:
            described["strategies"] = _compare(self._plan, described["strategy"], described["abstract"])
        return described

    def to_dict(self) -> dict[str, Any]:
        return {**self._description, **self._preview}

    def render(self, format: str | None = None) -> str:
        """Return the plan as text, json, dot, svg or html."""
        check_format(format)
        format = format or self._format or "text"
        if format == "json":
            return json.dumps(self.to_dict(), indent=1)
        if format in ("svg", "html"):
            from flumec.report import markup

            return (markup.svg if format == "svg" else markup.page)(self._description)
        from flumec.report import dot, text

        if format == "text" and "emr" in self._preview:
            return f"{text.render(self._description)}\n\n{text.render_emr(self._preview['emr'])}"
        return (dot.render if format == "dot" else text.render)(self._description)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str | None:
        if self._format not in (None, "svg", "html"):
            return None
        from flumec.report import markup

        return markup.cell(self._description)


def _compare(plan: GraphPlan, chosen: str | None, abstract: bool) -> list[Alternative]:
    """Work out what every cut strategy would cost on a plan's graph."""
    if not (isinstance(plan, PlacedPlan) and chosen):
        return []
    replication, rows = plan.options.replication, []
    price = partial(place, plan.problem.graph, replication=replication, pass_through=0 if abstract else PASS_THROUGH)
    for name in dict.fromkeys([*STRATEGIES, chosen]):
        row: Alternative = {"strategy": name, "chosen": name == chosen}
        try:
            layout = plan.layout if name == chosen else price(name)
        except ValueError as error:
            row["error"] = str(error)
        else:
            cost = replication * layout.written + layout.read
            row.update({"rounds": layout.rounds, "written": layout.written, "read": layout.read})
            row.update({"cost": cost if math.isfinite(cost) else None, "exact": layout.exact})
        rows.append(row)
    return rows
