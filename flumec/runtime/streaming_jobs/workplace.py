"""A Streaming task finds its files in its working folder, and its settings in its environment."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from flumec.runtime.dofn import INPUT_FILE
from flumec.runtime.records import dataclass

T = TypeVar("T")
_RESULTS_AT_ONCE = 1000
_INPUT_FILE_VARIABLES = ("mapreduce_map_input_file", "map_input_file")


class ShippedFile(NamedTuple):
    name: str
    content: bytes
    mode: int


@dataclass(frozen=True)
class Belongings:
    """These travel with a step, so a change to them is a change to the program."""

    files: tuple[ShippedFile, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()


class Workplace:
    """It lays out a step's belongings. Other steps share the process, so the folder is entered only for each call."""

    def __init__(self, belongings: Belongings) -> None:
        self._undo = ExitStack()
        self.folder = self._undo.enter_context(tempfile.TemporaryDirectory()) if belongings.files else None
        for name, content, mode in belongings.files:
            (path := Path(str(self.folder), name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(mode)
        self._replaced: dict[str, str | None] = {}
        self._input_file = ""
        for name, value in belongings.variables:
            self._set(name, value)

    def _set(self, name: str, value: str) -> None:
        self._replaced.setdefault(name, os.environ.get(name))
        os.environ[name] = value

    def follow_input(self) -> None:
        """Name the file that the mapper has come to, as Hadoop does."""
        if (path := INPUT_FILE.get()) is not self._input_file:
            self._input_file = path
            for name in _INPUT_FILE_VARIABLES if path else ():
                self._set(name, f"file://{path}" if path.startswith("/") else path)

    @contextmanager
    def entered(self) -> Iterator[None]:
        outside = os.getcwd()
        os.chdir(self.folder or outside)
        try:
            yield
        finally:
            os.chdir(outside)

    def inside(self, results: Iterator[T]) -> Iterator[T]:
        """Advance a generator only while the folder is the working one."""
        return self._in_turns(results) if self.folder else results

    def _in_turns(self, results: Iterator[T]) -> Iterator[T]:
        while True:
            with self.entered():
                some = list(islice(results, _RESULTS_AT_ONCE))
            yield from some
            if len(some) < _RESULTS_AT_ONCE:
                return

    def close(self) -> None:
        for name, value in self._replaced.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self._undo.close()
