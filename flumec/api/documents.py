"""This operation reads JSON whose values span lines."""

from __future__ import annotations

import codecs
from typing import TYPE_CHECKING, Any

from flumec.api.files import FileSource, PathOptions, Paths
from flumec.runtime.compression import InputCompression, checked_compression
from flumec.runtime.errors import UsageError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from flumec.api.collection import PCollection
    from flumec.api.sources import Sources


def read_json(
    self: Sources,
    path: Paths,
    *,
    encoding: str = "utf-8",
    compression: InputCompression | None = None,
    name: str | None = None,
    **from_path: Unpack[PathOptions],
) -> PCollection[Any]:
    """Return the elements of each file that is one array, and the documents of each other file."""
    from flumec.runtime.formats.json_documents import JsonDocuments

    try:
        codec = codecs.lookup(encoding).name
    except LookupError as error:
        raise UsageError(f"read_json: {error}") from None
    format = JsonDocuments(codec, checked_compression(compression, InputCompression))
    return self.read(FileSource(path, format, **from_path), name=name)
