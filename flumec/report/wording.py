"""All reports share these phrases. Each is one printable line, whatever users named their steps."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping

from flumec.report.description import Description, LoopData, PlanItem, RoundData, all_items
from flumec.runtime.errors import one_line
from flumec.units import show_bytes

FIGURE_NAMES = {
    "read": "read",
    "shuffled": "shuffled",
    "intermediate_written": "between rounds",
    "output_written": "output",
}
_PLAN_FIGURES = {**FIGURE_NAMES, "intermediate_written": "written between rounds"}
VERBS = {
    "read": "read",
    "shuffled": "shuffle",
    "intermediate_written": "write",
    "output_written": "output",
    "value_written": "value",
}
"""A channel is marked so, by the figure that it counts towards."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def estimated(estimate: float, actual: float) -> str:
    """A sample may have seen nothing of data that exists, and then gives no estimate."""
    return "none" if actual and not estimate else show_bytes(estimate)


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.3g} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def moment(epoch: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(epoch))


def files_of(sizes: list[int]) -> str:
    return f"{counted(len(sizes), 'file')}, {show_bytes(sum(sizes))}"


def tree_marks(count: int) -> list[tuple[str, str]]:
    """Return, for each of `count` branches, the mark before it and the indent of what hangs from it."""
    return [("└─ ", "   ") if number == count else ("├─ ", "│  ") for number in range(1, count + 1)]


def _rounds(numbers: list[int]) -> str:
    return f"round{'s' * (len(numbers) > 1)} {some(map(str, numbers), 8)}"


def some(names: Iterable[str], most: int) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def kept_on_cluster(reasons: Iterable[tuple[int, str | None]]) -> list[str]:
    """Say why small rounds are not on the driver, given each round's number and reason, if it has one."""
    rounds: dict[str, set[int]] = {}
    for number, reason in reasons:
        if reason:
            rounds.setdefault(reason, set()).add(number)
    return [
        one_line(f"The cluster keeps the small {_rounds(sorted(numbers))}, as {reason}.")
        for reason, numbers in rounds.items()
    ]


class Wording:
    def __init__(self, plan: Description) -> None:
        self.plan = plan
        self.items = {item["id"]: item for item in all_items(plan)}
        self._sharing: dict[str, list[PlanItem]] = {}
        for job in plan["rounds"]:
            shuffles: dict[int, list[PlanItem]] = {}
            for item in job["groupings"]:
                self._sharing[item["id"]] = shuffles.setdefault(item["shuffle"], [])
                self._sharing[item["id"]].append(item)

    def size(self, size: float | None) -> str:
        if size is None:
            return ""
        if 0 < size < 100 and self.plan["abstract"]:  # its inputs are 1 byte unless it says otherwise
            return f"{size:.3g} B"
        return "<1 B" if 0 < size < 1 else show_bytes(size)

    def origin(self, item: PlanItem) -> str:
        """An abstract graph is all hints, which would only be clutter."""
        return "" if self.plan["abstract"] else item["origin"] or ""

    def figures(self, estimate: Mapping[str, float | None], rounds: list[RoundData]) -> str:
        """Of the estimate for these rounds, only the user's own outputs count as output."""
        shown = dict(estimate)
        if rounds and not self.plan["abstract"]:
            outputs = (each for job in rounds for each in job["channels"] if each["type"] == "output")
            shown["output_written"] = sum(each["bytes"] or 0 for each in outputs)
        known = ((shown[name], words) for name, words in _PLAN_FIGURES.items())
        return ", ".join(f"{self.size(size)} {words}" for size, words in known if size is not None)

    def title(self) -> str:
        plan = self.plan
        what = f"Graph of {counted(len(plan['graph']), 'node')}"
        title = what if plan["graph"] else f"Plan of {counted(len(plan['rounds']), 'round')}"
        title += f" for {one_line(program)}" if (program := plan.get("program")) else ""
        return f"{title}, after {plan['after']}" if plan["after"] else title

    def round_title(self, job: RoundData) -> str:
        where = f" on the {job['place']['on']}" if "place" in job else ""
        return one_line(f"Round {job['round']}{where}" + (f", repeated by {job['loops'][-1]}" if job["loops"] else ""))

    def _places(self) -> list[str]:
        places = [job["place"]["on"] for job in self.plan["rounds"] if "place" in job]
        if not places:
            return []
        share = f"{places.count('driver'):,} of {counted(len(places), 'round')}"
        return [f"By these estimates the driver runs {share}. A run goes by each round's real input."]

    def _loop(self, loop: LoopData) -> str:
        inner = f", and {counted(loop['inner_loops'], 'inner loop')}" if loop["inner_loops"] else ""
        times = f"{'up to ' if loop['until'] else ''}{counted(loop['max_iters'], 'iteration')}"
        why = "".join(f" It shares no shuffle with the next iteration: {reason}." for reason in loop["blocked"][:1])
        jobs = counted(loop["jobs_per_iteration"], "job")
        return one_line(f"{loop['label']} runs {times}, with {jobs} per iteration{inner}.{why}")

    def summary(self) -> list[str]:
        plan = self.plan
        if plan["strategy"] is None:
            return ["No cuts are placed yet."]
        search = "was exact" if plan["exact"] else "stopped at its budget with the best it found"
        cut = f"Cut by {plan['strategy']}. The search {search}."
        how = "One round per operation." if plan["strategy"] == "separate" else cut
        once = ", with each loop's body counted once" if plan["loops"] else ""
        estimate = f"Estimate: {self.figures(plan['estimate'], plan['rounds'])}{once}."
        return [estimate, how, *map(self._loop, plan["loops"]), *self._places()]

    def notes(self) -> list[str]:
        settings = (
            f"Round {job['round']} has {', '.join(f'{name}={value}' for name, value in job['properties'].items())}."
            for job in self.plan["rounds"]
            if job["properties"]
        )
        reasons = ((job["round"], job["place"]["reason"]) for job in self.plan["rounds"] if "place" in job)
        return list(map(one_line, (*self.plan["notes"], *settings, *kept_on_cluster(reasons))))

    def comparison(self) -> list[list[str]]:
        """Return a header and a row for each strategy. The last cell of a row is a remark."""
        rows = []
        costs = {each["strategy"]: each.get("cost") or 0 for each in self.plan["strategies"] if "cost" in each}
        undercut = not self.plan["abstract"] and any(cost < 0.99 * costs.get("io", 0) for cost in costs.values())
        for each in self.plan["strategies"]:
            if "error" in each:
                rows.append([each["strategy"], "", "", "", "", one_line(each["error"])])
            else:
                sizes = map(self.size, (each["written"], each["read"], each["cost"]))
                remarks = ["this plan"] if each["chosen"] else []
                if not each["exact"]:
                    remarks.append("best found")
                if undercut and each["strategy"] == "io":
                    remarks.append("also weighs mappers' output that crosses a shuffle")
                rows.append([each["strategy"], str(each["rounds"]), *sizes, ", ".join(remarks)])
        header = ["strategy", "rounds", "written", "read", f"{self.plan['replication']:g} x written + read", ""]
        return [header, *rows] if rows else []

    def label(self, item: PlanItem) -> str:
        """A channel's own name comes first, since later rounds use it."""
        return one_line(f"{item['name']}: {item['label']}" if "kind" in item else item["label"])

    def remarks(self, item: PlanItem) -> list[str]:
        remarks = []
        if item.get("engine") == "arrow":
            remarks.append("Arrow")
        elif "why_python" in item:
            remarks.append(f"Python: {item['why_python']}")
        if "columns" in item:
            remarks.append(f"reads {', '.join(item['columns']) or 'no column'}")
        if "skips" in item:
            remarks.append(f"skips by {', '.join(item['skips'])}")
        if item.get("combines"):
            remarks.append("mappers combine" if item.get("shuffled", 1) else "combines")
        if item.get("shuffled"):
            remarks.append(f"{self.size(item['shuffled'])} shuffled")
        if len(sharing := self._sharing.get(item["id"], [])) > 1:
            others = some((str(other["loop"]) for other in sharing if other is not item), 6)
            remarks.append(f"shares a shuffle with loop{'s' * (len(sharing) > 2)} {others}")
        if item.get("repeat"):
            remarks.append("repeats earlier work")
        elif item.get("copies", 1) > 1:
            remarks.append(f"one of {item['copies']} copies")
        if not item.get("deterministic", True):
            remarks.append("not deterministic")
        remarks += (f"side input: {side['label']}" for side in item.get("sides", ()))
        if item.get("read_by"):
            remarks.append(f"{'side input of' if item['type'] == 'value' else 'read by'} {_rounds(item['read_by'])}")
        if item.get("rounds"):
            remarks.append(_rounds(item["rounds"]))
        return list(map(one_line, remarks))

    def reason(self, item: PlanItem) -> str:
        reason = one_line(item.get("reason", ""))
        return f"Cut here. {reason}" if reason and "kind" not in item else reason
