"""These operations read and write ORC."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from flumec.api.files import FileSource, Mode, PartOptions, Paths, absolute_paths, column_types
from flumec.api.parquet import checked_selection
from flumec.api.primitives import T
from flumec.api.typed_sinks import write_typed

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from flumec.api.collection import PCollection
    from flumec.api.sources import Sources


def read_orc(
    self: Sources,
    path: Paths,
    *,
    columns: Sequence[str] | None = None,
    filters: Sequence[Any] | None = None,
    partition_types: Mapping[str, Any] | None = None,
    with_path: bool = False,
    name: str | None = None,
) -> PCollection[Any]:
    """Return the rows of ORC files, with the keys of their `key=value` folders as further columns.

    The options are those of `read_parquet`.
    """
    from flumec.runtime.arrow.orc_reader import OrcInput

    paths, types = absolute_paths(path), column_types(partition_types, "partition_types=")
    format = OrcInput(*checked_selection(columns, filters), types, roots=paths)
    return self.read(FileSource(paths, format, with_path=with_path, partitions=False), name=name)


def write_orc(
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
    from flumec.runtime.arrow.orc_writer import OrcOutput

    write_typed(self, path, mode, OrcOutput(), schema, partition_by, compression, parts)
