"""A user's function as one task runs it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

from flumec.runtime.dofn import DoFn
from flumec.runtime.mutation import Watch
from flumec.runtime.spec import StepSpec


class Step:
    """Sets a DoFn up on its first record, and watches the first calls for undeclared changes."""

    def __init__(self, spec: StepSpec) -> None:
        self.spec = spec
        self._dofn = copy.deepcopy(spec.function) if isinstance(spec.function, DoFn) else None
        self._function = self._dofn.process if self._dofn else spec.function
        self._watch = Watch(self._function, yields=spec.yields, mutates=spec.mutates)
        self._started = False

    def bind(self) -> Callable[..., Any]:
        """What a loop calls for its next batch: the bare function, once that is safe."""
        if not self._started:
            return self._start
        return self._function if self._watch.cleared else self._watch

    def _start(self, *arguments: Any) -> Any:
        if not self._started:
            self._started = True
            if self._dofn:
                self._dofn.setup()
        return self._watch(*arguments)

    def finish(self) -> Iterable[Any]:
        return self._watch.hand_out_all(self._dofn.finish() or ()) if self._dofn and self._started else ()

    @property
    def mutates_undeclared(self) -> bool:
        return self._watch.mutates and not self.spec.mutates


class Lenient:
    """A key filter that runs early. It keeps what it cannot judge, for the original filter to see."""

    def __init__(self, predicate: Callable[[Any], Any]) -> None:
        self.predicate = predicate

    def __call__(self, key: Any) -> Any:
        try:
            return self.predicate(key)
        except Exception:
            return True


def if_unseen(sides: tuple[Any, Any]) -> list[None]:
    """For the cogroup of an epoch's keys and the stored ones."""
    return [] if sides[1] else [None]
