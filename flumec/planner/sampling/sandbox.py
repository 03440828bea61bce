"""Runs the sample in a child process, so that no function can print, count, crash or hang in the driver."""

from __future__ import annotations

import gc
import json
import os
import select
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from flumec.graph.nodes import Node
from flumec.planner.sampling.evaluate import Evaluator
from flumec.planner.sizes import Size, Sizes
from flumec.storage.storage import Storage

_DEADLINE_SECONDS = 8
"""The child paces itself. This stops a function that never returns."""


def sample_sizes(nodes: list[Node], sources: Sizes, storage: Storage) -> Sizes:
    """The ratio of each node that the sample reached."""
    rows = in_child(lambda: _evaluate(nodes, sources, storage))
    return {nodes[index]: Size(0, ratio, "sample", read_back) for index, ratio, read_back in rows}


def in_child(work: Callable[[], Iterable[Any]]) -> list[Any]:
    """What `work` yields before it ends, fails or runs out of time, through JSON."""
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about threads, which every notebook has
        child = os.fork()
    if not child:
        try:
            _report(work, writing)
        finally:
            os._exit(0)
    os.close(writing)
    received, deadline = b"", time.monotonic() + _DEADLINE_SECONDS
    try:
        while select.select([reading], [], [], max(0, deadline - time.monotonic()))[0]:
            received += (piece := os.read(reading, 1 << 16))
            if not piece:
                break
    finally:
        os.close(reading)
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    return list(map(json.loads, received.split(b"\n")[:-1]))


def _report(work: Callable[[], Iterable[Any]], pipe: int) -> None:
    gc.disable()
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115 - until the child exits
    os.dup2(sys.stdout.fileno(), 1)
    os.dup2(sys.stdout.fileno(), 2)
    with open(pipe, "w", buffering=1) as lines:
        for row in work():
            lines.write(json.dumps(row) + "\n")


def _evaluate(nodes: list[Node], sources: Sizes, storage: Storage) -> Iterator[Any]:
    for dense in (False, True):  # a later line replaces an earlier one
        evaluator = Evaluator(nodes, sources, storage, dense=dense)
        for index, node in enumerate(nodes):
            if size := evaluator.evaluate(node):
                yield index, size.ratio, size.read_back
        if not evaluator.doubtful:
            return
