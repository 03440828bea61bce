"""Reads the archive beside the generated files, which holds each round's functions and the user's modules."""

from __future__ import annotations

import importlib
import io
import json
import linecache
import os
import pickle
import sys
import zipfile
from contextlib import suppress
from typing import Any

from flumec.runtime.errors import TaskError
from flumec.runtime.moved import UnpicklerOfMoved
from flumec.runtime.processes.forking import ANY_LIBRARY, Needs
from flumec.runtime.sentinels import register_imported

BUNDLE_FILE = "program.zip"
INFO_MEMBER = "flumec/info.json"
MODULES_FOLDER = "modules"
SUBCLASSES = "subclasses"
"""This member has the classes that functions find through `__subclasses__`."""
_kept_alive: dict[str, Any] = {}
PYTHON = "{}.{}".format(*sys.version_info)


def pickle_member(name: str) -> str:
    return f"flumec/{name}.pickle"


def needs_of(bundle: str) -> Needs:
    """Return what its functions can reach. An archive that does not say may reach anything."""
    with zipfile.ZipFile(bundle) as archive:
        info = json.loads(archive.read(INFO_MEMBER))
        files = [name for name in archive.namelist() if name.startswith(f"{MODULES_FOLDER}/") and name.endswith(".py")]
    shipped = [".".join(name.removesuffix(".py").removesuffix("/__init__").split("/")[1:]) for name in files]
    return Needs(frozenset(info.get("modules", shipped)), frozenset(info.get("libraries", [ANY_LIBRARY])))


def shown_counters(bundle: str) -> list[str]:
    """Return the names of the counters that tasks show on Hadoop's pages."""
    with zipfile.ZipFile(bundle) as archive:
        names: list[str] = json.loads(archive.read(INFO_MEMBER)).get("counters", [])
    return names


def _name_classes(classes: list[tuple[str, str, str]]) -> None:
    """Make the classes that importing a module has made stand for the driver's."""
    for module, variable, name in classes:
        from flumec.runtime.definitions import name_class

        with suppress(ImportError):  # then no function that runs here is the module's
            if isinstance(cls := getattr(importlib.import_module(module), variable, None), type):
                name_class(cls, name)


def load(bundle: str, name: str) -> Any:
    """Unpickle a member, with the user's modules importable."""
    with zipfile.ZipFile(bundle) as archive:
        info = json.loads(archive.read(INFO_MEMBER))
        compiled_on = info["python"]
        if compiled_on != PYTHON:
            raise TaskError(
                f"the program was compiled on Python {compiled_on}, but runs on Python {PYTHON} ({sys.executable}), "
                f"and pickled functions need the same minor version. Compile it with Python {PYTHON}, or give the "
                f"tasks Python {compiled_on} with --python-bin"
            )
        modules = f"{bundle}/{MODULES_FOLDER}"
        # Where the originals are importable they are used, since they may open files that lie beside them.
        if info["module_roots"] and modules not in sys.path:
            has_originals = set(info["module_roots"]) <= set(map(os.path.abspath, sys.path))
            sys.path.insert(len(sys.path) if has_originals else 0, modules)
        for path, text in info["sources"].items():  # for tracebacks on machines that lack the user's files
            linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
        try:
            _name_classes(info.get("classes", []))
            for sentinel in info.get("sentinels", []):
                register_imported(*sentinel)
            if bundle not in _kept_alive and pickle_member(SUBCLASSES) in archive.namelist():
                _kept_alive[bundle] = pickle.loads(archive.read(pickle_member(SUBCLASSES)))
            return UnpicklerOfMoved(io.BytesIO(archive.read(pickle_member(name)))).load()
        except ImportError as error:
            raise TaskError(f"the program needs a module that {sys.executable} lacks: {error}") from None
