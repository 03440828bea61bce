"""These operations run at once, for a notebook or a prompt. The pipeline's other outputs wait for its own `run`."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from flumec.api.combining import check_count
from flumec.api.frames import table_of_elements
from flumec.api.primitives import T
from flumec.runtime.errors import UsageError

if TYPE_CHECKING:
    from flumec.api.collection import PCollection


def show(self: PCollection[T], n: int = 10, **options: Any) -> None:
    """Print the first `n` elements, reading no more than those need. `options` are those of `run`."""
    check_count(n)
    self.pipeline._show(self, n, options)


def to_arrow(self: PCollection[T], **options: Any) -> Any:
    """Return the elements as a pyarrow Table. Pairs become the columns `key` and `value`."""
    elements = self.pipeline._computed(lambda: (self._batches or self).collect(name="to_arrow"), options)
    return table_of_elements(elements)


def to_pandas(self: PCollection[T], **options: Any) -> Any:
    """Return the table of `to_arrow` as a DataFrame."""
    if not find_spec("pandas"):
        raise UsageError("to_pandas needs pandas: pip install pandas")
    return to_arrow(self, **options).to_pandas()
