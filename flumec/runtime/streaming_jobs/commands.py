"""Passes a task's lines through one process of an executable."""

from __future__ import annotations

import os
import selectors
import shlex
import subprocess
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from flumec.runtime.dofn import DoFn, MakesFresh
from flumec.runtime.lines import CHUNK_BYTES, MAX_LINE_BYTES
from flumec.runtime.streaming_jobs.reporter import Reporter
from flumec.runtime.streaming_jobs.workplace import Belongings, Workplace


def as_line(element: Any) -> bytes:
    if isinstance(element, str):
        return element.encode("utf-8", "surrogateescape")
    if not isinstance(element, bytes):
        raise TypeError(f"it takes lines, as strings or bytes, not a {type(element).__name__}. Map each element to one")
    return element


def _end(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


class Command(DoFn[Any, Any], MakesFresh):
    def __init__(
        self, command: Sequence[str], belongings: Belongings, *, as_text: bool, may_fail: bool = False
    ) -> None:
        self.command, self.belongings, self.as_text, self.may_fail = tuple(command), belongings, as_text, may_fail

    def setup(self) -> None:
        self._place, self._reporter = Workplace(self.belongings), Reporter()
        self._place.follow_input()
        pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self._process = process = subprocess.Popen(self.command, bufsize=0, cwd=self._place.folder, **pipes)
        self._ending = weakref.finalize(self, _end, process)  # also if a later step fails
        assert process.stdin
        assert process.stdout
        assert process.stderr
        self._input, self._output = process.stdin, process.stdout
        os.set_blocking(self._input.fileno(), False)
        self._pipes = selectors.DefaultSelector()
        self._pipes.register(self._input, selectors.EVENT_WRITE)
        for pipe in process.stdout, process.stderr:
            self._pipes.register(pipe, selectors.EVENT_READ)
        self._unsent, self._unfinished = bytearray(), bytearray()

    def process(self, element: Any, /, *sides: Any) -> Iterator[Any] | None:
        line = as_line(element)
        if not self._input.closed:
            self._unsent += line + b"\n"
        return self._send() if len(self._unsent) >= CHUNK_BYTES else None

    def finish(self) -> Iterator[Any]:
        yield from self._send()
        self._close_input()
        while self._pipes.get_map():
            yield from self._exchange()
        if self._unfinished:
            yield from self._lines_in(b"\n")
        status = self._process.wait()
        self._reporter.close()
        self._pipes.close()
        self._ending()
        self._place.close()
        if status and not self.may_fail:
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise RuntimeError("\n".join([f"{shlex.join(self.command)} {how}", *self._reporter.last_lines]))

    def _send(self) -> Iterator[Any]:
        while self._unsent:
            yield from self._exchange()

    def _exchange(self) -> Iterator[Any]:
        """Write and read whatever is ready, since the command may wait for either."""
        for ready, _ in self._pipes.select():
            if ready.fileobj is self._input:
                try:
                    del self._unsent[: os.write(ready.fd, self._unsent[:CHUNK_BYTES])]
                except BrokenPipeError:  # it has had enough, as `head` may. Its status tells whether that is a failure
                    self._close_input()
            elif not (data := os.read(ready.fd, CHUNK_BYTES)):
                self._pipes.unregister(ready.fileobj)
            elif ready.fileobj is self._output:
                yield from self._lines_in(data)
            else:
                self._reporter.write(data)

    def _close_input(self) -> None:
        if not self._input.closed:
            self._pipes.unregister(self._input)
            self._input.close()
            self._unsent.clear()

    def _lines_in(self, data: bytes) -> list[Any]:
        whole, newline, rest = data.rpartition(b"\n")
        lines = (bytes(self._unfinished) + whole + newline).splitlines() if newline else []
        if newline:
            self._unfinished.clear()
        self._unfinished += rest
        if len(self._unfinished) > MAX_LINE_BYTES:
            raise ValueError(f"the command wrote a line of over {MAX_LINE_BYTES >> 20} MB")
        return list(map(bytes.decode, lines)) if self.as_text else lines
