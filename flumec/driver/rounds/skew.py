"""This module balances a round's reducers before it is submitted, and afterwards says what they got."""

from __future__ import annotations

import math
from dataclasses import field, replace

from flumec.codegen.manifest import Job
from flumec.driver.context import Run, RunState
from flumec.history import sizes
from flumec.history.entries import HeavyKeyEntry, SkewEntry
from flumec.planner.skew.items import imbalance
from flumec.planner.skew.loads import BUCKETS_PER_REDUCER, HeavyKey, Loads
from flumec.planner.skew.partitioners import named
from flumec.planner.skew.routing import hash_imbalance, route
from flumec.runners.base import JobRequest, JobResult
from flumec.runtime.records import dataclass
from flumec.runtime.routes import Routing

_LEAST_REDUCERS, _LEAST_BYTES, _LEAST_RECORDS = 3, 64 << 10, 1000
"""Below any of these, skew costs less than looking for it."""
_SKEWED = 1.15


@dataclass
class KeyPlacement:
    partitioner: str = "hash"
    origin: str | None = None
    routes: dict[str, Routing] = field(default_factory=dict)
    loads: dict[str, Loads] = field(default_factory=dict)


def balanced(job: Job, request: JobRequest, run: Run, state: RunState) -> tuple[JobRequest, KeyPlacement]:
    settings, asked = request.settings, request.properties.get("partitioner", run.options.partitioner)
    tags = [tag for tag, keys in job.keyed.items() if keys.movable]
    always = asked != "auto" or any(job.keyed[tag].skew_join for tag in tags)
    worth_a_look = settings.reducers >= _LEAST_REDUCERS and sum(f.entry.size for f in request.files) >= _LEAST_BYTES
    if asked == "hash" or not tags or settings.reducers < 2 or not (always or worth_a_look):
        return request, KeyPlacement()
    if job.number in state.loads:
        origin, loads = "previous iteration", state.loads[job.number]
    else:
        origin, loads = _known_loads(job, request, run, tags, always)
    if not loads or not (always or hash_imbalance(loads, settings.reducers) > _SKEWED):
        return request, KeyPlacement()
    buckets = len(next(iter(loads.values())).buckets)
    parts = math.ceil(max(settings.buckets, BUCKETS_PER_REDUCER * settings.reducers) / buckets)
    loads = {tag: each.divided(parts) for tag, each in loads.items()}
    name = "greedy" if asked == "auto" else asked
    routes = route(loads, {tag: job.keyed[tag].splittable for tag in loads}, settings.reducers, named(name))
    routed = replace(request, settings=replace(settings, buckets=buckets * parts, routes=routes))
    return routed, KeyPlacement(name, origin, routes, loads)


def _known_loads(
    job: Job, request: JobRequest, run: Run, tags: list[str], always: bool
) -> tuple[str, dict[str, Loads]]:
    if job.deterministic and run.options.sample:
        from flumec.driver.rounds.key_sample import sample_keys

        buckets = max(request.settings.buckets, BUCKETS_PER_REDUCER * request.settings.reducers)
        if (sampled := sample_keys(request, tags, buckets, run.storage, always=always)) is not None:
            return "sample", sampled
    return "history", {tag: loads for tag, loads in sizes.recall_loads(job.signature).items() if tag in tags}


def observe(job: Job, request: JobRequest, result: JobResult, placement: KeyPlacement, state: RunState) -> SkewEntry:
    """Keep the measured loads for the next iteration or run, and return the report's entry."""
    reducers, tags = request.settings.reducers, [tag for tag, keys in job.keyed.items() if keys.movable]
    if "rejoined" in result.details:  # another driver chose its buckets and routes
        tags = []
    loads = {tag: _measured(tag, job.keyed[tag].width, request, result, placement) for tag in tags}
    total = sum(each.total for each in loads.values())
    received = [task.records for task in result.summaries if task.is_reducer]
    heavy = []
    if reducers > 1 and total >= _LEAST_RECORDS:
        state.loads[job.number] = loads
        if reducers >= _LEAST_REDUCERS and hash_imbalance(loads, reducers) > _SKEWED:
            sizes.remember_loads(job.signature, loads)
        heavy = [(tag, key) for tag, each in loads.items() for key in each.heavy if sum(key.records) > total / reducers]
    unevenness = round(imbalance(received + [0] * (reducers - len(received))), 3)
    heavy_keys = [_describe(job, tag, key, placement) for tag, key in heavy]
    return SkewEntry(placement.partitioner, placement.origin, max_over_mean=unevenness, heavy_keys=heavy_keys)


def _describe(job: Job, tag: str, key: HeavyKey, placement: KeyPlacement) -> HeavyKeyEntry:
    routing, keys, spread = placement.routes.get(tag), job.keyed[tag], 1
    if routing and key.hash in routing.heavy:
        spread = len(set(routing.routes[routing.heavy.index(key.hash) - len(routing.heavy)].turns))
    whole = keys.why_whole or None
    if not whole and spread == 1:
        whole = "it was not known to be heavy, or splitting it would not help"
    return HeavyKeyEntry(keys.label, key.text, records=round(sum(key.records)), reducers=spread, whole=whole)


def _measured(tag: str, width: int, request: JobRequest, result: JobResult, placement: KeyPlacement) -> Loads:
    routing, count = placement.routes.get(tag), request.settings.buckets
    routed = placement.loads[tag].heavy if routing else []
    rows = [[0.0] * width for _ in range(count + len(routed))]
    summaries = [task.loads[tag] for task in result.summaries if tag in task.loads]

    def copies(bucket: int, side: int) -> int:
        found = routing and routing.routes[bucket]
        return len(set(found.turns)) if found and side != found.dealt else 1

    for bucket, side, records in (row for summary in summaries for row in summary.buckets):
        rows[bucket][side] += records / copies(bucket, side)
    keys = {key.hash: replace(key, records=records) for key, records in zip(routed, rows[count:], strict=True)}
    for bucket, hashed, text, sides in (row for summary in summaries for row in summary.largest):
        if bucket >= count:  # a routed key has a bucket of its own, counted above
            continue
        key = keys.setdefault(hashed, HeavyKey(hashed, text, [0.0] * width))
        for side, number in enumerate(sides):
            moved = min(rows[bucket][side], number / copies(bucket, side))
            rows[bucket][side] -= moved
            key.records[side] += moved
    heaviest = sorted(keys.values(), key=lambda key: -sum(key.records))
    return Loads(rows[:count], heaviest[: 50 * request.settings.reducers])
