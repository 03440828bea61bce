"""This module runs the next epoch, or each one under `--watch`, and commits its state with its outputs."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from flumec.codegen.manifest import Output
from flumec.driver.commit.afterwards import after_commit
from flumec.driver.commit.landing import Landing
from flumec.driver.commit.staging import Delivery
from flumec.driver.commit.transaction import StateRecord, Transaction
from flumec.driver.context import Origin, Run, RunState, sigterm_as_interrupt
from flumec.driver.epochs.epoch import next_epoch, state_folder
from flumec.driver.epochs.paths import check_paths
from flumec.driver.epochs.state import EpochRecord, StateFolder, record_name
from flumec.driver.inputs import recover_paths
from flumec.driver.lifecycle import execute
from flumec.driver.result import RunResult, write_report
from flumec.driver.rounds.headers import check_new_files
from flumec.graph.interpreter import call_operate
from flumec.graph.nodes import Node, Subscription
from flumec.options import Options
from flumec.runtime.errors import RunError, UsageError
from flumec.runtime.pickling import dumps
from flumec.storage.locks import FolderLock
from flumec.storage.paths import is_within


def run_epochs(
    roots: tuple[Node, ...], origin: Origin, options: Options, show: Callable[[RunResult], object]
) -> RunResult:
    """Under `--watch`, go on until Ctrl-C and give `show` each epoch's result."""
    run = Run(origin, options)
    if not (path := state_folder(options, run.runner)):
        raise UsageError("a program with read_epochs needs a folder for its state. Pass --state FOLDER")
    check_paths(roots, path, run.storage)  # before the lock is written there
    with sigterm_as_interrupt(), StateFolder(path, run.storage).locked(run.progress.note) as lock:
        if not options.watch:
            with run.recording_early_failure():
                return EpochRun(roots, run, path, lock).execute()
        previous_inputs, done_inputs, result = None, None, RunResult({})
        while True:
            with (run := Run(origin, options)).recording_early_failure():
                upcoming = EpochRun(roots, run, path, lock)
                is_settled = upcoming.inputs == previous_inputs  # so no file is still being written
                if is_settled and upcoming.inputs != done_inputs:
                    result, done_inputs = upcoming.execute(), upcoming.inputs
                    show(result)
            previous_inputs = upcoming.inputs
            try:
                time.sleep(options.watch_seconds)
            except KeyboardInterrupt:
                return result


class EpochRun(Landing):
    """It runs the next epoch of the state in `path`, whose lock the caller holds."""

    def __init__(self, roots: tuple[Node, ...], run: Run, path: str, lock: FolderLock) -> None:
        recover_paths(roots, run.storage, run.progress.note)
        self._run, self._folder, self._lock = run, StateFolder(path, run.storage), lock
        self._next = next_epoch(roots, run.options, run.runner)
        self._last = self._next.last or EpochRecord()
        self._value_serials = [root.serial for root in self._next.roots if root.is_value]
        self._state_written = 0
        self.epoch, self.inputs = self._next.number, self._next.inputs
        self.kept_slots = [each.store.serial for each in self._next.program.kept]

    def execute(self) -> RunResult:
        run = self._run
        self._announce()
        if not self._next.has_work:
            return RunResult(write_report(run, RunState(), 0, [], **self.figures(RunState())), self._values())
        if self._next.rebuilt:
            run.progress.note(f"rebuilding from all the files, because {self._next.rebuilt}")
        result = execute(self._next.unplanned(run.options), run, landing=self)
        with after_commit("removing the state of the last epoch"):
            self._folder.remove_unused(self._last)
        with after_commit("a subscriber, which the next run calls again,"):
            self._announce()
        return result

    def deliveries(self, outputs: list[Output]) -> list[Delivery]:
        return [self._delivery(output) for output in outputs]

    def _delivery(self, output: Output) -> Delivery:
        """An output that the last record lists is this program's own, and loses the files that it does not list."""
        if output.path not in self._last.outputs:
            return Delivery(output)
        if not self._next.base or output.path not in self._next.program.growing_outputs:
            return Delivery(replace(output, mode="overwrite"))
        strays = self._next.listed(output.path).keys() - self._last.outputs[output.path].keys()
        superseded = frozenset(path[len(output.path) + 1 :] for path in strays)
        return Delivery(replace(output, mode="append"), superseded, grows=True)

    def check_inputs(self) -> None:
        for read, old, new in self._next.grown:
            check_new_files(read, old, new, self._run.storage)

    def commit(self, deliveries: list[Delivery], state: RunState) -> None:
        record = self.save(state)
        added = StateRecord(
            self._folder.place, self._lock, record_name(record.epoch), lambda: self.write_record(record)
        )
        Transaction(self._run).commit(deliveries, state.parts, record=added)

    def save(self, state: RunState) -> EpochRecord:
        """Put the new state in its folder, and return the record that will make it count."""
        run, base = self._run, self._next.base
        data = f"data/{self.epoch}-{run.id}"
        kept = dict(base.kept) if base else {}
        for piece in self._next.program.kept:
            files = dict(kept.get(piece.name, {})) if piece.grows else {}
            for number, entry in enumerate(state.slots[piece.store.serial]):
                name = f"{data}/{piece.name}/part-{number:05d}"
                run.storage.transfer([(entry.path, f"{self._folder.path}/{name}")], run.options.reuse)
                files[name] = entry.size
                self._state_written += entry.size
            kept[piece.name] = files
        values = f"{data}/values"
        try:
            self._folder.write(values, dumps([state.values[serial] for serial in self._value_serials]))
        except (TypeError, AttributeError, pickle.PickleError) as error:
            raise RunError(f"the value of a PObject cannot be kept in the state: {error}") from None
        program = self._next.fingerprint
        return EpochRecord(epoch=self._next.number, program=program, inputs=self.inputs, kept=kept, values=values)

    def write_record(self, record: EpochRecord) -> None:
        """The transaction calls this once the outputs have changed. The record counts when it is sealed."""
        self._last = replace(record, outputs={sink.path: self._next.listed(sink.path) for sink in self._next.sinks})
        self._folder.write_record(self._last)

    def _values(self) -> dict[int, Any]:
        """Return the values of the last finished epoch, by serial."""
        if not self._last.values:
            return {}
        return dict(zip(self._value_serials, pickle.loads(self._folder.read(self._last.values)), strict=True))

    def _announce(self) -> None:
        """Tell the subscribers of the last finished epoch, unless all of them have returned from it before."""
        last = self._last
        subscriptions = [root for root in self._next.roots if isinstance(root, Subscription)]
        is_ours = last.epoch > 0 and last.program == self._next.fingerprint
        if subscriptions and is_ours and not self._folder.is_announced(last):
            values = self._values()
            for each in subscriptions:
                call_operate(each.label, each.callback, [last.epoch, values[each.serial]])
            self._folder.mark_announced(last)

    def figures(self, state: RunState) -> dict[str, Any]:
        read, sources = state.bytes_read_by_file, {path for listing in self.inputs for path in listing}
        figures = {
            "number": self._last.epoch,
            "new_files": self._next.new_files,
            "rebuilt": self._next.rebuilt,
            "source_read": sum(size for path, size in read.items() if path in sources),
            "state_read": sum(size for path, size in read.items() if is_within(path, self._folder.path)),
            "state_written": self._state_written,
        }
        return {"epoch": figures}
