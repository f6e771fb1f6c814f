"""Our tables in a REST catalog, and PyIceberg's as our inputs."""

import json
import os
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from catalog import CLIENT_SECRET, Catalog, error
from harness import Project
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record

EVENTS = """CREATE STREAMING TABLE events (CONSTRAINT small EXPECT (id < 100) ON VIOLATION QUARANTINE)
PARTITIONED BY (bucket(2, id)) CLUSTER BY (id) AS SELECT * FROM STREAM read_files('in', format => 'json');
CREATE MATERIALIZED VIEW `gold layer`.total REFRESH POLICY INCREMENTAL AS SELECT count(*) AS c, sum(id) AS ids FROM events;"""
OAUTH = "client_id: me, client_secret: '${env:SECRET}'"


class RestProject(Project):
    def __init__(self, root, server):
        super().__init__(root)
        self.server, self.env["SECRET"] = server, CLIENT_SECRET
        self.theirs = RestCatalog("theirs", uri=server.uri, token="a-fixed-token")
        self.sign_in(OAUTH)
        self.sql(EVENTS)

    def sign_in(self, how):
        (self.root / "pipeline.yml").write_text(f"name: rest\nrest_catalog: {{uri: '{self.server.uri}', {how}}}")

    def arrive(self, number, **more):
        (self.root / f"in/{number}.json").write_text(json.dumps({"id": number, **more}))

    def total(self):
        return self.theirs.load_table(("gold layer", "total")).scan().to_arrow().to_pylist()

    def their_table(self, *batches):
        self.server.schemas["raw"] = {}
        table = self.theirs.create_table("raw.t", pa.table(batches[0]).schema)
        for batch in batches:
            table.append(pa.table(batch))
        return table


@pytest.fixture
def project(tmp_path):
    with Catalog(tmp_path / "theirs") as server:
        yield RestProject(tmp_path / "project", server)
        server.shutdown()


def test_tables_live_in_the_catalog_through_every_command(project):
    project.arrive(1)
    project.cli("dry-run")
    assert project.server.schemas == {}
    project.cli("run")
    project.arrive(2, note="a new column")
    project.arrive(100)
    project.cli("run")
    project.cli("restore", "events")
    assert project.rows("SELECT id FROM events") == ["1"]
    project.cli("run")
    project.cli("maintain", "--older-than", "0s", "--retain-last", "1")
    project.cli("verify")
    assert project.total() == [{"c": 2, "ids": 3}]
    events = project.theirs.load_table("default.events")
    assert events.scan(row_filter="id = 2").to_arrow().to_pylist() == [{"id": 2, "note": "a new column"}]
    assert project.rows("SELECT id FROM EVENTS_quarantine") == ["100"]
    project.cli("drop", "events", "--allow-data-loss")
    assert project.server.schemas["default"] == {}
    assert list(project.root.glob("warehouse/default/*")) == []


def test_runs_that_race_take_each_file_once(project):
    for number in range(1, 5):
        project.arrive(number)
        for run in [project.start("run") for _ in range(3)]:
            err = run.communicate()[1]
            assert run.returncode == 0, err
    assert project.total() == [{"c": 4, "ids": 10}]


@pytest.mark.parametrize("lands", [True, False])
def test_a_commit_with_no_answer_counts_once(project, lands):
    commits = []

    def every_other_unanswered(apply):
        commits.append(apply)
        reply = apply() if lands or len(commits) % 2 == 0 else None
        return error(504) if len(commits) % 2 else reply

    project.server.commit = every_other_unanswered
    for number in (1, 2):
        project.arrive(number)
        project.cli("run")
    assert project.total() == [{"c": 2, "ids": 3}]


def test_a_catalog_that_changes_a_new_table_is_refused(project):
    def renumber(apply):
        status, reply = apply()
        reply["metadata"]["schemas"][0]["fields"][0]["id"] = 7
        return status, reply

    project.sql("CREATE MATERIALIZED VIEW v AS SELECT 1 AS a")
    project.server.commit = renumber
    assert "did not keep the table's" in project.cli("run", status=1)[1]
    assert project.server.schemas == {"default": {}}


def test_tokens_are_renewed_and_secrets_never_shown(project):
    def expire_tokens(apply):
        project.server.tokens = {"a-fixed-token"}
        return apply()

    project.arrive(1)
    project.server.commit = expire_tokens
    shown = [*project.cli("run", "--json")]
    assert project.server.granted > 1
    project.env["SECRET"] = "a-wrong-secret"
    shown += project.cli("run", "--json", status=1)
    project.sign_in("token: '${env:SECRET}'")
    shown += project.cli("run", "--json", status=1)
    assert "401 Unauthorized" in shown[-1]
    project.env["SECRET"] = "a-fixed-token"
    shown += project.cli("run", "--json")
    project.sign_in("token: a-fixed-token")
    assert "cannot be written out" in project.cli("run", status=2)[1]
    stored = [file.read_bytes().decode("latin-1") for file in project.root.glob("warehouse/**/*") if file.is_file()]
    everything = "".join(shown + stored) + str(project.server.schemas)
    assert not [secret for secret in [CLIENT_SECRET, "a-wrong", "a-fixed", "granted-token"] if secret in everything]


def test_their_table_is_followed_through_renames_and_deletes(project):
    table = project.their_table({"a": [1, 2], "b": [10, 20]})
    view = "CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL AS SELECT sum(a) AS a FROM raw.t;"
    project.sql(view + "CREATE STREAMING TABLE s AS SELECT a FROM STREAM raw.t")
    project.cli("run")
    table.append(pa.table({"a": [3], "b": [30]}))
    project.cli("run")
    assert (project.rows("SELECT * FROM s"), project.rows("SELECT * FROM v")) == (["1", "2", "3"], ["6"])
    table.delete("a = 1")
    assert "its rows were updated or deleted" in project.cli("run", status=1)[1]
    assert project.rows("SELECT * FROM v") == ["5"]

    project.sql(view)
    for old, new in ["ac", "ba", "cb"]:
        table.update_schema().rename_column(old, new).commit()
    project.cli("run")
    assert (project.rows("SELECT a, b FROM raw.t"), project.rows("SELECT * FROM v")) == (["20,2", "30,3"], ["50"])


class DeletesWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return {**super()._meta, "content": "deletes"}


def add_deletes(table, content, rows):
    """PyIceberg cannot write delete files by itself."""
    stem, parent = f"{table.location()}/data/{uuid.uuid4()}", table.current_snapshot()
    snapshot, sequence = parent.snapshot_id // 2, parent.sequence_number + 1
    pq.write_table(pa.table(rows), path := f"{stem}.parquet".removeprefix("file://"))
    file = DataFile.from_args(
        content=content,
        file_path=f"{stem}.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=pa.table(rows).num_rows,
        file_size_in_bytes=os.path.getsize(path),
    )
    with DeletesWriter(table.spec(), table.schema(), table.io.new_output(f"{stem}-m.avro"), snapshot, "null") as writer:
        writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, snapshot_id=snapshot, data_file=file))
    output = table.io.new_output(f"{stem}-list.avro")
    with write_manifest_list(2, output, snapshot, parent.snapshot_id, sequence, "null") as manifests:
        manifests.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
    ids = {"snapshot_id": snapshot, "parent_snapshot_id": parent.snapshot_id, "sequence_number": sequence}
    added = Snapshot(**ids, manifest_list=output.location, summary=Summary(Operation.DELETE), schema_id=0)
    updates = (
        AddSnapshotUpdate(snapshot=added),
        SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=snapshot),
    )
    table._do_commit(updates, ())


def test_their_position_deletes_are_applied_and_equality_deletes_refused(project):
    table = project.their_table({"a": [1, 2, 3]}, {"a": [10, 20, 30]})
    project.sql("CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL AS SELECT sum(a) AS a FROM raw.t")
    project.cli("run")
    paths = [task.file.file_path for task in table.scan().plan_files()]
    first, second = sorted(paths, key=lambda path: pq.read_table(path)["a"][0].as_py())
    for positions, left in [([0, 1], [2, 3, 10, 30]), ([0, 2], [2, 3, 10])]:
        add_deletes(table, DataFileContent.POSITION_DELETES, {"file_path": [first, second], "pos": positions})
        project.cli("run")
        assert project.rows("SELECT count(*) FROM raw.t") == [str(len(left))]
        assert project.rows("SELECT sum(a) FROM raw.t") == project.rows("SELECT * FROM v") == [str(sum(left))]
    add_deletes(table, DataFileContent.EQUALITY_DELETES, {"a": [2]})
    assert "equality deletes" in project.cli("run", status=1)[1]


def test_a_table_is_renamed_in_the_catalog(project):
    project.arrive(1)
    project.arrive(100)
    project.cli("run")
    project.sql(EVENTS.replace("events", "raw.facts").replace("CLUSTER BY", "RENAMED FROM events CLUSTER BY"))
    project.arrive(2)
    project.cli("run")
    assert list(project.server.schemas["default"]) == []
    assert sorted(project.theirs.load_table("raw.facts").scan().to_arrow()["id"].to_pylist()) == [1, 2]
    assert project.rows("SELECT id FROM raw.facts_quarantine") == ["100"]
    assert project.rows("SELECT * FROM `gold layer`.total") == ["2,3"]
