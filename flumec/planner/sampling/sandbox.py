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
from contextlib import suppress

from flumec.graph.nodes import Node
from flumec.planner.sampling.evaluate import Evaluator
from flumec.planner.sizes import Size, Sizes
from flumec.storage.storage import Storage

_DEADLINE_SECONDS = 4
"""The child paces itself. This stops a function that never returns."""


def sample_sizes(nodes: list[Node], sources: Sizes, storage: Storage) -> Sizes:
    """The ratio of each node that the sample reached."""
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about threads, which every notebook has
        child = os.fork()
    if not child:
        try:
            _report(nodes, sources, storage, writing)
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
    rows = map(json.loads, received.split(b"\n")[:-1])
    return {nodes[index]: Size(0, ratio, "sample", read_back) for index, ratio, read_back in rows}


def _report(nodes: list[Node], sources: Sizes, storage: Storage, pipe: int) -> None:
    gc.disable()
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115 - until the child exits
    os.dup2(sys.stdout.fileno(), 1)
    os.dup2(sys.stdout.fileno(), 2)
    for dense in (False, True):  # a later line replaces an earlier one
        evaluator = Evaluator(nodes, sources, storage, dense=dense)
        for index, node in enumerate(nodes):
            if size := evaluator.evaluate(node):
                os.write(pipe, json.dumps([index, size.ratio, size.read_back]).encode() + b"\n")
        if not evaluator.doubtful:
            return
