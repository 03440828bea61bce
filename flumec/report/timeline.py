"""Lay a run's rounds, its tasks and the cluster's load along one axis of time. Positions are percentages."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import Any

from msgspec.structs import asdict

from flumec.history.entries import RoundEntry
from flumec.report.wording import counted, duration
from flumec.runtime.records import dataclass

_STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_MOST_TICKS = 9
_MOST_BARS = 5000
_FINEST = 1 / 400
"""In a run with more bars than a page can bear, neighbours within this share of the axis are drawn as one."""


@dataclass(frozen=True)
class Bar:
    started: float
    ended: float
    kind: str
    tip: str
    label: str = ""
    count: int = 1


@dataclass(frozen=True)
class Gauge:
    title: str
    top: str
    """The full height stands for this."""
    curves: dict[str, str]
    """Each is an SVG path in a box of 100 by 100."""
    summary: str


def pack(bars: Iterable[Bar]) -> list[list[Bar]]:
    """Put each bar in the first lane that is free, which makes as many lanes as bars overlap at most."""
    lanes: list[list[Bar]] = []
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    for bar in sorted(bars, key=lambda bar: (bar.started, bar.ended)):
        while busy and busy[0][0] <= bar.started:
            heapq.heappush(free, heapq.heappop(busy)[1])
        if not free:
            free.append(len(lanes))
            lanes.append([])
        lanes[lane := heapq.heappop(free)].append(bar)
        heapq.heappush(busy, (bar.ended, lane))
    return lanes


def _round_bar(entry: RoundEntry) -> Bar:
    name = entry.title
    tip, label = f"round {name}, {duration(entry.seconds)}", name[name.rfind(" ") + 1 :]
    return Bar(entry.started, entry.started + entry.seconds, "round", tip, label)


def _attempts(entry: RoundEntry) -> list[dict[str, Any]]:
    """Hadoop's own list also has those that failed. Of a large job it has only some tasks."""
    listed: list[dict[str, Any]] = entry.hadoop.get("attempts") or []
    if sum(_state(each) == "succeeded" for each in listed) >= len(entry.tasks):
        return listed
    names = {each["attempt"] for each in listed}
    return listed + [asdict(task) for task in entry.tasks if task.attempt not in names]


def _state(task: dict[str, Any]) -> str:
    return str(task.get("state") or "succeeded").lower()


def _task_bar(entry: RoundEntry, task: dict[str, Any]) -> Bar:
    started, state = task["started"], _state(task)
    ended = max(started, task.get("ended") or entry.started + entry.seconds)
    said = [f"round {entry.title}", f"{task['kind']} {task['attempt']}", duration(ended - started)]
    said.append(counted(task["records"], "record") if "records" in task else state)
    return Bar(started, ended, state if state in ("failed", "killed") else task["kind"], ", ".join(said))


def _merged(lane: list[Bar], within: float) -> list[Bar]:
    merged: list[Bar] = []
    for bar in lane:
        if merged and (last := merged[-1]).kind == bar.kind and bar.started - last.ended < within:
            count = last.count + 1
            merged[-1] = replace(last, ended=bar.ended, count=count, tip=f"{count:,} {bar.kind} attempts")
        else:
            merged.append(bar)
    return merged


class Timeline:
    def __init__(self, rounds: list[RoundEntry]) -> None:
        by_host: dict[str, list[Bar]] = {}
        for entry in rounds:
            for task in _attempts(entry):
                if task.get("started"):  # an attempt may be killed before it has a container
                    by_host.setdefault(task.get("host") or "unknown host", []).append(_task_bar(entry, task))
        samples = (sample for entry in rounds for sample in entry.hadoop.get("samples") or ())
        self._samples = sorted(samples, key=lambda sample: sample["time"])
        spans, tasks = list(map(_round_bar, rounds)), [bar for bars in by_host.values() for bar in bars]
        times = [time for bar in spans + tasks for time in (bar.started, bar.ended)]
        times += (sample["time"] for sample in self._samples)
        self._start = min(times, default=0)
        self._length = max(max(times, default=0) - self._start, 0.001)

        self.rounds = pack(spans)
        self.hosts = {host: pack(by_host[host]) for host in sorted(by_host, key=lambda host: (len(host), host))}
        if len(tasks) > _MOST_BARS:
            for lanes in self.hosts.values():
                lanes[:] = [_merged(lane, _FINEST * self._length) for lane in lanes]
        self.kinds = [kind for kind in ("map", "reduce", "failed", "killed") if any(b.kind == kind for b in tasks)]
        self.lane_height = max(4, min(20, 420 // max(1, sum(map(len, self.hosts.values())))))

    def at(self, time: float) -> float:
        return round(100 * (time - self._start) / self._length, 3)

    def width(self, bar: Bar) -> float:
        return round(100 * (bar.ended - bar.started) / self._length, 3)

    def ticks(self) -> list[tuple[float, str]]:
        least = self._length / _MOST_TICKS
        step = next((step for step in _STEPS if step >= least), 3600 * math.ceil(least / 3600))
        times = [step * number for number in range(1, int(0.97 * self._length / step) + 1)]
        labels = (duration(time).removesuffix(" 00 s").removesuffix(" 00 min") for time in times)
        return [(self.at(self._start + time), label) for time, label in zip(times, labels, strict=True)]

    def gauges(self) -> list[Gauge]:
        cpu = self._gauge("CPU", {"allocated": "vcores", "used": "cpu"}, "vcores_total", 1, "cores")
        memory = self._gauge("Memory", {"allocated": "memory_mb"}, "memory_total_mb", 1024, "GB")
        return [gauge for gauge in (cpu, memory) if gauge]

    def _gauge(self, title: str, series: dict[str, str], total: str, scale: int, unit: str) -> Gauge | None:
        peaks = {key: max((s.get(key) or 0 for s in self._samples), default=0) for key in (total, *series.values())}
        if not (top := max(peaks.values())):
            return None
        known = {name: key for name, key in series.items() if any(s.get(key) is not None for s in self._samples)}
        curves = {name: self._curve(key, top) for name, key in known.items()}
        summary = ", ".join(f"{round(peaks[key] / scale, 1):g} {name}" for name, key in known.items())
        return Gauge(title, f"{round(top / scale, 1):g} {unit}", curves, f"peak {summary}")

    def _curve(self, key: str, top: float) -> str:
        """Draw steps, since a sample holds until the next. The curve has a gap where the figure is unknown."""
        ends = [sample["time"] for sample in self._samples[1:]] + [self._start + self._length]
        path = []
        for known, stretch in groupby(zip(self._samples, ends, strict=True), lambda pair: pair[0].get(key) is not None):
            if known:
                pairs = list(stretch)
                steps = (f"V{100 - 100 * sample[key] / top:.1f}H{self.at(end)}" for sample, end in pairs)
                path.append(f"M{self.at(pairs[0][0]['time'])} 100{''.join(steps)}V100")
        return "".join(path)
