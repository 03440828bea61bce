"""Unit tests for pipelines. Everything runs in this process, in memory, and nothing is written."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import Any, TypeVar, overload

from flumec.api.collection import PCollection
from flumec.api.pipeline import Pipeline
from flumec.api.pobject import PObject, operate
from flumec.codegen.shipping import check_shippable
from flumec.driver.inputs import informed
from flumec.driver.rehearsal import check_records
from flumec.driver.result import RunResult
from flumec.graph.interpreter import interpret
from flumec.graph.nodes import Node, Read, Sink
from flumec.graph.walk import in_order, rewrite
from flumec.runtime import stores
from flumec.runtime.arrow.from_rows import tables_of
from flumec.runtime.arrow.rows import rows_of
from flumec.runtime.counters import Tally, counting
from flumec.runtime.errors import UsageError, show_record
from flumec.runtime.formats.base import FileFormat
from flumec.runtime.keys import UnstableKeyError, box
from flumec.runtime.mutation import snapshot
from flumec.runtime.reading import batches
from flumec.runtime.records import dataclass
from flumec.storage.paths import SOURCE, absolute, scheme, shorten
from flumec.storage.storage import Storage

__all__ = ["Result", "assert_elements", "counters", "evaluate", "run"]

_T = TypeVar("_T")
_MOST_SHOWN = 10


@overload
def evaluate(deferred: PCollection[_T]) -> list[_T]: ...


@overload
def evaluate(deferred: PObject[_T]) -> _T: ...


def evaluate(deferred: PCollection[Any] | PObject[Any]) -> Any:
    """The elements of a collection, or the value of a PObject. The pipeline stays as it was."""
    return snapshot(_evaluate(deferred)[0])


def counters(deferred: PCollection[Any] | PObject[Any]) -> dict[str, int]:
    """The totals of the counters that computing a collection or a PObject adds to."""
    return _evaluate(deferred)[1]


def assert_elements(
    actual: PCollection[Any] | Iterable[Any], expected: Iterable[Any], *, ordered: bool = False
) -> None:
    """Assert that a collection, or a list, has these elements as often as `expected` has, in any order by default."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    got, wanted = evaluate(actual) if isinstance(actual, PCollection) else list(actual), list(expected)
    unexpected, missing = _unmatched(got, wanted)
    if unexpected or missing:
        lines = [f"got {len(got)} elements, expected {len(wanted)}", *_listed("missing", missing)]
        raise AssertionError("\n".join([*lines, *_listed("unexpected", unexpected)]))
    for index, (ours, theirs) in enumerate(zip_longest(got, wanted) if ordered else ()):
        if any(_unmatched([ours], [theirs])):
            raise AssertionError(
                f"the right elements in another order: at index {index} is {show_record(ours)}, "
                f"expected {show_record(theirs)}"
            )


@dataclass(frozen=True)
class Result:
    outputs: Mapping[str, list[Any]]
    """The elements that each sink was given, by its path."""
    counters: dict[str, int]


def run(
    build: Callable[..., object],
    *,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[Any, Iterable[Any]] | None = None,
) -> Result:
    """Call `build(p, **params)` and compute all that it asks for. `inputs` has records to stand in for paths."""
    pipeline = _InMemory({absolute(path): list(records) for path, records in (inputs or {}).items()})
    build(pipeline, **(params or {}))
    pipeline.run()
    if unread := pipeline.inputs.keys() - pipeline.paths_read:
        read = ", ".join(sorted(map(shorten, pipeline.paths_read))) or "nothing"
        raise UsageError(f"inputs= has {shorten(min(unread))}, but the program reads {read}")
    return Result(pipeline.outputs, dict(pipeline.totals))


class _Outputs(dict[str, list[Any]]):
    def __missing__(self, path: str | os.PathLike[str]) -> list[Any]:
        if (name := shorten(absolute(path))) not in self:
            raise KeyError(f"the program does not write {name}, but {', '.join(self) or 'nothing'}")
        return self[name]


class _InMemory(Pipeline):
    """A program that calls `run` itself, as a loop does, stays in memory too."""

    def __init__(self, inputs: dict[str, list[Any]]) -> None:
        super().__init__()
        self.inputs, self.outputs = inputs, _Outputs()
        self.paths_read: set[str] = set()
        self.totals: Counter[str] = Counter()

    def run(self, runner: str = "local", **options: Any) -> RunResult:
        roots = _as_in_a_run(self._roots(), self.inputs)
        results, totals = _interpret(roots, self._records)
        for root in roots:
            if isinstance(root, Sink):
                earlier = self.outputs.get(shorten(root.path), []) if root.mode == "append" else []
                self.outputs[shorten(root.path)] = earlier + snapshot(_rows_written(root, results[root]))
        self._values.update({node.serial: value for node, value in results.items() if node.is_value})
        self._sinks.clear()
        self._pobjects.clear()
        self.totals.update(totals)
        return RunResult({"counters": totals})

    def _peeked(self, collection: PCollection[Any], count: int) -> list[Any]:
        return evaluate(collection)[:count]

    def _write_to_store(self, elements: PCollection[Any], sink: stores.Sink[Any], name: str) -> None:
        """The sink is not called. Its elements are an output, under the name of its class."""
        operate(partial(self._note_output, type(sink).__name__), elements.collect(name=name), name=name)

    def _note_output(self, name: str, records: list[Any]) -> None:
        self.outputs.setdefault(name, []).extend(records)

    def _records(self, node: Read) -> list[Any]:
        self.paths_read.update(map(_name_of, node.paths))
        return _read(node, self.inputs)


def _as_in_a_run(roots: tuple[Node, ...], inputs: Mapping[str, list[Any]]) -> tuple[Node, ...]:
    """The program as a run would have it, from the footers of the local Parquet files that it reads."""
    paths = (path for node in in_order(roots) if isinstance(node, Read) for path in node.paths)
    skip = {path for path in paths if _name_of(path) in inputs or scheme(_name_of(path)) != "file"}
    return informed(roots, Storage(), skip)


def _name_of(path: str) -> str:
    """A table is known in `inputs=` by its path, and a source by the name of its class."""
    return absolute(shorten(path)) if scheme(path) == SOURCE else path


def _read(node: Read, inputs: Mapping[str, list[Any]] | None = None) -> list[Any]:
    records: list[Any] = []
    storage = Storage()
    storage.attach({node.paths[0]: node.lister} if node.lister else {})
    for path in node.paths:
        if inputs and _name_of(path) in inputs:
            records += _as_read(node, inputs[_name_of(path)])
        elif scheme(_name_of(path)) != "file":
            raise UsageError(f"flumec.testing reads only local files. Give the records of {path} in run(inputs=)")
        else:
            for entry in storage.inputs([path]):
                if entry.size or not node.format.splittable:
                    records += chain.from_iterable(batches(node.format, storage.split(entry)))
    return records


def _as_read(node: Read, records: list[Any]) -> list[Any]:
    """The readers of tables give Arrow batches, out of which a later step takes the rows."""
    if not node.format.reads_batches or not records:
        return records
    try:
        return [batch for table in tables_of(records) for batch in table.to_batches()]
    except ValueError as error:
        raise UsageError(f"{node.label} needs dicts with one type in each column in inputs=: {error}") from None


def _rows_written(sink: Sink, records: list[Any]) -> list[Any]:
    if isinstance(sink.format, FileFormat) and sink.format.layout.shards:
        return [record for _, record in records]
    if not sink.format.takes_batches:
        return records
    return [row for record in records for row in (rows_of(record) if hasattr(record, "num_rows") else [record])]


def _interpret(roots: Sequence[Node], read: Callable[[Read], list[Any]]) -> tuple[dict[Node, Any], dict[str, int]]:
    check_shippable(roots)
    with counting(Tally()) as tally:
        results = interpret(roots, read)
    with counting(Tally()):  # the checks call combiners again
        check_records(results)
    return results, tally.totals


def _evaluate(deferred: PCollection[Any] | PObject[Any]) -> tuple[Any, dict[str, int]]:
    if not isinstance(deferred, PCollection | PObject):
        raise UsageError(f"expected a collection or a PObject, not a {type(deferred).__name__}")
    pipeline = deferred.pipeline if isinstance(deferred, PCollection) else deferred._pipeline
    stand_ins = pipeline.inputs if isinstance(pipeline, _InMemory) else {}
    (root,) = _as_in_a_run(rewrite([deferred._node], pipeline._finished), stand_ins)
    results, totals = _interpret([root], pipeline._records if isinstance(pipeline, _InMemory) else _read)
    return results[root], totals


def _unmatched(got: list[Any], wanted: list[Any]) -> tuple[list[Any], list[Any]]:
    """What is left of each. Those that can be keys pair up by hash, and others, such as `pytest.approx`, by `==`."""
    piles: defaultdict[Any, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    unexpected: list[Any] = []
    loose: list[Any] = []
    for side, (elements, rest) in enumerate([(got, unexpected), (wanted, loose)]):
        for element in elements:
            try:
                piles[box(element)][side].append(element)
            except UnstableKeyError:
                rest.append(element)
    missing: list[Any] = []
    any_loose = bool(unexpected or loose)
    for ours, theirs in piles.values():
        unexpected += ours[len(theirs) :]
        loose += theirs[len(ours) :]
    for element in loose:
        if any_loose and element in unexpected:
            unexpected.remove(element)
        else:
            missing.append(element)
    return unexpected, missing


def _listed(title: str, elements: list[Any]) -> list[str]:
    shown = Counter(map(show_record, elements))
    lines = [f"  {text}" + f"  ({n} times)" * (n > 1) for text, n in list(shown.items())[:_MOST_SHOWN]]
    more = [f"  and {len(shown) - _MOST_SHOWN} more"] if len(shown) > _MOST_SHOWN else []
    return [f"{title}:", *lines, *more] if elements else []
