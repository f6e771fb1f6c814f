//! The builder behind `stream_kafka`.

use datafusion::error::Result;
use datafusion::prelude::DataFrame;
use futures::future::BoxFuture;
use pipelines_core::{Location, secret};

use super::Context;

/// A read of Kafka topics that is being set up. It ends with [`Self::load`].
#[must_use]
pub struct KafkaReader<'a> {
    context: &'a Context,
    options: Vec<(String, String)>,
    at: Location,
}

impl<'a> KafkaReader<'a> {
    pub(super) fn new(context: &'a Context, at: Location) -> Self {
        Self {
            context,
            options: Vec::new(),
            at,
        }
    }

    /// One topic, or several with commas between them.
    pub fn subscribe(self, topics: &str) -> Self {
        self.option("subscribe", topics)
    }

    /// Any option that `read_kafka` takes in SQL.
    pub fn option(mut self, key: &str, value: &str) -> Self {
        self.options
            .retain(|(other, _)| !other.eq_ignore_ascii_case(key));
        self.options.push((key.to_owned(), value.to_owned()));
        self
    }

    /// An option whose value is in the environment variable `variable`.
    pub fn secret(self, key: &str, variable: &str) -> Self {
        self.option(key, &secret::reference(variable))
    }

    /// The records, with Spark's columns.
    pub fn load(self) -> BoxFuture<'a, Result<DataFrame>> {
        let Self {
            context,
            options,
            at,
        } = self;
        context.frame(at, async move { context.read_kafka(&options, true).await })
    }
}
