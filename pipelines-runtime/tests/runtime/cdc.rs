//! Random events, in random order and batches, against a model that replays them in sequence.

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::json;

use crate::support::{Folder, block_on, depth, rows};

type Key = (i64, &'static str);
/// Tier and city.
type Values = [Option<&'static str>; 2];

#[derive(Clone)]
struct Event {
    key: Key,
    sequence: i64,
    is_delete: bool,
    values: Values,
}

struct Variant {
    clauses: &'static str,
    tracked: Option<[bool; 2]>,
    ignores_nulls: [bool; 2],
}

const VARIANTS: [Variant; 6] = [
    Variant {
        clauses: "",
        tracked: None,
        ignores_nulls: [false; 2],
    },
    Variant {
        clauses: "IGNORE NULL UPDATES",
        tracked: None,
        ignores_nulls: [true; 2],
    },
    Variant {
        clauses: "IGNORE NULL UPDATES ON (city)",
        tracked: None,
        ignores_nulls: [false, true],
    },
    Variant {
        clauses: "STORED AS SCD TYPE 2",
        tracked: Some([true; 2]),
        ignores_nulls: [false; 2],
    },
    Variant {
        clauses: "STORED AS SCD TYPE 2 TRACK HISTORY ON * EXCEPT (city)",
        tracked: Some([true, false]),
        ignores_nulls: [false; 2],
    },
    Variant {
        clauses: "STORED AS SCD TYPE 2 TRACK HISTORY ON (tier) IGNORE NULL UPDATES",
        tracked: Some([true, false]),
        ignores_nulls: [true; 2],
    },
];

fn model(events: &[Event], variant: &Variant) -> Vec<String> {
    let in_order: BTreeMap<_, _> = events
        .iter()
        .map(|event| ((event.key, event.sequence), event))
        .collect();
    let (mut open, mut versions) = (BTreeMap::<_, (i64, Values)>::new(), Vec::new());
    for event in in_order.values() {
        let before = open.remove(&event.key);
        let values = [0, 1].map(|column| {
            event.values[column].or(before
                .filter(|_| variant.ignores_nulls[column])
                .and_then(|before| before.1[column]))
        });
        let is_tracked_change = |before: &(i64, Values)| {
            variant.tracked.is_some_and(|tracked| {
                (0..2).any(|column| tracked[column] && before.1[column] != values[column])
            })
        };
        let going_on = before.filter(|before| !event.is_delete && !is_tracked_change(before));
        if let Some((start, values)) =
            before.filter(|_| going_on.is_none() && variant.tracked.is_some())
        {
            versions.push((event.key, values, start, Some(event.sequence)));
        }
        if !event.is_delete {
            open.insert(
                event.key,
                (going_on.map_or(event.sequence, |before| before.0), values),
            );
        }
    }
    versions.extend(
        open.into_iter()
            .map(|(key, (start, values))| (key, values, start, None)),
    );
    let show = |(key, values, start, end): (Key, Values, i64, Option<i64>)| {
        let bounds = variant.tracked.map(|_| {
            format!(
                "|{start}|{}",
                end.map_or("NULL".to_owned(), |end| end.to_string())
            )
        });
        format!(
            "{}|{}|{}|{}{}",
            key.0,
            key.1,
            values[0].unwrap_or("NULL"),
            values[1].unwrap_or("NULL"),
            bounds.unwrap_or_default()
        )
    };
    let mut rows: Vec<_> = versions.into_iter().map(show).collect();
    rows.sort();
    rows
}

fn random_events(random: &mut StdRng) -> Vec<Event> {
    let mut events = Vec::new();
    for key in (0..6).flat_map(|id| [(id, "east"), (id, "west")]) {
        let count = random.random_range(0..8);
        for sequence in (0..25).choose_multiple(random, count) {
            let values = [["gold", "iron"], ["Oslo", "Lima"]].map(|choices| {
                choices
                    .choose(random)
                    .copied()
                    .filter(|_| random.random_bool(0.7))
            });
            let event = Event {
                key,
                sequence,
                is_delete: random.random_bool(0.2),
                values,
            };
            events.extend(std::iter::repeat_n(
                event,
                if random.random_bool(0.15) { 2 } else { 1 },
            ));
        }
    }
    events.shuffle(random);
    events
}

#[test]
fn any_order_and_batching_gives_the_models_table() {
    for seed in 0..4 * depth() {
        block_on(async move {
            let mut random = StdRng::seed_from_u64(seed);
            // Odd seeds have a sequence of two parts, and files that take position deletes.
            let (sequence, file_size) = if seed % 2 == 0 {
                ("major * 5 + minor", 1 << 27)
            } else {
                ("major, minor", 100_000)
            };
            let table = |(index, variant): (usize, &Variant)| {
                format!(
                    "CREATE STREAMING TABLE t{index} TBLPROPERTIES ('write.target-file-size-bytes' = '{file_size}') FLOW AUTO CDC
                     FROM STREAM read_files('in', format => 'json', schema => 'id INT, side STRING, tier STRING, city STRING, op STRING, major INT, minor INT')
                     KEYS (id, side) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY {sequence} COLUMNS * EXCEPT (op, major, minor) {};",
                    variant.clauses
                )
            };
            let folder =
                Folder::with_sql(&String::from_iter(VARIANTS.iter().enumerate().map(table)));
            let (events, mut sent) = (random_events(&mut random), 0);
            while sent < events.len() {
                let batch = &events[sent..events.len().min(sent + random.random_range(1..20))];
                let line = |event: &Event| {
                    let (op, [tier, city]) =
                        (if event.is_delete { "D" } else { "U" }, event.values);
                    json!({"id": event.key.0, "side": event.key.1, "tier": tier, "city": city, "op": op, "major": event.sequence / 5, "minor": event.sequence % 5})
                };
                folder.write_rows(&format!("in/{sent}.json"), batch.iter().map(line));
                sent += batch.len();
                folder.run().await;
                let project = folder.project();
                for (index, variant) in VARIANTS.iter().enumerate() {
                    let bounds = match (variant.tracked, seed % 2) {
                        (None, _) => "",
                        (_, 0) => ", __START_AT, __END_AT",
                        _ => {
                            ", __START_AT.major * 5 + __START_AT.minor, __END_AT.major * 5 + __END_AT.minor"
                        }
                    };
                    let stored = rows(
                        &project,
                        &format!("SELECT id, side, tier, city{bounds} FROM t{index}"),
                    )
                    .await;
                    assert_eq!(
                        stored,
                        model(&events[..sent], variant),
                        "seed {seed}, after {sent} events, with {:?}",
                        variant.clauses
                    );
                }
            }
        });
    }
}
