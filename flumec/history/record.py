"""Writes one run's record. A history that cannot be written costs a warning, and never the run."""

from __future__ import annotations

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from flumec.history.liveness import alive
from flumec.history.secrets import Secrets
from flumec.history.store import Store, blob_statements
from flumec.runtime.errors import UsageError


class Record:
    """Writes wait in memory until `save`, which stores them as one."""

    def __init__(self, run: str, secrets: Secrets, warn: Callable[[str], None]) -> None:
        self.run, self.secrets, self._warn = run, secrets, warn
        self.store: Store | None = None
        self._waiting: list[tuple[Any, ...]] = []
        self._lock = threading.Lock()

    @contextmanager
    def opened(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                self.store = Store()
                stack.callback(self.store.close)
                stack.enter_context(alive(self.run))
            except (OSError, sqlite3.Error, UsageError) as error:
                self._give_up(error)
            yield

    def begin(self, program: str, identity: str) -> None:
        self.add(("INSERT INTO runs VALUES (?, ?, ?, ?, 'running')", self.run, program, identity, time.time()))

    def end(self, status: str, **facts: Any) -> None:
        self.facts(ended=time.time(), **facts)
        self.add(("UPDATE runs SET status = ? WHERE id = ?", status, self.run))
        self.save()

    def facts(self, **facts: Any) -> None:
        for name, value in facts.items():
            self.add(("REPLACE INTO facts VALUES (?, ?, ?)", self.run, name, self.secrets.as_json(value)))

    def event(self, kind: str, data: Any, key: str | None = None) -> None:
        self.add(("INSERT INTO events VALUES (?, ?, ?, ?)", self.run, kind, key, self.secrets.as_json(data)))

    def blob(self, data: bytes) -> str:
        digest, statements = blob_statements(self.run, data)
        self.add(*statements)
        return digest

    def json_blob(self, value: Any) -> str:
        return self.blob(self.secrets.as_json(value).encode())

    def add(self, *statements: tuple[Any, ...]) -> None:
        with self._lock:
            self._waiting += statements

    def save(self) -> None:
        with self._lock:
            statements, self._waiting = self._waiting, []
            try:
                if self.store and statements:
                    self.store.write(statements)
            except sqlite3.Error as error:
                self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self.store = None
        self._warn(f"warning: this run is not kept in the history, and cannot be resumed: {error}")
