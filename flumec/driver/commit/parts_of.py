"""Gives what looks inside an output's part files. Those classes load every format, which few commits need."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flumec.codegen.manifest import Output
from flumec.storage.base import FileSystem

if TYPE_CHECKING:
    from flumec.driver.commit.csv_parts import CsvParts
    from flumec.driver.commit.table_parts import TableParts


def table_parts(output: Output, system: FileSystem) -> TableParts | None:
    """Return None for an output of another format."""
    if not (output.suffix == ".parquet" if output.is_table is None else output.is_table):
        return None
    from flumec.driver.commit.table_parts import TableParts

    return TableParts(system, output.suffix, output.max_file_bytes)


def csv_parts(delimiter: str, system: FileSystem) -> CsvParts:
    from flumec.driver.commit.csv_parts import CsvParts

    return CsvParts(system, delimiter)
