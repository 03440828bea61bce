"""Reads and writes lines in compressed files that a task opens itself, since Hadoop's pipes carry only text."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import IO, Any

from flumec.runtime.compression import AS_IT_IS, checked_compression, packages_of, packing, suffix_of
from flumec.runtime.formats.base import (
    CreateFile,
    FileFormat,
    FileWriter,
    LineFormat,
    RefusedRecordError,
    head_of,
    share_of_head,
)
from flumec.runtime.lines import Split
from flumec.runtime.reading import batches, line_batches
from flumec.runtime.records import dataclass
from flumec.runtime.shuffle import first_refused


class PartWriter:
    """This writes lines to a part file, which it creates with the first records, and to another when that is full."""

    def __init__(
        self,
        create: CreateFile,
        compression: str | None,
        encode: Callable[[list[Any]], bytes],
        limit: int | None,
        header: Callable[[], bytes] = bytes,
    ) -> None:
        """`limit` counts bytes before compression. A record that exceeds it alone gets a file of its own."""
        self._create, self._compression, self._encode, self._header = create, compression, encode, header
        self._limit, self._written = limit or math.inf, 0
        self._open = ExitStack()
        self._stream: IO[bytes] | None = None

    def write(self, records: list[Any]) -> None:
        content = self._encode(records)
        if (self._written or len(self._header())) + len(content) > self._limit:
            if len(records) > 1:
                self.write(records[: len(records) // 2])
                self.write(records[len(records) // 2 :])
                return
            self.close()
        if self._stream is None:
            self._stream = self._open.enter_context(packing(self._create(""), self._compression))
            content = self._header() + content
        self._stream.write(content)
        self._written += len(content)

    def close(self) -> None:
        self._open.close()
        self._stream, self._written = None, 0


class _Kept(io.BytesIO):
    def close(self) -> None:
        """Its value is wanted afterwards."""


def packed(content: bytes, compression: str | None) -> bytes:
    with packing(file := _Kept(), compression) as stream:
        stream.write(content)
    return file.getvalue()


@dataclass(frozen=True)
class Compressed(FileFormat):
    """Without a codec, this still has a task write the files itself."""

    limits_files = True
    inner: LineFormat
    compression: str | None

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def packages(self) -> tuple[str, ...]:  # type: ignore[override]
        return packages_of(self.compression)

    @property
    def suffix(self) -> str:
        return self.inner.suffix + suffix_of(self.compression)

    def empty_part(self) -> bytes:
        return packed(b"", self.compression)

    def read(self, split: Split) -> Iterator[list[Any]]:
        return batches(self.inner, split)

    def writer(self, create: CreateFile) -> FileWriter:
        return PartWriter(create, self.compression, self._encode, self.layout.max_file_bytes)

    def _encode(self, records: list[Any]) -> bytes:
        try:
            return self.inner.encode(records)
        except Exception as error:
            raise RefusedRecordError(str(error), first_refused(self.inner.encode, records)) from None


def compressed(format: LineFormat, compression: str | None) -> LineFormat | Compressed:
    return Compressed(format, codec) if (codec := checked_compression(compression)) else format


@dataclass(frozen=True)
class Unpacked(FileFormat):
    """The user has named the codec of these files, where Hadoop would go by their suffix."""

    inner: LineFormat
    compression: str

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def packages(self) -> tuple[str, ...]:  # type: ignore[override]
        return packages_of(self.compression)

    def read(self, split: Split) -> Iterator[list[Any]]:
        """The split that has the start of a compressed file reads all of it."""
        if split.start == 0 or self.compression == AS_IT_IS:
            inner = replace(self.inner, diverts=self.diverts)
            yield from (records for _, records in line_batches([inner], split, self.compression))

    def sample(self, split: Split) -> tuple[list[Any], float]:
        """The head of a compressed file stands for every part of it."""
        if self.compression == AS_IT_IS:
            return super().sample(split)
        return share_of_head(*head_of(self.read, split), split)
