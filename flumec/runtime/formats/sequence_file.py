"""Reads Hadoop's SequenceFiles as `(key, value)` pairs.

After the header come records, or blocks of them, with a sync mark now and then. What follows a mark belongs to the
split in which that mark begins, and what precedes the first mark to the first split.
"""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from flumec.runtime.compression import CODECS
from flumec.runtime.errors import TaskError, show_record
from flumec.runtime.formats.base import BadRecord, FileFormat, share_of_head
from flumec.runtime.formats.writables import (
    Decoder,
    UnfitValueError,
    UnknownWritableError,
    decoder_of,
    vint,
    vint_bytes,
)
from flumec.runtime.lines import CHUNK_BYTES, Split
from flumec.runtime.records import dataclass
from flumec.runtime.signatures import HEAD_BYTES, codec_in, known_format

MAX_RECORD_BYTES = 256 << 20
"""This limits a record, and the keys or the values of a block, both stored and unpacked."""
_MAGIC = b"SEQ\x06"
_ESCAPE = b"\xff" * 4
"""This stands where a record's length would, before the 16 bytes that a file has chosen for its marks."""
_LENGTHS = struct.Struct(">ii")
_RECORD_WEIGHT = 16
"""A record counts for this many bytes of a batch besides its own, of which it may have none."""
_CODEC_CLASSES = {
    f"org.apache.hadoop.io.compress.{name}Codec": codec
    for name, codec in [
        *[("Default", "deflate"), ("Deflate", "deflate"), ("Gzip", "gzip"), ("BZip2", "bz2")],
        *[("Snappy", "snappy"), ("Lz4", "lz4"), ("ZStandard", "zstd")],
    ]
}


class _DamageError(Exception):
    """The bytes at the reader's place are not what a SequenceFile has there."""


class _RefusalError(Exception):
    """The file may be sound, but flumec does not read it."""


class _SequenceHeader(NamedTuple):
    key: Decoder
    value: Decoder
    codec: str | None
    in_blocks: bool
    mark: bytes


@dataclass(frozen=True)
class SequenceFile(FileFormat):
    name = "sequence_file"
    packages = ("pyarrow",)
    """Only a file's header tells whether it needs snappy or lz4."""

    def read(self, split: Split) -> Iterator[list[Any]]:
        with self._reader(split) as reader:
            if reader.enter(split.start, split.end):
                yield from reader.batches(split.end)

    def sample(self, split: Split) -> tuple[list[Any], float]:
        """Marks are far apart, so a short range is sampled from the next one on."""
        with self._reader(split) as reader:
            if not reader.enter(split.start, reader.size):
                return [], 0
            first, records = reader.at if split.start else 0, []
            for batch in reader.batches(reader.size):
                records += batch
                if reader.at - first >= split.end - split.start:
                    break
            return share_of_head(records, max(1, reader.stands_at() - first), split)

    @contextmanager
    def _reader(self, split: Split) -> Iterator[_SequenceReader]:
        with split.open() as file:
            reader = _SequenceReader(file, split.path, self.diverts)
            try:
                reader.read_header()
                yield reader
            except (_RefusalError, UnknownWritableError) as error:
                raise TaskError(f"cannot read {split.path}: {error}") from None
            except _DamageError as error:
                raise TaskError(f"cannot read {split.path}: it is damaged at byte {reader.began:,}: {error}") from None


class _SequenceReader:
    _header: _SequenceHeader

    def __init__(self, file: IO[bytes], path: str, diverts: bool) -> None:
        self._file, self._path, self._diverts = file, path, diverts
        self.size, self.at = file.seek(0, os.SEEK_END), file.seek(0)
        self.began = 0
        """The header, the record or the block that is being read begins here."""
        self._unread_share = 0.0
        """This share of a block's records is yet to come."""

    def read_header(self) -> None:
        _require_magic(self._file.read(HEAD_BYTES))
        self._seek(len(_MAGIC))
        key, value = decoder_of(self._name()), decoder_of(self._name())
        is_compressed, in_blocks = flags = self._take(2)
        if flags not in (b"\0\0", b"\1\0", b"\1\1"):
            raise _DamageError("its header names no kind of compression")
        codec = None
        if is_compressed and not (codec := _CODEC_CLASSES.get(name := self._name())):
            known = ", ".join(each.rpartition(".")[2] for each in _CODEC_CLASSES)
            raise _RefusalError(f"it is compressed with {show_record(name)}. flumec reads Hadoop's {known}")
        for _ in range(2 * int.from_bytes(self._take(4), "big")):  # the names and values of its metadata
            self._take(self._vint())
        self._header = _SequenceHeader(key, value, codec, bool(in_blocks), _ESCAPE + self._take(16))

    def enter(self, start: int, end: int) -> bool:
        """Go from the header to the first records that belong to a range, and tell whether there are any."""
        if start == 0:
            return True
        mark, window = self._header.mark, b""
        position = self._file.seek(max(start, self.at))
        while position < end and (more := self._file.read(min(CHUNK_BYTES, end - position + len(mark)))):
            window += more
            if (found := window.find(mark)) >= 0:
                self._seek(position + found)
                return self.at < end
            passed = max(0, len(window) - len(mark) + 1)
            position, window = position + passed, window[passed:]
        return False

    def batches(self, end: int) -> Iterator[list[Any]]:
        """Yield the records up to the first mark that begins at or after `end`."""
        batch, weight = [], 0
        for key, value in self._pairs(end):
            batch.append(self._decoded(key, value))
            if (weight := weight + len(key) + len(value) + _RECORD_WEIGHT) >= CHUNK_BYTES:
                yield batch
                batch, weight = [], 0
        if batch:
            yield batch

    def stands_at(self) -> int:
        """Return the offset that the records so far stand for, which may lie within a block."""
        return self.at - int(self._unread_share * (self.at - self.began))

    def _pairs(self, end: int) -> Iterator[tuple[bytes, bytes]]:
        header = self._header
        while self.at < self.size:
            self.began = self.at
            lengths = self._take(_LENGTHS.size)
            if header.in_blocks or lengths.startswith(_ESCAPE):
                if lengths + self._take(len(header.mark) - len(lengths)) != header.mark:
                    raise _DamageError("a sync mark is not the header's")
                if self.began >= end:
                    return
                if header.in_blocks:
                    yield from self._block()
                continue
            length, key_length = _LENGTHS.unpack(lengths)
            if not 0 <= key_length <= length:
                raise _DamageError("a record's lengths do not fit each other")
            record = self._take(length)
            yield record[:key_length], self._unpacked(record[key_length:]) if header.codec else record[key_length:]

    def _block(self) -> Iterator[tuple[bytes, bytes]]:
        count, number = self._vint(), 0
        key_lengths, keys, value_lengths, values = [self._unpacked(self._take(self._vint())) for _ in range(4)]
        try:
            for number, pair in enumerate(zip(_cut(keys, key_lengths), _cut(values, value_lengths), strict=True), 1):
                if number > count:
                    break
                self._unread_share = 1 - number / count
                yield pair
        except ValueError:
            raise _DamageError("a block's lengths do not fit its keys and values") from None
        if number != count:
            raise _DamageError("a block does not have the number of records that it states")

    def _decoded(self, key: bytes, value: bytes) -> Any:
        try:
            (first, key_end), (second, value_end) = self._header.key(key, 0), self._header.value(value, 0)
        except UnfitValueError as error:
            place = f"{self._path}, {'block' if self._header.in_blocks else 'record'} at byte {self.began:,}"
            if self._diverts:
                return BadRecord((key, value), str(error), place)
            raise TaskError(f"{place}: {error}\nrecord: {show_record((key, value))}") from None
        except RecursionError:
            raise _RefusalError("its maps are nested too deeply for Python") from None
        except (IndexError, struct.error):
            raise _DamageError("a key or a value is shorter than its class needs") from None
        except ValueError as error:
            raise _DamageError(error) from None
        if key_end != len(key) or value_end != len(value):
            raise _DamageError("a key or a value does not have the length that its class needs")
        return first, second

    def _unpacked(self, stored: bytes) -> bytes:
        codec, content = str(self._header.codec), io.BytesIO()
        try:
            for piece in CODECS[codec].unpack(io.BytesIO(stored)):
                if content.tell() + len(piece) > MAX_RECORD_BYTES:
                    raise self._too_large()
                content.write(piece)
        except (ImportError, MemoryError, _RefusalError):
            raise
        except Exception as error:  # each codec has errors of its own
            raise _DamageError(f"its {codec} data does not unpack ({str(error) or 'it ends early'})") from None
        return content.getvalue()

    def _take(self, size: int) -> bytes:
        """A length is checked before it is read, since reading sets the memory aside first."""
        if size < 0:
            raise _DamageError("a length is negative")
        if size > MAX_RECORD_BYTES and size <= self.size - self.at:
            raise self._too_large()
        if size > self.size - self.at or len(content := self._file.read(size)) < size:
            raise _RefusalError(f"it is truncated or damaged: what begins at byte {self.began:,} runs past its end")
        self.at += size
        return content

    def _too_large(self) -> _RefusalError:
        return _RefusalError(
            f"a record or a block at byte {self.began:,} is over {MAX_RECORD_BYTES >> 20} MB, the limit"
        )

    def _vint(self) -> int:
        first = self._take(1)
        return vint(first + self._take(vint_bytes(first[0]) - 1), 0)[0]

    def _name(self) -> str:
        return self._take(self._vint()).decode(errors="replace")

    def _seek(self, position: int) -> None:
        self.at = self._file.seek(position)


def _cut(content: bytes, lengths: bytes) -> Iterator[bytes]:
    """Raise ValueError unless the lengths add up to the content."""
    start = at = 0
    while at < len(lengths):
        length, at = vint(lengths, at)
        if not 0 <= length <= len(content) - start or at > len(lengths):
            raise ValueError
        yield content[start : (start := start + length)]
    if start < len(content):
        raise ValueError


def _require_magic(head: bytes) -> None:
    if head.startswith(_MAGIC):
        return
    if _MAGIC.startswith(head):
        raise _RefusalError("it is truncated, or is not a SequenceFile")
    if known := known_format(head):
        raise _RefusalError(f"it is {known.kind}. {known.advice}")
    if codec := codec_in(head):
        raise _RefusalError(f"it is compressed with {codec} as a whole, which no SequenceFile is")
    if head.startswith(_MAGIC[:3]) and head[3] < _MAGIC[3]:
        raise _RefusalError(f"it is a SequenceFile of version {head[3]}, and flumec reads version {_MAGIC[3]}")
    raise _RefusalError("it is not a SequenceFile, since it does not begin as one. For text, use read_text")
