"""Ten times the rows, the datasets and the files."""

import shutil
import subprocess
from pathlib import Path

from measure import Bench, duck, median, timed


def cached(folder: Path) -> Path:
    """Reads its input into the page cache."""
    subprocess.run(["cat", *folder.glob("landing/orders/*")], stdout=subprocess.DEVNULL, check=True)
    return folder


def more_rows(bench: Bench) -> None:
    small, folder = bench.workload("orders"), bench.workload("orders", "more-rows", bench.rows * 10)
    usual = median([bench.run_afresh(cached(small), "--memory-limit", "2g") for _ in range(bench.rounds)])
    large = bench.run(cached(folder), "--memory-limit", "2g")
    print(f"orders under 2g: {usual}; ten times the rows {large}; {large.seconds / usual.seconds:.1f}x")
    newest = """SELECT arg_max_null(customer_id IS NOT NULL AND amount <> 'N/A', version) AS is_kept
        FROM 'warehouse/default/bronze_orders/data/*.parquet' GROUP BY order_id::BIGINT"""
    expected = duck(f"SELECT count(*) FROM ({newest}) WHERE is_kept", folder=folder)
    assert [tuple(bench.query(folder, "SELECT sum(orders) FROM gold_customer_totals"))] == expected
    (folder / "later/day-100.json").rename(folder / "landing/orders/day-100.json")
    print(f"  a later day: {bench.run(folder, '--memory-limit', '2g')}")
    shutil.rmtree(folder)


def more_datasets(bench: Bench) -> None:
    """Chains of ten: a streaming table, and views that each join the one before to it."""
    for count in [200, 2000]:
        source = "STREAM read_files('in', format => 'csv', schema => 'id INT, n BIGINT')"
        statements = [
            f"""CREATE MATERIALIZED VIEW d{i} AS SELECT a.id, sum(a.n + b.n) AS n
                FROM d{i - 1} a JOIN d{i - i % 10} b ON a.id = b.id GROUP BY a.id"""
            if i % 10
            else f"CREATE STREAMING TABLE d{i} AS SELECT * FROM {source}"
            for i in range(count)
        ]
        folder = bench.project("datasets", ";\n".join(statements))
        (folder / "in").mkdir()
        (folder / "in/0.csv").write_text("id,n\n" + "".join(f"{row},1\n" for row in range(100)))
        dry, first, idle = timed([bench.binary, "dry-run"], folder), bench.run(folder), bench.run(folder)
        assert bench.query(folder, f"SELECT sum(n) FROM d{count - 1}") == [1000]
        print(f"{count} datasets: dry-run {dry}; first run {first}; with nothing new {idle}")


def more_files(bench: Bench) -> None:
    for count in [10_000, 100_000]:
        source = "STREAM read_files('in', format => 'json', schema => 'id BIGINT, note STRING')"
        folder = bench.project("files", f"CREATE STREAMING TABLE t AS SELECT * FROM {source}")
        files = [folder / f"in/{number % 100}/{number}.json" for number in range(count + 5)]
        rows = "".join(f'{{"id": {row}, "note": "row {row}"}}\n' for row in range(10))
        for file in files[:count]:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(rows)
        first, one_more, listing = bench.run(folder), [], []
        for file in files[count:]:
            file.write_text(rows)
            one_more.append(bench.run(folder))
            listing.append(timed(["find", "in", "-type", "f", "-printf", "%p %s %T@\n"], folder))
        assert bench.query(folder, "SELECT count(*) FROM t") == [len(files) * 10]
        print(f"{count} files: {first}; one more {median(one_more)}; listed by `find` {median(listing).seconds:.3f} s")
