"""Runs that follow the first: small changes to large tables."""

import re
import statistics
from pathlib import Path

from measure import Bench, duck, median, peer, timed


def later_days(bench: Bench) -> None:
    folder = bench.workload("orders", "days")
    bench.run(folder)
    peer(folder, "tables")
    days = []
    for day in sorted((folder / "later").iterdir()):
        arrived = day.rename(folder / "landing/orders" / day.name)
        days.append((bench.run(folder), peer(folder, "increment", str(arrived))))
        print("later day: {}; DuckDB by hand {}".format(*days[-1]))
    ours, theirs = (sum(day.seconds for day in column) for column in zip(*days))
    bench.races["Orders, three later days"] = (ours, theirs)
    print(f"  in all: {ours:.2f} s and {theirs:.2f} s; {theirs / ours:.2f}x")
    for table, columns in [("silver_orders", "sum(order_id)"), ("gold_daily_segment", "sum(unique_customers)")]:
        sql = f"SELECT count(*), {columns} FROM {table}"
        assert [tuple(bench.query(folder, sql))] == duck(sql, str(folder / "peer.duckdb")), (
            f"{table} differs from DuckDB's"
        )
    print(f"  verify passes: {timed([bench.binary, 'verify'], folder)}")


def change_sizes(bench: Bench) -> None:
    for policy in ["AUTO", "FULL"]:
        folder = bench.workload("orders", "sizes")
        for file in (folder / "transformations").iterdir():
            file.write_text(re.sub(r"(MATERIALIZED[^;]*?) AS\n", rf"\1 REFRESH POLICY {policy} AS\n", file.read_text()))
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
