"""The folders in which a run kept its rounds' results."""

from __future__ import annotations

import json
from contextlib import suppress

from flumec.history.store import Store
from flumec.runtime.errors import FlumecError
from flumec.storage.storage import Storage


def free_work(store: Store, run: str, storage: Storage) -> list[str]:
    """Remove them. Return those that could not be reached."""
    left = store.facts(run).get("work", [])
    for folder in list(left):
        with suppress(OSError, FlumecError):
            storage.of(folder).delete(folder)
            left.remove(folder)
    store.write([("REPLACE INTO facts VALUES (?, 'work', ?)", run, json.dumps(left))])
    return list(left)
