"""PyIceberg reads our tables after every kind of commit."""

import json
import os
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from harness import Project
from pyiceberg.table import StaticTable

EVENTS = """CREATE STREAMING TABLE events (CONSTRAINT known EXPECT (n IS NOT NULL) ON VIOLATION QUARANTINE) AS
SELECT * FROM STREAM read_files('in', format => 'json', schema => 'id INT, n BIGINT');
"""
BY_POSITION = "TBLPROPERTIES ('write.target-file-size-bytes' = '100000')"


class Readback(Project):
    def run(self, sql, *rows):
        self.sql(sql)
        lines = "".join(json.dumps({"id": key, "n": n}) + "\n" for key, n in rows)
        (self.root / f"in/{len(os.listdir(self.root / 'in'))}.json").write_text(lines)
        self.cli("run")

    def table(self, name):
        metadata = self.root / "warehouse/default" / name / "metadata"
        return StaticTable.from_metadata(
            str(metadata / f"v{(metadata / 'version-hint.text').read_text()}.metadata.json")
        )

    def check(self, *names):
        for name in names:
            ours = self.cli("query", f"SELECT id, n FROM {name}", "--format", "json")[0].splitlines()
            theirs = self.table(name).scan(selected_fields=("id", "n")).to_arrow().to_pylist()
            assert ours, name
            assert sorted(json.dumps(json.loads(row), sort_keys=True) for row in ours) == sorted(
                json.dumps(row, sort_keys=True) for row in theirs
            )


@pytest.fixture
def project(tmp_path):
    return Readback(tmp_path / "données 1")


def test_every_kind_of_commit(project):
    def pipeline(run):
        return f"""{EVENTS}
        CREATE STREAMING TABLE latest {BY_POSITION} FLOW AUTO CDC FROM STREAM(events) KEYS (id) APPLY AS DELETE WHEN n = 9 SEQUENCE BY n;
        CREATE STREAMING TABLE merged PARTITIONED BY (bucket({2 + run // 4}, id))
          FLOW MERGE USING STREAM(events) s ON merged.id = s.id SEQUENCE BY s.n
          WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *;
        CREATE STREAMING TABLE ranged {BY_POSITION} FLOW INSERT BY NAME REPLACE WHERE id >= {run} SELECT * FROM latest WHERE id >= {run};
        CREATE STREAMING TABLE parts PARTITIONED BY (id) FLOW INSERT OVERWRITE BY NAME SELECT * FROM latest WHERE id < 3;
        CREATE MATERIALIZED VIEW followed {BY_POSITION} REFRESH POLICY INCREMENTAL STRICT AS SELECT id, sum(n) AS n FROM events GROUP BY id;
        CREATE MATERIALIZED VIEW recomputed REFRESH POLICY FULL AS SELECT * FROM latest;"""

    names = ["events", "events_quarantine", "latest", "merged", "ranged", "parts", "followed", "recomputed"]
    project.run(pipeline(0), *[(key, 0) for key in range(40)], (1, None))
    for run in range(1, 15):
        project.run(pipeline(run), (run, run), (run + 20, 9))
        project.check(*names if run % 4 == 1 else ["latest"])
        assert run > 3 or any(task.delete_files for task in project.table("latest").scan().plan_files())

    project.cli("restore", "latest")
    project.check(*names)
    original, project.root = project.root, project.root.with_name("moved")
    shutil.move(original, project.root)
    for command in [
        "run",
        "maintain",
        "maintain --older-than 0s --retain-last 1",
        "run --full-refresh-all --allow-data-loss",
    ]:
        project.cli(*command.split())
        project.check(*names)


def test_added_and_widened_columns(project):
    project.run(
        EVENTS + "CREATE STREAMING TABLE t AS SELECT id, named_struct('a', id) AS s FROM STREAM(events)", (1, 1)
    )
    wider = "SELECT id + 3000000000 AS id, named_struct('a', n, 'b', 'x') AS s, n FROM STREAM(events)"
    project.run(EVENTS + f"CREATE STREAMING TABLE t AS {wider}", (2, 2))
    assert project.table("t").scan(row_filter="id < 5").to_arrow().to_pylist() == [
        {"id": 1, "s": {"a": 1, "b": None}, "n": None}
    ]


VALUES = {
    "flag": ("true", True),
    "whole": ("-7", -7),
    "money": ("-12.50", Decimal("-12.50")),
    "wide": ("CAST(-1 AS DECIMAL(30, 2))", Decimal("-1.00")),
    "real": ("1.5D", 1.5),
    "text": ("repeat('é', 50)", "é" * 50),
    "day": ("DATE '1969-12-31'", date(1969, 12, 31)),
    "instant": ("TIMESTAMP '1969-12-31 23:30:00'", datetime(1969, 12, 31, 23, 30, tzinfo=UTC)),
    "local": ("TIMESTAMP_NTZ '2026-05-23 10:00:00'", datetime.fromisoformat("2026-05-23 10:00:00")),
    "bytes": ("X'00FF'", b"\x00\xff"),
    "list": ("array(named_struct('a', 'x'))", [{"a": "x"}]),
    "pairs": ("map('k', array(1))", [("k", [1])]),
}
ROW = "SELECT " + ", ".join(f"{sql} AS {name}" for name, (sql, _) in VALUES.items())


@pytest.mark.parametrize(
    "partitioning",
    [
        "flag, whole, money, wide, real, text, day, instant, local, bytes",
        "year(day), month(local), day(instant)",
        "hour(instant), month(day)",
        "bucket(7, text), bucket(7, money), bucket(7, day), bucket(7, whole), bucket(7, instant)",
        "truncate(3, text), truncate(5, whole), truncate(100, money)",
    ],
)
def test_types_partitions_and_bounds(project, partitioning):
    project.run(f"CREATE MATERIALIZED VIEW v PARTITIONED BY ({partitioning}) AS {ROW}")
    expected = [{name: value for name, (_, value) in VALUES.items()}]
    for condition in [
        "flag = true",
        "whole = -7",
        "money = '-12.50'",
        "wide = '-1.00'",
        "real > 1.0",
        f"text = '{'é' * 50}'",
        "day = '1969-12-31'",
        "instant = '1969-12-31T23:30:00+00:00'",
        "local = '2026-05-23T10:00:00'",
    ]:
        assert project.table("v").scan(row_filter=condition).to_arrow().to_pylist() == expected, condition
    assert not list(project.table("v").scan(row_filter="whole > 0").plan_files())


def test_a_view_whose_columns_and_partitions_are_replaced(project):
    project.run("CREATE MATERIALIZED VIEW v PARTITIONED BY (`Größe 1`) AS SELECT 1 AS `Größe 1`, 'a' AS id")
    assert project.table("v").scan().to_arrow().to_pylist() == [{"Größe 1": 1, "id": "a"}]
    project.run("CREATE MATERIALIZED VIEW v PARTITIONED BY (id) CLUSTER BY (n) AS SELECT 1 AS id, 2 AS n")
    project.check("v")
    project.run("CREATE MATERIALIZED VIEW v PARTITIONED BY (id) AS SELECT 'x' AS id, 2 AS n")
    project.check("v")
