"""Sources and the warehouse in S3."""

import gzip
import io
import json
import os
import random
import statistics

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import StaticTable

EVENTS = """CREATE STREAMING TABLE events AS SELECT * FROM STREAM read_files('${at}/in', format => 'json', schema => 'id BIGINT');
CREATE MATERIALIZED VIEW total REFRESH POLICY INCREMENTAL AS SELECT count(*) AS events, sum(id) AS ids FROM events;"""


def arrive(project, number):
    project.put(f"in/{number}.json", json.dumps({"id": number}))


def is_commit(request):
    return request.command == "PUT" and request.path.endswith(".metadata.json")


def test_pyiceberg_reads_the_tables_and_drop_removes_them(project):
    project.sql(EVENTS)
    for number in (1, 2):
        arrive(project, number)
        project.cli("run")
    project.cli("maintain", "--older-than", "0s", "--retain-last", "1")
    folder = f"{project.prefix}/warehouse/default/total/"
    hint = project.client.get_object(Bucket="lake", Key=f"{folder}metadata/version-hint.text")["Body"].read()
    settings = {
        "s3.endpoint": project.client.meta.endpoint_url,
        "s3.region": "us-east-1",
        "s3.access-key-id": project.env["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": project.env["AWS_SECRET_ACCESS_KEY"],
    }
    table = StaticTable.from_metadata(f"s3://lake/{folder}metadata/v{int(hint)}.metadata.json", settings)
    assert table.scan().to_arrow().to_pylist() == [{"events": 2, "ids": 3}]
    project.cli("drop", "total")
    left = project.client.list_objects_v2(Bucket="lake", Prefix=folder).get("Contents", [])
    assert [file for file in left if file["Size"]] == []


def test_objects_are_chosen_and_read_as_files_are(project):
    project.put("csv/day=1/a #1 50%.csv", "id;name\n1;x\n")
    project.put("csv/day=2/b.csv.gz", gzip.compress(b"id,name\n2,y\n"))
    for passed_over in ["csv/_temporary/c.csv", "csv/d.csv.tmp", "csv-other/e.csv"]:
        project.put(passed_over, "id,name\n9,z\n")
    assert project.rows("SELECT id, name, day FROM read_files('${at}/csv')") == ["1,x,1", "2,y,2"]
    assert project.rows("SELECT id FROM read_files('${at}/csv/day=*/*.gz')") == ["2"]
    one = "csv/day=2/b.csv.gz"
    assert project.rows(f"SELECT _metadata.file_path FROM read_files('${{at}}/{one}')") == [f"{project.url}/{one}"]
    assert "does not exist" in project.cli("query", "SELECT * FROM read_files('${at}/typo')", status=1)[1]


def test_large_objects_are_read_in_ranges_and_written_in_parts(project):
    numbers, file = random.Random(1), io.BytesIO()
    columns = {name: [numbers.getrandbits(40) for _ in range(400_000)] for name in "abcd"}
    pq.write_table(pa.table(columns), file, row_group_size=300_000)
    project.put("parquet/0.parquet", file.getvalue())
    project.put("text/0.csv", "a\n" + "\n".join(map(str, columns["a"] * 2)))
    project.sql("""CREATE STREAMING TABLE p AS SELECT * FROM STREAM read_files('${at}/parquet');
        CREATE STREAMING TABLE c AS SELECT * FROM STREAM read_files('${at}/text', schema => 'a BIGINT')""")
    assert project.requests_of_a_run() < 150
    assert project.rows("SELECT sum(a), sum(d) FROM p") == [f"{sum(columns['a'])},{sum(columns['d'])}"]
    assert project.rows("SELECT sum(a) FROM c") == [str(2 * sum(columns["a"]))]


def test_an_object_that_is_sent_again_is_read_once_and_one_that_changes_is_refused(project):
    project.sql(EVENTS)
    for _ in range(2):
        arrive(project, 1)
        project.cli("run")
    assert project.rows("SELECT * FROM total") == ["1,1"]
    project.put("in/1.json", '{"id": 5}')
    assert f"{project.url}/in/1.json has changed" in project.cli("run", status=1)[1]


def test_runs_that_race_take_each_file_once(project):
    project.sql(EVENTS)
    for number in range(1, 5):
        arrive(project, number)
        for run in [project.start("run") for _ in range(3)]:
            err = run.communicate()[1]
            assert run.returncode == 0, err
    assert project.rows("SELECT * FROM total") == ["4,10"]


def test_a_commit_whose_answer_is_lost_counts_once(project):
    def lose_answer(request):
        if is_commit(request):
            request.forward()
            return 500, ""

    project.sql(EVENTS)
    project.proxy.fault = lose_answer
    for number in (1, 2):
        arrive(project, number)
        project.cli("run")
    assert project.rows("SELECT * FROM total") == ["2,3"]


def test_a_store_without_conditional_puts_is_refused(project):
    project.sql(EVENTS)
    arrive(project, 1)
    project.proxy.fault = lambda request: (200, "") if "If-None-Match" in request.headers else None
    assert "does not honour `If-None-Match`" in project.cli("run", status=1)[1]


def test_a_continuous_run_rides_out_an_outage(project):
    project.sql(EVENTS)
    arrive(project, 1)
    with project.start("run", "--continuous") as run:
        try:
            assert any("total: wrote" in line for line in run.stderr)
            project.proxy.fault = lambda request: (503, "")
            arrive(project, 2)
            assert any("events: failed" in line for line in run.stderr)
            project.proxy.fault = lambda request: None
            assert any("total: wrote" in line for line in run.stderr)
        finally:
            run.terminate()
        assert run.wait() == 0
    assert project.rows("SELECT * FROM total") == ["2,3"]


def test_credentials_are_asked_for_and_never_shown(project):
    project.sql(EVENTS)
    project.env["AWS_SESSION_TOKEN"] = token = "a-session-token"
    reply = "<Error><Code>SignatureDoesNotMatch</Code><CanonicalRequest>{}</CanonicalRequest></Error>"
    project.proxy.fault = lambda request: (403, reply.format(request.headers))
    shown = "".join(project.cli("run", "--json", status=1))
    assert "SignatureDoesNotMatch" in shown
    assert token not in shown and project.env["AWS_SECRET_ACCESS_KEY"] not in shown

    project.env["AWS_METADATA_ENDPOINT"] = project.env["AWS_ENDPOINT_URL"]
    del project.env["AWS_ACCESS_KEY_ID"], project.env["AWS_SECRET_ACCESS_KEY"]
    project.proxy.requests.clear()
    assert "no credentials for S3" in project.cli("run", status=2)[1]
    assert project.proxy.requests == []


def test_requests_do_not_grow_with_history(project):
    """With `-s`, this prints the figures. Medians leave out the runs that do upkeep."""
    project.sql(EVENTS)
    small, idle, runs = [], [], 48 * int(os.environ.get("PIPELINES_TEST_DEPTH", "1"))
    for number in range(runs):
        arrive(project, number)
        small.append(project.requests_of_a_run())
        if number % 16 == 15:
            idle.append(project.requests_of_a_run())
    usual = [statistics.median(small[start : start + 16]) for start in range(0, runs, 16)]
    print(f"by 16 runs: idle {idle}; small {usual}; mean of the last 64 {statistics.mean(small[-64:]):.0f}")
    assert max(idle) <= idle[0] + 4
    assert max(usual[1:]) <= usual[0] * 1.25


def test_tables_in_seaweeds_rest_catalog(project, seaweed):
    with open(project.root / "pipeline.yml", "a") as spec:
        spec.write(f"\nrest_catalog: {{uri: '{seaweed[2]}'}}")
    project.sql("""CREATE STREAMING TABLE t PARTITIONED BY (bucket(2, id)) CLUSTER BY (id) AS
        SELECT 2 * id AS twice, * FROM STREAM read_files('${at}/in', format => 'json');
        CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL AS SELECT sum(twice) AS total FROM t""")
    for number in range(1, 4):
        project.put(f"in/{number}.json", json.dumps({"id": number, f"new{number}": "x"}))
        project.cli("run")
    project.cli("maintain", "--older-than", "0s", "--retain-last", "1")
    assert project.rows("SELECT id, new1, new3, total FROM t, v") == ["1,x,,12", "2,,,12", "3,,x,12"]


def test_a_table_is_renamed_and_a_file_replaced(project):
    replacing = EVENTS.replace("'json'", "'json', onFileChange => 'replace'")
    project.sql(replacing)
    arrive(project, 1)
    project.cli("run")
    project.sql(replacing.replace("events AS", "facts RENAMED FROM events AS").replace("FROM events;", "FROM facts;"))
    project.put("in/1.json", json.dumps({"id": 5}))
    project.cli("run")
    assert project.rows("SELECT * FROM total") == ["1,5"]


def test_executors_use_their_own_credentials(project):
    project.sql(EVENTS)
    processes = [project.start("cluster", "scheduler", "--bind", "127.0.0.1:0")]
    try:
        url = processes[0].stderr.readline().split()[-1]

        def add_executor():
            processes.append(project.start("cluster", "executor", "--scheduler", url))
            processes[-1].stderr.readline()

        add_executor()
        for number in (1, 2):
            arrive(project, number)
            project.cli("run", "--remote", url)
        assert project.rows("SELECT * FROM total") == ["2,3"]

        processes[1].terminate()
        processes[1].wait()
        secret = project.env["AWS_SECRET_ACCESS_KEY"]
        project.env["AWS_SECRET_ACCESS_KEY"] = "another"
        add_executor()
        project.env["AWS_SECRET_ACCESS_KEY"] = secret
        arrive(project, 3)
        assert "403" in project.cli("run", "--remote", url, status=1)[1]
        assert project.rows("SELECT * FROM total") == ["2,3"]
    finally:
        for process in processes:
            process.kill()
            process.wait()
