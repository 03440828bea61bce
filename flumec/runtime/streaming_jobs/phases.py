"""Runs the mapper, the combiner and the reducer of one step of an MRJob. Lines pass between them, as under Hadoop."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, repeat
from operator import itemgetter
from typing import Any

from flumec.runtime.dofn import DoFn, MakesFresh
from flumec.runtime.formats.whole_files import WholeFile
from flumec.runtime.memory import ATOMS, TASK_BUDGET
from flumec.runtime.records import dataclass
from flumec.runtime.streaming_jobs.commands import as_line
from flumec.runtime.streaming_jobs.partitions import SortedLines, key_of
from flumec.runtime.streaming_jobs.protocols import Read, compact_write, quicker_read
from flumec.runtime.streaming_jobs.reporter import Reporter
from flumec.runtime.streaming_jobs.workplace import Belongings, Workplace

_BYTES_PER_HELD_LINE = 300
_LINES_AT_ONCE = 4096
_key, _value = itemgetter(0), itemgetter(1)


@dataclass(frozen=True)
class JobStep:
    job_class: type
    arguments: tuple[str, ...]
    belongings: Belongings
    number: int
    sorts_values: bool
    shows_lines: bool
    """A command, or a protocol other than the one that wrote them, may read the job's lines."""


class _StreamingTask:
    """This is an instance of the job, as mrjob would make one for a task of this kind."""

    def __init__(self, step: JobStep, kind: str, place: Workplace) -> None:
        with place.entered():
            job = step.job_class([*step.arguments, f"--step-num={step.number}", f"--{kind}"])
            job.sandbox(stderr=Reporter())
            self.methods = job.steps()[step.number]
            read, write = job.pick_protocols(step.number, kind)
        self.function, self._kind = self.methods[kind], kind
        self.read = quicker_read(read)
        self.write = write if step.shows_lines else compact_write(write)

    def lines_of(self, method: str) -> Iterator[bytes]:
        """Call the `init` or the `final` method, if the step has one."""
        function = self.methods[f"{self._kind}_{method}"]
        for key, value in (function and function()) or ():
            yield self.write(key, value)

    def reduced(self, pairs: Iterable[tuple[Any, Any]]) -> Iterator[bytes]:
        function, write = self.function, self.write
        for group, members in groupby(pairs, _key):
            for key, value in function(group, map(_value, members)) or ():
                yield write(key, value)


class _Phase(DoFn[Any, bytes]):
    def __init__(self, step: JobStep) -> None:
        self.step = step

    def setup(self) -> None:
        self._place = Workplace(self.step.belongings)

    def finish(self) -> Iterator[bytes]:
        yield from self._place.inside(self._last_lines())
        self._place.close()

    def _last_lines(self) -> Iterator[bytes]:
        return iter(())


class _OneTask(_Phase, MakesFresh):
    """It makes one instance of the job for all the elements of flumec's task."""

    kind = ""

    def setup(self) -> None:
        super().setup()
        self._task = _StreamingTask(self.step, self.kind, self._place)
        self._has_begun = False

    def process(self, element: Any, /, *sides: Any) -> Iterator[bytes]:
        self._place.follow_input()
        lines = self._lines(element)
        if not self._has_begun:
            self._has_begun, lines = True, chain(self._task.lines_of("init"), lines)
        return self._place.inside(lines)

    def _lines(self, element: Any) -> Iterator[bytes]:
        raise NotImplementedError

    def _last_lines(self) -> Iterator[bytes]:
        return self._task.lines_of("final")


class JobMapper(_OneTask):
    kind = "mapper"

    def _lines(self, element: Any) -> Iterator[bytes]:
        task, write = self._task, self._task.write
        for key, value in task.function(*task.read(as_line(element).rstrip(b"\r\n"))) or ():
            yield write(key, value)


class JobReducer(_OneTask):
    """It takes one partition after another."""

    kind = "reducer"

    def _lines(self, element: Any) -> Iterator[bytes]:
        return self._task.reduced(map(self._task.read, SortedLines(self.step.sorts_values)(element)))


class PartitionReducer(_Phase, MakesFresh):
    """It makes an instance of the job for each partition, which so stands for one of Hadoop's reducers."""

    def process(self, element: Any, /, *sides: Any) -> Iterator[bytes]:
        task = _StreamingTask(self.step, "reducer", self._place)
        pairs = map(task.read, SortedLines(self.step.sorts_values)(element))
        return self._place.inside(chain(task.lines_of("init"), task.reduced(pairs), task.lines_of("final")))


class FileMapper(_Phase, MakesFresh):
    """It runs `mapper_raw`, with an instance of the job for each file."""

    def process(self, element: Any, /, *sides: Any) -> Iterator[bytes]:
        if not isinstance(element, WholeFile):
            raise TypeError("a job with mapper_raw takes whole files. Read them with read_files")
        with tempfile.TemporaryDirectory() as folder:
            copy = os.path.abspath(os.path.join(folder, os.path.basename(element.path)))
            with element.open() as source, open(copy, "wb") as target:
                shutil.copyfileobj(source, target)
            yield from self._place.inside(self._lines(copy, element.path))

    def _lines(self, copy: str, path: str) -> Iterator[bytes]:
        task = _StreamingTask(self.step, "mapper", self._place)
        yield from task.lines_of("init")
        for key, value in task.methods["mapper_raw"](copy, path) or ():
            yield task.write(key, value)
        yield from task.lines_of("final")


class CombiningMapper(JobMapper):
    """It holds the mapper's lines, and runs the combiner on them whenever they fill its share of the memory."""

    def setup(self) -> None:
        super().setup()
        self._held: Counter[bytes] = Counter()
        self._new: list[bytes] = []
        self._line_bytes = 0

    def process(self, element: Any, /, *sides: Any) -> Any:
        self._new += super().process(element)
        if len(self._new) < _LINES_AT_ONCE:
            return None
        self._line_bytes = max(self._line_bytes, sum(map(len, self._new)) // len(self._new))
        self._held.update(self._new)
        self._new.clear()
        is_full = len(self._held) * (_BYTES_PER_HELD_LINE + self._line_bytes) > TASK_BUDGET.get() // 2
        return self._place.inside(self._combined()) if is_full else None

    def _last_lines(self) -> Iterator[bytes]:
        self._held.update(chain(self._new, super()._last_lines()))
        yield from self._combined()

    def _combined(self) -> Iterator[bytes]:
        held, self._held = self._held, Counter()
        task = _StreamingTask(self.step, "combiner", self._place)
        lines = sorted(held, key=None if self.step.sorts_values else key_of)
        return chain(task.lines_of("init"), task.reduced(_pairs(lines, held, task.read)), task.lines_of("final"))


def _pairs(lines: list[bytes], counts: Counter[bytes], read: Read) -> Iterator[tuple[Any, Any]]:
    """Decode a line that repeats only once, unless the combiner could change its value."""
    for line in lines:
        yield (pair := read(line))
        if more := counts[line] - 1:
            yield from repeat(pair, more) if type(pair[1]) in ATOMS else map(read, repeat(line, more))


def as_raw_pair(line: bytes) -> tuple[None, str]:
    return None, line.decode()


class OutputParser(_Phase):
    """It gives the pairs that the job's `parse_output` would."""

    def setup(self) -> None:
        super().setup()
        with self._place.entered():
            self._read = quicker_read(self.step.job_class(list(self.step.arguments)).output_protocol().read)

    def process(self, element: Any, /, *sides: Any) -> Any:
        return [self._read(element)]
