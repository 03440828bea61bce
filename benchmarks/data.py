"""Seeded inputs for the workloads. Each is written on first use, and kept."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

PARTS = 4
_BATCH = 100_000
_LETTERS = np.array(list("etaoinshrdlucmfw"))


def _vocabulary(size: int) -> np.ndarray:
    rng = np.random.default_rng(1)
    rows, lengths = _LETTERS[rng.integers(0, len(_LETTERS), (size, 10))].tolist(), rng.integers(2, 11, size)
    return np.array(["".join(row[:length]) for row, length in zip(rows, lengths, strict=True)], dtype=object)


def _zipf(rng: np.random.Generator, size: int, exponent: float) -> Callable[[int], np.ndarray]:
    """Draws ranks below `size`."""
    cumulative = np.cumsum(np.arange(1, size + 1) ** -exponent)
    return lambda count: np.searchsorted(cumulative, rng.random(count) * cumulative[-1])


def _batches(total: int) -> Iterator[range]:
    step = min(_BATCH, -(-total // PARTS))
    return (range(start, min(total, start + step)) for start in range(0, total, step))


def _text(rng: np.random.Generator, scale: float) -> Iterator[Iterable[str]]:
    """54 MB: 8 million words, ten to a line, from a vocabulary of 200,000."""
    words, draw = _vocabulary(200_000), _zipf(rng, 200_000, 1.05)
    for batch in _batches(int(800_000 * scale)):
        yield map(" ".join, words[draw(10 * len(batch))].reshape(-1, 10).tolist())


def _hits(rng: np.random.Generator, scale: float) -> Iterator[Iterable[str]]:
    """62 MB: a million requests by 100,000 users for 50,000 pages."""
    pages, page, user = _vocabulary(50_000), _zipf(rng, 50_000, 1.05), _zipf(rng, int(100_000 * scale), 0.6)
    for batch in _batches(int(1_000_000 * scale)):
        n = len(batch)
        columns = user(n), pages[page(n)], rng.integers(0, 86_400, n), rng.integers(0, 50_000, n)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        yield (f'{{"user": {u}, "url": "/p/{url}", "ts": {ts}, "bytes": {size}}}' for u, url, ts, size in rows)


def _users(rng: np.random.Generator, scale: float) -> Iterator[Iterable[str]]:
    for batch in _batches(int(100_000 * scale)):
        rows = zip(batch, rng.integers(0, 60, len(batch)).tolist(), strict=True)
        yield (f'{{"user": {user}, "country": "c{country}"}}' for user, country in rows)


def _edges(rng: np.random.Generator, scale: float) -> Iterator[Iterable[str]]:
    """500,000 edges: each of 50,000 nodes links to the next, and to nine popular ones."""
    nodes = int(50_000 * scale)
    draw = _zipf(rng, nodes, 0.8)
    for batch in _batches(nodes):
        rows = zip(batch, draw(9 * len(batch)).reshape(-1, 9).tolist(), strict=True)
        yield (f"{node} {target}" for node, popular in rows for target in [(node + 1) % nodes, *popular])


def _requests(rng: np.random.Generator, scale: float) -> Iterator[Iterable[str]]:
    """23 MB, in time order: 5,000 visits by 4,000 users, of 40 requests on average."""
    visits, pages = int(5_000 * scale), _vocabulary(2_000)
    lengths = rng.geometric(1 / 40, visits)
    visit, total = np.repeat(np.arange(visits), lengths), int(lengths.sum())
    seconds = rng.integers(0, 80_000, visits)[visit] + (rng.random(total) * lengths[visit] * 45).astype(int)
    times = np.datetime_as_string(np.datetime64("2024-03-01") + seconds.astype("timedelta64[s]"))
    users = rng.integers(0, int(4_000 * scale), visits)[visit]
    agents = rng.choice(["desktop", "mobile", "searchbot"], visits, p=[0.5, 0.4, 0.1])[visit]
    columns = times, users, agents, pages[_zipf(rng, 2_000, 1.05)(total)], rng.exponential(80, total).astype(int)
    yield (
        f'{{"time":"{time}Z","user":"u{user}","agent":"{agent}","path":"/p/{page}","status":200,"ms":{ms}}}'
        for time, user, agent, page, ms in zip(*(c[np.argsort(seconds)].tolist() for c in columns), strict=True)
    )


def _documents(rng: np.random.Generator, scale: float) -> Iterator[Iterable[str]]:
    """7 MB: 2,500 documents of 400 words."""
    words, draw = _vocabulary(50_000), _zipf(rng, 50_000, 1.05)
    for batch in _batches(int(2_500 * scale)):
        yield (f'{{"id":"d{number}","text":"{" ".join(words[draw(400)])}"}}' for number in batch)


def _orders(rng: np.random.Generator, scale: float) -> Iterator[Iterable[str]]:
    """70 MB: two million orders by a million customers."""
    for batch in _batches(int(2_000_000 * scale)):
        columns = rng.integers(0, int(1_000_000 * scale), len(batch)), rng.integers(1, 100_000, len(batch))
        rows = zip(batch, *(column.tolist() for column in columns), strict=True)
        yield (f"order-{number:09d}\t{customer}\t{cents}\tshipped" for number, customer, cents in rows)


def _customers(rng: np.random.Generator, scale: float) -> Iterator[Iterable[str]]:
    """21 MB: a million customers."""
    names = _vocabulary(50_000)
    for batch in _batches(int(1_000_000 * scale)):
        rows = zip(batch, names[rng.integers(0, len(names), (len(batch), 2))].tolist(), strict=True)
        yield (f"{customer}\t{first} {last}" for customer, (first, last) in rows)


def _records(rng: np.random.Generator, scale: float) -> Iterator[Iterable[str]]:
    """200 MB: two million lines of 100 bytes, each starting with a different key of 20 characters."""
    for batch in _batches(int(2_000_000 * scale)):
        rows = zip(rng.integers(0, 1 << 48, len(batch)).tolist(), batch, strict=True)
        yield (f"{key:012x}{number:08x} {rng.bytes(39).hex()}" for key, number in rows)


def _write_sales(rng: np.random.Generator, scale: float, folder: Path) -> None:
    """50 million rows of Parquet, with 1,000 stores and 20 categories."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    categories, rows = pa.array(_vocabulary(20).tolist()), int(50_000_000 * scale) // PARTS
    for number in range(PARTS):
        columns = {
            "store": rng.integers(0, 1000, rows),
            "category": categories.take(rng.integers(0, len(categories), rows)),
            "quantity": rng.integers(1, 20, rows),
            "cents": rng.integers(1, 100_000, rows),
            "customer": rng.integers(0, 1_000_000, rows),
        }
        pq.write_table(pa.table(columns), folder / f"part-{number}.parquet")


_TABLES = {
    "text": _text,
    "hits": _hits,
    "users": _users,
    "edges": _edges,
    "requests.jsonl": _requests,
    "documents": _documents,
    "orders": _orders,
    "customers": _customers,
    "records": _records,
}
INPUTS = {"wordcount": ["text"], "weblog": ["hits", "users"], "pagerank": ["edges"]}
INPUTS |= {"join": ["orders", "customers"], "sort": ["records"], "parquet": ["sales"]}
INPUTS |= {"sessions": ["requests.jsonl"], "etl": ["requests.jsonl"], "tfidf": ["documents"]}


def prepare(root: Path, workload: str, scale: float) -> Path:
    """The folder that holds a folder for each input of `workload`."""
    folder = root / f"scale-{scale:g}"
    for table in (table for table in INPUTS[workload] if not (folder / table).exists()):
        unfinished = folder / f".{table}"
        unfinished.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(7)
        if table == "sales":
            _write_sales(rng, scale, unfinished)
        else:
            _write_lines(_TABLES[table](rng, scale), unfinished)
        unfinished.rename(folder / table)
    return folder


def _write_lines(batches: Iterable[Iterable[str]], folder: Path) -> None:
    parts = [(folder / f"part-{number}").open("w") for number in range(PARTS)]
    for index, lines in enumerate(batches):
        parts[index % PARTS].write("\n".join(lines) + "\n")
    for part in parts:
        part.close()
