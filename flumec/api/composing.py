"""These operations give structure to a program, and end it in effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate

from flumec.api.naming import function_name, function_site, located_at
from flumec.api.pobject import PObject, operate
from flumec.api.primitives import S, T, U, check_dofn
from flumec.graph.nodes import named_within
from flumec.runtime.dofn import DoFn
from flumec.runtime.errors import UsageError
from flumec.runtime.operations.effects import call_for_effect, nothing_of

if TYPE_CHECKING:
    from flumec.api.collection import PCollection


def apply(
    self: PCollection[T], fn: Callable[Concatenate[PCollection[T], S], U], /, *args: S.args, **kwargs: S.kwargs
) -> U:
    """Return `fn(self, *args)`. In plans and reports, the names of the steps that it adds begin with its own."""
    if not callable(fn):
        raise UsageError(f"apply takes a function of a collection, not a {type(fn).__name__}")
    with named_within(function_name(fn, "apply")):
        return fn(self, *args, **kwargs)


def for_each(
    self: PCollection[T],
    fn: DoFn[T, Any] | Callable[..., object],
    *,
    side: Sequence[PObject[Any]] = (),
    name: str | None = None,
) -> None:
    """Call `fn` on each element for its effects. Only a task that is tried again calls it twice."""
    check_dofn(fn, "for_each")
    if not (callable(fn) or isinstance(fn, DoFn)):
        raise UsageError(f"for_each takes a function or a DoFn, not a {type(fn).__name__}")
    name = name or function_name(fn, "for_each")
    step: Any = fn if isinstance(fn, DoFn) else partial(call_for_effect, fn)
    with located_at(function_site(fn)):
        done: Any = self.parallel_do(step, side=side, name=name, deterministic=False, scale=0)
        # Unlike a plain value, an `operate` that nothing uses is computed in a loop's body too.
        operate(len, done.parallel_do(nothing_of, name=name, scale=0).collect(name=name), name=name)
