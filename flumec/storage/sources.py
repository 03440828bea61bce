"""Some inputs are listed by a source and not by a file system: the splits of a store, or the files of a table."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from flumec.runtime.definitions import dumps_definition
from flumec.runtime.errors import FlumecError, UsageError, step_failure
from flumec.runtime.records import dataclass
from flumec.storage.base import Entry, FileSystem, SourceEntry
from flumec.storage.paths import SOURCE

if TYPE_CHECKING:
    from flumec.runtime.stores import Source
    from flumec.storage.storage import Storage


class Lister(Protocol):
    """A compiled folder pickles its listers, and lists with them when it runs."""

    def entries(self, storage: Storage) -> list[Entry]:
        """List the input. An entry's `modified` must change whenever its records do."""


@dataclass(frozen=True, eq=False)
class SplitLister:
    label: str
    source: Source[Any]

    def entries(self, storage: Storage) -> list[Entry]:
        """Nothing tells whether a store has changed, so each listing is dated now, and no earlier result is reused."""
        now, name = time.time(), type(self.source).__name__
        try:
            splits = [(dumps_definition(split), int(self.source.size(split))) for split in self.source.splits()]
        except FlumecError:
            raise
        except Exception as error:
            raise step_failure(self.label, error) from None
        return [
            SourceEntry(f"{SOURCE}://{name}/{number}", max(1, size), now, detail=pickled)
            for number, (pickled, size) in enumerate(splits)
        ]


class NoFiles(FileSystem):
    """The paths of a source name no file."""

    def stat(self, path: str) -> None:
        return None

    def walk(self, folder: str) -> list[Entry]:
        return []

    def glob(self, pattern: str) -> list[Entry]:
        return []

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise UsageError(f"{SOURCE}:// names a source, and holds no files")

    open = write = move = delete = download = upload = _refuse
