"""Moves batches of columns through the steps of one phase, and hands to the generated loops what must be Python."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from operator import length_hint
from typing import Any, cast

from flumec.runtime import wire
from flumec.runtime.arrow.column_formats import DealtBlock
from flumec.runtime.counters import counter
from flumec.runtime.errors import TaskError, step_failure
from flumec.runtime.expressions.needs import WHOLE
from flumec.runtime.expressions.plans import ArrowPhase, ArrowStep, AskPython, Evaluate, OwnKernel, Pair, Unpack, Use
from flumec.runtime.flow import Flow
from flumec.runtime.formats.base import Columns
from flumec.runtime.memory import TASK_BUDGET
from flumec.runtime.operations.joins import Probe
from flumec.runtime.operations.order import is_ordering
from flumec.runtime.operations.ranges import Deal
from flumec.runtime.pickling import dumps
from flumec.runtime.summary import ArrowFigures
from flumec.runtime.vector.applying import Applier
from flumec.runtime.vector.arrays import booleans, rows_where
from flumec.runtime.vector.building import from_python
from flumec.runtime.vector.combining import shortlisted
from flumec.runtime.vector.evaluation import Evaluation
from flumec.runtime.vector.from_arrow import from_batch
from flumec.runtime.vector.joining import HeldTable, Sides
from flumec.runtime.vector.own_steps import as_pairs, gathered, held_table, probed, take_in
from flumec.runtime.vector.sorting import dealt, elements_in_order
from flumec.runtime.vector.values import Same, UnsuitedError, Vector, pairs_of

ColumnOutlet = Callable[[Vector], None]

_FIRST_EXPANDED, _MOST_YIELDED = 1024, 1 << 18
"""A step that yields is first given so few records, and then as many as should yield the second number."""
_MEASURED_ROWS, _MEASURED_BYTES = 1024, 32 << 10
_MOST_WAITING_BYTES = 32 << 20
_BUDGET_PER_WAITING_ROW = 640
"""Arrow takes up to 160 bytes to hash a row, and a probe may have a quarter of the budget for that."""


class _SizeMeter:
    """Estimates what a step's results would take as blocks, from the start of ever fewer of its batches."""

    def __init__(self) -> None:
        self._batches = self._rows = self._measured_rows = self._measured_bytes = 0

    def add(self, batch: Vector) -> None:
        self._batches += 1
        self._rows += batch.size
        if self._batches in (1, 4) or self._batches % 32 == 0:
            head = batch.slice(0, _MEASURED_ROWS).compact()
            head = head.slice(0, 1 + _MEASURED_BYTES * head.size // (head.nbytes + 1))
            self._measured_rows += head.size
            self._measured_bytes += len(wire.pack(dumps(head)))

    @property
    def bytes(self) -> float:
        return self._measured_bytes * self._rows / max(1, self._measured_rows)


class ArrowFlow:
    def __init__(self, flow: Flow, phase: ArrowPhase) -> None:
        self._flow, self._phase = flow, phase
        self.outlets: dict[str, ColumnOutlet] = {}
        """These buffers take columns as they are."""
        self.forwarders: dict[str, Callable[[DealtBlock], bool]] = {}
        """These may take a block without its being decoded."""
        self.figures: dict[str, ArrowFigures] = defaultdict(ArrowFigures)
        self.taken: Counter[str] = Counter()
        """So many records have come in columns to the step of each buffer."""
        self._meters: dict[str, _SizeMeter] = defaultdict(_SizeMeter)
        self._yielded: Counter[str] = Counter()
        self._tables: dict[str, HeldTable | None] = {}
        self._waiting: dict[str, list[Vector]] = defaultdict(list)

    def sizes(self) -> Counter[str]:
        return Counter({name: round(meter.bytes) for name, meter in self._meters.items()})

    def feed(self, loop: str, batch: Columns | Sides) -> None:
        """Take the columns that a loop which starts the phase would have been given as records."""
        if isinstance(batch, Sides):
            for target in self._phase.entries[loop]:
                step = self._phase.steps.get(target)
                if step and isinstance(step.kernel, Pair):
                    self.figures[step.label].records += batch.left.size + batch.right.size
                    with self._flow.clock.within(step.label):
                        self._pass_on(step, batch.joined(step.kernel.keeps))
                else:  # the cut is ahead of the pairing
                    self._send(target, batch.as_groups())
        elif isinstance(batch, DealtBlock):
            for target in self._phase.entries[loop]:
                if not (target in self.forwarders and self.forwarders[target](batch)):
                    self._send(target, cast("Vector", batch.columns))
        elif isinstance(batch, Vector) and batch.size:
            if loop in self._phase.meters:
                self._meters[self._phase.meters[loop]].add(batch)
            for target in self._phase.entries[loop]:
                self._send(target, batch)

    def intercepts(self, buffer: str, records: list[Any]) -> bool:
        """Take the records of a step's buffer if they are Arrow batches. Other records run in Python."""
        step = self._phase.steps.get(buffer)
        if step is None:
            return False
        if not isinstance(step.kernel, Unpack):
            self.figures[step.label].add_fallen(len(records))
            return False
        for record in records:
            try:
                with self._flow.clock.within(step.label):
                    batch = from_batch(record, step.kernel.need)
            except Exception:  # the loop gives the reason, if Python cannot take the batch either
                self.figures[step.label].add_fallen(getattr(record, "num_rows", 1))
                self._flow.put(buffer, [record])
            else:
                self.figures[step.label].records += batch.size
                self.taken[buffer] += batch.size
                self._pass_on(step, [batch])
        return True

    def flush(self) -> None:
        """Run the batches that wait for more, in the order of their steps."""
        for buffer in self._phase.steps:
            self._run_waiting(buffer)

    def _run_waiting(self, buffer: str) -> None:
        for batch in gathered(self._waiting.pop(buffer, [])):
            self._run(buffer, batch)

    def _send(self, buffer: str, batch: Vector) -> None:
        if buffer in self._phase.steps:
            self.taken[buffer] += batch.size
            kernel = self._phase.steps[buffer].kernel
            if isinstance(kernel, Evaluate) and kernel.use is Use.ITEMS:
                self._run_in_slices(buffer, batch)
            elif not self._waits(buffer, batch):
                self._run(buffer, batch)
        elif buffer in self.outlets:
            self.outlets[buffer](batch)
        else:
            if shortlist := self._phase.shortlists.get(buffer):
                batch = shortlisted(batch, shortlist)
            self.to_python(buffer, batch.narrowed(self._phase.needs.get(buffer, WHOLE)))

    def _run_in_slices(self, buffer: str, batch: Vector) -> None:
        figures, start = self.figures[self._phase.steps[buffer].label], 0
        while start < batch.size:
            taken, yielded = figures.records - figures.fell_back, self._yielded[self._phase.steps[buffer].label]
            count = max(1, _MOST_YIELDED * taken // (yielded + 1)) if taken else _FIRST_EXPANDED
            self._run(buffer, batch if count >= batch.size and not start else batch.slice(start, count))
            start += count

    def to_python(self, buffer: str, batch: Vector) -> None:
        for records in batch.in_python():
            self._flow.put(buffer, records)

    def _pass_on(self, step: ArrowStep, results: Iterable[Vector]) -> None:
        for batch in results:
            if batch.size:
                self._yielded[step.label] += batch.size
                if step.is_metered and step.step:
                    self._meters[step.step].add(batch)
                for target in step.targets:
                    self._send(target, batch)

    def _run(self, buffer: str, batch: Vector) -> None:
        with self._flow.clock.within(self._phase.steps[buffer].label):
            self._run_step(buffer, batch)

    def _run_step(self, buffer: str, batch: Vector) -> None:
        step, applier = self._phase.steps[buffer], Applier()
        figures = self.figures[step.label]
        if isinstance(step.kernel, AskPython):
            self._ask_python(step, step.kernel, batch)
            return
        try:
            results, left_over = self._results(buffer, step, batch, applier)
        except Exception:  # Python does the batch from its start, and raises what the user should see
            figures.add_fallen(batch.size)
            self.to_python(buffer, batch)
            return
        figures.records += batch.size
        figures.by_value += batch.size if applier.used_python else 0
        if left_over:
            self.to_python(buffer, left_over)
        self._pass_on(step, results)

    def _results(
        self, buffer: str, step: ArrowStep, batch: Vector, applier: Applier
    ) -> tuple[Iterable[Vector], Vector | None]:
        """Return the step's results, and any records that its Python function must still see."""
        if isinstance(step.kernel, Evaluate):
            return [self._evaluate(step, step.kernel, batch, applier)], None
        if isinstance(step.kernel, Pair):
            return Sides.of_groups(as_pairs(batch)).joined(step.kernel.keeps), None
        if not isinstance(step.kernel, OwnKernel) or not step.step:
            return [batch], None
        function = self._flow.started(step.step)
        if isinstance(function, Deal):
            pairs, left_over = dealt(function, batch, self._flow.sides[step.sides[0]])
            return [pairs], left_over if left_over and left_over.size else None
        if is_ordering(function):
            return [elements_in_order(function.__self__, batch)], None
        if not isinstance(function, Probe):
            return [], take_in(function, step.kernel, batch, applier)
        if (table := self._table(buffer)) is None:
            raise UnsuitedError("the small side has no columns")
        return probed(function, table, batch), None

    def _evaluate(self, step: ArrowStep, kernel: Evaluate, batch: Vector, applier: Applier) -> Vector:
        sides = [Same(self._flow.sides[name], batch.size) for name in step.sides]
        evaluation = Evaluation(kernel.formula, [batch, *sides], applier)
        if kernel.use is Use.TEST:
            rows = evaluation.true_rows()
            result = batch if len(rows) == batch.size else batch.take(rows)
        else:
            result = evaluation.value() if kernel.use is Use.RESULT else evaluation.flattened()
        with self._flow.running(step.step):
            for name, amount in evaluation.counted.items():
                counter(name).add(amount)
        return result

    def _ask_python(self, step: ArrowStep, kernel: AskPython, batch: Vector) -> None:
        assert step.step
        sides, answers = [self._flow.sides[name] for name in step.sides], list[Any]()
        self._flow.meters.calls[step.step] += batch.size
        with self._flow.running(step.step):
            for records in batch.narrowed(kernel.need).in_python():
                function, remaining, start = self._flow.bound(step.step), iter(records), len(answers)
                try:
                    if kernel.makes_key:
                        answers += [function(record, *sides) for record in remaining]
                    else:
                        answers += [bool(function(record, *sides)) for record in remaining]
                except TaskError:
                    raise
                except (Exception, SystemExit) as error:
                    (record,) = batch.slice(start + len(records) - length_hint(remaining) - 1, 1).to_python()
                    raise step_failure(step.label, error, record) from None
        if not kernel.makes_key:
            self._pass_on(step, [batch.take(rows_where(booleans(answers)))])
            return
        try:
            keys = from_python(answers)
        except (UnsuitedError, RecursionError):
            for target in step.targets:
                keys_left = iter(answers)
                for records in batch.in_python():
                    self._flow.put(target, [(next(keys_left), record) for record in records], counts=True)
        else:
            self._pass_on(step, [pairs_of(keys, batch)])

    def _table(self, buffer: str) -> HeldTable | None:
        if buffer not in self._tables:
            try:
                self._tables[buffer] = held_table(self._flow.sides[self._phase.steps[buffer].sides[0]])
            except (UnsuitedError, RecursionError):
                self._tables[buffer] = None
        return self._tables[buffer]

    def _waits(self, buffer: str, batch: Vector) -> bool:
        """A probe that goes through its table for each batch gathers batches until they are larger than the table."""
        step = self._phase.steps[buffer]
        if not (isinstance(step.kernel, OwnKernel) and step.step and isinstance(self._flow.started(step.step), Probe)):
            return False
        try:
            table = self._table(buffer)
            if table is None or table.is_quick_for(as_pairs(batch).item(0)):
                return False
        except Exception:  # running the batch meets it again
            return False
        waiting = self._waiting[buffer]
        waiting.append(batch.compact())
        most_bytes = min(_MOST_WAITING_BYTES, TASK_BUDGET.get() // 6)
        most_rows = min(2 * table.pairs.size, TASK_BUDGET.get() // _BUDGET_PER_WAITING_ROW)
        if sum(each.size for each in waiting) > most_rows or sum(each.nbytes for each in waiting) > most_bytes:
            self._run_waiting(buffer)
        return True
