"""Runs the sample in a child process, so that no function can print, count, crash or hang in the driver."""

from __future__ import annotations

import gc
import json
import os
import pickle
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any

from flumec.graph.nodes import Node, Read
from flumec.graph.reach import held_by, reach_of
from flumec.planner.sampling.evaluate import Evaluator
from flumec.planner.sampling.sources import is_sampled_thinly
from flumec.planner.sizes import Size, Sizes
from flumec.runtime.processes.forking import Needs, leave_parent, may_fork
from flumec.storage.storage import Storage

Work = Callable[[Storage], Iterable[Any]]
_DEADLINE_SECONDS = 8
"""The child paces itself. This stops a function that never returns."""
_START_SECONDS = 60
"""A new interpreter may take this long to import the user's modules."""


def sample_sizes(nodes: list[Node], sources: Sizes, storage: Storage) -> Sizes:
    """Return the ratio of each node that the sample reached."""
    needs = reach_of([held_by(node) for node in nodes]).needs
    rows = in_child(partial(_evaluate, nodes, sources), storage, needs)
    return {nodes[index]: Size(0, ratio, "sample", read_back) for index, ratio, read_back in rows}


def in_child(work: Work, storage: Storage, needs: Needs) -> list[Any]:
    """Return what `work` yields before it ends, fails or runs out of time, through JSON.

    It must be fit for pickling.
    """
    rows = []
    ours, theirs = Pipe()
    child = _forked(work, storage, theirs) if may_fork(needs) else _fresh(work, needs, ours, theirs)
    with ours, theirs, child, suppress(EOFError, ConnectionError):
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and ours.poll(deadline - time.monotonic()):
            kind, *details = ours.recv()
            if kind == "started":
                deadline = time.monotonic() + _DEADLINE_SECONDS
            elif kind == "row":
                rows.append(json.loads(details[0]))
            else:
                from flumec.planner.sampling.relay import answer

                ours.send(answer(storage, kind, *details))
    return rows


@contextmanager
def _forked(work: Work, storage: Storage, theirs: Connection) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about threads, which `may_fork` has considered
        child = os.fork()
    if not child:
        try:
            leave_parent()
            _silence()
            if storage.uses_hadoop:  # its JVM answers one process
                from flumec.planner.sampling.relay import RelayedStorage

                storage = RelayedStorage(theirs)
            _report(work, storage, theirs)
        finally:
            os._exit(0)
    try:
        theirs.close()
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


@contextmanager
def _fresh(work: Work, needs: Needs, ours: Connection, theirs: Connection) -> Iterator[None]:
    from flumec.planner.sampling.relay import pickled_work
    from flumec.runtime.processes.fresh import DriverState, FreshProcess

    try:
        main = partial(_report_afresh, pickle.dumps(DriverState.capture(needs)), pickled_work(work))
    except Exception:  # then there is no sample, and compiling says what cannot be pickled
        theirs.close()
        yield
        return
    child = FreshProcess(main, ours, theirs)
    try:
        yield
    finally:
        child.kill()
        child.join()


def _report_afresh(state: bytes, work: bytes, driver: Connection) -> None:
    from flumec.planner.sampling.relay import RelayedStorage

    _silence()
    pickle.loads(state).restore()
    _report(pickle.loads(work), RelayedStorage(driver), driver)


def _silence() -> None:
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115 - until the child exits
    os.dup2(sys.stdout.fileno(), 1)
    os.dup2(sys.stdout.fileno(), 2)


def _report(work: Work, storage: Storage, driver: Connection) -> None:
    gc.disable()
    driver.send(("started",))
    for row in work(storage):
        driver.send(("row", json.dumps(row)))


def _evaluate(nodes: list[Node], sources: Sizes, storage: Storage) -> Iterator[Any]:
    for dense in (False, True):  # a later line replaces an earlier one
        evaluator = Evaluator(nodes, sources, storage, dense=dense)
        for index, node in enumerate(nodes):
            if size := evaluator.evaluate(node):
                yield index, size.ratio, size.read_back
        if not evaluator.doubtful or all(map(is_sampled_thinly, (node for node in nodes if isinstance(node, Read)))):
            return
