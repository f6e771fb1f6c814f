"""Each workload from an empty warehouse, beside DuckDB writing Parquet."""

from pathlib import Path

from measure import Bench, duck, median, peer, timed


def megabytes(folder: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(pattern)) // 1_000_000


def check_table(ours: str, theirs: str) -> None:
    """The same rows. Where DuckDB gives a float, Spark may give a decimal of six places, so those are summed."""
    columns = duck(f"SELECT column_name, column_type FROM (DESCRIBE FROM '{theirs}')")
    exact = [f'"{name}"::{kind}' for name, kind in columns if kind != "DOUBLE"]
    floats = [f'sum("{name}"::DOUBLE)' for name, kind in columns if kind == "DOUBLE"]
    digest = ", ".join([f"count(*), sum(hash({', '.join(exact) or 0}))", *floats])
    (stored,), (expected,) = (duck(f"SELECT {digest} FROM '{files}'") for files in (ours, theirs))
    assert stored[:2] == expected[:2], f"{ours} differs from {theirs}"
    for a, b in zip(stored[2:], expected[2:]):
        assert isinstance(a, float) and isinstance(b, float) and abs(a - b) <= 1e-4 * abs(b), f"{ours}: {a} is not {b}"


def check_tables(folder: Path) -> None:
    for file in folder.glob("peer-parquet/*.parquet"):
        check_table(f"{folder}/warehouse/default/{file.stem}/data/*.parquet", str(file))


def race(bench: Bench, workload: str, label: str) -> None:
    folder = bench.workload(workload)
    rounds = [(bench.run_afresh(folder), peer(folder, "parquet")) for _ in range(bench.rounds)]
    ours, theirs = (median(list(column)) for column in zip(*rounds))
    check_tables(folder)
    bench.races[label] = (ours.seconds, theirs.seconds)
    print(f"{label}: {ours}; DuckDB {theirs}; {theirs.seconds / ours.seconds:.2f}x")
    visible, hidden = megabytes(folder, "warehouse/*/*/data/*"), megabytes(folder, "warehouse/*/*/hidden-*/data/*")
    print(f"  on disk: {visible} MB and {hidden} MB of helper state; DuckDB {megabytes(folder, 'peer-parquet/*')} MB")
    idle = median([bench.run(folder) for _ in range(9)])
    print(f"  with nothing new: {idle}; {idle.seconds / ours.seconds:.2%} of the first run")
    print(f"  dry-run: {median([timed([bench.binary, 'dry-run'], folder) for _ in range(9)])}")


def orders(bench: Bench) -> None:
    race(bench, "orders", "Orders")


def tpch(bench: Bench) -> None:
    race(bench, "tpch", "TPC-H")


def cdc(bench: Bench) -> None:
    race(bench, "cdc", "CDC feed")


def wide(bench: Bench) -> None:
    race(bench, "wide", "Wide CSV")
