"""Finds the user's own modules that a program needs: those that are neither installed nor part of Python."""

from __future__ import annotations

import ast
import functools
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

_LARGEST_DATA_FILE = 1 << 20


@dataclass
class Modules:
    files: dict[str, Path] = field(default_factory=dict)
    """By their path below an entry of `sys.path`."""
    roots: set[str] = field(default_factory=set)


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts) or path.is_relative_to(_standard_library())


@functools.cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib")


def _locations(name: str) -> list[Path]:
    """The file or the folders of a top-level module, if it is the user's."""
    if name in ("flumec", "__main__") or name in sys.stdlib_module_names:
        return []
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    places = spec and (spec.submodule_search_locations or (spec.has_location and [str(spec.origin)]))
    paths = (Path(place).absolute() for place in places or ())
    return [path for path in paths if path.exists() and not _is_installed(path)]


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
    """The user's modules among `names`, and those that they import in turn."""
    found, seen, waiting = Modules(), {""}, list(names)
    while waiting:
        name = waiting.pop().partition(".")[0]
        if name in seen:
            continue
        seen.add(name)
        for location in _locations(name):
            found.roots.add(str(location.parent))
            for path in _members(location):
                found.files[path.relative_to(location.parent).as_posix()] = path
                if path.suffix == ".py":
                    waiting += _imports(path, path.stat().st_mtime_ns)
    return found
