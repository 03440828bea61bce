"""The kernels of flumec's own steps, such as the probe of a broadcast join and the fold behind `sum`.

Each either does all of a batch or raises before it has changed anything, so Python can always take the batch over.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flumec.runtime.arrow.column_formats import EncodedColumns
from flumec.runtime.expressions.functions import unpack
from flumec.runtime.expressions.plans import OwnKernel
from flumec.runtime.formats.base import Columns
from flumec.runtime.keys import unbox_all
from flumec.runtime.operations.aggregates import CountRecords, Fold
from flumec.runtime.operations.bad_records import BadRecordTally
from flumec.runtime.operations.joins import BLOOM_BITS, BuildFilter, ColumnTable, Matched, Probe, may_match
from flumec.runtime.operations.ranges import SampleKeys
from flumec.runtime.vector.applying import Applier
from flumec.runtime.vector.arrays import BOOL, INT64, Array, integer, repeated, take
from flumec.runtime.vector.building import concatenated, from_python
from flumec.runtime.vector.combining import combined, shortlisted
from flumec.runtime.vector.evaluation import Evaluation
from flumec.runtime.vector.joining import HeldTable
from flumec.runtime.vector.kernels.table import constant, kernel
from flumec.runtime.vector.keys import codes_of, hashes_of, one_row_each, tuple_hashes
from flumec.runtime.vector.sorting import sample_keys
from flumec.runtime.vector.values import Column, Record, Same, UnsuitedError, Vector, pairs_of


def as_pairs(batch: Vector) -> Record:
    pairs = Applier().apply(unpack, [batch, Same(2, batch.size)], batch.size)
    if isinstance(pairs, Same):
        return pairs_of(*(Same(item, batch.size) for item in pairs.value))
    if not isinstance(pairs, Record):
        raise UnsuitedError("the records are no pairs")
    return pairs


def gathered(batches: list[Vector]) -> list[Vector]:
    """Return the batches as one, or as they are if they hold different constants that no column can."""
    try:
        return [concatenated(batches)] if batches else []
    except (UnsuitedError, RecursionError):
        return batches


def held_table(table: Any) -> HeldTable:
    """Return the side input of a broadcast join in columns."""
    if not isinstance(table, ColumnTable):
        keys = [key for key, values in table.items() for _ in values]
        values = [value for group in table.values() for value in group]
        return HeldTable(pairs_of(from_python(unbox_all(keys)), from_python(values)))
    decoded = (each.columns if isinstance(each, EncodedColumns) else each for each in table.collected)
    pieces = [each for each in decoded if isinstance(each, Vector)]
    pieces.append(from_python([each for each in table.collected if not isinstance(each, Columns)]))
    return HeldTable(as_pairs(concatenated(pieces)))


def probed(probe: Probe, table: HeldTable, batch: Vector) -> Iterable[Vector]:
    return table.probe(as_pairs(batch), bool(probe.missing), held_is_left=probe.small_is_left)


def take_in(dofn: Any, plan: OwnKernel, batch: Vector, applier: Applier) -> Vector | None:
    """Add a batch to the state of a task's DoFn. Return the records that its `process` must still be given."""
    if isinstance(dofn, CountRecords):
        dofn.count += batch.size
    elif isinstance(dofn, BadRecordTally):
        dofn.total += batch.size
    elif isinstance(dofn, Fold) and plan.shortlist:
        return as_pairs(shortlisted(pairs_of(Same(None, batch.size), batch), plan.shortlist)).item(1)
    elif isinstance(dofn, Fold) and plan.combine:
        accumulators = Evaluation(plan.combine.start, [batch], applier).value()
        total = combined(pairs_of(Same(None, batch.size), accumulators), plan.combine.merge, applier)
        dofn.combiner._merge_pairs(dofn.table, total.to_python())
    elif isinstance(dofn, SampleKeys):  # if its key fails halfway, so will the sort
        sample_keys(dofn, batch)
    elif isinstance(dofn, BuildFilter):
        for bit in pc.unique(pa.concat_arrays(_bits(as_pairs(batch).item(0)))).to_pylist():
            dofn.bits[bit >> 3] |= 1 << (bit & 7)
    elif isinstance(dofn, Matched):
        keys = as_pairs(batch).item(0)
        distinct = keys.take(one_row_each(codes_of(keys)))
        return pairs_of(distinct, Same(None, distinct.size))
    else:
        raise UnsuitedError("the step has no kernel")
    return None


def _bits(keys: Vector) -> list[Array]:
    mixed, last = tuple_hashes([hashes_of(keys), repeated(1, keys.size)], keys.size), integer(BLOOM_BITS - 1)
    return [pc.bit_wise_and(mixed, last), pc.bit_wise_and(pc.shift_right(mixed, integer(30)), last)]


@kernel(may_match)
def _may_match(_: Any, pairs: Vector, filter: Vector) -> Vector:
    bits = pa.Array.from_buffers(BOOL, BLOOM_BITS, [None, pa.py_buffer(constant(filter, bytes))])
    first, second = _bits(as_pairs(pairs).item(0))
    return Column(pc.and_(take(bits, first), take(bits, second)).cast(INT64), int)
