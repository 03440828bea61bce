"""A Streaming task reports its counters as lines on its standard error."""

from __future__ import annotations

import re
import sys
from collections import deque

from flumec.runtime.counters import counter

_COUNTER = re.compile(r"reporter:counter:([^,]*),([^,]*),(-?\d+)\s*")
_LINES_KEPT, _LONGEST_LINE = 20, 1 << 16


class Reporter:
    """It stands in for that stream. A counter is named `group/name`, and other lines go to the task's log."""

    def __init__(self) -> None:
        self._unfinished = b""
        self.last_lines: deque[str] = deque(maxlen=_LINES_KEPT)

    def write(self, data: bytes) -> int:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for line in lines:
            self._take(line.decode(errors="replace"))
        if len(self._unfinished) > _LONGEST_LINE:
            self.close()
        return len(data)

    def _take(self, line: str) -> None:
        if found := _COUNTER.fullmatch(line):
            counter(f"{found[1]}/{found[2]}").add(int(found[3]))
        elif not line.startswith("reporter:status:"):
            self.last_lines.append(line)
            print(line, file=sys.stderr)

    def flush(self) -> None:
        """Whole lines have been passed on already."""

    def close(self) -> None:
        if self._unfinished:
            self.write(b"\n")
