//! Kafka as a source and as a sink.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::broker::{Broker, flush, producer, send};
use crate::{EVENTS, Project, project};

const TALLY: &str = "SELECT count(*), count(DISTINCT n), max(n) FROM t";

fn flow(name: &str, broker: &Broker, options: &str) -> String {
    format!(
        "CREATE FLOW {name} AS INSERT INTO t BY NAME {};\n",
        broker.numbers(options)
    )
}

fn reading(broker: &Broker, options: &str) -> Project {
    project(&[&flow("f", broker, options)])
}

#[test]
fn records_have_sparks_columns() {
    let broker = Broker::with(&[("in", 2)]);
    let headers = OwnedHeaders::new()
        .insert(Header {
            key: "a",
            value: Some("1"),
        })
        .insert(Header::<&str> {
            key: "b",
            value: None,
        });
    let record = BaseRecord::to("in")
        .partition(1)
        .timestamp(1_782_000_000_123)
        .key("k");
    broker
        .producer
        .send(record.payload("v").headers(headers))
        .unwrap();
    let tombstone = BaseRecord::<_, str>::to("in")
        .partition(1)
        .timestamp(1_782_000_001_000)
        .key("k");
    broker.producer.send(tombstone).unwrap();
    flush(&broker.producer);
    let read = format!(
        "read_kafka(bootstrapServers => '{}', subscribe => 'in')",
        broker.servers()
    );
    let project = project(&[&format!(
        "CREATE STREAMING TABLE t AS SELECT * FROM STREAM {read}; CREATE MATERIALIZED VIEW v AS SELECT count(*) AS c FROM {read}"
    )]);
    project.run(&[]);
    let columns = "CAST(key AS STRING), CAST(value AS STRING), value IS NULL, topic, `partition`, `offset`, \
                   unix_millis(`timestamp`), CAST(headers[0].value AS STRING), headers[1].key";
    let expected = [
        "k,,true,in,1,1,1782000001000,,",
        "k,v,false,in,1,0,1782000000123,1,b",
    ];
    assert_eq!(project.rows(&format!("SELECT {columns} FROM t")), expected);
    assert_eq!(
        project.rows(&format!("SELECT {columns} FROM {read}")),
        expected
    );
    let report = project.run(&[]);
    assert_eq!(
        [&report["t"]["refresh"], &report["v"]["refresh"]],
        ["unchanged"; 2]
    );
    broker.send("in", [1]);
    project.run(&[]);
    assert_eq!(project.rows("SELECT c FROM v"), ["3"]);
}

#[test]
fn each_record_arrives_once_whatever_the_batches_and_compression() {
    let (broker, mut random) = (
        Broker::with(&[("a", 3), ("b", 1)]),
        StdRng::seed_from_u64(7),
    );
    let (project, mut sent) = (project(&[]), 0);
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let producer = producer(&broker.servers(), &[("compression.codec", codec)]);
        for topic in ["a", "b"] {
            let count = random.random_range(1..15_000);
            send(&producer, topic, sent..sent + count);
            sent += count;
        }
        let cap = random.random_range(4_000..40_000);
        project.sql(flow(
            "f",
            &broker,
            &format!("subscribe => 'a, b', maxOffsetsPerTrigger => {cap}"),
        ));
        project.run(&[]);
        assert_eq!(
            project.rows(TALLY),
            [format!("{sent},{sent},{}", sent - 1)],
            "{codec}"
        );
    }
}

#[test]
fn a_capped_run_commits_each_batch_and_keeps_those_before_a_failure() {
    let broker = Broker::with(&[("in", 1)]);
    let project = reading(&broker, "subscribe => 'in', maxOffsetsPerTrigger => 10");
    broker.send("in", 0..35);
    assert_eq!(project.run(&[])["t"]["rows_written"], 35);
    assert_eq!(project.history("t").len(), 4);
    project.run(&["--full-refresh", "t"]);
    assert_eq!(project.history("t").len(), 5);
    broker.send("in", 35..50);
    broker.send("in", ["no number"]);
    assert_eq!(project.report(1, &[])["t"]["rows_written"], 10);
    assert_eq!(project.rows(TALLY), ["45,45,44"]);
}

#[test]
fn starting_offsets_hold_for_the_first_run_only() {
    let broker = Broker::with(&[("in-1", 1), ("other", 1)]);
    broker.send("in-1", 0..5);
    broker.send("other", [-1]);
    let latest = reading(
        &broker,
        "subscribePattern => 'in-.*', startingOffsets => 'latest'",
    );
    let third = reading(
        &broker,
        r#"subscribe => 'in-1', startingOffsets => '{"in-1": {"0": 3}}'"#,
    );
    assert_eq!(latest.run(&[])["t"]["rows_written"], 0);
    broker.cluster.create_topic("in-2", 2, 1).unwrap();
    broker.send("in-1", [5]);
    broker.send("in-2", [6, 7]);
    latest.run(&[]);
    third.run(&[]);
    assert_eq!(latest.rows("SELECT n FROM t"), ["5", "6", "7"]);
    assert_eq!(third.rows("SELECT n FROM t"), ["3", "4", "5"]);
    latest.refuses(
        1,
        &["run", "--full-refresh", "t"],
        &["offsets 5 to 5 of `in-1` partition 0"],
    );
}

#[test]
fn a_transaction_at_the_end_of_a_partition_is_no_loss() {
    let broker = Broker::with(&[("in", 2)]);
    // The mock gives its markers no checksum.
    let project = reading(&broker, "subscribe => 'in', `kafka.check.crcs` => 'false'");
    let (producer, patience) = (
        producer(&broker.servers(), &[("transactional.id", "x")]),
        Duration::from_secs(60),
    );
    producer.init_transactions(patience).unwrap();
    for start in [0, 10] {
        producer.begin_transaction().unwrap();
        send(&producer, "in", start..start + 10);
        producer.commit_transaction(patience).unwrap();
        assert_eq!(project.run(&[])["t"]["rows_written"], 10);
    }
    assert_eq!(project.run(&[])["t"]["refresh"], "unchanged");
}

#[test]
fn expired_offsets_stop_the_flow_and_a_full_refresh_until_they_are_skipped() {
    let broker = Broker::with(&[("in", 1)]);
    let project = reading(&broker, "subscribe => 'in'");
    broker.send("in", 0..3);
    project.run(&[]);
    project.sql(flow("g", &broker, "subscribe => 'in'"));
    project.refuses(
        1,
        &["run"],
        &[
            "records of `in` that the flow `f` read a second time",
            r#"startingOffsets => '{"in":{"0":3}}'"#,
        ],
    );

    project.sql(flow("f", &broker, "subscribe => 'in'"));
    broker.expire("in");
    project.refuses(
        1,
        &["run"],
        &[
            "offsets 3 to 4 of `in` partition 0 expired",
            "--skip-offsets in:0:3-4",
        ],
    );
    project.refuses(
        1,
        &["run", "--full-refresh", "t"],
        &["offsets 0 to 2 of `in` partition 0"],
    );
    project.refuses(1, &["run", "--skip-offsets", "in:0:3-3"], &["expired"]);
    project.sql(flow("g RENAMED FROM f", &broker, "subscribe => 'in'"));
    project.run(&["--skip-offsets", "in:0:3-4"]);
    project.run(&[]);
    assert_eq!(project.rows(TALLY), ["8,4,2"]);
    assert_eq!(project.logged("skip_offsets"), 1);
}

#[test]
fn a_topic_that_was_created_again_is_told_from_the_one_that_was_read() {
    let (first, second) = (Broker::with(&[("in", 1)]), Broker::with(&[("in", 1)]));
    let project = reading(&first, "subscribe => 'in'");
    first.send("in", 0..3);
    project.run(&[]);
    second.send("in", 10..20);
    project.sql(flow("f", &second, "subscribe => 'in'"));
    project.refuses(
        1,
        &["run"],
        &["created again", "partition 0 up to offset 3"],
    );
    project.sql(flow("g", &second, "subscribe => 'in'"));
    project.run(&[]);
    assert_eq!(project.rows(TALLY), ["13,13,19"]);
}

#[test]
fn faults_of_a_broker_lose_nothing() {
    use RDKafkaRespErr::*;
    let broker = Broker::with(&[("in", 2)]);
    let project = reading(&broker, "subscribe => 'in'");
    broker.send("in", 0..100);
    broker.cluster.broker_down(1).unwrap();
    project.ok(&["dry-run"]);
    project.refuses(
        1,
        &["run"],
        &[&format!("cannot reach Kafka at {}", broker.servers())],
    );
    broker.cluster.broker_up(1).unwrap();

    broker.cluster.request_errors(
        RDKafkaApiKey::Fetch,
        &[RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED],
    );
    project.refuses(1, &["run"], &["refused"]);
    let faults = [
        RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
        RD_KAFKA_RESP_ERR__TRANSPORT,
        RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE,
    ];
    broker.cluster.request_errors(RDKafkaApiKey::Fetch, &faults);
    broker
        .cluster
        .request_errors(RDKafkaApiKey::ListOffsets, &faults[..2]);
    project.run(&[]);
    assert_eq!(project.rows(TALLY), ["100,100,99"]);
    reading(&broker, "subscribe => 'typo'").refuses(
        1,
        &["run"],
        &["the topic `typo` does not exist"],
    );
}

#[test]
fn wrong_options_are_found_by_a_dry_run() {
    let broker = Broker::with(&[]);
    for (options, words) in [
        ("subscibe => 'in'", "did you mean `subscribe`?"),
        (
            "subscribe => 'in', subscribePattern => 'in'",
            "either subscribe or subscribePattern",
        ),
        ("subscribe => 'in.*'", "use subscribePattern"),
        ("subscribe => 'in', maxOffsetsPerTrigger => 0", "above 0"),
        (
            "subscribe => 'in', startingOffsets => 'first'",
            "'earliest'",
        ),
        (
            "subscribe => 'in', `kafka.isolation.level` => 'read_uncommitted'",
            "can only be",
        ),
        (
            "subscribe => 'in', `kafka.no.such` => '1'",
            "No such configuration property",
        ),
        (
            "subscribe => 'in', `kafka.sasl.password` => 'x'",
            "secret('KAFKA_PASSWORD')",
        ),
    ] {
        reading(&broker, options).refuses(2, &["dry-run"], &[words]);
    }
}

fn everything_in(folder: &std::path::Path) -> Vec<u8> {
    let entries = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| std::fs::read(&path).unwrap_or_else(|_| everything_in(&path)))
        .collect()
}

#[test]
fn a_secret_is_in_no_output_and_no_stored_file() {
    const SECRET: &str = "correct-horse-battery";
    let broker = Broker::with(&[("in", 1), ("out", 1)]);
    broker.send("in", [1]);
    let password = "`kafka.sasl.password` => secret('TEST_PASSWORD')";
    let sasl = "`kafka.security.protocol` => 'SASL_PLAINTEXT', `kafka.sasl.mechanism` => 'PLAIN', `kafka.sasl.username` => 'u'";
    let sink = format!(
        "CREATE SINK s USING kafka OPTIONS (bootstrapServers = '{}', topic = 'out', {password});
         CREATE FLOW send AS INSERT INTO s BY NAME SELECT CAST(n AS STRING) AS value FROM STREAM t;",
        broker.servers()
    );
    let project = reading(&broker, &format!("subscribe => 'in', {password}"));
    project.ok(&["dry-run"]);
    project.refuses(1, &["run"], &["the secret `TEST_PASSWORD` is not set"]);
    let mut shown = String::new();
    // The mock has no SASL, and librdkafka's own complaint about the last one quotes the value.
    for (options, status) in [
        (password.to_owned(), 0),
        (format!("{password}, {sasl}"), 1),
        ("`kafka.debug` => secret('TEST_PASSWORD')".to_owned(), 1),
    ] {
        project.sql(flow("f", &broker, &format!("subscribe => 'in', {options}")) + &sink);
        for (args, status) in [(["run", "--json"], status), (["plan", "--json"], 0)] {
            let output = Project::finish(
                project
                    .command(&args)
                    .env("TEST_PASSWORD", SECRET)
                    .spawn()
                    .unwrap(),
            );
            assert_eq!(output.status, Some(status), "{}", output.stderr);
            shown += &(output.stdout + &output.stderr);
        }
    }
    shown += &String::from_utf8_lossy(&everything_in(&project.root.join("warehouse")));
    assert!(shown.contains("cannot set up Kafka") && !shown.contains(SECRET));
}

fn sink(broker: &Broker, columns: &str) -> String {
    format!(
        "CREATE SINK s USING kafka OPTIONS (bootstrapServers = '{}', topic = 'out');
         CREATE FLOW send AS INSERT INTO s BY NAME SELECT {columns} FROM STREAM events;",
        broker.servers()
    )
}

#[test]
fn a_sink_sends_each_row_and_only_moves_on_when_they_have_arrived() {
    let broker = Broker::with(&[("out", 3)]);
    let columns = "CAST(id AS STRING) AS key, CAST(n AS STRING) AS value, array(struct('from' AS key, 'here' AS value)) AS headers";
    let project = project(&[EVENTS, &sink(&broker, columns)]);
    let sent = format!(
        "SELECT CAST(key AS STRING), CAST(value AS STRING), CAST(headers[0].value AS STRING) FROM read_kafka(bootstrapServers => '{}', subscribe => 'out')",
        broker.servers()
    );
    project.arrive("a", "1,10 2,");
    assert_eq!(project.run(&[])["s"]["rows_written"], 2);
    assert_eq!(project.run(&[])["s"]["refresh"], "unchanged");
    project.arrive("b", "3,30");
    broker.cluster.request_errors(
        RDKafkaApiKey::Produce,
        &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED],
    );
    project.refuses(1, &["run"], &["refused"]);
    project.run(&[]);
    assert_eq!(project.rows(&sent), ["1,10,here", "2,,here", "3,30,here"]);
    assert!(project.files("s", "data").is_empty());
    project.refuses(2, &["query", "SELECT * FROM s"], &["is a sink"]);
}

#[test]
fn a_sink_refuses_rows_that_are_no_records() {
    let broker = Broker::with(&[]);
    for (columns, words) in [
        ("CAST(id AS STRING) AS key", "no column `value`"),
        ("n AS value", "neither STRING nor BINARY"),
        ("'x' AS value, id", "no place for the column `id`"),
    ] {
        project(&[EVENTS, &sink(&broker, columns)]).refuses(2, &["dry-run"], &[words]);
    }
}
