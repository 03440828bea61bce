"""Converts between a collection's elements and the tables of Arrow, pandas and Polars."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from flumec.runtime.arrow import pa
from flumec.runtime.arrow.batches import table_of_frame
from flumec.runtime.arrow.casts import concatenated
from flumec.runtime.arrow.from_rows import tables_of
from flumec.runtime.arrow.rows import rows_of
from flumec.runtime.errors import UsageError, show_record
from flumec.runtime.formats.base import RefusedRecordError
from flumec.runtime.memory import is_arrow
from flumec.runtime.plain import as_row


def elements_of(given: Iterable[Any]) -> Iterable[Any]:
    """Return the rows of a frame, which would itself iterate over its columns. Other iterables stay as they are."""
    if (polars := sys.modules.get("polars")) and isinstance(given, polars.LazyFrame):
        raise UsageError("create takes a Polars DataFrame. Call collect() on this LazyFrame first")
    try:
        table = table_of_frame(given)
        return given if table is None else list(rows_of(table))
    except (TypeError, ValueError) as error:  # Arrow's own errors are among these
        raise UsageError(f"create cannot take this frame: {error}") from None


def table_of_elements(elements: list[Any]) -> Any:
    """`elements` may also be Arrow batches."""
    if not elements:
        return pa.table({})
    try:
        return concatenated(list(tables_of(list(map(_as_columns, elements)))))
    except ValueError as error:
        record = f"\nrecord: {show_record(error.record)}" if isinstance(error, RefusedRecordError) else ""
        raise UsageError(f"these elements make no table: {error}{record}") from None


def _as_columns(element: Any) -> Any:
    if type(element) is tuple:
        names = ("key", "value") if len(element) == 2 else map(str, range(len(element)))
        return dict(zip(names, element, strict=True))
    try:
        return element if type(element) is dict or is_arrow(element) else as_row(element)
    except RefusedRecordError:
        return {"value": element}
