"""Computes the built-in aggregates, as functions from tables to tables.

A partial table has the keys, `k0` and on, and then the states, `s0` and on. A key may have several rows.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

from flumec.runtime.arrow import pa, pc
from flumec.runtime.arrow.casts import cast_column, concatenated
from flumec.runtime.arrow.schemas import ColumnError, family, plain
from flumec.runtime.records import dataclass

FUNCTIONS = ("count", "sum", "min", "max", "mean")
_WIDE_DIGITS = 75
"""A decimal of this precision is a sum of integers that might not have fitted in 64 bits."""
_SUMMED = ("integer", "floating", "decimal", "boolean", "null")
_ORDERED = (*_SUMMED, "string", "binary", "date", "time", "timestamp", "zoned timestamp")

State = tuple[str, str]
"""A state is a function other than mean, and its column. The count of rows has the column ""."""


@dataclass(frozen=True)
class Aggregation:
    keys: tuple[str, ...]
    outputs: tuple[tuple[str, str, str], ...]
    """Each output has a name, a function and a column."""

    @cached_property
    def key_names(self) -> list[str]:
        return [f"k{index}" for index in range(len(self.keys) or 1)]

    @cached_property
    def _states(self) -> dict[State, str]:
        needed = ((f, column) for _, fn, column in self.outputs for f in (("sum", "count") if fn == "mean" else [fn]))
        return {state: f"s{index}" for index, state in enumerate(dict.fromkeys(needed))}

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.keys, *(column for _, column in self._states if column)]))

    def narrowed(self, batch: Any) -> Any:
        names = batch.schema.names
        if missing := [name for name in self.columns if name not in names]:
            raise ColumnError(missing[0], f"is missing. The rows have {', '.join(names)}")
        return batch.select(self.columns)

    def partial(self, table: Any, *, grouped: bool) -> Any:
        """Where keys hardly repeat, it is cheaper not to group but to make each row a state."""
        keys = [_key(table[name], name, may_stay_encoded=grouped) for name in self.keys]
        keys = keys or [pa.repeat(False, len(table))]
        inputs = {(fn, column): _input(table[column], fn, column) for fn, column in self._states if column}
        if grouped:
            return self._grouped(keys, inputs, merging=False)
        columns = dict(zip(self.key_names, keys, strict=True))
        for (function, column), name in self._states.items():
            values = inputs.get((function, column))
            if function == "count":
                columns[name] = pa.repeat(1, len(table)) if values is None else values.is_valid().cast(pa.int64())
            else:
                columns[name] = _safe_to_sum(values, column) if function == "sum" else values
        return pa.table(columns)

    def merged(self, partials: list[Any]) -> Any:
        """Return a partial table with each key once."""
        for name in self._states.values():
            if wide := next(filter(_is_wide, (each[name].type for each in partials)), None):
                partials = [_with_wide(each, name, wide) for each in partials]
        table = concatenated(partials)
        inputs = {state: table[name] for state, name in self._states.items()}
        return self._grouped([table[name] for name in self.key_names], inputs, merging=True)

    def _grouped(self, keys: list[Any], inputs: dict[State, Any], *, merging: bool) -> Any:
        columns, results = dict(zip(self.key_names, keys, strict=True)), []
        calls: list[tuple[Any, str]] = []
        for state, name in self._states.items():
            function, column = state
            if state not in inputs:
                calls.append(([], "count_all"))
                results.append("count_all")
                continue
            columns[name] = _safe_to_sum(inputs[state], column) if function == "sum" else inputs[state]
            kernel = "sum" if merging and function == "count" else function
            calls.append((name, kernel))
            results.append(f"{name}_{kernel}")
        grouped = pa.table(columns).group_by(self.key_names, use_threads=False).aggregate(calls)
        made = {name: grouped[name].cast(plain(grouped[name].type)) for name in self.key_names}
        for name, result in zip(self._states.values(), results, strict=True):
            wide = name in columns and _is_wide(columns[name].type) and result.endswith("_sum")
            made[name] = grouped[result].cast(columns[name].type) if wide else grouped[result]
        return pa.table(made)

    def final(self, partial: Any) -> Any:
        columns = {key: partial[name] for key, name in zip(self.keys, self.key_names, strict=False)}
        for name, function, column in self.outputs:
            if function == "mean":
                total, count = (partial[self._states[each, column]] for each in ("sum", "count"))
                columns[name] = pc.divide(total.cast(pa.float64(), safe=False), count)
            else:
                state = partial[self._states[function, column]]
                columns[name] = _as_int64(state, column) if function == "sum" and _is_wide(state.type) else state
        return pa.table(columns)


def _key(column: Any, name: str, *, may_stay_encoded: bool) -> Any:
    """Arrow groups floats by their bits, so the zeros, and the NaNs, are each given one form."""
    if may_stay_encoded and _has_small_dictionaries(column):
        return column.unify_dictionaries()
    column = cast_column(column, plain(column.type), name)
    if family(column.type) not in (*_ORDERED, "duration"):
        raise ColumnError(name, f"holds {column.type} values, which cannot be keys here. Use key_by and a combiner")
    if not pa.types.is_floating(column.type):
        return column
    column = column.cast(pa.float64())
    return pc.if_else(pc.is_nan(column), float("nan"), pc.add(column, 0.0))


def _has_small_dictionaries(column: Any) -> bool:
    """Tell whether grouping by the indices is faster than grouping by the strings."""
    if column.type != pa.dictionary(pa.int32(), pa.string()):
        return False
    return all(2 * len(chunk.dictionary) <= len(chunk) and not chunk.dictionary.null_count for chunk in column.chunks)


def _input(column: Any, function: str, name: str) -> Any:
    column, kind = cast_column(column, plain(column.type), name), family(column.type)
    if function != "count" and kind not in (_SUMMED if function == "sum" else _ORDERED):
        raise ColumnError(name, f"holds {column.type} values, which have no {function}")
    if function == "sum" and kind in ("boolean", "null"):
        return column.cast(pa.int64())
    return column.cast(pa.float32()) if column.type == pa.float16() else column


def _safe_to_sum(column: Any, name: str) -> Any:
    """Arrow's sums wrap, so a column whose sum could is given a wider type."""
    if pa.types.is_floating(column.type) or _is_wide(column.type):
        return column
    bound = len(column) * max(abs(end or 0) for end in pc.min_max(column).as_py().values())
    if pa.types.is_integer(column.type):
        return column.cast(pa.int64() if bound < 1 << 63 else pa.decimal256(_WIDE_DIGITS, 0))
    scale = column.type.scale
    if bound * 10**scale < 10**37:
        return column.cast(pa.decimal128(38, scale))
    if bound * 10**scale >= 10**76:
        raise ColumnError(name, "has values too large to sum in 76 digits")
    return column.cast(pa.decimal256(76, scale))


def _is_wide(kind: Any) -> bool:
    return getattr(kind, "precision", None) == _WIDE_DIGITS


def _with_wide(partial: Any, name: str, wide: Any) -> Any:
    if family(partial[name].type) != "integer":
        return partial
    return partial.set_column(partial.column_names.index(name), name, partial[name].cast(wide))


def _as_int64(sums: Any, column: str) -> Any:
    try:
        return sums.cast(pa.int64())
    except pa.ArrowInvalid:
        raise ColumnError(column, "has a sum that does not fit in 64 bits. Cast it to a decimal or a float") from None
