"""A shop's product report, in the shape of the example plan of FlumeJava (Chambers et al., PLDI 2010).

    catalog ----+-----------------------------------> output 1
                +-- A --------------+
    web orders ---- B --+           |
                        +-- D ------+-- join -- F --> output 2
    till sales ---- C --+           |
    page views ---- count -- E -----+

It takes two rounds: one for the count, and one for the three-way join.

    flumec plan samples/figure_1_2.py
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import flumec

SHOP = str(Path(__file__).parent / "data" / "shop")

Row = dict[str, Any]
Sale = tuple[str, int, int]  # Product, units, and the price paid for each in cents.


def category_by_product(entry: Row) -> tuple[str, str]:  # A
    return entry["product"], entry["category"]


def web_sales(order: Row) -> Iterator[Sale]:  # B
    for item in order["items"]:
        yield item["product"], item["units"], item["cents"]


def till_sale(line: str) -> Sale:  # C
    _store, product, units, cents = line.split("\t")
    return product, int(units), int(cents)


def revenue_by_product(sale: Sale) -> tuple[str, int]:  # D
    product, units, cents = sale
    return product, units * cents


def views_by_product(page: tuple[str, int]) -> Iterator[tuple[str, int]]:  # E
    path, views = page
    if path.startswith("/products/"):
        yield path.removeprefix("/products/"), views


def report_row(group: tuple[str, tuple[Iterable[str], Iterable[int], Iterable[int]]]) -> Row:  # F
    product, (categories, revenues, views) = group
    return {
        "product": product,
        "category": min(categories, default=None),  # None for a product that has left the catalog.
        "revenue_cents": sum(revenues),
        "views": sum(views),
    }


def build(p: flumec.Pipeline, input: str = SHOP, output: str = "out/figure_1_2") -> None:
    catalog = p.read_jsonl(f"{input}/catalog.jsonl")
    web = p.read_jsonl(f"{input}/web_orders.jsonl").flat_map(web_sales)
    till = p.read_text(f"{input}/till_sales.tsv").map(till_sale)
    views = p.read_text(f"{input}/page_views.txt").count().flat_map(views_by_product)

    revenue = web.union(till).map(revenue_by_product)
    report = catalog.map(category_by_product).cogroup(revenue, views).map(report_row)

    catalog.write_jsonl(f"{output}/catalog")  # The catalog as it stood for this report.
    report.write_jsonl(f"{output}/report")
