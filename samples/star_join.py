"""A year's revenue by region and category, from a large table of sales and two small ones that describe them.

The small tables go to every mapper as side inputs. The sales stay in Arrow batches from the reader to the writer, and
only partial sums are shuffled.

    flumec run samples/star_join.py -p year=2023
"""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import flumec

STAR = str(Path(__file__).parent / "data" / "star")


def as_table(rows: list[dict[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(rows)


def look_up(sales: pa.RecordBatch, table: pa.Table, key: str, column: str) -> pa.RecordBatch:
    """A left join: a sale with no match gets a null."""
    matches = pc.index_in(sales[key], table[key])
    return sales.append_column(column, table[column].take(matches).combine_chunks())


def describe(sales: pa.RecordBatch, stores: pa.Table, products: pa.Table) -> pa.RecordBatch:
    return look_up(look_up(sales, stores, "store", "region"), products, "product", "category")


def build(p: flumec.Pipeline, input: str = STAR, output: str = "out/star_join", year: int = 2024) -> None:
    stores = flumec.operate(as_table, p.read_parquet(f"{input}/stores.parquet").collect())
    products = flumec.operate(as_table, p.read_parquet(f"{input}/products.parquet").collect())
    sales = p.read_parquet(
        f"{input}/sales",
        columns=["store", "product", "units", "paid"],
        filters=[("year", "==", year)],
        partition_types={"year": int},
    )
    totals = sales.map_batches(describe, side=[stores, products]).aggregate_by(
        ["region", "category"], sales="count", revenue=("sum", "paid"), mean_units=("mean", "units")
    )
    totals.write_parquet(output, partition_by="region")
