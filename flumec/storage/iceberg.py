"""Lists the live files of an Iceberg table. PyIceberg decodes the manifests, and flumec's own file systems fetch them.

PyIceberg's own scan and file access take longer to import than a small query takes to run. So the few keys that a
reader needs of the metadata file are declared here.
"""

from __future__ import annotations

import gzip
import io
import json
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from flumec.runtime.arrow import pa
from flumec.runtime.arrow.filters import Bounds
from flumec.runtime.arrow.schemas import family
from flumec.runtime.arrow.table_columns import TableColumn, nested_type
from flumec.runtime.arrow.table_reader import TableFile, packed_columns, packed_rows
from flumec.runtime.errors import UsageError
from flumec.runtime.records import dataclass
from flumec.storage.base import Entry
from flumec.storage.paths import shorten
from flumec.storage.table_files import (
    contents,
    decoding,
    entry_for,
    framed_vector,
    path_of,
    rows_in_vector,
    unsupported,
)

if TYPE_CHECKING:
    from flumec.storage.storage import Storage

_NEWEST_FORMAT = 3
_DATA, _POSITION_DELETES, _EQUALITY_DELETES = range(3)
_TYPES = {
    "int": "int32",
    "long": "int64",
    "float": "float32",
    "double": "float64",
    "boolean": "bool",
    "unknown": "null",
    "string": "string",
    "binary": "binary",
    "date": "date32",
    "time": "time64[us]",
    "timestamp": "timestamp[us]",
    "timestamp_ns": "timestamp[ns]",
}
_ZONED_UNITS = {"timestamptz": "us", "timestamptz_ns": "ns"}


class _IcebergSnapshot(msgspec.Struct, rename="kebab"):
    snapshot_id: int
    manifest_list: str | None = None
    schema_id: int | None = None
    key_id: str | None = None
    summary: dict[str, Any] = {}


class _PartitionField(msgspec.Struct, rename="kebab"):
    transform: str
    source_id: int | None = None


class _PartitionSpec(msgspec.Struct, rename="kebab"):
    spec_id: int
    fields: list[_PartitionField]


class _TableMetadata(msgspec.Struct, rename="kebab"):
    format_version: int
    current_snapshot_id: int | None = None
    snapshots: list[_IcebergSnapshot] = []
    current_schema_id: int | None = None
    schemas: list[dict[str, Any]] = []
    partition_specs: list[_PartitionSpec] = []
    properties: dict[str, Any] = {}
    # A table of the first version may have only these.
    schema: dict[str, Any] | None = None
    partition_spec: list[_PartitionField] = []


class _Deletes(NamedTuple):
    sequence_number: int
    rows: Any


class _Fetched:
    """It stands in for PyIceberg's `FileIO` and `InputFile`, for one file that has been read."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def new_input(self, location: str) -> _Fetched:
        return self

    def open(self) -> io.BytesIO:
        return io.BytesIO(self._content)


@dataclass(frozen=True)
class IcebergLister:
    path: str
    """This names a metadata file, which never changes."""
    snapshot_id: int | None

    def entries(self, storage: Storage) -> list[Entry]:
        metadata = self._metadata(storage)
        if (snapshot := self._snapshot(metadata)) is None:
            return []
        # As in Spark, an earlier snapshot has the columns of its day.
        schema_id = None if self.snapshot_id is None else snapshot.schema_id
        with decoding(self.path):
            schema = _IcebergSchema(self.path, metadata, metadata.current_schema_id if schema_id is None else schema_id)
        live = list(self._live_files(snapshot, storage))
        deletes = self._deletes([each for each in live if each.data_file.content == _POSITION_DELETES], storage)
        specs = {0: metadata.partition_spec} | {spec.spec_id: spec.fields for spec in metadata.partition_specs}
        entries: list[Entry] = []
        for each in live:
            if (file := each.data_file).content == _DATA:
                since = [rows for number, rows in deletes[file.file_path] if number >= each.sequence_number]
                with decoding(self.path):
                    listed = schema.describe(file, specs[file.spec_id], packed_rows(since))
                entries.append(entry_for(path_of(file.file_path, self.path), file.file_size_in_bytes, listed))
        return sorted(entries, key=lambda entry: entry.path)

    def _metadata(self, storage: Storage) -> _TableMetadata:
        if (found := storage.of(self.path).stat(self.path)) is None:
            raise UsageError(f"the input {shorten(self.path)} does not exist")
        if found.is_folder:
            raise UsageError(
                f"{shorten(self.path)} is a folder, and only a catalog knows an Iceberg table's current state. "
                "Give read_iceberg a PyIceberg table, or a file such as metadata/00003-ID.metadata.json"
            )
        (content,) = contents([self.path], storage)
        try:
            text = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
            metadata = msgspec.json.decode(text, type=_TableMetadata)
        except Exception as error:  # gzip alone has three kinds
            raise UsageError(f"{shorten(self.path)} is not a whole metadata file of Iceberg: {error}") from None
        if metadata.format_version > _NEWEST_FORMAT:
            raise unsupported(self.path, f"version {metadata.format_version} of Iceberg's format")
        return metadata

    def _snapshot(self, metadata: _TableMetadata) -> _IcebergSnapshot | None:
        if self.snapshot_id is None and metadata.current_snapshot_id in (None, -1):
            return None
        wanted = metadata.current_snapshot_id if self.snapshot_id is None else self.snapshot_id
        for snapshot in metadata.snapshots:
            if snapshot.snapshot_id == wanted:
                return snapshot
        raise UsageError(f"the table {shorten(self.path)} has no snapshot {wanted}. It may have expired")

    def _live_files(self, snapshot: _IcebergSnapshot, storage: Storage) -> Iterator[Any]:
        """Yield PyIceberg's manifest entries. It takes a truncated file for a shorter one, so that is checked here."""
        from pyiceberg.avro.file import AvroFile
        from pyiceberg.manifest import read_manifest_list

        if snapshot.key_id or snapshot.manifest_list is None:
            raise unsupported(self.path, "encryption" if snapshot.key_id else "a snapshot with no manifest list")
        list_path = path_of(snapshot.manifest_list, self.path)
        (content,) = contents([list_path], storage)
        fetched: Any = _Fetched(content)
        with decoding(list_path):
            with AvroFile[Any](fetched) as avro:
                if not content.endswith(avro.header.sync):
                    raise ValueError("the end of this manifest list is missing")
            manifests = list(read_manifest_list(fetched))
            if not manifests and int(snapshot.summary.get("total-data-files", 0)) > 0:
                raise ValueError("this manifest list has nothing after its header, though the snapshot has files")
        if any(manifest.key_metadata for manifest in manifests):
            raise unsupported(self.path, "encryption")
        paths = [path_of(manifest.manifest_path, self.path) for manifest in manifests]
        for manifest, path, content in zip(manifests, paths, contents(paths, storage), strict=True):
            with decoding(path):
                if len(content) < manifest.manifest_length:
                    raise ValueError(f"this manifest has {len(content):,} of its {manifest.manifest_length:,} bytes")
                fetched = _Fetched(content)
                found = manifest.fetch_manifest_entry(fetched)
            for each in found:
                self._check_supported(each.data_file)
                yield each

    def _check_supported(self, file: Any) -> None:
        if file.content == _EQUALITY_DELETES:
            raise unsupported(self.path, "equality deletes")
        if file.key_metadata:
            raise unsupported(self.path, "encryption")
        if file.file_format == "AVRO":
            raise unsupported(self.path, "Avro data files")

    def _deletes(self, files: list[Any], storage: Storage) -> dict[str, list[_Deletes]]:
        """Return the deleted rows by their data file's location. A Puffin file is listed once for each vector."""
        by_path = {path_of(each.data_file.file_path, self.path): each for each in files}
        deletes: dict[str, list[_Deletes]] = defaultdict(list)
        for (path, each), content in zip(by_path.items(), contents(by_path, storage), strict=True):
            with decoding(path):
                for location, rows in _deleted_rows(content, each.data_file.file_format):
                    deletes[location].append(_Deletes(each.sequence_number, rows))
        return deletes


def _deleted_rows(content: bytes, format: str) -> Iterator[tuple[str, Any]]:
    if format == "PUFFIN":
        from pyiceberg.table.puffin import PuffinFile

        # A vector that has been replaced does no harm, as its successor must have all its rows.
        for blob in PuffinFile(content).footer.blobs:
            if blob.type == "deletion-vector-v1":
                yield blob.properties["referenced-data-file"], rows_in_vector(framed_vector(content, blob.offset))
        return
    from pyarrow import orc, parquet

    opened = orc.ORCFile if format == "ORC" else parquet.ParquetFile
    table = opened(pa.BufferReader(content)).read(["file_path", "pos"])
    grouped = table.group_by("file_path", use_threads=False).aggregate([("pos", "list")])
    yield from zip(grouped["file_path"].to_pylist(), (rows.values for rows in grouped["pos_list"]), strict=True)


class _IcebergSchema:
    """It turns one of a table's schemas into columns, and a manifest's values into those of rows."""

    def __init__(self, table: str, metadata: _TableMetadata, schema_id: int | None) -> None:
        from pyiceberg.schema import Schema

        self._table = table
        mapping = metadata.properties.get("schema.name-mapping.default", "[]")
        self._stored_names = dict(_mapped_names(json.loads(mapping)))
        stated = next((each for each in metadata.schemas if each.get("schema-id") == schema_id), metadata.schema)
        fields = Schema.model_validate(stated).fields
        columns = list(map(self._column, fields))
        self._packed = packed_columns(columns)
        self._defaults = {each.name: each.initial_default for each in fields if each.initial_default is not None}
        self._simple: dict[int, tuple[TableColumn, Any]] = {
            field.field_id: (column, field.field_type)
            for field, column in zip(fields, columns, strict=True)
            if _is_simple(column)
        }

    def _column(self, field: Any) -> TableColumn:
        from pyiceberg import types

        name, kind = field.name, field.field_type
        members: tuple[TableColumn, ...] = ()
        if isinstance(kind, types.StructType):
            if any(each.initial_default is not None for each in kind.fields):
                raise unsupported(self._table, f"a default value inside {name!r}")
            arrow = nested_type("struct", members := tuple(map(self._column, kind.fields)))
        elif isinstance(kind, types.ListType):
            arrow = nested_type("list", members := (self._column(kind.element_field),))
        elif isinstance(kind, types.MapType):
            arrow = nested_type("map", members := (self._column(kind.key_field), self._column(kind.value_field)))
        elif isinstance(kind, types.DecimalType):
            arrow = pa.decimal128(kind.precision, kind.scale)
        elif isinstance(kind, types.FixedType):
            arrow = pa.binary(len(kind))
        elif isinstance(kind, types.UUIDType):
            arrow = pa.uuid()
        elif str(kind) in _ZONED_UNITS:
            arrow = pa.timestamp(_ZONED_UNITS[str(kind)], "UTC")
        elif str(kind) in _TYPES:
            arrow = pa.type_for_alias(_TYPES[str(kind)])
        else:
            raise unsupported(self._table, f"the type {kind} for {name!r}")
        return TableColumn(name, arrow, field.field_id, self._stored_names.get(field.field_id, ()), members)

    def describe(self, file: Any, spec: list[_PartitionField], deleted: bytes) -> TableFile:
        partition = {}
        for place, field in enumerate(spec):
            if field.transform == "identity" and field.source_id in self._simple:
                column = self._simple[field.source_id][0]
                partition[column.name] = _in_python(file.partition[place], column)
        bounds = {column.name: self._bounds(file, number) for number, (column, _) in self._simple.items()}
        stored_as: Any = "orc" if file.file_format == "ORC" else "parquet"
        return TableFile(self._packed, partition, self._defaults, bounds, deleted, stored_as)

    def _bounds(self, file: Any, number: int) -> Bounds:
        from pyiceberg.conversions import from_bytes

        column, kind = self._simple[number]
        nulls = (file.null_value_counts or {}).get(number)
        try:
            ends = (file.lower_bounds[number], file.upper_bounds[number])
            least, most = (_in_python(from_bytes(kind, end), column) for end in ends)
        except (LookupError, TypeError, ValueError, OverflowError, struct.error):  # none, or none that Python can hold
            least = most = None
        return Bounds(least, most, nulls != 0, nulls == file.record_count)


def _is_simple(column: TableColumn) -> bool:
    """Tell whether a manifest's values can stand for a row's. Other columns are only read from the data files."""
    return not column.members and family(column.kind) != "uuid" and getattr(column.kind, "unit", None) != "ns"


def _in_python(value: Any, column: TableColumn) -> Any:
    """A manifest has dates and times as numbers. pyarrow's own conversion would load pandas, which is slow."""
    from pyiceberg.utils import datetime as times

    if not isinstance(value, int):
        return value
    match family(column.kind):
        case "date":
            return times.days_to_date(value)
        case "time":
            return times.micros_to_time(value)
        case "timestamp":
            return times.micros_to_timestamp(value)
        case "zoned timestamp":
            return times.micros_to_timestamptz(value)
    return value


def _mapped_names(mapping: list[dict[str, Any]]) -> Iterator[tuple[int | None, tuple[str, ...]]]:
    """Yield each field's id, with the names that it has in files that were written without ids."""
    for field in mapping:
        yield field.get("field-id"), tuple(field["names"])
        yield from _mapped_names(field.get("fields") or [])
