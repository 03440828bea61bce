"""Diverts the records that a reader or a step fails on, instead of failing the run."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from flumec.analysis.effects import step_effects
from flumec.api.pobject import operate
from flumec.api.primitives import T
from flumec.graph.nodes import Do, Node, Read, new_serial
from flumec.runtime.errors import UsageError
from flumec.runtime.operations.bad_records import BadRecordTally, Diverting, check_limits, described, is_good
from flumec.runtime.shapes import Shape

if TYPE_CHECKING:
    from flumec.api.collection import PCollection

_BAD_SCALE = 1e-3


def _diverting(node: Node) -> Node:
    if isinstance(node, Read):
        return replace(node, format=replace(node.format, diverts=True), serial=new_serial())
    if isinstance(node, Do):
        effects = step_effects(node)
        function = Diverting(node.shape, node.function, node.label, mutates=bool(effects and effects.changes_record))
        return replace(node, shape=Shape.PARALLEL_DO, function=function, serial=new_serial())
    raise UsageError(f"divert_errors must follow a reader or an element-wise step, not {node.label}")


def divert_errors(
    self: PCollection[T], *, max_count: int | None = None, max_share: float | None = None
) -> tuple[PCollection[T], PCollection[dict[str, Any]]]:
    """Return the good elements of the reader or step just before, and a dict for each record that it failed on.

    The dict has `record`, `error` and `source`. Past either limit the run fails, and writes nothing.
    """
    if max_count is not None and (not isinstance(max_count, int) or max_count < 0):
        raise UsageError(f"max_count= must be an integer from 0 up, not {max_count!r}")
    if max_share is not None and (not isinstance(max_share, int | float) or not 0 <= max_share <= 1):
        raise UsageError(f"max_share= must be from 0 to 1, not {max_share!r}")
    node = (self._batches or self)._node
    mixed, name = self._wrap(_diverting(node)), "divert_errors"
    if max_count is not None or max_share is not None:
        tally = "divert_errors tally"  # told apart from the records themselves in plans and reports
        figures: list[Any] = [mixed.parallel_do(BadRecordTally(max_count), name=name, scale=0).collect(name=tally)]
        if node.parents and max_share is not None:  # a step may yield any number of records for one
            figures.append(self._wrap(node.parents[0]).length(name=tally))
        check = operate(partial(check_limits, node.label, max_count, max_share), *figures, name=name)
        self.pipeline._checks[mixed._node.serial] = check._node
    good: Any = mixed.filter(is_good, name=name, scale=1)
    return good._rows() if self._batches else good, mixed.flat_map(described, name="bad records", scale=_BAD_SCALE)
