"""Where collections come from."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from flumec.api.collection import PCollection
from flumec.api.naming import call_site
from flumec.api.parquet import parquet_input
from flumec.graph.nodes import Create, Read
from flumec.runtime.errors import UsageError
from flumec.runtime.formats.base import Format
from flumec.runtime.formats.jsonl import JsonLines
from flumec.runtime.formats.text import Text
from flumec.runtime.mutation import snapshot
from flumec.storage.paths import absolute

if TYPE_CHECKING:
    from flumec.api.pipeline import Pipeline

T = TypeVar("T")
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Sources:
    def create(self, elements: Iterable[T], *, name: str | None = None) -> PCollection[T]:
        """A collection of what `elements` holds now."""
        node = Create(name=name or "create", location=call_site(), records=tuple(map(snapshot, elements)))
        return PCollection(cast("Pipeline", self), node)

    def read_text(
        self, path: Paths, *, encoding: str = "utf-8", errors: str = "strict", name: str | None = None
    ) -> PCollection[str]:
        """The lines of a file, a folder, a glob or a list of those, without their line ends."""
        try:
            codecs.lookup_error(errors)
            splittable = b"\r\n".decode(encoding, errors) == "\r\n"
        except LookupError as error:
            raise UsageError(f"read_text: {error}") from None
        except UnicodeError:
            splittable = False
        if not splittable:
            raise UsageError(
                f"{encoding!r} is not an encoding that ends lines as ASCII does. Convert the file to UTF-8"
            )
        return self._read(Text(encoding, errors), path, name)

    def read_jsonl(self, path: Paths, *, name: str | None = None) -> PCollection[Any]:
        """The JSON value on each line of a file, a folder, a glob or a list of those."""
        return self._read(JsonLines(), path, name)

    def read_parquet(
        self,
        path: Paths,
        *,
        columns: Sequence[str] | None = None,
        filters: Sequence[Any] | None = None,
        partition_types: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> PCollection[dict[str, Any]]:
        """The rows of Parquet files, with the keys of their `key=value` folders as further columns.

        `filters` is a list of `(column, operator, value)` that must all hold, or a list of such alternatives.
        """
        paths = list(path) if isinstance(path, Iterable) and not isinstance(path, str) else [path]
        return self._read(parquet_input(paths, columns, filters, partition_types), paths, name)._rows()

    def _read(self, format: Format, path: Paths, name: str | None) -> PCollection[Any]:
        paths = tuple(map(absolute, path if isinstance(path, Iterable) and not isinstance(path, str) else [path]))
        node = Read(name=name or f"read_{format.name}", location=call_site(), paths=paths, format=format)
        return PCollection(cast("Pipeline", self), node)
