"""Holds the steps behind `map_batches`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from flumec.runtime.arrow import pa
from flumec.runtime.arrow.aggregate_steps import Merge
from flumec.runtime.arrow.casts import conform
from flumec.runtime.arrow.from_rows import tables_of
from flumec.runtime.arrow.schemas import ColumnError, filled_schema, schema_from
from flumec.runtime.dofn import DoFn
from flumec.runtime.errors import show_record
from flumec.runtime.formats.base import RefusedRecordError
from flumec.runtime.memory import is_arrow, weigh_items
from flumec.runtime.plain import as_row

_MOST_ROWS = 1 << 14
_MOST_WEIGHT = 4 << 20


def call_on_batch(function: Callable[..., Any], batch: Any, *sides: Any) -> list[Any]:
    return _returned_batches(function(batch, *sides)) if len(batch) else []


class OnBatches(DoFn[Any, Any]):
    """It runs a user's DoFn on batches."""

    def __init__(self, dofn: DoFn[Any, Any]) -> None:
        self.dofn = dofn

    def setup(self) -> None:
        self.dofn.setup()

    def process(self, batch: Any, /, *sides: Any) -> Iterator[Any]:
        return _yielded_batches(self.dofn.process(batch, *sides) if len(batch) else None)

    def finish(self) -> Iterator[Any]:
        return _yielded_batches(self.dofn.finish())


def table_of_frame(frame: Any) -> Any:
    """Return Arrow's form of a pandas or Polars frame, a batch or a table as it is, and None for anything else."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(frame, pandas.DataFrame):
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        table = pa.Table.from_pandas(frame.reset_index(named) if named else frame, preserve_index=False)
        return table.replace_schema_metadata()
    if polars and isinstance(frame, polars.DataFrame):
        return frame.to_arrow()
    return frame if is_arrow(frame) else None


def _returned_batches(result: Any) -> list[Any]:
    if (table := table_of_frame(result)) is None:
        kinds = "a pyarrow RecordBatch or Table, or a pandas or Polars frame"
        raise TypeError(f"the function must return {kinds}, not {show_record(result)}")
    return _batches_of(table)


def _yielded_batches(made: Any) -> Iterator[Any]:
    for result in () if made is None else made if isinstance(made, Iterator | list | tuple) else [made]:
        yield from _returned_batches(result)


def makes_batches(function: Any) -> bool:
    """Say whether a step with this function yields Arrow batches."""
    is_call = isinstance(function, partial) and function.func is call_on_batch
    return is_call or isinstance(function, Batching | Merge | OnBatches)


def _batches_of(data: Any) -> list[Any]:
    """Return at least one batch, since even an empty one tells a writer the columns."""
    if isinstance(data, pa.RecordBatch):
        return [data]
    return data.to_batches() or [pa.RecordBatch.from_pylist([], data.schema)]


def _narrowed(record: Any, columns: list[str]) -> Any:
    if type(record) is not dict and is_arrow(record):
        return record
    row = record if type(record) is dict else as_row(record)
    try:
        return {name: row[name] for name in columns}
    except KeyError as error:
        raise ColumnError(error.args[0], "is missing from this row") from None


class Batching(DoFn[Any, Any]):
    """This step gathers rows into batches. Every row must have any `columns` given, and may hold anything else."""

    preferred: bytes | None = None
    """The columns get the types of this schema where their values fit."""

    def __init__(self, columns: list[str] | None = None, preferred: bytes | None = None) -> None:
        self.columns = columns
        if preferred:  # an attribute more would change the fingerprint of every other program
            self.preferred = preferred

    def setup(self) -> None:
        self._rows: list[Any] = []
        self._weigh_at = 1

    def process(self, element: Any, /, *sides: Any) -> Iterator[Any] | None:
        self._rows.append(element if self.columns is None else _narrowed(element, self.columns))
        if len(self._rows) < self._weigh_at:
            return None
        self._weigh_at *= 2
        return self.finish() if len(self._rows) >= _MOST_ROWS or weigh_items(self._rows) > _MOST_WEIGHT else None

    def finish(self) -> Iterator[Any]:
        rows, self._rows, self._weigh_at = self._rows, [], 1
        preferred = schema_from(self.preferred)
        try:
            for table in tables_of(rows, preferred=preferred):
                yield from _batches_of(conform(table, filled_schema(table.schema, preferred)))
        except RefusedRecordError as error:
            raise ValueError(f"{error}\nrow: {show_record(error.record)}") from None
