"""Orders in SQL beside the same pipeline in Spark, and in Rust."""

import dataclasses
import shutil

from first_runs import check_table, check_tables
from measure import Bench, median, peer, release_build, timed


def spark(bench: Bench) -> None:
    """One round, since Spark takes minutes."""
    folder = bench.workload("orders", "spark")
    for command in ["dry-run", "run"]:
        ours = timed([bench.binary, command], folder)
        theirs = timed(["bash", "peers/run_spark.sh", command], folder)
        print(f"{command}: {ours.seconds:.3f} s; Spark {theirs.seconds:.1f} s; {theirs.seconds / ours.seconds:.0f}x")
    for table in (folder / "warehouse/default").glob("[!_.]*"):
        check_table(f"{table}/data/*.parquet", f"{folder}/peer-spark/spark-warehouse/{table.name}/*.parquet")


def rust(bench: Bench) -> None:
    in_rust = dataclasses.replace(bench, binary=release_build("orders"))
    folder, in_sql = bench.workload("orders", "rust"), bench.workload("orders")
    shutil.rmtree(folder / "transformations")
    rounds = [(in_rust.run_afresh(folder), bench.run_afresh(in_sql)) for _ in range(bench.rounds)]
    print("orders in Rust: {}; in SQL {}".format(*(median(list(column)) for column in zip(*rounds))))
    peer(folder, "parquet")
    check_tables(folder)
    for day in sorted(file.name for file in (folder / "later").iterdir()):
        for project in (folder, in_sql):
            (project / "later" / day).rename(project / "landing/orders" / day)
        print(f"  later day: {in_rust.run(folder)}; in SQL {bench.run(in_sql)}")
