"""Keep a cleaned copy of a web server's log, and report on it: the slowest pages, and who meets them.

The second report needs the cleaned requests again after the first is done. flumec can scan the raw log twice, read
the cleaned copy back, or store just the fields that it needs, and takes whichever moves the fewest bytes.

    flumec plan samples/etl.py
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flumec

LOGS = str(Path(__file__).parent / "data" / "weblog")

Row = dict[str, Any]


def clean(request: Row) -> Iterator[Row]:
    if request["agent"].endswith("bot") or request["user"] is None:
        flumec.counter("dropped").add(1)
    else:
        yield {"time": request["time"], "user": request["user"], "path": request["path"], "ms": request["ms"]}


def slower_than_usual(visit: tuple[str, tuple[str, int]], usual_ms: dict[str, float]) -> bool:
    path, (_user, ms) = visit
    return ms > 3 * usual_ms[path]


def build(p: flumec.Pipeline, input: str = LOGS, output: str = "out/etl") -> None:
    requests = p.read_jsonl(f"{input}/requests.jsonl").flat_map(clean)
    requests.write_jsonl(f"{output}/clean")

    usual_ms = requests.map(lambda row: (row["path"], row["ms"])).combine_per_key(flumec.MEAN)
    usual_ms.write_jsonl(f"{output}/mean_ms")

    visits = requests.map(lambda row: (row["path"], (row["user"], row["ms"])))
    slow = visits.filter(slower_than_usual, side=[usual_ms.as_dict()])
    slow.values().count_per_key().write_jsonl(f"{output}/slow_requests_by_user")
