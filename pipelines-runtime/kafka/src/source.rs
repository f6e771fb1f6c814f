//! The options of `read_kafka`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use itertools::Itertools;
use regex::Regex;

use crate::connection::Connection;
use crate::error::{KafkaError, Result};

const OPTIONS: [&str; 5] = [
    "bootstrapServers",
    "subscribe",
    "subscribePattern",
    "startingOffsets",
    "maxOffsetsPerTrigger",
];

#[derive(Clone, Debug)]
pub struct KafkaSource {
    pub connection: Connection,
    pub subscription: Subscription,
    pub(crate) start: Start,
    /// The most offsets that one batch takes.
    pub cap: Option<u64>,
}

#[derive(Clone, Debug)]
pub enum Subscription {
    Topics(BTreeSet<String>),
    /// Matches whole names.
    Pattern(Regex),
}

#[derive(Clone, Debug)]
pub(crate) enum Start {
    Earliest,
    Latest,
    /// By topic and partition, with -2 for the earliest and -1 for the latest.
    At(BTreeMap<String, BTreeMap<i32, i64>>),
}

impl KafkaSource {
    /// Checks the options, and reaches no broker.
    pub fn new(options: &[(String, String)]) -> Result<Self> {
        let (connection, options) = Connection::split(options)?;
        let (mut subscriptions, mut start, mut cap) = (Vec::new(), Start::Earliest, None);
        for (name, value) in &options {
            let wrong = |hint: &str| {
                KafkaError::option(format!("option `{name}` cannot be '{value}'"), hint)
            };
            match name.to_lowercase().as_str() {
                "subscribe" => {
                    let topics: BTreeSet<_> = value
                        .split(',')
                        .map(|topic| topic.trim().to_owned())
                        .collect();
                    if !topics.iter().all(|topic| is_topic_name(topic)) {
                        return Err(wrong(
                            "list topics with commas between them, or use subscribePattern",
                        ));
                    }
                    subscriptions.push(Subscription::Topics(topics));
                }
                "subscribepattern" => {
                    let pattern = Regex::new(&format!("^(?:{value})$"));
                    let pattern = pattern
                        .map_err(|_| wrong("write a regular expression, as in 'orders.*'"))?;
                    subscriptions.push(Subscription::Pattern(pattern));
                }
                "startingoffsets" => {
                    let hint = r#"use 'earliest', 'latest', or offsets as in '{"orders": {"0": 23, "1": -2}}'"#;
                    start = Start::parse(value).ok_or_else(|| wrong(hint))?;
                }
                "maxoffsetspertrigger" => {
                    let count = value.parse().ok().filter(|count| *count > 0);
                    cap = Some(count.ok_or_else(|| wrong("use a whole number above 0"))?);
                }
                // Spark's options, at the values that always hold here.
                "includeheaders" | "failondataloss" if value.eq_ignore_ascii_case("true") => {}
                "failondataloss" => {
                    return Err(wrong(
                        "take it out; the error for lost records says how to go on",
                    ));
                }
                _ => return Err(KafkaError::unknown_option(name, &OPTIONS)),
            }
        }
        let subscription = subscriptions.into_iter().exactly_one().map_err(|_| {
            KafkaError::option(
                "it is not clear which topics to read",
                "give either subscribe or subscribePattern",
            )
        })?;
        Ok(Self {
            connection,
            subscription,
            start,
            cap,
        })
    }
}

pub(crate) fn is_topic_name(text: &str) -> bool {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..250).contains(&text.len()) && text.chars().all(is_legal)
}

impl Start {
    fn parse(text: &str) -> Option<Self> {
        match text.trim().to_lowercase().as_str() {
            "earliest" => Some(Self::Earliest),
            "latest" => Some(Self::Latest),
            _ => serde_json::from_str(text).ok().map(Self::At),
        }
    }
}

impl fmt::Display for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Topics(names) => names.iter().format(",").fmt(f),
            Self::Pattern(pattern) => pattern.fmt(f),
        }
    }
}
