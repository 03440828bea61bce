"""Names a cluster's files as Hadoop does, and opens in a task those that do not come through Hadoop's pipes."""

from __future__ import annotations

import io
import os
import re
from dataclasses import field
from typing import IO

from flumec.runtime.gateway.in_task import task_gateway
from flumec.runtime.gateway.transfers import open_file
from flumec.runtime.lines import Split
from flumec.runtime.records import dataclass
from flumec.runtime.s3_objects import open_object


def bare_path(uri: str) -> str:
    """Return a path without scheme and authority. Hadoop does not percent-encode, so this is no job for `urlparse`."""
    if uri.startswith("file://"):
        return os.path.abspath(uri.removeprefix("file://"))
    if uri.startswith("s3://"):  # the bucket stays, since two may hold the same key
        return uri.removeprefix("s3:")
    return re.sub(r"^[a-z][a-z0-9+]*:(//[^/]*)?", "", uri)


def literal_glob(path: str) -> str:
    """Hadoop takes every path it is given as a glob."""
    return re.sub(r"[\\*?\[\]{}^]", r"\\\g<0>", path)


@dataclass(frozen=True)
class PackedSplit(Split):
    """This small file travels whole inside a line, so that thousands of them need not be thousands of mappers."""

    content: bytes = field(default=b"", repr=False)

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.content)


@dataclass(frozen=True)
class RemoteSplit(Split):
    """The task opens this part of a file itself. `path` is the user's name for what is stored at `uri`."""

    uri: str = ""

    def open(self) -> IO[bytes]:
        if self.uri.startswith("s3://"):
            return open_object(self.uri, self.size)
        return open_file(task_gateway(), self.uri, self.size)
