"""Monthly cohort retention, from untidy CSV exports of orders."""

from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

import flumec

DATA = Path(__file__).parent / "data" / "orders"
MONEY = pa.decimal128(12, 2)

Row = dict[str, Any]
Purchase = tuple[date, Decimal]


def purchase(order: Row) -> tuple[str, Purchase]:
    if not order["customer"]:
        raise ValueError("no customer")
    if order["day"] is None or order["amount"] is None:  # An empty field is None in a typed column.
        raise ValueError("no day or no amount")
    if order["amount"] <= 0:
        raise ValueError("the amount is not positive")
    return order["customer"], (order["day"].replace(day=1), order["amount"])


def spending_by_month(purchases: Iterable[Purchase]) -> dict[date, Decimal]:
    spent: dict[date, Decimal] = {}
    for month, amount in purchases:
        spent[month] = spent.get(month, Decimal(0)) + amount
    return spent


def active_months(joined: tuple[str, tuple[dict[date, Decimal], str | None]]) -> Iterator[Row]:
    customer, (spent, channel) = joined
    if channel is None:
        flumec.counter("unknown customers").add(1)
    first = min(spent)
    for month, amount in spent.items():
        yield {
            "cohort": f"{first:%Y-%m}",
            "age": (month.year - first.year) * 12 + month.month - first.month,
            "customer": customer,
            "channel": channel,
            "spent": amount,
        }


def with_shares(cohort: tuple[str, Iterable[Row]]) -> Iterator[Row]:
    cells = list(cohort[1])
    size = cells[0]["customers"]  # Everyone is active at age 0, which sorts first.
    for cell in cells:
        yield {**cell, "retained": round(cell["customers"] / size, 3)}


def build(
    p: flumec.Pipeline,
    orders: str = str(DATA / "2024-*.csv"),
    customers: str = str(DATA / "customers.csv"),
    output: str = "out/retention",
    max_bad_share: float = 0.02,
) -> None:
    rows, unreadable = p.read_csv(orders, types={"day": date, "amount": MONEY}).divert_errors(max_share=max_bad_share)
    purchases, invalid = rows.map(purchase).divert_errors(max_share=max_bad_share)
    unreadable.union(invalid).write_jsonl(f"{output}/rejects")

    channels = p.read_csv(customers).map(lambda row: (row["customer"], row["channel"]))
    # map_values keeps the key, so the grouping and the join share one shuffle.
    activity = purchases.group_by_key().map_values(spending_by_month).join(channels, how="left").flat_map(active_months)
    activity.write_parquet(f"{output}/activity", partition_by="cohort")

    cells = activity.aggregate_by(["cohort", "age"], customers="count", revenue=("sum", "spent"))
    cohorts = cells.key_by(lambda cell: cell["cohort"]).group_by_key(sort_by=lambda cell: cell["age"])
    table = cohorts.flat_map(with_shares)
    table.sort(key=lambda cell: (cell["cohort"], cell["age"])).write_csv(f"{output}/cohorts")
