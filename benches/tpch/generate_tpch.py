#!/usr/bin/env python3
"""Writes TPC-H as a project: generate_tpch.py DIR --rows N, where 10 million stands for scale factor 1.

The data and the queries come from the `tpchgen` crate. The 8 tables land as Parquet files.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import duckdb

TABLES = ["region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"]
# The values that the specification validates each query with.
PARAMETERS = {
    1: "90",
    2: "15|BRASS|EUROPE",
    3: "BUILDING|1995-03-15",
    4: "1993-07-01",
    5: "ASIA|1994-01-01",
    6: "1994-01-01|0.06|24",
    7: "FRANCE|GERMANY",
    8: "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    9: "green",
    10: "1993-10-01",
    11: "GERMANY|0.0001",
    12: "MAIL|SHIP|1994-01-01",
    13: "special|requests",
    14: "1995-09-01",
    15: "1996-01-01",
    16: "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    17: "Brand#23|MED BOX",
    18: "300",
    19: "Brand#12|Brand#23|Brand#34|1|10|20",
    20: "forest|1994-01-01|CANADA",
    21: "SAUDI ARABIA",
    22: "13|31|23|29|30|18|17",
}
LIMITS = {2: 100, 3: 10, 10: 20, 18: 100, 21: 100}


def query(number: int, template: str) -> str:
    values = PARAMETERS[number].split("|")
    text = re.sub(r":(\d+)", lambda place: values[int(place[1]) - 1], template).replace(" day (3)", " day")
    text = re.sub(r"create view (.*?) as(.*?);(.*?);.*", r"with \1 as (\2) \3", text, flags=re.DOTALL)
    text = text.replace("revenue:s", "revenue0").replace("\tsum(l_quantity)\n", "\tsum(l_quantity) as quantity\n")
    return text.strip().removesuffix(";") + (f"\nlimit {LIMITS[number]}" if number in LIMITS else "")


def typed(column: str, guessed: str) -> str:
    is_exact = guessed == "DOUBLE" or column == "l_quantity"
    return f"{column}::DECIMAL(15, 2) AS {column}" if is_exact else column


def generate(root: Path, rows: int) -> None:
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as raw:
        crate = ["--manifest-path", str(Path(__file__).resolve().parent / "Cargo.toml")]
        subprocess.run(["cargo", "run", "--quiet", "--release", *crate, str(rows / 1e7)], cwd=raw, check=True)
        for table in TABLES:
            (root / "landing" / table).mkdir(parents=True)
            source = duckdb.read_csv(f"{raw}/{table}.csv")
            columns = ", ".join(typed(name, str(kind)) for name, kind in zip(source.columns, source.types))
            source.select(columns).write_parquet(f"{root}/landing/{table}/0.parquet")
            ours.append(f"CREATE STREAMING TABLE {table} AS SELECT * FROM STREAM parquet.`landing/{table}`")
            theirs.append(f"CREATE OR REPLACE TABLE {table} AS FROM 'landing/{table}/*.parquet'")
        for number in PARAMETERS:
            text = query(number, Path(raw, f"q{number}.sql").read_text())
            ours.append(f"CREATE MATERIALIZED VIEW q{number} AS\n{text}")
            theirs.append(f"CREATE OR REPLACE TABLE q{number} AS\n{text}")
    for name, statements in [("transformations/tpch.sql", ours), ("peers/duckdb_full.sql", theirs)]:
        (root / name).parent.mkdir()
        (root / name).write_text(";\n\n".join(statements) + ";\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    args = parser.parse_args()
    generate(args.dir.resolve(), args.rows)
