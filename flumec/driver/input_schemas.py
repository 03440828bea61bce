"""This step tells a program's columnar readers and writers what only the footers of all its input files can.

A reader learns every column, so that it gives None for one that its file lacks. A step that turns rows back into
Arrow data learns the types that those columns had, which the rows' Python values do not tell.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from flumec.graph.nodes import Cache, Do, Node, Read, Sink, Union
from flumec.graph.walk import in_order, rewrite
from flumec.runtime.arrow.batches import Batching
from flumec.runtime.arrow.columnar_input import ColumnarInput, FileColumns
from flumec.runtime.arrow.rows import rows_of
from flumec.runtime.arrow.schemas import ColumnError, family, plain, rewritten_schema, schema_bytes, widen
from flumec.runtime.arrow.table_output import TableOutput
from flumec.runtime.arrow.table_reader import TableInput, table_schema
from flumec.runtime.errors import RunError, TaskError, UsageError
from flumec.runtime.formats.placed import innermost, with_innermost
from flumec.runtime.records import dataclass
from flumec.storage.base import Entry, detail_of, read_each
from flumec.storage.storage import Storage


@dataclass(frozen=True)
class _Origin:
    """It holds what is known of the rows of a collection."""

    schema: Any
    """It is the schema of the columnar inputs that they come from."""
    is_unchanged: bool
    """They are rows of those inputs, as they were read."""


def with_schemas(roots: tuple[Node, ...], storage: Storage, skip: Container[str] = ()) -> tuple[Node, ...]:
    """Return the same program, informed. `skip` has input paths that are not to be looked at."""
    if not any(map(_reader_of, in_order(roots))):
        return roots
    origins: dict[Node, _Origin] = {}

    def inform(_: Node, node: Node) -> Node:
        origin = None
        if isinstance(node, Read) and (reader := _reader_of(node)):
            files = _files([path for path in node.paths if path not in skip], storage)
            schema = None
            if isinstance(reader, TableInput):  # each of its files comes with the table's columns
                schema = table_schema(detail_of(files[0])) if files else None
            elif found := _columns_of_files(reader, files, storage):
                schema = _union(each.schema for each in found)
                informed = replace(reader, known=schema_bytes(schema), folder_keys=_folder_keys(found))
                node = replace(node, format=with_innermost(node.format, informed))
            if schema is not None:
                origin = _Origin(_selected(schema, reader.columns), is_unchanged=node.format.reads_batches)
        elif sources := [origins[parent] for parent in node.parents if parent in origins]:
            is_unchanged = len(sources) == len(node.parents) and all(source.is_unchanged for source in sources)
            origin = _Origin(_union(source.schema for source in sources), is_unchanged)
            node = _with_preference(node, origin)
            origin = replace(origin, is_unchanged=is_unchanged and _keeps_rows(node))
        if origin:
            origins[node] = origin
        return node

    return rewrite(roots, inform)


def _reader_of(node: Node) -> ColumnarInput | None:
    format = innermost(node.format) if isinstance(node, Read) else None
    return format if isinstance(format, ColumnarInput) else None


def _files(paths: list[str], storage: Storage) -> list[Entry]:
    files: list[Entry] = []
    for path in paths:
        with suppress(UsageError):  # the planner reports a missing input, unless it only compiles
            files += storage.inputs([path])
    return files


def _columns_of_files(format: ColumnarInput, files: list[Entry], storage: Storage) -> list[FileColumns]:
    found = read_each(partial(_columns_of_file, format, storage), files, (file.path for file in files))
    return [columns for columns in found if columns]


def _columns_of_file(format: ColumnarInput, storage: Storage, file: Entry) -> FileColumns | None:
    if not file.size:
        return None
    try:
        return format.columns_of(storage.split(file))
    except (TaskError, FileNotFoundError, PermissionError):  # a task will report it, unless it has more rights
        return None
    except OSError as error:  # a task may well read the file, and would find columns that the plan does not know
        raise RunError(f"cannot read the columns of {file.path}, as its storage failed: {error}") from None


def _folder_keys(files: list[FileColumns]) -> tuple[str, ...]:
    """Return the columns that a path alone tells: no file stores them, and all give them one type."""
    keys = frozenset.intersection(*(file.from_folders for file in files))
    return tuple(sorted(key for key in keys if len({file.schema.field(key).type for file in files}) == 1))


def _selected(schema: Any, columns: tuple[str, ...] | None) -> Any:
    import pyarrow as pa

    return schema if columns is None else pa.schema([schema.field(name) for name in columns if name in schema.names])


def _union(schemas: Iterable[Any]) -> Any:
    """Give every column a type for all its values, or the null type if the files have none in common."""
    import pyarrow as pa

    kinds: dict[str, Any] = {}
    mixed: set[str] = set()
    for schema in schemas:
        for field in schema:
            try:
                kinds[field.name] = widen(kinds.get(field.name, field.type), field.type, field.name, lambda *_: 0)
            except (ColumnError, pa.ArrowException):
                mixed.add(field.name)
    return pa.schema({name: pa.null() if name in mixed else kind for name, kind in kinds.items()})


def _keeps_rows(node: Node) -> bool:
    if isinstance(node, Do):
        return node.function is rows_of or node.shape.filters
    return isinstance(node, Union | Cache)


def _with_preference(node: Node, origin: _Origin) -> Node:
    if isinstance(node, Sink) and isinstance(node.format, TableOutput) and node.format.schema is None:
        # An append must leave room for the values of later runs.
        preferred = _preferred(origin, roomy=node.mode in ("append", "overwrite_partitions"))
        return replace(node, format=replace(node.format, preferred=preferred, has_preferred_rows=origin.is_unchanged))
    if isinstance(node, Do) and isinstance(node.function, Batching) and node.function.columns is None:
        # A batch function must not overflow in the batches whose new values happen to fit a narrow type.
        return replace(node, function=Batching(preferred=_preferred(origin, roomy=True)))
    return node


def _preferred(origin: _Origin, *, roomy: bool) -> bytes:
    schema = rewritten_schema(origin.schema, _with_wide_indices)
    return schema_bytes(rewritten_schema(schema, _roomy) if roomy and not origin.is_unchanged else schema)


def _with_wide_indices(kind: Any) -> Any:
    """Rows keep neither the order of a dictionary, nor the bounds of the row groups that kept it small."""
    import pyarrow as pa

    return pa.dictionary(pa.int32(), kind.value_type) if pa.types.is_dictionary(kind) else kind


def _roomy(kind: Any) -> Any:
    """Return the type for any value of the same kind."""
    import pyarrow as pa

    kind = plain(kind)
    match family(kind):
        case "integer" if kind != pa.uint64():
            return pa.int64()
        case "floating":
            return pa.float64()
        case "decimal" if kind.bit_width <= 128:
            return pa.decimal128(38, kind.scale)
        case "timestamp" | "zoned timestamp" if kind.unit != "ns":
            return pa.timestamp("us", kind.tz)
        case "time" if kind.unit != "ns":
            return pa.time64("us")
        case "duration" if kind.unit != "ns":
            return pa.duration("us")
        case "binary" if pa.types.is_fixed_size_binary(kind):
            return pa.binary()
        case "list" if pa.types.is_fixed_size_list(kind):
            return pa.list_(kind.value_type)
    return kind
