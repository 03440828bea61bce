"""Progress goes to stderr or to a notebook's cell, as lines that stay and one that changes, and to `flumec ui`."""

from __future__ import annotations

import shutil
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

from flumec.history.live import LiveRound, publish
from flumec.runners.base import TaskProgress

_SECONDS_BETWEEN_UPDATES = 0.25


class Progress:
    def __init__(self, quiet: bool, run: str | None = None) -> None:
        self._quiet, self._run = quiet, run
        self._live = not quiet and sys.stderr.isatty()
        self._cell = _CellOutput() if not quiet and type(sys.stderr).__module__.startswith("ipykernel.") else None
        self._running: dict[str, LiveRound] = {}
        self._updated = 0.0
        self._lock = threading.Lock()

    def status(self, name: str, text: str | None, tasks: Sequence[TaskProgress] = ()) -> None:
        """Show what the round `name` is doing, or with None that it has ended."""
        with self._lock:
            is_news = not tasks or name not in self._running  # a runner that tells of tasks soon tells again
            if text is None:
                self._running.pop(name, None)
            else:
                self._running[name] = LiveRound(name, text, list(tasks))
            self._draw()
            if is_news or time.monotonic() > self._updated + _SECONDS_BETWEEN_UPDATES:
                self._updated = time.monotonic()
                if self._run:
                    publish(self._run, list(self._running.values()))
                if self._cell:
                    self._cell.show(self._statuses())

    def say(self, text: str) -> None:
        if self._cell:
            with self._lock:
                self._cell.lines.append(text)
                self._cell.show(self._statuses())
        elif not self._quiet:
            self.note(text)

    def note(self, text: str) -> None:
        """Print even when quiet."""
        with self._lock:
            self._draw(text + "\n")

    def _statuses(self) -> list[str]:
        return [f"{each.title}: {each.status}" for each in self._running.values()]

    def _draw(self, above: str = "") -> None:
        if self._live:
            line = "   ".join(self._statuses())
            above = f"\r\x1b[K{above}{line[: shutil.get_terminal_size().columns - 1]}"
        sys.stderr.write(above)
        sys.stderr.flush()


class _CellOutput:
    """This is one output of a notebook's cell, which changes in place."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._output: Any = None

    def show(self, statuses: list[str]) -> None:
        content = {"text/plain": "\n".join([*self.lines, *statuses])}
        if self._output:
            self._output.update(content, raw=True)
        else:
            self._output = sys.modules["IPython.display"].display(content, raw=True, display_id=True)
