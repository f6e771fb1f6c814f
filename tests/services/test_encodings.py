"""Arrow's C++ reader and DuckDB read back every encoding that we write, and the bounds hold."""

import os
import random
import subprocess
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

ROWS = 140_000
DELTAS = {"DELTA_BINARY_PACKED", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
TYPES = {
    "int": (pa.int32(), 2**31, int),
    "long": (pa.int64(), 2**63, int),
    "time": (pa.timestamp("us"), 2**55, int),
    "cents": (pa.decimal128(9, 2), 10**9 - 1, lambda n: Decimal(f"{n}e-2")),
    "money": (pa.decimal128(18, 2), 10**18 - 1, lambda n: Decimal(f"{n}e-2")),
    "wide": (pa.decimal128(27, 2), 10**27 - 1, lambda n: Decimal(f"{n}e-2")),
    "code": (pa.string(), 10**11, lambda n: str(n) if n else ""),
    "url": (pa.string(), 10**6, lambda n: "https://example.com/é\0"[: 13 + n % 11] + "\U0010ffff" * (n % 17) + str(n)),
}


def columns():
    rng = random.Random(6)
    for name, (kind, most, value) in TYPES.items():
        shapes = {
            "any": lambda row, most=most: rng.choice([-most, most - 1, rng.randrange(-most, most)]),
            "widths": lambda row, most=most: rng.getrandbits(row // 256 % 64) % most,
            "rising": lambda row: row * 3 + rng.randrange(3),
            "few": lambda row: rng.randrange(-3, 4) * 99_991,
            "runs": lambda row: row // 700,
            "few_then_many": lambda row, most=most: rng.randrange(most) if row > 9000 else row % 2 * 99_999,
            "with_nulls": lambda row: None if row < 5000 or rng.random() < 0.3 else rng.randrange(99_999),
            "nulls": lambda row: None,
        }
        for shape, number in shapes.items():
            numbers = (number(row) for row in range(ROWS))
            yield f"{name}_{shape}", pa.array([None if n is None else value(n) for n in numbers], kind)


@pytest.fixture(scope="module")
def source():
    return pa.table({"id": pa.array(range(ROWS)), **dict(columns())})


@pytest.mark.parametrize(
    ("properties", "has_deltas"),
    [
        ("'write.parquet.compression-codec' = 'snappy'", True),
        ("'write.parquet.compression-codec' = 'zstd', 'read.parquet.vectorization.enabled' = 'true'", False),
    ],
)
def test_values_and_bounds_survive(tmp_path, source, properties, has_deltas):
    (tmp_path / "transformations").mkdir()
    (tmp_path / "pipeline.yml").write_text("name: encodings\n")
    view = f"CREATE MATERIALIZED VIEW v TBLPROPERTIES ({properties}) AS SELECT * FROM parquet.`in.parquet`"
    (tmp_path / "transformations/v.sql").write_text(view)
    pq.write_table(source, tmp_path / "in.parquet")
    subprocess.run([os.environ["PIPELINES"], "run"], cwd=tmp_path, check=True)

    data = tmp_path / "warehouse/default/v/data"
    by_duckdb = pa.table(duckdb.sql(f"FROM '{data}/*.parquet' ORDER BY id"))
    for table in [pq.read_table(data).sort_by("id"), by_duckdb]:
        assert [name for name in source.column_names if not table[name].equals(source[name])] == []

    encodings = set()
    for file in map(pq.ParquetFile, data.iterdir()):
        for group in range(file.num_row_groups):
            for place, values in enumerate(file.read_row_group(group).columns):
                chunk = file.metadata.row_group(group).column(place)
                encodings.update(chunk.encodings)
                assert chunk.statistics.null_count == values.null_count
                low, high = (bound.as_py() for bound in pc.min_max(values).values())
                if isinstance(low, str):
                    assert chunk.statistics.min <= low and high <= chunk.statistics.max, chunk.path_in_schema
                elif low is not None:
                    assert (chunk.statistics.min, chunk.statistics.max) == (low, high), chunk.path_in_schema
    assert encodings == {"PLAIN", "RLE", "RLE_DICTIONARY"} | (DELTAS if has_deltas else set())
