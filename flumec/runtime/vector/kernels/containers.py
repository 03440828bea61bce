"""Operations on tuples, dicts and lists. Most only rearrange the tree of a vector."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from functools import reduce
from itertools import pairwise
from types import UnionType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flumec.runtime.expressions.functions import (
    LIST_OF,
    Listed,
    Method,
    WithKeywords,
    add_up,
    chained,
    merged_dicts,
    sliced,
    unchanging,
    unpack,
    with_item,
)
from flumec.runtime.expressions.inert import SCALAR_TYPES
from flumec.runtime.vector.arrays import (
    INT64,
    Array,
    extremes,
    holds_everywhere,
    integer,
    offsets_of,
    repeated,
    row_numbers,
    rows_where,
    take,
)
from flumec.runtime.vector.building import concatenated, from_python, merged
from flumec.runtime.vector.kernels.numbers import EXACT, digits, require_exact_decimals
from flumec.runtime.vector.kernels.table import (
    NoKernelError,
    column,
    constant,
    datum,
    kernel,
    kind_of,
    require,
    scale_of,
)
from flumec.runtime.vector.sorting import order_within, ranks_of
from flumec.runtime.vector.values import (
    Absent,
    Column,
    Lists,
    Record,
    Same,
    UnsuitedError,
    Vector,
    may_be_absent,
    pairs_of,
)

_MOST_LISTED = 1000
"""Arrow builds a table of the members for each batch, so a larger set is quicker to ask in Python."""
_MOST_ITEMS = 1 << 22


def require_room(items: int) -> None:
    if items > _MOST_ITEMS:
        raise UnsuitedError("the lists of one batch would outgrow the task")


def as_sequence(vector: Vector) -> Record:
    """Return a vector of tuples or lists that all have one length."""
    if isinstance(vector, Same) and type(vector.value) in (tuple, list) and len(vector.value) <= _MOST_LISTED:
        return Record(type(vector.value), [Same(item, vector.size) for item in vector.value], vector.size)
    if not isinstance(vector, Record) or vector.kind is dict:
        raise NoKernelError
    return vector


def _dict(vector: Vector, *, whole: bool = False) -> Record:
    """With `whole`, every row must have every field."""
    if isinstance(vector, Same) and type(vector.value) is dict and len(vector.value) <= _MOST_LISTED:
        require(all(type(name) is str for name in vector.value))
        items = [Same(item, vector.size) for item in vector.value.values()]
        return Record(dict, items, vector.size, tuple(vector.value))
    if not isinstance(vector, Record) or vector.kind is not dict or (whole and any(map(may_be_absent, vector.items))):
        raise NoKernelError
    return vector


def _lists(vector: Vector) -> Lists:
    if not isinstance(vector, Lists):
        raise NoKernelError
    return vector


def as_lists(vector: Vector) -> Lists:
    """Return a vector of lists, whatever its layout, as `Lists`."""
    if isinstance(vector, Lists):
        return vector
    if not vector.size:
        return Lists.of(repeated(0, 0), vector)
    if parts := vector.parts():
        return _lists(merged([(rows, as_lists(part)) for rows, part in parts]))
    if isinstance(vector, Same) and len(vector.value) > _MOST_LISTED:
        raise UnsuitedError("a long constant list would be repeated for each record")
    record = as_sequence(vector)
    require_room(record.width * record.size)
    lengths, items = repeated(record.width, record.size), concatenated(record.items)
    if record.width > 1:  # the items are in the order of their position, and must be in that of their row
        numbers, width = row_numbers(items.size), integer(record.width)
        rows = pc.divide(numbers, width)
        items = items.take(
            pc.add(rows, pc.multiply(pc.subtract(numbers, pc.multiply(rows, width)), integer(record.size)))
        )
    return Lists.of(lengths, items)


def regrouped(owners: Array, items: Vector, size: int) -> Lists:
    """Return for each of `size` rows the list of its items. `owners` has each item's row, and is sorted."""
    runs = pc.run_end_encode(owners, run_end_type=INT64)
    ends = pa.concat_arrays([repeated(0, 1), runs.run_ends])
    lengths = pc.scatter(pc.subtract(ends[1:], ends[:-1]), runs.values, max_index=size - 1)
    return Lists.of(pc.fill_null(lengths, integer(0)), items)


def _field(record: Record, name: str) -> Vector:
    return record.item(record.names.index(name)) if name in record.names else Same(Absent.FIELD, record.size)


def _where_present(field: Vector, present: Vector | None, absent: Vector) -> Vector:
    """Choose by whether each dict has the field. With None for `present`, the field itself is taken."""
    parts = (may_be_absent(field) and field.parts()) or [(row_numbers(field.size), field)]
    chosen = []
    for rows, part in parts:
        other = absent if may_be_absent(part) else present
        chosen.append((rows, part if other is None else other.take(rows)))
    return merged(chosen)


@kernel(operator.getitem)
def _item(_: Any, container: Vector, key: Vector) -> Vector:
    if isinstance(container, Lists):
        at = constant(key, int)
        require(extremes(container.lengths)[0] > (at if at >= 0 else -at - 1))
        offsets = container.places.offsets
        places = pc.add(offsets[:-1] if at >= 0 else offsets[1:], integer(at))
        return container.items.take(take(container.places.values, places))
    if kind_of(container) is dict:
        name = constant(key, str)
        field = _field(_dict(container), name)
        field = field.compact() if may_be_absent(field) else field
        require(not may_be_absent(field))
        return field
    at, record = constant(key, int), as_sequence(container)
    require(-record.width <= at < record.width)
    return record.item(at % record.width)


@kernel(Method("get"))
def _get(_: Any, container: Vector, *arguments: Vector) -> Vector:
    require(len(arguments) in (1, 2))
    name = constant(arguments[0], str)
    default = arguments[1] if len(arguments) == 2 else Same(None, container.size)
    return _where_present(_field(_dict(container), name), None, default)


@kernel(operator.contains)
def _has_field(_: Any, container: Vector, key: Vector) -> Vector:
    name, size = constant(key, str), container.size
    return _where_present(_field(_dict(container), name), Same(True, size), Same(False, size))


@kernel(operator.contains)
def _is_member(_: Any, container: Vector, member: Vector) -> Vector:
    members = constant(container, tuple, list, set, frozenset, dict)
    require(len(members) <= _MOST_LISTED)
    values = column(member, str, bytes, int, date)
    others = {type(None), str, bytes} if values.kind is not bytes else {type(None)}
    require(set(map(type, members)) <= {values.kind, *others})
    wanted = [each for each in members if type(each) is values.kind]
    if not wanted:
        return Same(False, member.size)
    return Column(pc.is_in(datum(member), column(from_python(wanted)).array), bool)


@kernel(len, bool, operator.not_)
def _size(function: Any, container: Vector) -> Vector:
    if isinstance(container, Lists):
        if function is len:
            return Column(container.lengths, int)
        return Column((pc.greater if function is bool else pc.equal)(container.lengths, integer(0)), bool)
    record = _dict(container, whole=True) if kind_of(container) is dict else as_sequence(container)
    return Same(function(range(record.width)), record.size)


@kernel(operator.is_, operator.is_not)
def _identical(function: Any, operand: Vector, singleton: Vector) -> Vector:
    value, kind = constant(singleton, type(None), bool), kind_of(operand)
    require(kind)
    if kind is not bool or value is None:
        return Same(function is operator.is_not, operand.size)
    return Column(datum(operand) if value == (function is operator.is_) else pc.invert(datum(operand)), bool)


@kernel(isinstance)
def _is_instance(_: Any, operand: Vector, classes: Vector) -> Vector:
    kind = kind_of(operand)
    if kind is None:
        raise NoKernelError
    choices = classes.items if isinstance(classes, Record) and classes.kind is tuple else [classes]
    return Same(issubclass(kind, tuple(constant(each, type, UnionType, tuple) for each in choices)), operand.size)


@kernel(type)
def _type(_: Any, operand: Vector) -> Vector:
    require(kind_of(operand))
    return Same(kind_of(operand), operand.size)


@kernel(unchanging)
def _unchanging(_: Any, operand: Vector) -> Vector:
    require(kind_of(operand) not in (None, list, dict))
    return operand


@kernel(unpack)
def _unpack(_: Any, container: Vector, count: Vector) -> Vector:
    width = constant(count, int)
    if isinstance(container, Lists):
        require(holds_everywhere(pc.equal(container.lengths, integer(width))))
        return Record(tuple, [_item(None, container, Same(at, container.size)) for at in range(width)], container.size)
    record = as_sequence(container)
    require(record.width == width)
    return record if record.kind is tuple else Record(tuple, record.items, record.size)


@kernel(sliced)
def _slice(_: Any, container: Vector, *bounds: Vector) -> Vector:
    start, stop, step = (constant(each, int, type(None)) for each in bounds)
    if isinstance(container, Lists):
        require(step is None)
        return _part_of_each(container, start or 0, stop)
    record = as_sequence(container)
    require(step != 0)
    return Record(list if record.kind is list else tuple, record.items[start:stop:step], record.size)


def _part_of_each(lists: Lists, start: int, stop: int | None) -> Lists:
    def within(bound: int) -> Array:
        if bound >= 0:
            return pc.min_element_wise(lists.lengths, integer(bound))
        return pc.max_element_wise(pc.add(lists.lengths, integer(bound)), integer(0))

    first = within(start)
    lengths = pc.max_element_wise(pc.subtract(lists.lengths if stop is None else within(stop), first), integer(0))
    return _stretches(lists, first, lengths)


def _stretches(lists: Lists, first: Array, lengths: Array) -> Lists:
    """Return so many items of each list, from its `first`."""
    offsets = offsets_of(lengths)
    numbers = row_numbers(offsets[-1].as_py())
    owners = pc.list_parent_indices(pa.LargeListArray.from_arrays(offsets, numbers))
    shifts = pc.subtract(pc.add(lists.places.offsets[:-1], first), offsets[:-1])
    places = take(lists.places.values, pc.add(numbers, take(shifts, owners)))
    return Lists(pa.LargeListArray.from_arrays(offsets, places), lists.items)


@kernel(LIST_OF, list, tuple)
def _converted(function: Any, container: Vector) -> Vector:
    if isinstance(container, Lists) and function is not tuple:
        return container
    return Record(tuple if function is tuple else list, as_sequence(container).items, container.size)


@kernel(Listed(zip))
def _zipped(_: Any, *containers: Vector) -> Vector:
    if any(isinstance(each, Lists) for each in containers):
        lists = list(map(as_lists, containers))
        lengths = reduce(pc.min_element_wise, [each.lengths for each in lists])
        items = [_stretches(each, integer(0), lengths).flattened() for each in lists]
        return Lists.of(lengths, Record(tuple, items, items[0].size))
    size, rows = containers[0].size, zip(*(as_sequence(each).items for each in containers), strict=False)
    return Record(list, [Record(tuple, row, size) for row in rows], size)


@kernel(Listed(pairwise))
def _neighbours(_: Any, container: Vector) -> Vector:
    return _zipped(None, _lists(container), _part_of_each(_lists(container), 1, None))


@kernel(sorted, WithKeywords(sorted, ("reverse",)))
def _sorted(function: Any, container: Vector, *reverse: Vector) -> Vector:
    require(len(reverse) == (function is not sorted))
    lists, is_reversed = _lists(container), constant(reverse[0], bool) if reverse else False
    items = lists.flattened()
    return Lists.of(lists.lengths, items.take(order_within(lists, ranks_of(items), reverse=is_reversed)))


@kernel(Listed(Method("values")))
def _values(_: Any, container: Vector) -> Vector:
    return Record(list, _dict(container, whole=True).items, container.size)


@kernel(operator.add)
def _added_sequences(_: Any, left: Vector, right: Vector) -> Vector:
    if kind_of(left) is list and kind_of(right) is list:
        return _chained(None, left, right)
    require(kind_of(left) is tuple and kind_of(right) is tuple)
    return Record(tuple, [*as_sequence(left).items, *as_sequence(right).items], left.size)


@kernel(chained)
def _chained(_: Any, *containers: Vector) -> Vector:
    size = containers[0].size
    if not any(isinstance(each, Lists) for each in containers):
        return Record(list, [item for each in containers for item in as_sequence(each).items], size)
    lists = [each for each in map(as_lists, containers) if each.items.size]
    if len(lists) < 2:
        return lists[0] if lists else Record(list, [], size)
    order = pc.sort_indices(pa.concat_arrays([each.owners for each in lists]))  # it is stable
    items = concatenated([each.flattened() for each in lists]).take(order.view(INT64))
    return Lists.of(reduce(pc.add, [each.lengths for each in lists]), items)


def _dict_of(parts: Sequence[Record]) -> Record:
    fields = {name: part.item(at) for part in parts for at, name in enumerate(part.names)}
    return Record(dict, list(fields.values()), parts[0].size, tuple(fields))


@kernel(merged_dicts, dict, Method("copy"), operator.or_)
def _merged(function: Any, *containers: Vector) -> Vector:
    require(len(containers) == 1 or function in (merged_dicts, operator.or_))
    return _dict_of([_dict(each, whole=True) for each in containers])


@kernel(dict)
def _of_pairs(_: Any, *containers: Vector) -> Vector:
    require(len(containers) == 1)
    pairs = [as_sequence(each) for each in as_sequence(containers[0]).items]
    require(pairs and all(pair.width == 2 for pair in pairs))
    return _dict_of([Record(dict, [pair.item(1)], pair.size, (constant(pair.item(0), str),)) for pair in pairs])


@kernel(Listed(Method("items")))
def _items(_: Any, container: Vector) -> Vector:
    record, size = _dict(container, whole=True), container.size
    return Record(list, [pairs_of(Same(name, size), record.item(at)) for at, name in enumerate(record.names)], size)


@kernel(with_item)
def _with_item(_: Any, container: Vector, key: Vector, value: Vector) -> Vector:
    return _dict_of([_dict(container, whole=True), Record(dict, [value], value.size, (constant(key, str),))])


def _totals(lists: Lists, numbers: Array) -> Array:
    running = pa.concat_arrays([repeated(0, 1), pc.cumulative_sum_checked(numbers)])
    ends = take(running, offsets_of(lists.lengths))
    return pc.subtract_checked(ends[1:], ends[:-1])


def _plain_items(lists: Lists, *kinds: type) -> Vector:
    items = lists.flattened()
    require(items.size and items.parts() is None and kind_of(items) in kinds)
    return column(items).take(repeated(0, items.size)) if isinstance(items, Same) else items


@kernel(sum, add_up)
def _sum(_: Any, container: Vector, *start: Vector) -> Vector:
    require(not start or (len(start) == 1 and constant(start[0], int) == 0))
    lists = as_lists(container) if isinstance(container, Record) else _lists(container)
    items = _plain_items(lists, *EXACT)
    totals = _totals(lists, digits(items, scale_of(items)))
    if kind_of(items) is not Decimal:
        return Column(totals, int)
    require_exact_decimals()
    is_empty = pc.equal(lists.lengths, integer(0))  # its sum is the integer that it started from
    empty, full = rows_where(is_empty), rows_where(pc.invert(is_empty))
    return merged([(empty, Same(0, len(empty))), (full, Column(take(totals, full), Decimal, scale_of(items)))])


@kernel(any, all)
def _any_or_all(function: Any, container: Vector) -> Vector:
    lists = as_lists(container) if isinstance(container, Record) else _lists(container)
    true = _totals(lists, digits(_plain_items(lists, bool)))
    return Column(pc.greater(true, integer(0)) if function is any else pc.equal(true, lists.lengths), bool)


@kernel(min, max)
def _extreme_item(function: Any, container: Vector, *more: Vector) -> Vector:
    lists = _lists(container)
    require(not more and extremes(lists.lengths)[0] > 0)
    items = column(_plain_items(lists, *(SCALAR_TYPES - {float}))).decoded()
    table = pa.Table.from_arrays([lists.owners, items.array], names=["owner", "item"])
    order = pc.sort_indices(table, [("owner", "ascending"), ("item", "ascending" if function is min else "descending")])
    return items.take(take(order, offsets_of(lists.lengths)[:-1]))
