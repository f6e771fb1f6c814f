#[path = "../../../tests/it/broker.rs"]
mod broker;
#[path = "../../../tests/it/harness.rs"]
mod harness;

use broker::Broker;
use harness::Project;

#[test]
fn events_are_decoded_cleaned_and_summed() {
    let project = Project::copy_of(env!("CARGO_MANIFEST_DIR"), env!("CARGO_BIN_EXE_events"));
    let broker = Broker::with(&[("events", 2)]);
    let flags = ["--conf", &format!("kafka={}", broker.servers())];
    broker.send("events", include_str!("events.jsonl").lines());
    assert_eq!(
        project.run(&flags).counts("silver_events"),
        ["amount_positive 4/1", "has_id 4/1", "has_user 5/0"]
    );
    assert_eq!(
        project.rows("SELECT * FROM gold_user_totals"),
        ["u1,16.00,2", "u2,5.50,1", "u3,12.25,1"]
    );

    broker.send("events", [r#"{"event_id": "e5", "user_id": "u3", "amount": 1, "occurred_at": "2026-06-02T10:00:00Z"}"#]);
    assert_eq!(project.run(&flags)["enriched_events"]["rows_written"], 1);
    assert_eq!(
        project.rows("SELECT total FROM gold_user_totals WHERE user_id = 'u3'"),
        ["13.25"]
    );
    assert_eq!(
        project.rows("SELECT country, count(*) FROM enriched_events GROUP BY country"),
        [",2", "NO,2", "PE,3"]
    );
}
