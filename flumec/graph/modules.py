"""Finds the user's own modules that a program needs: those that are neither installed nor part of Python."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator
from dataclasses import field
from pathlib import Path

from flumec.runtime.libraries import is_library, places_of
from flumec.runtime.records import dataclass

_LARGEST_DATA_FILE = 1 << 20


@dataclass
class Modules:
    files: dict[str, Path] = field(default_factory=dict)
    """By their path below an entry of `sys.path`."""
    roots: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)
    """The top-level names of the libraries that are imported."""


def _locations(name: str) -> list[Path]:
    """Return the file or the folders of a top-level module, if it is the user's."""
    if name in ("flumec", "__main__"):
        return []
    return [path for path in places_of(name) if path.exists() and not is_library(str(path))]


def _members(location: Path) -> Iterator[Path]:
    if location.is_file():
        yield location
        return
    is_package = (location / "__init__.py").exists()  # any folder can pass for a namespace package
    for path in sorted(location.iterdir()):
        if path.is_dir():
            yield from _members(path) if path.name.isidentifier() and path.name != "__pycache__" else ()
        elif path.is_file() and not path.name.startswith("."):
            yield from (
                [path] if path.suffix == ".py" or (is_package and path.stat().st_size <= _LARGEST_DATA_FILE) else ()
            )


@functools.lru_cache(maxsize=4096)
def _imports(path: Path, modified: int) -> frozenset[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return frozenset()
    names = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    names += (node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and not node.level)
    return frozenset(names)


def own_modules(names: Iterable[str]) -> Modules:
    """Return the user's modules among `names`, and those that they import in turn."""
    found, seen, waiting = Modules(), {""}, list(names)
    while waiting:
        name = waiting.pop().partition(".")[0]
        if name in seen:
            continue
        seen.add(name)
        locations = _locations(name)
        if not locations:
            found.others.add(name)
        for location in locations:
            found.roots.add(str(location.parent))
            for path in _members(location):
                found.files[path.relative_to(location.parent).as_posix()] = path
                if path.suffix == ".py":
                    waiting += _imports(path, path.stat().st_mtime_ns)
    return found
