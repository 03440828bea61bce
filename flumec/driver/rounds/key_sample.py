"""This module runs a round's own mappers on a sample of its input, and counts the keys that they would shuffle."""

from __future__ import annotations

import io
import pickle
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import IO, Any

import msgspec

from flumec.planner.sampling.sandbox import in_child
from flumec.planner.sampling.sources import draw
from flumec.planner.skew.loads import HEAVY_SHARE, HeavyKey, Loads
from flumec.runners.base import JobRequest
from flumec.runners.local_task import load_round
from flumec.runtime.bundle import BUNDLE_FILE, needs_of
from flumec.runtime.errors import show_record
from flumec.runtime.flow import Outlet
from flumec.runtime.keys import stable_hashes
from flumec.runtime.routes import bucket_slots
from flumec.runtime.shuffle import keyed
from flumec.runtime.spec import PortSpec
from flumec.runtime.task import MapTask
from flumec.storage.storage import Storage

_GLANCE_BYTES, _MOST_BYTES = 128 << 10, 16 << 20
_RECORDS_PER_REDUCER = 2500


def sample_keys(
    request: JobRequest, tags: list[str], buckets: int, storage: Storage, *, always: bool
) -> dict[str, Loads] | None:
    """Return None if the sample fails. Unless `always`, return no loads if a first glance shows an even shuffle."""
    needs = needs_of(str(request.script.parent / BUNDLE_FILE))
    found = in_child(partial(_sampled_loads, request, tags, buckets, always), storage, needs)
    return msgspec.convert(found[-1], dict[str, Loads]) if found else None


def _sampled_loads(request: JobRequest, tags: list[str], buckets: int, always: bool, storage: Storage) -> Iterator[Any]:
    reducers, counter = request.settings.reducers, _KeyCounter(request, tags)
    counter.count(storage, _GLANCE_BYTES)
    if not always and counter.is_even(reducers):
        yield {}
        return
    wanted = _GLANCE_BYTES * _RECORDS_PER_REDUCER * reducers // max(1, counter.seen)
    yield counter.loads(buckets, reducers)  # in case the larger sample takes too long
    counter = _KeyCounter(request, tags)
    counter.count(storage, max(_GLANCE_BYTES, min(_MOST_BYTES, wanted)))
    yield counter.loads(buckets, reducers)


class _NoHost:
    def __init__(self, request: JobRequest) -> None:
        self._sides = request.sides

    def write(self, channel: str, lines: bytes) -> None: ...

    def shuffle(self, reducer: int, line: bytes) -> None: ...

    def create(self, channel: str, folder: str) -> IO[bytes]:
        return io.BytesIO()

    def advance(self, records: int) -> None:
        """A sample shows no progress."""

    def side(self, name: str) -> Any:
        return pickle.loads(self._sides[name].read_bytes())


class _KeyCounter(MapTask):
    def __init__(self, request: JobRequest, tags: list[str]) -> None:
        self._request, self._tags, self._weight = request, tags, 1.0
        self._counts: dict[str, dict[int, Counter[int]]] = {tag: defaultdict(Counter) for tag in tags}
        self._keys: dict[int, Any] = {}
        self._weights: list[tuple[int, float]] = []
        self.seen = 0
        super().__init__(*load_round(request.script), replace(request.settings, routes={}), _NoHost(request))

    def count(self, storage: Storage, wanted: int) -> None:
        for name, spec in self._spec.inputs.items():
            files = [file.entry for file in self._request.files for each in file.inputs if each == name]
            sample = draw(spec.format, files, storage, wanted)
            self._weight = sample.weight
            self._flow.feed(spec.loop, sample.records)

    def _column_outlet(self, *_: object) -> None:
        """Have columns come to `_outlet` as records."""

    def _outlet(self, port: PortSpec) -> Outlet:
        tag, group = next((t, g) for t, groups in self._spec.shuffles.items() for g in groups if g.name == port.group)

        def outlet(pairs: list[Any], weight: int) -> None:
            if tag in self._tags and not group.combiner:
                keys = keyed(group, pairs)[0]
                hashes = list(stable_hashes(keys))
                self._keys.update(zip(hashes, keys, strict=True))
                self._counts[tag][port.port].update({h: n * self._weight for h, n in Counter(hashes).items()})
                self._weights.append((len(pairs), self._weight))
                self.seen += len(pairs)

        return outlet

    def is_even(self, reducers: int) -> bool:
        """Tell whether no reducer's load is well above the mean, by more than chance would explain."""
        slots, loads = bucket_slots(reducers), [0.0] * reducers
        for counts in (counts for sides in self._counts.values() for counts in sides.values()):
            for hashed, records in counts.items():
                loads[slots[hashed % len(slots)]] += records
        noise = (sum(count * weight**2 for count, weight in self._weights) / reducers) ** 0.5
        return bool(max(loads) <= 1.15 * sum(loads) / reducers + 3 * noise)

    def loads(self, buckets: int, reducers: int) -> dict[str, Any]:
        fair = sum(count * weight for count, weight in self._weights) / reducers
        least = max(HEAVY_SHARE * fair, 5 * max((weight for _, weight in self._weights), default=0))
        slots, found = bucket_slots(buckets), {}
        for tag, sides in self._counts.items():
            width = max(group.ports for group in self._spec.shuffles[tag])
            loads = Loads([[0.0] * width for _ in range(buckets)], [])
            for hashed in sorted({hashed for counts in sides.values() for hashed in counts}):
                records = [float(sides[side][hashed]) for side in range(width)]
                if sum(records) >= least:
                    loads.heavy.append(HeavyKey(hashed, show_record(self._keys[hashed])[:80], records))
                else:
                    bucket = loads.buckets[slots[hashed % len(slots)]]
                    bucket[:] = map(sum, zip(bucket, records, strict=True))
            found[tag] = asdict(loads)
        return found
