"""These operations make a program's first collections."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, cast, get_args, overload

from flumec.api import avro, documents, orc, parquet, sequence_files, tables
from flumec.api.collection import PCollection
from flumec.api.files import FileSource, PathOptions, Paths
from flumec.api.frames import elements_of
from flumec.api.naming import call_site
from flumec.graph.nodes import Create, Read, new_serial
from flumec.runtime.arrow.csv.format import Csv
from flumec.runtime.arrow.csv.options import MAX_ROW_BYTES, CsvOptions, checked_names
from flumec.runtime.arrow.csv.types import checked_types
from flumec.runtime.compression import InputCompression, checked_compression
from flumec.runtime.decoding import shows_line_ends
from flumec.runtime.errors import UsageError
from flumec.runtime.formats.base import Format, LineFormat
from flumec.runtime.formats.compressed import Unpacked
from flumec.runtime.formats.jsonl import JsonLines
from flumec.runtime.formats.text import Text
from flumec.runtime.formats.whole_files import WholeFile, WholeFiles
from flumec.runtime.formats.wide_text import WideText
from flumec.runtime.mutation import likely_sentinels, snapshot
from flumec.runtime.stores import Source, SourceSplits
from flumec.storage.paths import SOURCE
from flumec.storage.sources import Lister, SplitLister

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from flumec.api.pipeline import Pipeline

T = TypeVar("T")
EpochFormat = Literal["text", "jsonl", "csv", "parquet", "avro", "orc", "json", "sequence_file", "files"]


class _TextOptions(TypedDict, total=False):
    encoding: str
    errors: str
    compression: InputCompression | None
    name: str | None


class _CsvOptions(TypedDict, total=False):
    delimiter: str | None
    encoding: str
    types: Mapping[str, Any] | None
    skip_rows: int
    columns: Iterable[str] | None
    names: Iterable[str] | None
    decimal: str
    nulls: Iterable[str]
    quoted: bool
    escape: str | None
    ragged: bool
    trim: bool | None
    max_row_bytes: int
    compression: InputCompression | None
    name: str | None
    partitions: bool | None
    partition_types: Mapping[str, Any] | None


def _unpacked(format: LineFormat, compression: str | None) -> Format:
    codec = checked_compression(compression, InputCompression)
    return Unpacked(format, codec) if codec else format


class Sources:
    _has_epochs = False

    read_parquet = parquet.read_parquet
    read_orc = orc.read_orc
    read_avro = avro.read_avro
    read_json = documents.read_json
    read_sequence_file = sequence_files.read_sequence_file
    read_delta = tables.read_delta
    read_iceberg = tables.read_iceberg

    @overload
    def read(self, source: Source[T], *, name: str | None = None) -> PCollection[T]: ...

    @overload
    def read(self, source: FileSource, *, name: str | None = None) -> PCollection[Any]: ...

    def read(self, source: Source[Any] | FileSource, *, name: str | None = None) -> PCollection[Any]:
        """Return the records of a source of `flumec.io`."""
        if isinstance(source, Source):
            title = type(source).__name__
            label = f"the source {title}"
            return self._read_listed(SourceSplits(label, source), SplitLister(label, source), title, name or "read")
        if not isinstance(source, FileSource):
            raise UsageError(f"read takes a Source or a FileSource of flumec.io, not a {type(source).__name__}")
        node = Read(
            name=name or f"read_{source._format.name}",
            location=call_site(),
            paths=source._paths,
            format=source._format,
            may_lack_partitions=source._may_lack_partitions,
        )
        return self._elements(node)

    def read_files(self, path: Paths, *, name: str | None = None) -> PCollection[WholeFile]:
        """Return an element for each file, with `.path`, `.size` and `.open()`."""
        return self.read(FileSource(path, WholeFiles(), partitions=False), name=name)

    def create(self, elements: Iterable[T], *, name: str | None = None) -> PCollection[T]:
        """Return a collection of what `elements` holds now. A frame or an Arrow table gives its rows, as dicts."""
        records = tuple(snapshot(element, likely_sentinels) for element in elements_of(elements))
        node = Create(name=name or "create", location=call_site(), records=records)
        return PCollection(cast("Pipeline", self), node)

    @overload
    def read_text(
        self, path: Paths, *, with_path: Literal[False] = False, **options: Unpack[_TextOptions]
    ) -> PCollection[str]: ...

    @overload
    def read_text(
        self, path: Paths, *, with_path: Literal[True], **options: Unpack[_TextOptions]
    ) -> PCollection[tuple[str, str]]: ...

    def read_text(
        self,
        path: Paths,
        *,
        with_path: bool = False,
        encoding: str = "utf-8",
        errors: str = "strict",
        compression: InputCompression | None = None,
        name: str | None = None,
    ) -> PCollection[Any]:
        """Return the lines of a file, a folder, a glob or a list of those, without their line ends.

        `compression` names the codec of all the files. Without it, each file's suffix does.
        """
        try:
            splittable = shows_line_ends(encoding, errors)
        except LookupError as error:
            raise UsageError(f"read_text: {error}") from None
        if splittable:
            format = _unpacked(Text(encoding, errors), compression)
        else:
            format = WideText(encoding, errors, checked_compression(compression, InputCompression))
        return self.read(FileSource(path, format, with_path=with_path, partitions=False), name=name)

    def read_jsonl(
        self,
        path: Paths,
        *,
        compression: InputCompression | None = None,
        name: str | None = None,
        **from_path: Unpack[PathOptions],
    ) -> PCollection[Any]:
        """Return the JSON value on each line of a file, a folder, a glob or a list of those."""
        return self.read(FileSource(path, _unpacked(JsonLines(), compression), **from_path), name=name)

    @overload
    def read_csv(
        self, path: Paths, *, with_path: Literal[False] = False, **options: Unpack[_CsvOptions]
    ) -> PCollection[dict[str, Any]]: ...

    @overload
    def read_csv(
        self, path: Paths, *, with_path: Literal[True], **options: Unpack[_CsvOptions]
    ) -> PCollection[tuple[str, dict[str, Any]]]: ...

    def read_csv(
        self,
        path: Paths,
        *,
        delimiter: str | None = None,
        encoding: str = "utf-8",
        types: Mapping[str, Any] | None = None,
        skip_rows: int = 0,
        columns: Iterable[str] | None = None,
        names: Iterable[str] | None = None,
        decimal: str = ".",
        nulls: Iterable[str] = (),
        quoted: bool = True,
        escape: str | None = None,
        ragged: bool = False,
        trim: bool | None = None,
        max_row_bytes: int = MAX_ROW_BYTES,
        compression: InputCompression | None = None,
        name: str | None = None,
        **from_path: Unpack[PathOptions],
    ) -> PCollection[Any]:
        """Return a dict for each row under each file's header. Values stay strings, except in the columns of `types`.

        The delimiter is a comma, or a tab in a file named `.tsv`. `skip_rows` counts the lines above the header,
        `columns` picks columns in any letter case, and `names` is the header of files that have none. `decimal` and
        `nulls` apply to typed columns. `ragged` allows rows that leave out or add empty fields at their end, and
        `trim` strips the spaces around every value. `escape` is a backslash for files that Spark wrote.
        """
        options = CsvOptions(
            delimiter=delimiter,
            encoding=encoding,
            types=checked_types(types),
            skip_rows=skip_rows,
            columns=checked_names("columns", columns),
            names=checked_names("names", names),
            decimal=decimal,
            nulls=(nulls,) if isinstance(nulls, str) else tuple(map(str, nulls)),
            quoted=quoted,
            escape=escape,
            ragged=ragged,
            trim=trim,
            max_row_bytes=max_row_bytes,
            compression=checked_compression(compression, InputCompression),
        )
        return self.read(FileSource(path, Csv(options), **from_path), name=name)

    def read_epochs(self, path: Paths, format: EpochFormat = "text", **options: Any) -> PCollection[Any]:
        """Read as `read_text` or another reader does, with its options. Each run takes only the files that are new.

        Results are those of all the files so far. `run(state=FOLDER)` says where to keep what later runs need.
        """
        if format not in get_args(EpochFormat):
            raise UsageError(f"format must be one of {', '.join(get_args(EpochFormat))}, not {format!r}")
        read: PCollection[Any] = getattr(self, f"read_{format}")(path, **options)
        source = read._batches or read
        growing = source._wrap(replace(cast("Read", source._node), incremental=True))
        self._has_epochs = True
        return growing._rows() if read._batches else growing

    def _read_listed(self, format: Format, lister: Lister, title: str, name: str) -> PCollection[Any]:
        """Read what `lister` lists when the program runs. `title` stands for its path in plans and reports."""
        serial = new_serial()
        paths = (f"{SOURCE}://{title}#{serial}",)
        return self._elements(
            Read(name=name, location=call_site(), serial=serial, paths=paths, format=format, lister=lister)
        )

    def _elements(self, node: Read) -> PCollection[Any]:
        read: PCollection[Any] = PCollection(cast("Pipeline", self), node)
        return read._rows() if node.format.reads_batches else read
