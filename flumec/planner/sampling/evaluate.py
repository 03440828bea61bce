"""Evaluates a program on samples, one operation at a time, and measures what each would store."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, cast

from flumec.analysis.effects import step_effects
from flumec.graph.nodes import Collect, Constant, Create, Do, Group, Node, Operate, Read, Sink
from flumec.graph.walk import in_order
from flumec.planner.sampling import sources
from flumec.planner.sampling.groups import grouped
from flumec.planner.sampling.sample import Sample, mixed
from flumec.planner.sizes import Size, Sizes
from flumec.runtime.dofn import DoFn
from flumec.runtime.formats.base import LineFormat
from flumec.runtime.formats.blocks import stored_bytes
from flumec.runtime.formats.read_back import read_back_form
from flumec.runtime.memory import weigh, weigh_items
from flumec.runtime.mutation import snapshot
from flumec.runtime.shapes import apply_shape
from flumec.storage.storage import Storage

_MOST_RECORDS = 80_000
_MOST_WEIGHT = 64 << 20
_STEP_SECONDS = 0.4
_TOTAL_SECONDS = 1.5
_ENCODED_RECORDS = 2000


def _clock() -> float:
    """Mostly processor time, so that a busy machine gets the same sample. A function that waits still uses it up."""
    return 0.8 * time.process_time() + 0.2 * time.monotonic()


class Evaluator:
    """What fails, or may not be run, has no sample, and neither has anything after it."""

    def __init__(self, nodes: list[Node], source_sizes: Sizes, storage: Storage, *, dense: bool) -> None:
        self._storage, self._dense = storage, dense
        self.doubtful = False
        self._samples: dict[Node, Sample] = {}
        self._values: dict[Node, Any] = {}
        self._bytes = {node: size.bytes for node, size in source_sizes.items()}
        self._side_inputs = set(in_order(side for node in nodes if isinstance(node, Do) for side in node.sides))
        self._deadline = _clock() + _TOTAL_SECONDS

    def evaluate(self, node: Node) -> Size | None:
        with suppress(Exception, SystemExit):
            return self._evaluate(node)
        return None

    def _evaluate(self, node: Node) -> Size | None:
        if isinstance(node, Read | Create):
            self._samples[node] = (
                sources.of_created(node)
                if isinstance(node, Create)
                else sources.of_files(node, self._storage, self._dense)
            )
        elif isinstance(node, Constant):
            self._values.update({} if node.carried else {node: node.value})
        elif isinstance(node, Operate):
            if node in self._side_inputs:  # the others may act on the world, and no size depends on them
                self._values[node] = node.function(*(self._values[parent] for parent in node.parents))
        elif not isinstance(node, Do) or node.deterministic:
            sample = self._samples[node] = self._sample(node)
            if isinstance(node, Collect):
                self._values[node] = sample.records
            return self._measure(node, sample)
        return None

    def _sample(self, node: Node) -> Sample:
        parents = [self._samples[parent] for parent in node.parents]
        if isinstance(node, Group):
            ports = ([s for s, port in zip(parents, node.ports, strict=True) if port == p] for p in range(node.width))
            return grouped(node, [mixed([*samples, Sample([])]) for samples in ports])
        sample = mixed(parents)
        if not isinstance(node, Do):  # the others only pass records on
            return sample
        if sample.choose:
            sample = sample.choose(lambda groups: sum(map(weigh, self._step(node, Sample([groups])).records)))
            self.doubtful |= sample.doubtful
        return replace(self._step(node, sample), halved=sample.halved and self._step(node, sample.halved))

    def _step(self, node: Do, sample: Sample) -> Sample:
        dofn = copy.deepcopy(node.function) if isinstance(node.function, DoFn) and sample.count else None
        if dofn:
            dofn.setup()
        function, sides = dofn.process if dofn else node.function, [self._values[side] for side in node.sides]
        call = _on_copies(node, function, sides)
        deadline = min(_clock() + _STEP_SECONDS, max(self._deadline, _clock() + 0.01))
        chunks: list[list[Any]] = []
        tried = succeeded = made = weight = 0
        # Spread out, so that stopping early still leaves chunks from all over the input.
        for chunk in sorted(sample.chunks, key=_spreader()):
            if made > _MOST_RECORDS or weight > _MOST_WEIGHT or (tried and _clock() > deadline):
                break
            chunks.append([])
            start, step = 0, 1 if tried < 64 else min(4096, tried)
            while start < len(chunk) and len(chunks[-1]) < _MOST_RECORDS and weight <= _MOST_WEIGHT:
                records = chunk[start : start + step]
                results, good = _apply(node, call, records)
                chunks[-1] += results
                tried, succeeded, weight = tried + len(records), succeeded + good, weight + weigh_items(results)
                start, step = start + step, step * 4 if tried < 64 else min(4096, tried)
                if _clock() > deadline:
                    break
            made += len(chunks[-1])
        if succeeded < tried / 10:
            raise ValueError("the step fails on the sample")
        if dofn and succeeded:
            chunks.append(list(islice(dofn.finish() or (), _MOST_RECORDS)))
        return Sample(chunks, sample.weight * sample.count / (succeeded or 1) if tried else 1, sample.shortfall)

    def _measure(self, node: Node, sample: Sample) -> Size:
        size = _bytes(node, sample)
        if sample.halved:
            size *= sample.growth(size, _bytes(node, sample.halved))
        self._bytes[node], incoming = size, sum(self._bytes[parent] for parent in node.parents)
        read_back = read_back_form(node.format, sample.records[:_ENCODED_RECORDS]) if isinstance(node, Sink) else None
        return Size(size, size / incoming if incoming else 1, "sample", read_back)


def _on_copies(step: Do, function: Any, sides: list[Any]) -> Callable[[Any], Any]:
    """Return a step's function as one of a record alone, which leaves the samples of other steps as they are."""
    effects = step_effects(step)
    if effects is None or not (sides or effects.changes_record or effects.changes_results):
        return cast("Callable[[Any], Any]", function)
    own_sides = snapshot(sides) if effects.changes_sides else sides

    def call(record: Any) -> Any:
        made = function(snapshot(record) if effects.changes_record else record, *own_sides)
        if made is None or not effects.changes_results:
            return made
        return map(snapshot, made) if step.shape.yields else snapshot(made)

    return call


def _spreader() -> Callable[[Any], float]:
    places = iter(range(1 << 30))
    return lambda _: next(places) * 0.618 % 1


def _apply(node: Do, call: Callable[[Any], Any], records: list[Any]) -> tuple[list[Any], int]:
    """Return the results, and how many records gave them.

    A sample's side inputs and groups are not real, so some may fail.
    """
    try:
        return _bounded(apply_shape(node.shape, call, node.function, records)), len(records)
    except Exception:
        results, good = [], 0
        for record in records:
            with suppress(Exception):
                results += _bounded(apply_shape(node.shape, call, node.function, [record]))
                good += 1
        return results, good


def _bounded(results: Iterable[Any]) -> list[Any]:
    remaining, kept, step = iter(results), [], 16
    while batch := list(islice(remaining, step)):
        kept += batch
        is_last, step = len(batch) < step, step * 8
        if is_last or len(kept) > 16 * _MOST_RECORDS or weigh_items(kept) > 2 * _MOST_WEIGHT:
            break
    return kept


def _bytes(node: Node, sample: Sample) -> float:
    records = sample.records
    if isinstance(node, Sink) and isinstance(node.format, LineFormat) and records:
        some = records[:: len(records) // _ENCODED_RECORDS + 1]
        return len(node.format.encode(some)) * len(records) / len(some) * sample.weight
    return stored_bytes(records) * sample.weight
