"""Reads the files that a Streaming job wants in its working folder. A path may end in `#name`, as in mrjob."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from flumec.runtime.errors import UsageError
from flumec.runtime.streaming_jobs.workplace import ShippedFile

_MOST_BYTES = 100 << 20


def shipped(paths: Iterable[str], archives: Iterable[str] = ()) -> tuple[ShippedFile, ...]:
    """Each of `paths` is a file or a folder. An archive becomes a folder."""
    with tempfile.TemporaryDirectory(prefix="flumec-") as scratch:
        places = dict(map(_named, paths))
        for number, (name, archive) in enumerate(map(_named, archives)):
            places[name] = Path(scratch, str(number))
            try:
                shutil.unpack_archive(archive, places[name])
            except OSError as error:
                raise UsageError(f"cannot unpack {archive}: {error}") from None
        files = {
            str(name / path.relative_to(place)): path
            for name, place in places.items()
            for path in (sorted(place.rglob("*")) if place.is_dir() else [place])
            if path.is_file()
        }
        if sum(path.stat().st_size for path in files.values()) > _MOST_BYTES:
            raise UsageError(f"a step may take {_MOST_BYTES >> 20} MB of files along. Keep larger ones on the nodes")
        return tuple(ShippedFile(name, path.read_bytes(), path.stat().st_mode & 0o777) for name, path in files.items())


def _named(given: str) -> tuple[Path, Path]:
    """Return its name in the working folder, and where it is now."""
    path, _, name = (given, "", "") if Path(given).exists() else given.partition("#")
    if not (place := Path(path).expanduser()).exists():
        raise UsageError(f"cannot take {path} to the tasks: there is no such local file")
    if "/" in name or name == "..":
        raise UsageError(f"{given} must end in a plain name after #")
    return Path(name or place.name), place
