"""Paths are absolute local paths or URIs, always as text."""

from __future__ import annotations

import os
import re

from flumec.runtime.errors import UsageError

_SCHEME = re.compile(r"([a-z][a-z0-9+]*)://")


def scheme(path: str) -> str:
    match = _SCHEME.match(path)
    return match.group(1) if match else "file"


def absolute(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise UsageError(f"a path must be a non-empty string or a Path, not {path!r}")
    text = os.fspath(path)
    if scheme(text) != "file":
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text.removeprefix("file://")))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_hidden(name: str) -> bool:
    """Hadoop's convention for what is not data, such as `_SUCCESS`."""
    return name.startswith(("_", "."))


def shorten(path: str) -> str:
    """For display: relative to the working folder, where it is inside it."""
    return os.path.relpath(path) if scheme(path) == "file" and is_within(path, os.getcwd()) else path
