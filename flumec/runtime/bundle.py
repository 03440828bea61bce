"""The archive beside the generated files, which holds each round's functions and the user's modules."""

from __future__ import annotations

import json
import linecache
import os
import pickle
import sys
import zipfile
from typing import Any

from flumec.runtime.errors import TaskError

BUNDLE_FILE = "program.zip"
INFO_MEMBER = "flumec/info.json"
MODULES_FOLDER = "modules"
PYTHON = "{}.{}".format(*sys.version_info)


def pickle_member(name: str) -> str:
    return f"flumec/{name}.pickle"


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
        if modules not in sys.path and not set(info["module_roots"]) <= set(map(os.path.abspath, sys.path)):
            sys.path.insert(0, modules)
        for path, text in info["sources"].items():  # for tracebacks on machines that lack the user's files
            linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
        try:
            return pickle.loads(archive.read(pickle_member(name)))
        except ImportError as error:
            raise TaskError(f"the program needs a module that {sys.executable} lacks: {error}") from None
