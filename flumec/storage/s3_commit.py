"""Makes an output appear on S3, which has no rename.

Part files carry their run's id, so they never replace earlier ones. `_SUCCESS` lists the runs that count, and one
conditional write of it is the commit.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from flumec.storage.base import FileSystem
from flumec.storage.s3 import MARKER, MARKER_VERSION, S3FileSystem, committed_runs, run_of


def publish(s3: FileSystem, staged: str, target: str, run: str, append: bool, undo: ExitStack) -> Callable[[], None]:
    """Commit the staged files, and return what removes those that they replace."""
    assert isinstance(s3, S3FileSystem)
    before = s3.marker(target)
    runs = [*committed_runs(before), run] if append else [run]
    earlier = [entry.path for entry in s3.listing(f"{target}/") if entry.path != f"{target}/{MARKER}"]
    names = (entry.path[len(staged) :] for entry in s3.walk(staged) if entry.path != f"{staged}/{MARKER}")
    copies = [(staged + name, target + re.sub(r"(/part-\d+)(?=[^/]*$)", rf"\1-flumec-{run}", name)) for name in names]
    undo.callback(s3.delete_objects, [copy for _, copy in copies])
    s3.copy(copies)
    undo.callback(_restore, s3, target, run, before)  # first, since a write whose answer is lost may have happened
    try:
        s3.replace_marker(target, json.dumps({"flumec": MARKER_VERSION, "runs": runs}).encode(), before and before[1])
    except FileExistsError:
        if run not in committed_runs(s3.marker(target)):  # else a retry met its own first attempt
            raise OSError("another run committed it meanwhile") from None
    # Files of a run that has not committed can go too: it read the old marker, so its commit will be refused.
    spent = [path for path in earlier if run_of(path) not in runs and (run_of(path) or not append)]
    return partial(s3.delete_objects, spent)


def _restore(s3: S3FileSystem, target: str, run: str, before: tuple[bytes, str] | None) -> None:
    now = s3.marker(target)
    if now and run in committed_runs(now):
        if before:
            s3.replace_marker(target, before[0], now[1])
        else:
            s3.delete_objects([f"{target}/{MARKER}"])
