"""The codecs of compressed inputs and outputs. A file's suffix says which one it has."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, Literal, NamedTuple

from flumec.runtime.errors import TaskError, UsageError

Compression = Literal["gzip", "bz2", "zstd"]


class _Codec(NamedTuple):
    suffix: str
    module: str
    writer: Callable[[Any, IO[bytes]], IO[bytes]]
    """Given the module, which a task imports only if it needs it."""


_CODECS = {
    # Level 6 is the gzip command's. Python's default of 9 is several times slower, for a file barely smaller.
    "gzip": _Codec(".gz", "gzip", lambda gzip, file: gzip.GzipFile("", "wb", 6, file, mtime=0)),
    "bz2": _Codec(".bz2", "bz2", lambda bz2, file: bz2.BZ2File(file, "wb")),
    # Without a checksum, a damaged file can unpack to other text.
    "zstd": _Codec(
        ".zst",
        "backports.zstd",
        lambda zstd, file: zstd.ZstdFile(file, "wb", options={zstd.CompressionParameter.checksum_flag: 1}),
    ),
}
_BY_SUFFIX = {codec.suffix: name for name, codec in _CODECS.items()}


def _codec_of(path: str) -> str | None:
    return _BY_SUFFIX.get(os.path.splitext(path)[1].lower())


def is_compressed(path: str) -> bool:
    return _codec_of(path) is not None


def checked_compression(compression: str | None) -> str | None:
    if compression not in (None, *_CODECS):
        raise UsageError(f"compression= must be one of {', '.join(_CODECS)} or None, not {compression!r}")
    return compression


def suffix_of(compression: str | None) -> str:
    return _CODECS[compression].suffix if compression else ""


def unpacked(path: str, file: IO[bytes], size: int) -> Iterator[bytes]:
    """What a compressed file holds, in pieces of `size` bytes."""
    name = _codec_of(path) or ""
    try:
        with importlib.import_module(_CODECS[name].module).open(file, "rb") as stream:
            while piece := stream.read(size):
                yield piece
    except EOFError:
        raise TaskError(f"cannot read {path}: it is truncated, and ends in the middle of its {name} data") from None
    except (ConnectionError, TimeoutError, ImportError, MemoryError):  # not the file's fault
        raise
    except Exception as error:  # each codec has errors of its own
        raise TaskError(f"cannot read {path}: it is damaged, or is not {name} as its name says ({error})") from None


@contextmanager
def packing(file: IO[bytes], compression: str | None) -> Iterator[IO[bytes]]:
    """A stream that compresses into `file`, and closes it at the end."""
    with file:
        if compression is None:
            yield file
            return
        codec = _CODECS[compression]
        with codec.writer(importlib.import_module(codec.module), file) as stream:
            yield stream
