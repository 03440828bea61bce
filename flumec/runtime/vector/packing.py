"""Gives arrays the form in which they are stored. Fewer bytes take less time to compress, and end up smaller."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flumec.runtime.vector.arrays import INT64, STRING, Array, bytes_of, extremes, integer, offsets_of

_UNSIGNED = {1: pa.uint8(), 2: pa.uint16(), 4: pa.uint32()}


class Packed:
    """It is pickled in a tight form, and unpickled as the array itself."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __reduce__(self) -> tuple[Callable[..., Array], tuple[Any, ...]]:
        array = self._array
        if len(array) and not array.null_count:
            if array.type == INT64:
                least, most = extremes(array)
                if width := next((width for width in _UNSIGNED if most - least < 1 << 8 * width), None):
                    narrow = pc.subtract(array, integer(least)).cast(_UNSIGNED[width], safe=False)
                    return _integers, (least, width, narrow.buffers()[1][: width * len(array)].to_pybytes())
            elif array.type == STRING:
                return _strings, (Packed(pc.binary_length(array).cast(INT64)), bytes_of(array))
        return _as_it_is, (pa.concat_arrays([array]),)  # a slice would pickle all its array


def _integers(least: int, width: int, data: bytes) -> Array:
    narrow = pa.Array.from_buffers(_UNSIGNED[width], len(data) // width, [None, pa.py_buffer(data)])
    return pc.add(narrow.cast(INT64), integer(least))


def _strings(lengths: Array, data: bytes) -> Array:
    offsets = offsets_of(lengths).cast(pa.int32()).buffers()[1]
    return pa.Array.from_buffers(STRING, len(lengths), [None, offsets, pa.py_buffer(data)])


def _as_it_is(array: Array) -> Array:
    return array
