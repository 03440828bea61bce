"""The Parquet aggregation in SQL."""

from __future__ import annotations

import os
import sys

import duckdb

_, data, out = sys.argv[1:4]
os.makedirs(f"{out}/revenue")
duckdb.execute(f"SET threads = {len(os.sched_getaffinity(0))}")
duckdb.read_parquet(f"{data}/sales/*.parquet").query(
    "sales",
    """SELECT store, category, count(*) AS sales, sum(cents)::BIGINT AS cents, max(quantity) AS largest
       FROM sales WHERE quantity > 2 GROUP BY store, category""",
).write_parquet(f"{out}/revenue/part-0.parquet")
