#!/usr/bin/env python3
"""Times whole processes: run.py BINARY SCRATCH_FOLDER [BENCHMARK ...]. Needs `duckdb`.

Peers alternate with `pipelines` in the same run, results are checked, and each figure is a median.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import duckdb

ORDERS = Path(__file__).parent / "orders"
ORDERS_TABLES = ["bronze_orders", "silver_orders", "gold_daily_segment", "gold_rollup", "gold_customer_totals"]


@dataclass
class Timing:
    seconds: float
    peak_gb: float = 0.0

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.peak_gb:.2f} GB"


def median(timings: list[Timing]) -> Timing:
    return Timing(statistics.median(one.seconds for one in timings), max(one.peak_gb for one in timings))


def timed(command: list[str], folder: Path) -> Timing:
    os.sync()  # So that no process waits for what the one before it wrote.
    with (folder / "last.log").open("w") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{command} failed:\n{(folder / 'last.log').read_text()}")
    return Timing(seconds, usage.ru_maxrss * 1024 / 1e9)


def _execute(sql: str, database: str) -> list[tuple[object, ...]]:
    with duckdb.connect(database) as db:
        return db.execute(f"SET TimeZone = 'UTC'; {sql}").fetchall()


def duck(sql: str, database: str = ":memory:") -> list[tuple[object, ...]]:
    """In a process of its own, since a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_execute, sql, database).result()


@dataclass
class Bench:
    binary: str
    scratch: Path
    rows: int
    rounds: int

    def project(self, name: str, sql: str) -> Path:
        folder = self.scratch / name
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "transformations").mkdir(parents=True)
        (folder / "pipeline.yml").write_text(f"name: {name}\n")
        (folder / "transformations/pipeline.sql").write_text(sql)
        return folder

    def run(self, folder: Path, *flags: str) -> Timing:
        return timed([self.binary, "run", *flags], folder)

    def run_afresh(self, folder: Path) -> Timing:
        shutil.rmtree(folder / "warehouse", ignore_errors=True)
        return self.run(folder)

    def query(self, folder: Path, sql: str) -> list[object]:
        out = subprocess.run(
            [self.binary, "query", sql, "--format", "json"], cwd=folder, check=True, capture_output=True
        )
        return list(json.loads(out.stdout).values())

    def orders_project(self, name: str, policy: str = "AUTO") -> Path:
        data = self.scratch / f"orders-{self.rows}"
        if not data.exists():
            subprocess.run([sys.executable, ORDERS / "generate.py", data, "--rows", str(self.rows)], check=True)
        statements = "".join(file.read_text() for file in sorted((ORDERS / "transformations").iterdir())).split(";")
        with_policy = (
            s.replace(" AS\n", f" REFRESH POLICY {policy} AS\n", 1) if "MATERIALIZED" in s else s for s in statements
        )
        folder = self.project(name, ";".join(with_policy))
        shutil.copytree(data, folder, copy_function=os.link, dirs_exist_ok=True)
        return folder


def peer(folder: Path, *arguments: str) -> Timing:
    return timed([sys.executable, str(ORDERS.resolve() / "peers/run_duckdb.py"), *arguments], folder)


def megabytes(folder: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(pattern)) // 1_000_000


def first_run(bench: Bench) -> None:
    folder, plain = bench.orders_project("first"), bench.orders_project("plain", "FULL")
    rounds = [(bench.run_afresh(folder), peer(folder, "parquet"), bench.run_afresh(plain)) for _ in range(bench.rounds)]
    ours, theirs, stateless = (median(list(column)) for column in zip(*rounds))
    for table in ORDERS_TABLES:
        digest = "SELECT count(*), sum(hash(rows)) FROM (SELECT {} FROM '{}') rows"
        columns = "* REPLACE (created_at::TIMESTAMP AS created_at)" if table == "silver_orders" else "*"
        paths = [f"{folder}/warehouse/default/{table}/data/*.parquet", f"{folder}/peer-parquet/{table}.parquet"]
        stored, expected = (duck(digest.format(columns, path)) for path in paths)
        assert stored == expected, f"{table} differs from DuckDB's"
    print(f"first run: {ours}; DuckDB {theirs}; {theirs.seconds / ours.seconds:.2f}x")
    print(f"  without helper state (REFRESH POLICY FULL): {stateless}")
    visible, hidden = megabytes(folder, "warehouse/*/*/data/*"), megabytes(folder, "warehouse/*/*/hidden-*/data/*")
    print(f"  on disk: {visible} MB and {hidden} MB of helper state; DuckDB {megabytes(folder, 'peer-parquet/*')} MB")
    print(f"  with nothing new: {median([bench.run(folder) for _ in range(9)])}")
    print(f"  dry-run: {median([timed([bench.binary, 'dry-run'], folder) for _ in range(9)])}")


def later_days(bench: Bench) -> None:
    folder = bench.orders_project("days")
    bench.run(folder)
    peer(folder, "tables")
    for day in sorted((folder / "later").iterdir()):
        arrived = day.rename(folder / "landing/orders" / day.name)
        print(f"later day: {bench.run(folder)}; DuckDB by hand {peer(folder, 'increment', str(arrived))}")
    for table, columns in [("silver_orders", "sum(order_id)"), ("gold_daily_segment", "sum(unique_customers)")]:
        sql = f"SELECT count(*), {columns} FROM {table}"
        assert [tuple(bench.query(folder, sql))] == duck(sql, str(folder / "peer.duckdb")), (
            f"{table} differs from DuckDB's"
        )
    print(f"  verify passes: {timed([bench.binary, 'verify'], folder)}")


def change_sizes(bench: Bench) -> None:
    for policy in ["AUTO", "FULL"]:
        folder = bench.orders_project("sizes", policy)
        held = [
            file.rename(folder / "later" / file.name) for file in sorted((folder / "landing/orders").iterdir())[-10:]
        ]
        bench.run(folder)
        lines = (folder / "later/day-100.json").read_text().splitlines(keepends=True)
        for file in held:
            file.rename(folder / "landing/orders" / file.name)
        timings = {"10%": bench.run(folder)}
        (folder / "landing/orders/part.json").write_text("".join(lines[: len(lines) // 10]))
        timings["0.1%"] = bench.run(folder)
        (folder / "later/day-101.json").rename(folder / "landing/orders/day-101.json")
        timings["1%"] = bench.run(folder)
        print(f"{policy}: " + "; ".join(f"{size} takes {timing.seconds:.2f} s" for size, timing in timings.items()))


UPSERTS = {
    "merge": "MERGE INTO people t USING STREAM read_files('in', format => 'parquet') s ON t.id = s.id SEQUENCE BY s.seq "
    "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
    "cdc": "AUTO CDC INTO people FROM STREAM read_files('in', format => 'parquet') KEYS (id) SEQUENCE BY seq",
}


def upsert(bench: Bench) -> None:
    """A hundredth of the table: 45% new keys, 45% among the newest twentieth, and 10% anywhere."""
    rows, step = bench.rows, bench.rows // 100

    def write(path: Path, ids: str, seq: int) -> None:
        duck(f"""COPY (SELECT id, {seq}::BIGINT AS seq, 'Person ' || hash(id, {seq}) % 1000000 AS name,
            'City ' || hash(id) % 300 AS city, (hash(id, {seq}, 1) % 100000 / 100)::DECIMAL(10, 2) AS balance,
            TIMESTAMP '2026-01-01' + to_seconds(id + {seq}) AS seen FROM ({ids})) TO '{path}'""")

    for name, flow in UPSERTS.items():
        folder = bench.project(name, f"CREATE FLOW f AS {flow}")
        (folder / "in").mkdir()
        write(folder / "in/0.parquet", f"SELECT range AS id FROM range({rows})", 0)
        afresh, timings = median([bench.run_afresh(folder) for _ in range(bench.rounds)]), []
        for seq in range(1, 6):
            key = f"""CASE WHEN range % 20 < 9 THEN {rows + seq * step} + range
                WHEN range % 20 < 18 THEN {rows - 1} - (hash(range, {seq}) % {rows // 20})::BIGINT
                ELSE (hash(range, {seq}) % {rows})::BIGINT END"""
            write(folder / f"in/{seq}.parquet", f"SELECT {key} AS id FROM range({step})", seq)
            timings.append(bench.run(folder))
        newest = f"SELECT count(*), sum(seq) FROM (SELECT max(seq) AS seq FROM '{folder}/in/*.parquet' GROUP BY id)"
        assert [tuple(bench.query(folder, "SELECT count(*), sum(seq) FROM people"))] == duck(newest)
        print(f"{name}: upsert {median(timings)}; afresh {afresh}; {median(timings).seconds / afresh.seconds:.1%}")
    (folder / "transformations/pipeline.sql").write_text(
        "CREATE STREAMING TABLE t AS SELECT * FROM STREAM parquet.`in`"
    )
    print(f"  the same rows appended, with no keys: {bench.run_afresh(folder)}")


def small_runs(bench: Bench) -> None:
    folder = bench.project(
        "small",
        """CREATE STREAMING TABLE events AS SELECT * FROM STREAM read_files('in', format => 'csv', schema => 'id INT, n INT');
        CREATE STREAMING TABLE latest FLOW AUTO CDC FROM STREAM(events) KEYS (id) SEQUENCE BY n;
        CREATE MATERIALIZED VIEW totals AS SELECT id % 10 AS bucket, count(*) AS events FROM events GROUP BY 1""",
    )
    (folder / "in").mkdir()
    seconds = []
    for run in range(2032):
        (folder / f"in/{run}.csv").write_text(
            "id,n\n" + "".join(f"{(run * 7 + row) % 500},{run}\n" for row in range(10))
        )
        seconds.append(bench.run(folder).seconds)
    assert bench.query(folder, "SELECT sum(events) FROM totals") == [20320]
    # Means over 64 runs, so that each takes in a whole round of upkeep.
    early, late = (statistics.mean(seconds[middle - 32 : middle + 32]) for middle in (200, 2000))
    print(f"small runs: around the 200th {early * 1000:.0f} ms; the 2,000th {late * 1000:.0f} ms; {late / early:.2f}x")


BENCHMARKS: dict[str, Callable[[Bench], None]] = {
    function.__name__: function for function in [first_run, later_days, change_sizes, upsert, small_runs]
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("benchmarks", nargs="*", default=list(BENCHMARKS), help=", ".join(BENCHMARKS))
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for chosen in args.benchmarks:
        BENCHMARKS[chosen](Bench(str(args.binary.resolve()), args.scratch.resolve(), args.rows, args.rounds))
