"""Reads what a contender wrote, and compares it with the reference."""

from __future__ import annotations

import hashlib
import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

Answer = dict[str, Any]


def _lines(folder: Path) -> list[bytes]:
    return [line for part in sorted(folder.glob("part*")) for line in part.read_bytes().splitlines()]


def _digest(lines: list[bytes]) -> str:
    return hashlib.sha256(b"\n".join(lines)).hexdigest()


def _table(folder: Path) -> Any:
    if folder.name == "sorted":
        return _digest(_lines(folder))
    if folder.name == "matches":
        return _digest(sorted(_lines(folder)))
    if folder.name == "revenue":
        import pyarrow.parquet as pq

        rows = (row for part in folder.glob("part*") for row in pq.read_table(part).to_pylist())
        return sorted(tuple(sorted(row.items())) for row in rows)
    return sorted(map(json.loads, _lines(folder)))


def read_answer(out: Path) -> Answer:
    """A table for each folder. mrjob writes one folder, with the table's name in every key."""
    if not (tagged := _lines(out)):
        return {folder.name: _table(folder) for folder in out.iterdir() if folder.name[0] not in "._"}
    tables = defaultdict(list)
    for line in tagged:
        (name, key), value = map(json.loads, line.split(b"\t"))
        tables[name].append([key, value])
    return {name: sorted(rows) for name, rows in tables.items()}


def same(got: Any, wanted: Any) -> bool:
    """Sums of floats depend on their order."""
    if got == wanted or isinstance(wanted, float):
        return got == wanted or math.isclose(got, wanted, rel_tol=1e-9)
    if isinstance(wanted, dict):
        return got.keys() == wanted.keys() and all(same(got[name], wanted[name]) for name in wanted)
    return isinstance(wanted, list) and len(got) == len(wanted) and all(map(same, got, wanted))
