"""These operations run what was written for Hadoop Streaming: an MRJob, or an executable."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from flumec.api.primitives import T
from flumec.runtime.errors import UsageError

if TYPE_CHECKING:
    from flumec.api.collection import PCollection


def run_mrjob(
    self: PCollection[T], job: type, args: Sequence[str] = (), *, name: str | None = None, deterministic: bool = False
) -> PCollection[tuple[Any, Any]]:
    """Run an MRJob class over these lines, with `args` as on its command line. Return its last step's pairs."""
    from flumec.api.mrjob_steps import JobTranslation

    return JobTranslation(job, _words(args, "args="), name, deterministic).applied_to(self)


def pipe(
    self: PCollection[T],
    command: Sequence[str | os.PathLike[str]],
    *,
    files: Iterable[str | os.PathLike[str]] = (),
    name: str | None = None,
    deterministic: bool = False,
) -> PCollection[str]:
    """Return the lines that an executable writes when it is given these. Each task starts it once, with no shell.

    `files` go to its working folder on every node, as does the executable itself if it is named by a relative path.
    """
    from flumec.api.shipped_files import shipped
    from flumec.runtime.streaming_jobs.commands import Command
    from flumec.runtime.streaming_jobs.workplace import Belongings

    if not (words := _words(command, "pipe")):
        raise UsageError("pipe needs a command")
    paths = _words(list(files) if not isinstance(files, str) else files, "files=")
    if "/" in words[0] and not os.path.isabs(words[0]):
        paths.append(words[0])
        words[0] = f"./{os.path.basename(words[0])}"
    step = Command(words, Belongings(shipped(paths)), as_text=True)
    return self.parallel_do(step, name=name or os.path.basename(words[0]), deterministic=deterministic)


def _words(given: Any, role: str) -> list[str]:
    if isinstance(given, str):
        raise UsageError(f"{role} takes a list, such as {shlex.split(given)!r}")
    if not (isinstance(given, Sequence) and all(isinstance(each, str | os.PathLike) for each in given)):
        raise UsageError(f"{role} takes a list of strings, not {given!r}")
    return list(map(os.fspath, given))
