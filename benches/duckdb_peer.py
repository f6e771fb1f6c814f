#!/usr/bin/env python3
"""Runs peers/duckdb_full.sql in DuckDB, from a workload's folder: duckdb_peer.py tables | parquet | increment FILE.

`tables` keeps DuckDB's own tables in peer.duckdb; `parquet` writes each table to peer-parquet/, as a
lakehouse would; `increment` applies one new file to peer.duckdb. Prints seconds per statement.
"""

import re
import sys
import time
from pathlib import Path

import duckdb


def statements(name: str) -> list[str]:
    return [s.strip() for s in Path("peers", name).read_text().split(";\n") if s.strip()]


def as_parquet(statement: str) -> str:
    table = re.match(r"CREATE OR REPLACE TABLE (\w+) AS(.*)", statement, re.DOTALL)
    if not table:
        return statement
    name, query = table.groups()
    path = f"peer-parquet/{name}.parquet"
    return f"COPY ({query}) TO '{path}'; CREATE VIEW {name} AS FROM '{path}'"


mode, full = sys.argv[1], statements("duckdb_full.sql")
if mode == "parquet":
    Path("peer-parquet").mkdir(exist_ok=True)
    db, script = duckdb.connect(), [as_parquet(s) for s in full]
elif mode == "tables":
    db, script = duckdb.connect("peer.duckdb"), full
else:
    increment = [s.replace("$file", sys.argv[2]) for s in statements("duckdb_increment.sql")]
    db, script = duckdb.connect("peer.duckdb"), increment + full[-3:]

db.execute("SET preserve_insertion_order = false")
for step, statement in enumerate(script):
    start = time.perf_counter()
    db.execute(statement)
    print(f"step {step}: {time.perf_counter() - start:.2f} s")
db.close()
