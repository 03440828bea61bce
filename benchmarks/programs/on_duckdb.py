"""The workloads in SQL."""

from __future__ import annotations

import os
import sys

import duckdb
from logic import ITERATIONS, SESSION_GAP

workload, data, out = sys.argv[1:4]
AS_LINES = "header false, quote '', delimiter '\x01'"
duckdb.execute(f"SET threads = {len(os.sched_getaffinity(0))}")
os.chdir(data)


def write(table: str, query: str) -> None:
    os.makedirs(f"{out}/{table}")
    lines = f"SELECT json_array(k, v)::VARCHAR FROM ({query}) pairs(k, v)"
    duckdb.execute(f"COPY ({lines}) TO $1 ({AS_LINES})", [f"{out}/{table}/part-0"])


def wordcount() -> None:
    lines = "read_csv('text/*', header=false, delim='\x01', quote='', columns={'line': 'VARCHAR'})"
    write("counts", f"SELECT word, count(*) FROM (SELECT unnest(string_split(line, ' ')) word FROM {lines}) GROUP BY 1")


def weblog() -> None:
    duckdb.execute("CREATE TABLE hits AS FROM read_json('hits/*')")
    write("url_bytes", "SELECT url, sum(bytes)::BIGINT FROM hits GROUP BY 1")
    write("hourly", "SELECT ts // 3600, count(*) FROM hits GROUP BY 1")
    gaps = "SELECT user, ts - lag(ts) OVER (PARTITION BY user ORDER BY ts) gap FROM hits"
    starts = f"sum(coalesce(gap > {SESSION_GAP}, true)::INT)::BIGINT"
    write("sessions", f"SELECT country, {starts} FROM ({gaps}) JOIN read_json('users/*') USING (user) GROUP BY 1")


def pagerank() -> None:
    duckdb.execute("CREATE TABLE edges AS FROM read_csv('edges/*', header=false, delim=' ', names=['node', 'target'])")
    duckdb.execute("CREATE TABLE ranks AS SELECT node, 1.0::DOUBLE rank, count(*) degree FROM edges GROUP BY 1")
    sums = "SELECT target node, 0.15 + 0.85 * sum(rank / degree) rank FROM edges JOIN ranks USING (node) GROUP BY 1"
    for _ in range(ITERATIONS):
        duckdb.execute(
            f"CREATE OR REPLACE TABLE ranks AS SELECT node, new.rank, degree FROM ranks JOIN ({sums}) new USING (node)"
        )
    write("ranks", "SELECT node, rank FROM ranks")


def parquet() -> None:
    os.makedirs(f"{out}/revenue")
    duckdb.read_parquet("sales/*.parquet").query(
        "sales",
        """SELECT store, category, count(*) AS sales, sum(cents)::BIGINT AS cents, max(quantity) AS largest
           FROM sales WHERE quantity > 2 GROUP BY store, category""",
    ).write_parquet(f"{out}/revenue/part-0.parquet")


globals()[workload]()
