"""Orders columns as `<` orders their values. Python settles the ties, and takes over what Arrow cannot compare."""

from __future__ import annotations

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
    Array,
    booleans,
    holds_anywhere,
    integers,
    offsets_of,
    real,
    rows_where,
    sorted_rows,
    take,
)
from flumec.runtime.vector.building import concatenated, from_python, merged
from flumec.runtime.vector.kernels.table import NoKernelError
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


def _order(ranks: list[Array], *, reverse: bool = False) -> Array:
    """Equal rows keep their order, as they do in `sorted`."""
    if len(ranks) == 1 and ranks[0].type == INT64 and not reverse:
        return sorted_rows(ranks[0])
    direction = "descending" if reverse else "ascending"
    if len(ranks) == 1:
        return pc.array_sort_indices(ranks[0], order=direction).view(INT64)
    names = list(map(str, range(len(ranks))))
    return pc.sort_indices(pa.Table.from_arrays(ranks, names), [(name, direction) for name in names]).view(INT64)


def order_within(lists: Lists, ranks: list[Array], *, reverse: bool) -> Array:
    """Return the numbers of the flattened items, with each list's in the order of their ranks."""
    by_rank = _order(ranks, reverse=reverse)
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
        sampler.process(*batch.slice(row, 1).to_python())
        row += sampler.skip
    sampler.skip = row - batch.size + 1


def dealt(deal: Deal, items: Vector, bounds: Bounds) -> tuple[Vector, Vector | None]:
    """Return items with their ranges, and those that are left for Python since their key fills several ranges."""
    firsts, ranges, ties = bounds
    if deal.keyed and not isinstance(items, Record):
        raise NoKernelError
    keys = items.item(0) if deal.keyed and isinstance(items, Record) else items
    # Sorted together, each key has behind it the bounds that `bisect_right` would count.
    order = _order(ranks_of(concatenated([from_python(firsts), keys])))
    bounds_behind = offsets_of(pc.less(order, integers([len(firsts)])[0]))
    places = take(bounds_behind, pc.inverse_permutation(order)[len(firsts) :])
    pairs = pairs_of(Column(take(integers(ranges), places), int), items)
    if not ties:
        return pairs, None
    is_shared = pc.is_in(places, integers(ties))
    return pairs.take(rows_where(pc.invert(is_shared))), items.take(rows_where(is_shared))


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
