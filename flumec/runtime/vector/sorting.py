"""Orders columns as `<` orders their values. Python settles the ties, and takes over what Arrow cannot compare."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, reduce
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flumec.runtime.operations.order import Order, tie_text
from flumec.runtime.operations.ranges import Bounds, Deal, SampleKeys
from flumec.runtime.vector.arrays import (
    INT64,
    STRING,
    Array,
    binaries,
    booleans,
    bytes_of,
    extremes,
    holds_anywhere,
    integer,
    integers,
    offsets_of,
    real,
    rows_where,
    sorted_rows,
    take,
)
from flumec.runtime.vector.building import concatenated, from_python, merged
from flumec.runtime.vector.kernels.table import NoKernelError
from flumec.runtime.vector.lines import Lines
from flumec.runtime.vector.values import Column, Lists, Record, Vector, pairs_of

_SAME_IF_EQUAL = (str, int, bytes)


def ranks_of(keys: Vector) -> list[Array]:
    """Return the arrays that `<` would look at, or raise if it could fail or meet a NaN."""
    if isinstance(keys, Record) and keys.kind is tuple and keys.width:
        return [ranks for item in keys.items for ranks in ranks_of(item)]
    if not isinstance(keys, Column) or keys.has_nulls:
        raise NoKernelError
    if keys.kind is not float:
        return [keys.decoded().array]
    if holds_anywhere(pc.is_nan(keys.array)):
        raise NoKernelError
    return [pc.add(keys.array, real(0.0))]


def _beginnings(texts: Array) -> Array:
    """Return the first eight bytes of each as a number. It settles most comparisons, in a third of the time."""
    heads = pc.binary_slice(texts.view(pa.binary()), 0, 8)
    if extremes(pc.binary_length(heads))[0] != 8:
        zeros, nothing = binaries([bytes(8), b""])
        heads = pc.binary_slice(pc.binary_join_element_wise(heads, zeros, nothing), 0, 8)
    heads = pc.binary_reverse(heads) if sys.byteorder == "little" else heads
    return pa.Array.from_buffers(pa.uint64(), len(heads), [None, pa.py_buffer(bytes_of(heads))])


def _order(ranks: list[Array], *, reverse: bool = False) -> Array:
    """Equal rows keep their order, as they do in `sorted`. The first of `ranks` is never reversed."""
    ranks = [each for own in ranks for each in ([_beginnings(own), own] if own.type == STRING else [own])]
    names = list(map(str, range(len(ranks))))
    keys = [(name, "descending" if reverse and name != "0" else "ascending") for name in names]
    return pc.sort_indices(pa.RecordBatch.from_arrays(ranks, names), keys).view(INT64)


def order_within(lists: Lists, ranks: list[Array], *, reverse: bool) -> Array:
    """Return the numbers of the flattened items, with each list's in the order of their ranks."""
    if len(ranks) > 1 or ranks[0].type != INT64 or reverse:
        return _order([lists.owners, *ranks], reverse=reverse)
    by_rank = sorted_rows(ranks[0])
    return take(by_rank, sorted_rows(take(lists.owners, by_rank)))


def untied(values: Vector, ranks: list[Array], settle: Callable[[list[Any]], list[Any]]) -> Vector:
    """Return values that are sorted by `ranks`, with each run of equal ranks as `settle` orders it."""
    if values.size < 2 or not holds_anywhere(ties := reduce(pc.and_, (pc.equal(r[1:], r[:-1]) for r in ranks))):
        return values
    no = booleans([False])
    follows, precedes = pa.concat_arrays([no, ties]), pa.concat_arrays([ties, no])
    is_tied = pc.or_(follows, precedes)
    firsts, lasts = rows_where(pc.and_not(precedes, follows)), rows_where(pc.and_not(follows, precedes))
    tied, alone = rows_where(is_tied), rows_where(pc.invert(is_tied))
    remaining = iter(values.take(tied).to_python())
    runs = (settle(list(islice(remaining, span + 1))) for span in pc.subtract(lasts, firsts).to_pylist())
    return merged([(tied, from_python(list(chain.from_iterable(runs)))), (alone, values.take(alone))])


def sample_keys(sampler: SampleKeys, batch: Vector) -> None:
    """Show the sampler only the elements that it would take."""
    row = sampler.skip - 1
    while row < batch.size:
        sampler.skip = 1
        sampler.process(batch.near(row) if isinstance(batch, Lines) else batch.slice(row, 1).to_python()[0])
        row += sampler.skip
    sampler.skip = row - batch.size + 1


def dealt(deal: Deal, items: Vector, bounds: Bounds) -> tuple[Vector, Vector | None]:
    """Return items with their ranges, and those that are left for Python since their key fills several ranges."""
    firsts, ranges, ties = bounds
    if deal.keyed and not isinstance(items, Record):
        raise NoKernelError
    keys = items.item(0) if deal.keyed and isinstance(items, Record) else items
    places = _bisected(ranks_of(concatenated([from_python(firsts), keys])), len(firsts))
    pairs = pairs_of(Column(take(integers(ranges), places), int), items)
    if not ties:
        return pairs, None
    is_shared = pc.is_in(places, integers(ties))
    return pairs.take(rows_where(pc.invert(is_shared))), items.take(rows_where(is_shared))


def _bisected(ranks: list[Array], bounds: int) -> Array:
    """The first rows are sorted bounds. Return what `bisect_right` among them gives for each of the others."""
    order = _order(ranks)
    bounds_behind = offsets_of(pc.less(order, integer(bounds)))
    return take(bounds_behind, pc.inverse_permutation(order)[bounds:])


def elements_in_order(order: Order, groups: Vector) -> Vector:
    """Do what `Order.elements` does to each list."""
    if not isinstance(groups, Lists):
        raise NoKernelError
    keys = elements = groups.flattened()
    if order.keyed:
        if not isinstance(keys, Record):
            raise NoKernelError
        keys, elements = keys.items
    elif isinstance(keys, Column) and keys.kind in _SAME_IF_EQUAL:
        return elements
    return untied(elements, ranks_of(keys), partial(sorted, key=tie_text, reverse=order.reverse))
