"""Moves batches of records through the generated loops of one phase, with every buffer kept small."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from types import FrameType
from typing import TYPE_CHECKING, Any

from flumec.runtime.errors import NO_RECORD, TaskError, step_failure
from flumec.runtime.expressions.needs import Narrow
from flumec.runtime.formats.base import Columns
from flumec.runtime.loops import Loops
from flumec.runtime.memory import weigh_items
from flumec.runtime.meters import Meters
from flumec.runtime.mutation import snapshot
from flumec.runtime.shuffle import no_pair
from flumec.runtime.spec import PhaseSpec, RoundSpec
from flumec.runtime.steps import Step
from flumec.runtime.timing import StepClock

if TYPE_CHECKING:
    from flumec.runtime.vector.flow import ArrowFlow

Outlet = Callable[[list[Any], int], None]
"""An outlet takes a buffer's records, and their weight."""
_MAX_BATCH = 8192


class _Pace:
    """A pace says how many records to take next, so that what they turn into weighs about `target`."""

    def __init__(self, target: int) -> None:
        self._target = target
        self.size = 4

    def observe(self, produced: int) -> None:
        self.size = max(1, min(self.size * 4, _MAX_BATCH, self.size * self._target // (produced + 1)))


class Flow:
    """A flow is what a generated loop sees: `step`, `sides`, `buffers`, `room`, `drain`, `spread` and `copy`."""

    copy = staticmethod(snapshot)

    def __init__(
        self,
        job: Loops,
        spec: RoundSpec,
        phase: PhaseSpec,
        sides: dict[str, Any],
        outlets: dict[str, Outlet],
        batch: int,
    ) -> None:
        self._loops, self._file = job, job.file
        self._spec, self._stages, self._outlets = spec, phase.stages, outlets
        self._steps = {name: Step(step) for name, step in phase.steps.items()}
        self._paces: dict[str, _Pace] = defaultdict(lambda: _Pace(batch))
        self._room = _Pace(batch)
        self._next_stage = 0
        self._produced = 0
        self._called: Step | None = None
        """This step is running, though no generated loop has called it."""
        self.arrow: ArrowFlow | None = None
        self.sides = sides
        self.is_edited = job.are_edited
        self.meters = Meters(None if self.is_edited else job.metered)
        lines = {} if self.is_edited else {line: step for line, (step, _) in spec.lines.items() if step in phase.steps}
        self.clock = StepClock(self._file, {line: phase.steps[step].label for line, step in lines.items()})
        self.buffers: dict[str, list[Any]] = {name: [] for name in (*phase.stages, *outlets)}

    def step(self, name: str) -> Callable[..., Any]:
        return self.meters.counted(name, self.bound(name))

    def bound(self, name: str) -> Callable[..., Any]:
        return self._steps[name].bind()

    @property
    def room(self) -> int:
        """Return how many records an expanding step may yield before the buffers are drained."""
        return self._room.size

    def drain(self) -> int:
        """Pass on what the running loop has buffered, and return the new room."""
        before = self._produced
        self._drain_from(self._next_stage)
        self._room.observe(self._produced - before)
        return self._room.size

    def spread(self, records: Iterable[Any], buffer: list[Any]) -> None:
        """Extend `buffer` from an iterable of any length."""
        remaining, room = iter(records), self._room.size
        while True:
            limit = len(buffer) + room
            buffer += islice(remaining, room)
            if len(buffer) < limit:
                return
            room = self.drain()

    def feed(self, loop: str, records: list[Any]) -> None:
        """Run records through a loop that starts the phase, and through everything after it."""
        if len(records) != 1 or not isinstance(records[0], Columns):
            self._run(loop, records, 0)
        elif self.arrow:
            self.arrow.feed(loop, records[0])
        else:
            for some in records[0].in_python():
                self._run(loop, some, 0)

    def put(self, buffer: str, records: list[Any], *, counts: bool = False) -> None:
        """Run records that were columns through a buffer's loop, or give them to its outlet.

        With `counts`, the buffer's step has not yet noted that they fell back.
        """
        if buffer in self._outlets:
            self._outlets[buffer](records, weigh_items(records))
        elif not (counts and self.arrow and self.arrow.intercepts(buffer, records)):
            self._run(buffer, records, self._stages.index(buffer) + 1)

    def started(self, name: str) -> Any:
        return self._steps[name].started()

    @contextmanager
    def running(self, name: str | None) -> Iterator[None]:
        """Have counters count for this step."""
        outer, self._called = self._called, self._steps.get(name or "")
        try:
            yield
        finally:
            self._called = outer

    def _run(self, loop: str, records: list[Any], next_stage: int, *, drains: bool = True) -> None:
        method, pace, outer = self._loops.plain(loop), self._paces[loop], self._next_stage
        self._next_stage = next_stage
        start, outer_section = 0, self.clock.switch(method.__code__)
        while start < len(records):
            size, before = pace.size, self._produced
            try:
                self.meters.run(method, loop, records[start : start + size], self)
            except TaskError:
                raise
            except (Exception, SystemExit) as error:
                raise self._blame(error) from None
            start += size
            # The caller drains after a stage's last batch, which keeps a long chain of stages off the stack.
            if drains or start < len(records):
                self._drain_from(next_stage)
                if start <= len(records):
                    pace.observe(self._produced - before)
        self._next_stage = outer
        self.clock.switch(outer_section)

    def _drain_from(self, first: int) -> None:
        called, self._called = self._called, None
        for index in range(first, len(self._stages)):
            if self.buffers[self._stages[index]]:
                stage = self._stages[index]
                records, _ = self._take(stage)
                if not (self.arrow and self.arrow.intercepts(stage, records)):
                    self._run(stage, records, index + 1, drains=False)
        for name, outlet in self._outlets.items():
            if self.buffers[name]:
                outlet(*self._take(name))
        self._called = called

    def _take(self, name: str) -> tuple[list[Any], int]:
        """Empty a buffer in place, since a running loop may hold it."""
        records = self.buffers[name].copy()
        self.buffers[name].clear()
        weight = weigh_items(records)
        self._produced += weight
        return records, weight

    def finish(self) -> None:
        """Finish each DoFn, after all that comes before it."""
        for name, step in self._steps.items():
            if step.spec.outbox:
                self._flush_columns()
                self._next_stage = self._stages.index(step.spec.outbox)
                try:
                    with self.running(name), self.clock.within(step.spec.label):
                        self.spread(step.finish(), self.buffers[step.spec.outbox])
                except TaskError:
                    raise
                except (Exception, SystemExit) as error:
                    raise step_failure(step.spec.label, error) from None
                self._drain_from(self._next_stage)
        self._flush_columns()

    def _flush_columns(self) -> None:
        if self.arrow:
            self.arrow.flush()

    def _blame(self, error: BaseException) -> BaseException:
        """Find the step and its record from the generated line that was running."""
        trace, found = error.__traceback__, None
        while trace:
            if trace.tb_frame.f_code.co_filename == self._file:
                found = trace
            elif trace.tb_frame.f_code is Flow._drain_from.__code__:
                found = None
            trace = trace.tb_next
        if not found or found.tb_lineno not in self._spec.lines:
            return error
        name, variable = self._spec.lines[found.tb_lineno]
        record = found.tb_frame.f_locals.get(variable, NO_RECORD)
        step = self._steps[name].spec
        if isinstance(step.function, Narrow) and isinstance(error, TypeError | ValueError):
            return no_pair(step.label, record)
        return step_failure(step.label, error, record, hidden=self._file)

    def counter_weight(self) -> int:
        """Return the weight of the step that is adding to a counter. Looking it up here keeps the loops free of it."""
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code is not Flow._drain_from.__code__:
            if frame.f_code.co_filename == self._file and frame.f_lineno in self._spec.lines:
                return self._steps[self._spec.lines[frame.f_lineno][0]].spec.weight
            frame = frame.f_back
        return self._called.spec.weight if self._called else 1
