#!/usr/bin/env python3
"""Writes the orders workload's input: generate_orders.py DIR [--rows N] [--seed S]. Needs `duckdb`.

DIR/landing/orders/*.json   100 days of order events, JSON Lines, every value a string but `version`
DIR/landing/customers.csv   one row per customer
DIR/later/*.json            three more days, each 1% of the history, to be moved into landing/orders

Of each day's events, 90% are new orders, 8% change an order of the past week, 1% change an order
of any age and 1% repeat an event exactly. About 1% are broken, and 10% spell the date day-first.
"""

import argparse
from pathlib import Path

import duckdb

DAYS, LATER_DAYS = 100, 3

DAY = """
WITH slot AS (
  SELECT CASE WHEN i % 100 = 99 THEN i - 1 ELSE i END AS event FROM range({first}, {first} + {per_day}) t(i)
), picked AS (
  SELECT event,
         CASE WHEN event % 100 < 8 THEN greatest(0, event - (hash(event, {seed}, 1) % (7 * {per_day}))::BIGINT)
              WHEN event % 100 = 8 THEN (hash(event, {seed}, 2) % (event + 1)::UBIGINT)::BIGINT
              ELSE event END AS id
  FROM slot
), placed AS (
  SELECT *, hash(event, {seed}, 3) AS h,
         TIMESTAMP '2026-01-01' + to_seconds(id * 86400 // {per_day}) AS created
  FROM picked
)
SELECT (1000000 + id)::VARCHAR AS order_id,
       event AS version,
       CASE WHEN h % 200 <> 0 THEN 'cust_' || (hash(id, {seed}, 4) % {customers})::VARCHAR END AS customer_id,
       ['confirmed', 'confirmed', 'confirmed', ' Confirmed', 'pending', 'SHIPPED', 'cancelled'][1 + ((h >> 8) % 7)::INT] AS status,
       CASE WHEN h % 200 = 1 THEN 'N/A' ELSE printf('%d.%02d', (h >> 16) % 2000, (h >> 32) % 100) END AS amount,
       CASE WHEN (h >> 40) % 10 = 0 THEN strftime(created, '%d-%m-%Y %H:%M:%S')
            ELSE strftime(created, '%Y-%m-%d %H:%M:%S') END AS created_at,
       ['web', 'ios', 'android', 'phone'][1 + ((h >> 48) % 4)::INT] AS channel
FROM placed ORDER BY version
"""

CUSTOMERS = """
SELECT 'cust_' || i AS customer_id, 'Customer ' || i AS customer_name, 'City ' || hash(i, {seed}, 5) % 300 AS city,
       ['retail', 'smb', 'enterprise', 'partner', 'staff'][1 + (hash(i, {seed}, 6) % 5)::INT] AS segment
FROM range({customers}) t(i) WHERE i % 100 <> 0
"""


def generate(root: Path, rows: int, seed: int) -> None:
    sizes = {"per_day": rows // DAYS, "customers": max(100, rows // 25), "seed": seed}
    for folder in ("landing/orders", "later"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    db = duckdb.connect()
    db.sql(f"COPY ({CUSTOMERS.format(**sizes)}) TO '{root}/landing/customers.csv'")
    for day in range(DAYS + LATER_DAYS):
        folder = "landing/orders" if day < DAYS else "later"
        query = DAY.format(first=day * sizes["per_day"], **sizes)
        db.sql(f"COPY ({query}) TO '{root}/{folder}/day-{day:03}.json' (FORMAT json)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    generate(args.dir, args.rows, args.seed)
