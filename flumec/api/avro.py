"""These operations read and write Avro."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from flumec.api.columnar import column_names
from flumec.api.files import FileSource, Mode, PartOptions, PathOptions, Paths
from flumec.api.primitives import T
from flumec.api.typed_sinks import write_typed
from flumec.runtime.errors import UsageError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from flumec.api.collection import PCollection
    from flumec.api.sources import Sources
    from flumec.runtime.arrow.avro_writer import AvroOutput

_ADDED_BY_FASTAVRO = ("__fastavro_parsed", "__named_schemas")


def read_avro(
    self: Sources, path: Paths, *, name: str | None = None, **from_path: Unpack[PathOptions]
) -> PCollection[Any]:
    """Return the records of Avro files. Each file is read with the schema that it holds."""
    from flumec.runtime.formats.avro.format import AvroInput

    _require_packages("read_avro")
    return self.read(FileSource(path, AvroInput(), **from_path), name=name)


def write_avro(
    self: PCollection[T],
    path: str | os.PathLike[str],
    mode: Mode = "error",
    *,
    schema: Any = None,
    partition_by: str | Sequence[str] = (),
    compression: str | None = "snappy",
    **parts: Unpack[PartOptions],
) -> None:
    """Write dicts or other records. `schema` is an Avro record's schema, a pyarrow schema, or a dict of types."""
    from flumec.runtime.arrow.avro_writer import AvroOutput

    _require_packages("write_avro")
    format = AvroOutput()
    if isinstance(schema, Mapping) and isinstance(schema.get("fields"), list):
        schema, format = _declared_in_avro(schema, column_names(partition_by or (), "partition_by="))
    write_typed(self, path, mode, format, schema, partition_by, compression, parts)


def _declared_in_avro(schema: Mapping[str, Any], keys: tuple[str, ...]) -> tuple[Any, AvroOutput]:
    """Return the columns of the rows, and a format whose files have this schema without the keys of folders."""
    import fastavro

    from flumec.runtime.arrow.avro_schemas import arrow_schema
    from flumec.runtime.arrow.avro_writer import AvroOutput
    from flumec.runtime.formats.avro.types import parsed_schema

    whole = {key: value for key, value in schema.items() if key not in _ADDED_BY_FASTAVRO}
    try:
        columns = arrow_schema(parsed_schema(json.dumps(whole)))
        in_files = whole | {"fields": [field for field in whole["fields"] if field["name"] not in keys]}
        fastavro.parse_schema(in_files)
    except (TypeError, ValueError, fastavro.schema.SchemaParseException) as error:
        raise UsageError(f"write_avro cannot take this schema=: {error}") from None
    return columns, AvroOutput(definition=json.dumps(in_files))


def _require_packages(operation: str) -> None:
    from flumec.runtime.formats.avro.format import PACKAGES

    if not all(map(find_spec, PACKAGES)):
        raise UsageError(f"{operation} needs {' and '.join(PACKAGES)}: pip install 'flumec[avro]'")
