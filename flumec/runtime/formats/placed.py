"""Adds to the records of any format what their file's path tells: the path itself, or its `key=value` folders."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from flumec.runtime.errors import TaskError, show_record
from flumec.runtime.formats.base import BadRecord, FileFormat, Format, Pruning, as_records
from flumec.runtime.lines import Split
from flumec.runtime.partitions import folder_texts, partition_text
from flumec.runtime.reading import batches, sample_of
from flumec.runtime.records import dataclass

if TYPE_CHECKING:
    from flumec.runtime.arrow.predicates import Predicate
    from flumec.runtime.expressions.needs import Need


@dataclass(frozen=True)
class AroundFormat(FileFormat):
    """It reads through `inner`, and changes each batch."""

    inner: Format

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def packages(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.inner.packages

    @property
    def splittable(self) -> bool:  # type: ignore[override]
        return self.inner.splittable

    def for_need(self, need: Need) -> Format:
        return self

    def read(self, split: Split) -> Iterator[list[Any]]:
        return (self._changed(records, split) for records in batches(self._reader(), split))

    def sample(self, split: Split) -> tuple[list[Any], float]:
        records, stored = sample_of(self._reader(), split)
        return self._changed(as_records(records), split), stored

    def _reader(self) -> Format:
        return replace(self.inner, diverts=self.diverts)

    def _changed(self, records: list[Any], split: Split) -> list[Any]:
        raise NotImplementedError


@dataclass(frozen=True)
class WithPath(AroundFormat):
    """Gives `(path, record)`."""

    has_header: bool = False
    """All the files must name the same columns."""

    @property
    def skips(self) -> bool:
        return self.inner.skips

    def may_match(self, path: str, detail: bytes) -> bool:
        return self.inner.may_match(path, detail)

    def ranges_to_read(self, split: Split) -> list[tuple[int, int]]:
        return self.inner.ranges_to_read(split)

    def columns_in(self, records: list[Any]) -> list[str] | None:
        return list(records[0][1]) if self.has_header and records and type(records[0]) is tuple else None

    def _changed(self, records: list[Any], split: Split) -> list[Any]:
        if self.inner.reads_batches:
            from flumec.runtime.arrow.rows import rows_of

            records = [row for each in records for row in ([each] if type(each) is BadRecord else rows_of(each))]
        return [each if type(each) is BadRecord else (split.path, each) for each in records]


@dataclass(frozen=True)
class WithPartitions(AroundFormat):
    """Gives each row the keys of its file's folders. A row that has such a key itself must agree with the folder."""

    roots: tuple[str, ...] = field(default=(), repr=False)
    types: tuple[tuple[str, Any], ...] = ()
    predicate: Predicate | None = field(default=None, repr=False)

    @property
    def reads_batches(self) -> bool:  # type: ignore[override]
        return self.inner.reads_batches

    @property
    def skips(self) -> bool:
        return self.predicate is not None

    @property
    def pruning(self) -> Pruning:
        return super().pruning._replace(fields=self.inner.pruning.fields)

    def count(self, records: list[Any]) -> int:
        return self.inner.count(records)

    def columns_in(self, records: list[Any]) -> list[str] | None:
        return self.inner.columns_in(records)

    def for_need(self, need: Need) -> Format:
        return replace(self, inner=self.inner.for_need(need))

    def for_predicate(self, predicate: Predicate) -> Format:
        return replace(self, predicate=predicate)

    def whole(self) -> Format:
        return replace(self, inner=self.inner.whole(), predicate=None)

    def may_match(self, path: str, detail: bytes) -> bool:
        if not self.predicate:
            return True
        values = self._values(path)
        return not self.predicate.excludes(list(values), {}, values)

    def _values(self, path: str) -> dict[str, Any]:
        texts = folder_texts(path, self.roots)
        return {name: value.as_py() for name, value in self._scalars(path).items()} if self.types else dict(texts)

    def _scalars(self, path: str) -> dict[str, Any]:
        from flumec.runtime.arrow import pa
        from flumec.runtime.arrow.hive import folder_values
        from flumec.runtime.arrow.schemas import ColumnError

        try:
            return folder_values(folder_texts(path, self.roots), pa.schema([]), dict(self.types))
        except ColumnError as error:
            raise TaskError(f"cannot read {path}: {error}") from None

    def _changed(self, records: list[Any], split: Split) -> list[Any]:
        if self.reads_batches:
            parts = ([each] if type(each) is BadRecord else self._batch(each, split.path) for each in records)
            return list(chain.from_iterable(parts))
        values, texts = self._values(split.path), folder_texts(split.path, self.roots)
        return [each if type(each) is BadRecord else self._row(each, values, texts, split.path) for each in records]

    def _row(self, row: Any, values: dict[str, Any], texts: dict[str, str | None], path: str) -> Any:
        problem = None
        if not isinstance(row, dict):
            problem = "partitions=True needs records that are dicts"
        elif not row.keys().isdisjoint(texts):
            problems = (_disagreement(name, row[name], text) for name, text in texts.items() if name in row)
            problem = next(filter(None, problems), None)
        return row | values if problem is None else self._bad(row, problem, path)

    def _bad(self, row: Any, problem: str, path: str) -> BadRecord:
        if self.diverts:
            return BadRecord(row, problem, path)
        raise TaskError(f"cannot read {path}: {problem}\nrecord: {show_record(row)}")

    def _batch(self, batch: Any, path: str) -> Iterator[Any]:
        """Yield the rows that disagree with their folder, and then a batch of the others."""
        from flumec.runtime.arrow import pa
        from flumec.runtime.arrow.rows import rows_of

        texts = folder_texts(path, self.roots)
        for name in (name for name in texts if name in batch.schema.names):
            if any(_disagreement(name, own, texts[name]) for own in batch[name].unique().to_pylist()):
                rows = list(rows_of(batch))
                problems = [_disagreement(name, row[name], texts[name]) for row in rows]
                yield from (self._bad(row, why, path) for row, why in zip(rows, problems, strict=True) if why)
                batch = batch.filter([why is None for why in problems])
        for name, value in self._scalars(path).items():
            column = pa.repeat(value, len(batch))
            if name in batch.schema.names:
                batch = batch.set_column(batch.schema.get_field_index(name), name, column)
            else:
                batch = batch.append_column(name, column)
        yield batch


def _disagreement(name: str, own: Any, in_folder: str | None) -> str | None:
    try:
        if (partition_text(own) or None) == (in_folder or None):
            return None
    except TypeError:
        pass
    return f"a row has {show_record(own)} for {name!r}, but its folder says {in_folder!r}. Pass partitions=False"


def innermost(format: Format) -> Format:
    """Return the format that decodes the bytes."""
    return innermost(format.inner) if isinstance(format, AroundFormat) else format


def with_innermost(format: Format, new: Format) -> Format:
    return replace(format, inner=with_innermost(format.inner, new)) if isinstance(format, AroundFormat) else new
