"""A filler is a part file with no records. An empty output has one, and `shards=` makes up its number with them."""

from __future__ import annotations

import base64
from collections.abc import Mapping

from flumec.codegen.manifest import Output
from flumec.driver.commit.parts_of import table_parts
from flumec.driver.commit.places import is_part
from flumec.storage.base import Entry, FileSystem


def filler_of(output: Output) -> bytes | None:
    """Return what the format writes when it has seen no record."""
    return None if output.empty_part is None else base64.b64decode(output.empty_part)


def fillers_among(output: Output, files: Mapping[str, Entry], system: FileSystem) -> set[str]:
    """Return the parts of an output that has no records. They lack the columns or the folders of later ones."""
    parts = {name: entry for name, entry in files.items() if is_part(name) and "/" not in name}
    return set(parts) if all(_is_filler(output, name, entry, system) for name, entry in parts.items()) else set()


def _is_filler(output: Output, name: str, entry: Entry, system: FileSystem) -> bool:
    if entry.size == 0 or not name.endswith(output.suffix):
        return entry.size == 0
    if tables := table_parts(output, system):
        return not tables.has_rows(entry)
    if entry.size != len(filler := filler_of(output) or b""):
        return False
    with system.open(entry.path) as file:
        return file.read() == filler
