"""These operations read and write Parquet."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, overload

from flumec.api.columnar import column_names
from flumec.api.files import FileSource, Mode, PartOptions, Paths, absolute_paths, column_types
from flumec.api.primitives import T
from flumec.api.typed_sinks import write_typed
from flumec.runtime.arrow.filters import Filters

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from flumec.api.collection import PCollection
    from flumec.api.sources import Sources


class _ParquetOptions(TypedDict, total=False):
    columns: Sequence[str] | None
    filters: Sequence[Any] | None
    partition_types: Mapping[str, Any] | None
    dictionary: Sequence[str]
    name: str | None


@overload
def read_parquet(
    self: Sources, path: Paths, *, with_path: Literal[False] = False, **options: Unpack[_ParquetOptions]
) -> PCollection[dict[str, Any]]: ...


@overload
def read_parquet(
    self: Sources, path: Paths, *, with_path: Literal[True], **options: Unpack[_ParquetOptions]
) -> PCollection[tuple[str, dict[str, Any]]]: ...


def read_parquet(
    self: Sources,
    path: Paths,
    *,
    columns: Sequence[str] | None = None,
    filters: Sequence[Any] | None = None,
    partition_types: Mapping[str, Any] | None = None,
    dictionary: Sequence[str] = (),
    with_path: bool = False,
    name: str | None = None,
) -> PCollection[Any]:
    """Return the rows of Parquet files, with the keys of their `key=value` folders as further columns.

    `filters` is a list of `(column, operator, value)` that must all hold, or a list of such alternatives.
    The string columns in `dictionary` stay dictionary-encoded in batches, which is faster where values repeat.
    """
    from flumec.runtime.arrow.parquet_reader import ParquetInput

    paths = absolute_paths(path)
    format = ParquetInput(
        *checked_selection(columns, filters),
        column_types(partition_types, "partition_types="),
        column_names(dictionary, "dictionary="),
        paths,
    )
    return self.read(FileSource(paths, format, with_path=with_path, partitions=False), name=name)


def checked_selection(
    columns: Sequence[str] | None, filters: Sequence[Any] | None
) -> tuple[tuple[str, ...] | None, Filters]:
    """Check the `columns=` and `filters=` of a columnar reader."""
    names = None if columns is None else column_names(columns, "columns=")
    return names, Filters() if filters is None else Filters.of(filters)


def write_parquet(
    self: PCollection[T],
    path: str | os.PathLike[str],
    mode: Mode = "error",
    *,
    schema: Any = None,
    partition_by: str | Sequence[str] = (),
    compression: str | None = "snappy",
    **parts: Unpack[PartOptions],
) -> None:
    """Write dicts or other records as rows. `schema` is a pyarrow schema, or a dict of types."""
    from flumec.runtime.arrow.parquet_writer import ParquetOutput

    write_typed(self, path, mode, ParquetOutput(), schema, partition_by, compression, parts)
