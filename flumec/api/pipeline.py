"""Holds a program under construction, and the calls that plan and run it."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

from flumec.api.pobject import PObject, operate
from flumec.api.sources import Sources
from flumec.graph.nodes import Constant, Given, Node, Read, Sink
from flumec.graph.walk import all_nodes, rewrite
from flumec.options import Options
from flumec.runtime import stores
from flumec.runtime.collecting import rare_collections
from flumec.runtime.errors import TaskError, UsageError
from flumec.runtime.formats.blocks import Blocks
from flumec.storage.paths import shorten

if TYPE_CHECKING:
    from flumec.api.collection import PCollection
    from flumec.driver.result import RunResult
    from flumec.report.view import PlanView


class _Failure(NamedTuple):
    """The last run failed, when the pipeline had so many sinks and PObjects."""

    sinks: int
    pobjects: int
    will_recur: bool
    """The same program would fail again, or its user is at a prompt and is now mending it."""


def _is_interactive() -> bool:
    return hasattr(sys, "ps1")  # IPython sets it too


def _title(root: Node) -> str:
    return shorten(root.path) if isinstance(root, Sink) else root.name


class Pipeline(Sources):
    """Collects operations. Nothing runs before `run`, which may be called again after adding more.

    Its methods that plan and run are the one place where imports point down the layers, so they import when called.
    """

    def __init__(self) -> None:
        self._sinks: list[Sink] = []
        self._pobjects: list[tuple[Node, weakref.ref[PObject[Any]]]] = []
        self._for_effect: list[Node] = []
        """These steps say `deterministic=False`, and no run has looked yet whether anything uses them."""
        self._checks: dict[int, Node] = {}
        """For each reader or step that diverts its errors up to a limit, this has the value that enforces it."""
        self._failure: _Failure | None = None

        self._used: set[int] = set()
        self._values: dict[int, Any] = {}
        self._cached: dict[int, tuple[str, ...]] = {}
        self._kept = ExitStack()
        weakref.finalize(self, self._kept.close)

    def plan(self, *, format: str | None = None, after: str | None = None, **options: Any) -> PlanView:
        """Return the rounds that `run` would submit. It writes no output and submits nothing.

        `format` is how the result prints: text, json, dot, svg or html. `after` stops at the pass of that name.
        """
        from flumec.driver.commands import plan

        return plan(self._roots(), Options.of(options), format, after)

    def compile(self, folder: str | os.PathLike[str], **options: Any) -> None:
        """Write one `round_N.py` for each round, and a manifest, to a folder that `flumec run` takes."""
        from flumec.driver.commands import compile_to

        compile_to(os.fspath(folder), self._roots(), Options.of(options))

    def run(self, runner: str = "local", **options: Any) -> RunResult:
        """Compute the outputs and the PObjects that no earlier run has. With `read_epochs`, run the next epoch."""
        with rare_collections():
            from flumec.driver.commands import run

        chosen, roots = Options.of({"runner": runner, **options}), self._roots()
        try:
            result = run(roots, chosen, self._kept)
        except BaseException as error:
            will_recur = isinstance(error, TaskError) or _is_interactive()
            self._failure = _Failure(len(self._sinks), len(self._pobjects), will_recur)
            raise
        self._failure = None
        if not self._has_epochs:
            self._sinks.clear()
            self._pobjects.clear()
        self._values.update(result._values)
        self._cached.update(result._cached)
        return result

    def _show(self, collection: PCollection[Any], count: int, options: dict[str, Any]) -> None:
        from flumec.report.elements import elements_text

        elements = None if options else self._peeked(collection, count)
        if elements is None:
            elements = self._computed(lambda: collection.take(count, name="show"), options, is_checked=False)
        print(elements_text(elements))

    def _peeked(self, collection: PCollection[Any], count: int) -> list[Any] | None:
        from flumec.driver.peek import peek

        (node,) = rewrite([collection._node], self._finished)
        return peek(node, count)

    def _computed(self, ask: Callable[[], PObject[Any]], options: dict[str, Any], *, is_checked: bool = True) -> Any:
        """Return the value that `ask` defines, from a run of nothing else but the limits on its bad records."""
        if self._has_epochs:
            raise UsageError("a run of a program with read_epochs takes an epoch. Use collect() or subscribe, and run")
        waiting = self._sinks, self._pobjects, self._for_effect, self._failure
        self._sinks, self._pobjects, self._for_effect, self._failure = [], [], [], None
        try:
            wanted = ask()
            for node in all_nodes([wanted._node]) if is_checked else ():
                if (check := self._checks.get(node.serial)) and check.serial not in self._values:
                    PObject(self, check)
            self.run(**options)
            return self._values.pop(wanted._node.serial)
        finally:
            self._sinks, self._pobjects, self._for_effect, self._failure = waiting

    def _write_to_store(self, elements: PCollection[Any], sink: stores.Sink[Any], name: str) -> None:
        """Its step is not deterministic, so no sample runs it and no plan repeats it."""
        receipts = elements.parallel_do(stores.Staging(sink), name=name, deterministic=False)
        operate(stores.AwaitingReceipts(name, sink), receipts.collect(name=f"receipts of {name}"), name=name)

    def _track(self, pobject: PObject[Any]) -> None:
        self._pobjects.append((pobject._node, weakref.ref(pobject)))

    def _roots(self) -> tuple[Node, ...]:
        """Return what is left to compute. A PObject that only feeds others, and that nobody holds, is left to them."""
        self._drop_what_failed()
        roots = [*self._sinks, *self._wanted(self._pobjects)]
        self._warn_of_unused_steps(roots)
        return rewrite(roots, self._finished)

    def _wanted(self, pobjects: list[tuple[Node, weakref.ref[PObject[Any]]]]) -> list[Node]:
        return [node for node, pobject in pobjects if node.serial not in self._used or pobject() is not None]

    def _drop_what_failed(self) -> None:
        """A failed run can be repeated as it was. Once the user has asked anew, that takes its place."""
        if not self._failure:
            return
        sinks, pobjects, will_recur = self._failure
        old = [*self._sinks[:sinks], *self._wanted(self._pobjects[:pobjects])]
        new = [*self._sinks[sinks:], *self._wanted(self._pobjects[pobjects:])]
        paths = [{sink.path for sink in some} for some in (self._sinks[:sinks], self._sinks[sinks:])]
        if not new or not (will_recur or paths[0] & paths[1]):
            return
        del self._sinks[:sinks], self._pobjects[:pobjects]
        self._failure = None
        # A new value or step may still lean on an old reader or step, whose limit then holds.
        limits = {self._checks[node.serial] for node in all_nodes(new) if node.serial in self._checks} & set(old)
        for check in limits:
            PObject(self, check)
        asked_again = set(map(_title, new))
        if lost := [_title(node) for node in old if node not in limits and _title(node) not in asked_again]:
            what = ", ".join(dict.fromkeys(lost))
            print(f"warning: only the run that failed asked for {what}, so this one leaves it out", file=sys.stderr)

    def _warn_of_unused_steps(self, roots: list[Node]) -> None:
        used = {node.serial for node in all_nodes(roots)} if self._for_effect else set()
        for step in self._for_effect:
            if step.serial not in used:
                print(
                    f"warning: {step.label} says deterministic=False, but nothing uses its result, so it does not "
                    "run. For its effects alone, end it in length()",
                    file=sys.stderr,
                )
        self._for_effect.clear()

    def _finished(self, _: Node, node: Node) -> Node:
        if isinstance(node, Given):
            raise UsageError(f"a collection made in the body of {node.label} is used outside it")
        if self._has_epochs:
            return node
        if node.serial in self._values:
            return Constant(name=node.name, location=node.location, serial=node.serial, value=self._values[node.serial])
        if node.serial in self._cached:
            return Read(name=node.name, location=node.location, paths=self._cached[node.serial], format=Blocks())
        return node
