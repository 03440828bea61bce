"""Summarize a web server's log by country: errors, slow requests and the most visited pages.

A request is slow if it takes more than twice the mean, which reaches that step as a side input. Countries come from
a join with the users, and a counter reports how many requests were dropped as bots'.

    flumec run samples/weblog.py -p top=5
"""

from pathlib import Path
from typing import Any

import flumec

LOGS = str(Path(__file__).parent / "data" / "weblog")

Row = dict[str, Any]
Tally = dict[str, int]


def is_human(request: Row) -> bool:
    if request["agent"].endswith("bot"):
        flumec.counter("bot requests").add(1)
        return False
    return True


def by_country(joined: tuple[str | None, tuple[Row, str | None]]) -> tuple[str, Row]:
    _user, (request, country) = joined
    return country or "unknown", request


def tally(visit: tuple[str, Row], mean_ms: float) -> tuple[str, Tally]:
    country, request = visit
    return country, {"requests": 1, "errors": int(request["status"] >= 500), "slow": int(request["ms"] > 2 * mean_ms)}


def add_tallies(a: Tally, b: Tally) -> Tally:
    return {name: a[name] + b[name] for name in a}


def page_by_country(counted: tuple[tuple[str, str], int]) -> tuple[str, Row]:
    (country, path), hits = counted
    return country, {"path": path, "hits": hits}


def build(p: flumec.Pipeline, input: str = LOGS, output: str = "out/weblog", top: int = 3) -> None:
    requests = p.read_jsonl(f"{input}/requests.jsonl").filter(is_human)
    countries = p.read_jsonl(f"{input}/users.jsonl").map(lambda user: (user["user"], user["country"]))

    # A left join keeps the requests of visitors who were not signed in.
    visits = requests.key_by(lambda request: request["user"]).join(countries, how="left").map(by_country)

    mean_ms = requests.map(lambda request: request["ms"]).mean()
    visits.map(tally, side=[mean_ms]).combine_per_key(add_tallies).write_jsonl(f"{output}/health")

    pages = visits.map_values(lambda request: request["path"]).count().map(page_by_country)
    pages.top_per_key(top, key=lambda page: (page["hits"], page["path"])).write_jsonl(f"{output}/top_pages")
