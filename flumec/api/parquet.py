"""Checks the options of `read_parquet` and `write_parquet`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from flumec.api.columnar import column_names
from flumec.runtime.arrow.filters import Filters
from flumec.runtime.arrow.parquet_reader import ParquetInput
from flumec.runtime.arrow.parquet_writer import CODECS, ParquetOutput
from flumec.runtime.arrow.schemas import as_type
from flumec.runtime.errors import UsageError
from flumec.storage.paths import absolute


def parquet_input(
    paths: Sequence[str | os.PathLike[str]],
    columns: Sequence[str] | None,
    filters: Any,
    partition_types: Any,
    dictionary: Sequence[str] = (),
) -> ParquetInput:
    return ParquetInput(
        None if columns is None else column_names(columns, "columns="),
        Filters() if filters is None else Filters.of(filters),
        () if partition_types is None else _types(partition_types, "partition_types="),
        column_names(dictionary, "dictionary="),
        tuple(map(absolute, paths)),
    )


def parquet_output(schema: Any, partition_by: str | Sequence[str] | None, compression: str | None) -> ParquetOutput:
    codec, keys = str(compression).lower(), column_names(partition_by or (), "partition_by=")
    if codec not in CODECS:
        raise UsageError(f"compression= must be one of {', '.join(CODECS)}, not {compression!r}")
    if schema is not None:
        import pyarrow as pa

        schema = schema.remove_metadata() if isinstance(schema, pa.Schema) else pa.schema(_types(schema, "schema="))
        if not set(keys) < set(column_names(schema.names, "schema=")):
            raise UsageError("schema= must have the columns of partition_by=, and at least one more")
    return ParquetOutput(schema, keys, codec)


def _types(given: Any, role: str) -> tuple[tuple[str, Any], ...]:
    if not isinstance(given, Mapping):
        raise UsageError(f"{role} takes a dict from column to type, not {given!r}")
    try:
        return tuple((name, as_type(given[name])) for name in column_names(list(given), role))
    except ValueError as error:
        raise UsageError(f"{role} {error}") from None
