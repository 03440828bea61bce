"""Runs one function over one batch, in columns and in plain Python, and checks that the two agree."""

import importlib.util
import itertools
import sys
import textwrap
from copy import deepcopy
from dataclasses import dataclass
from enum import Enum

import pyarrow as pa

from flumec.analysis.steps import Translations
from flumec.graph.nodes import Do
from flumec.runtime.arrow.rows import rows_of
from flumec.runtime.counters import Tally, counting
from flumec.runtime.expressions.needs import WHOLE, narrower
from flumec.runtime.expressions.plans import Use
from flumec.runtime.shapes import Shape, apply_shape
from flumec.runtime.vector.building import from_python
from flumec.runtime.vector.evaluation import Evaluation
from flumec.runtime.vector.from_arrow import from_batch
from flumec.runtime.vector.values import Vector

IMPORTS = """\
import functools, hashlib, itertools, math, operator, re
from collections import namedtuple
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple
from flumec import counter
"""
_file_numbers = itertools.count()


class Ran(Enum):
    IN_KERNELS = "in Arrow's kernels alone"
    BY_VALUE = "in columns, with some operation called on each value"
    IN_PYTHON = "the batch fell back"


@dataclass
class Outcome:
    results: list[str] | None
    counters: dict[str, int] | None
    error: str | None = None


def script(folder, source):
    """Run source from a file, as a program's own script, and return its variables."""
    path = _saved(folder, source)
    variables = {"__name__": "__main__"}
    exec(compile(path.read_text(encoding="utf-8"), str(path), "exec", dont_inherit=True), variables)
    return variables


def module(folder, source, monkeypatch):
    """Import source from a file, so that tasks would get its functions by name, and return its variables."""
    path = _saved(folder, source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    monkeypatch.setitem(sys.modules, path.stem, importlib.util.module_from_spec(spec))
    spec.loader.exec_module(sys.modules[path.stem])
    return vars(sys.modules[path.stem])


def _saved(folder, source):
    path = folder / f"functions_{next(_file_numbers)}.py"
    path.write_text(IMPORTS + textwrap.dedent(source), encoding="utf-8")
    return path


def step_of(function, shape=Shape.MAP):
    return Do(name="step", shape=shape, function=function)


def translation_of(function, shape=Shape.MAP):
    return Translations().of(step_of(function, shape))


def in_python(function, shape, records):
    with counting(Tally()) as tally:
        try:
            results = list(map(repr, apply_shape(shape, lambda each: function(deepcopy(each)), function, records)))
        except Exception as error:
            return Outcome(None, None, repr(error))
    return Outcome(results, tally.totals)


@dataclass
class Batch:
    """The same records as Python's values and as a vector."""

    records: list
    vector: Vector

    @staticmethod
    def of(data):
        if isinstance(data, pa.RecordBatch):
            return Batch(list(rows_of(data)), from_batch(data, WHOLE))
        return data if isinstance(data, Batch) else Batch(data, from_python(data))


class Compiled:
    """A function that must have a translation."""

    def __init__(self, function, shape=Shape.MAP):
        self.function, self.shape, self.translation = function, shape, translation_of(function, shape)
        assert self.translation.obstacle is None, self.translation.obstacle.construct
        for assumption in self.translation.assumptions:
            assumption.check("step")
        self.refusal = None
        """This made the last batch fall back."""

    def check(self, data):
        """Say how the batch ran. One that raises in Python must fall back, which gives Python's own error."""
        batch = Batch.of(data)
        return self._compare(batch.vector, in_python(self.function, self.shape, batch.records))

    def check_apart(self, batch, most_bad=3):
        """Say how the good records ran. A bad record would hide all others, so each is tried alone, after them."""
        outcomes = [in_python(self.function, self.shape, [record]) for record in batch.records]
        good = [row for row, outcome in enumerate(outcomes) if not outcome.error]
        bad = {outcome.error: row for row, outcome in enumerate(outcomes) if outcome.error}
        for row in list(bad.values())[:most_bad]:
            self._compare(batch.vector.take(pa.array([*good, row], pa.int64())), outcomes[row])
        if not good:
            return None
        expected = in_python(self.function, self.shape, [batch.records[row] for row in good])
        return self._compare(batch.vector.take(pa.array(good, pa.int64())) if bad else batch.vector, expected)

    def _compare(self, vector, expected):
        evaluation, use = Evaluation(self.translation.formula, [vector]), self.translation.use
        try:
            if use is Use.TEST:
                made = vector.take(evaluation.true_rows())
            else:
                made = evaluation.value() if use is Use.RESULT else evaluation.flattened()
        except Exception as error:
            self.refusal = error
            return Ran.IN_PYTHON
        found = Outcome(list(map(repr, made.to_python())), dict(evaluation.counted))
        assert found == expected, f"columns gave {found}, and Python {expected}"
        return Ran.BY_VALUE if evaluation.applier.used_python else Ran.IN_KERNELS


def check_pruning(function, shape, records, after=WHOLE):
    """Check that the function cannot tell the records from what is left of them, by its results or by its errors."""
    need = translation_of(function, shape).need(after)
    prune, seen = narrower(need) or _itself, narrower(after) or _itself

    def outcome(record):
        with counting(Tally()) as tally:
            try:
                results = apply_shape(shape, lambda each: function(deepcopy(each)), function, [record])
                return repr(list(map(seen, results))), tally.totals
            except Exception as error:
                return repr(error)

    in_columns = from_python(records).narrowed(need).to_python()
    for record, narrowed in zip(records, in_columns, strict=True):
        assert outcome(record) == outcome(prune(record)) == outcome(narrowed), f"{need} is too little of {record}"


def _itself(value):
    return value
