"""This operation reads Hadoop's SequenceFiles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from flumec.api.files import FileSource, Paths

if TYPE_CHECKING:
    from flumec.api.collection import PCollection
    from flumec.api.sources import Sources


def read_sequence_file(
    self: Sources, path: Paths, *, with_path: bool = False, name: str | None = None
) -> PCollection[tuple[Any, Any]]:
    """Return `(key, value)` for each record, with Hadoop's common Writables as Python's values.

    With `with_path`, each element is `(path, (key, value))`.
    """
    from flumec.runtime.formats.sequence_file import SequenceFile

    return self.read(FileSource(path, SequenceFile(), with_path=with_path, partitions=False), name=name)
