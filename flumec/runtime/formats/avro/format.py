"""Defines the format of Avro inputs. A split reads the blocks that start in it."""

from __future__ import annotations

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice
from typing import Any

from flumec.runtime.errors import TaskError, show_record
from flumec.runtime.formats.avro.container import AvroBlock, AvroContainer, BadAvroError
from flumec.runtime.formats.avro.records import AvroDecoder
from flumec.runtime.formats.avro.types import parsed_schema
from flumec.runtime.formats.base import BadRecord, FileFormat
from flumec.runtime.lines import CHUNK_BYTES, Split
from flumec.runtime.records import dataclass

PACKAGES = ("cramjam", "fastavro")
_MOST_RECORDS = 4096


@dataclass(frozen=True)
class AvroInput(FileFormat):
    name = "avro"
    packages = PACKAGES

    def read(self, split: Split) -> Iterator[list[Any]]:
        if not split.end:  # a file of no bytes is skipped
            return
        with self._opened(split) as file:
            for block in file.container.blocks(split.start, split.end):
                yield from file.batches(block)

    def sample(self, split: Split) -> tuple[list[Any], float]:
        """A short range seldom holds the start of a block, so the blocks that follow it stand in."""
        records: list[Any] = []
        stored = 0.0
        with self._opened(split) as file:
            for block in file.container.blocks(split.start, file.container.size):
                size = block.end - block.start
                share = (split.end - split.start - stored) / size
                wanted = min(block.records, _MOST_RECORDS, 1 + int(block.records * share))
                records += islice(chain.from_iterable(file.batches(block)), wanted)
                stored += size * wanted / block.records if block.records else size
                if stored >= split.end - split.start or len(records) >= _MOST_RECORDS:
                    break
        return records, stored or split.end - split.start

    def unpruned(self, records: list[Any], split: Split, before: int) -> Iterator[list[Any]]:
        whole = chain.from_iterable(AvroInput(diverts=self.diverts).read(split))
        yield records if self.fields is None else list(islice(whole, before, before + len(records)))

    @contextmanager
    def _opened(self, split: Split) -> Iterator[AvroFile]:
        with split.open() as stream:
            # Which records are diverted must not depend on the fields that the planner keeps.
            fields, diverted_from = (None, split.path) if self.diverts else (self.fields, None)
            try:
                yield AvroFile(AvroContainer(stream), fields, diverted_from)
            except BadAvroError as error:
                raise TaskError(f"cannot read {split.path}: {error}") from None


class AvroFile:
    def __init__(
        self, container: AvroContainer, fields: Collection[str] | None = None, diverted_from: str | None = None
    ) -> None:
        """With `diverted_from`, which names the file, a record with a value that Python cannot hold is diverted."""
        self.container, self._diverted_from = container, diverted_from
        self.schema = parsed_schema(container.metadata.get(b"avro.schema", b""))
        try:
            self._decoder = AvroDecoder(self.schema, fields)
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # fastavro's errors share no base
            raise BadAvroError(f"its Avro schema is not valid: {error}") from None

    @cached_property
    def _raw_decoder(self) -> AvroDecoder:
        return AvroDecoder(self.schema, raw=True)

    def batches(self, block: AvroBlock) -> Iterator[list[Any]]:
        content = self.container.unpacked(block)
        data, decode = io.BytesIO(content), self._decoder.decode
        self._decoder.begin_block()
        records: list[Any] = []
        place = batch_start = 0
        for number in range(block.records):
            if place - batch_start > CHUNK_BYTES or len(records) >= _MOST_RECORDS:
                yield records
                records, batch_start = [], place
            try:
                records.append(decode(data))
            except MemoryError:
                raise
            except Exception as error:
                data.seek(place)
                records.append(self._bad_record(data, block, number, error))
            place = data.tell()
        if place != len(content):
            raise BadAvroError(f"the block at byte {block.start} is damaged: it has more bytes than its records take")
        yield records

    def _bad_record(self, data: io.BytesIO, block: AvroBlock, number: int, error: Exception) -> BadRecord:
        """If even its raw values cannot be read, then nothing tells where the next record starts."""
        place, start = f"record {number + 1} of the block at byte {block.start}", data.tell()
        try:
            self._raw_decoder.begin_block()
            record = self._raw_decoder.decode(data)
        except Exception as damage:
            raise BadAvroError(f"{place} is damaged ({str(damage)[:200] or 'it ends early'})") from None
        if data.tell() == start:
            raise BadAvroError(f"{place} is damaged ({error})")
        problem = f"a value is not valid for its type, or is beyond the range of Python's ({error})"
        if self._diverted_from is None:
            raise BadAvroError(f"{place}: {problem}\nrecord: {show_record(record)}")
        return BadRecord(record, problem, f"{self._diverted_from}, {place}")
