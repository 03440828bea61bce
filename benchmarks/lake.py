"""TPC-H's queries over ORC, Delta and Iceberg, beside the same over Parquet: `python benchmarks/lake.py [QUERY ...]`.

Each format's own library writes its copy of the tables, with snappy as in the Parquet files.
"""

from __future__ import annotations

import argparse
import compileall
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from compare import HERE, install_peers, print_ratios
from deltalake import write_deltalake
from programs.tpch_sql import SQL, TABLES
from pyarrow import orc
from pyiceberg.catalog.sql import SqlCatalog
from tpch import LAMBDAS, prepare, race

import flumec
from flumec.units import table

FORMATS = ("orc", "delta", "iceberg")
_REPEATS = 5


def convert(folder: Path) -> None:
    catalog = SqlCatalog("tpch", uri="sqlite:///:memory:", warehouse=folder.as_uri())
    catalog.create_namespace("iceberg")
    for name in TABLES:
        if (metadata := folder / f"{name}.iceberg").exists():
            continue
        rows = pq.read_table(folder / f"{name}.parquet")
        rows = rows.cast(
            pa.schema({f.name: pa.string() if f.type == pa.string_view() else f.type for f in rows.schema})
        )
        orc.write_table(rows, folder / f"{name}.orc", compression="snappy", dictionary_key_size_threshold=0.8)
        write_deltalake(folder / f"{name}.delta", rows, mode="overwrite")
        properties = {"write.parquet.compression-codec": "snappy"}
        iceberg = catalog.create_table(f"iceberg.{name}", rows.schema, properties=properties)
        iceberg.append(rows)
        shutil.copy(iceberg.metadata_location.removeprefix("file://"), metadata)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", nargs="*", default=LAMBDAS, help=", ".join(SQL))
    parser.add_argument("--data", type=Path, default=HERE / "work", help="where inputs and peers are kept")
    arguments = parser.parse_args()
    compileall.compile_dir(Path(flumec.__file__).parent, quiet=1)
    peers = install_peers(arguments.data.absolute() / "peers")
    convert(folder := prepare(arguments.data.absolute(), peers, 1))
    results = {query: race(query, ["flumec", *FORMATS], folder, peers, _REPEATS) for query in arguments.queries}
    rows = [[query, *(f"{usage.seconds:.2f} s" for usage in usages.values())] for query, usages in results.items()]
    print(table([["query", "parquet", *FORMATS], *rows], left=1), end="\n\n")
    print_ratios(
        (query, f"{format} / parquet", usages[format].seconds / usages["flumec"].seconds)
        for query, usages in results.items()
        for format in FORMATS
    )


if __name__ == "__main__":
    main()
