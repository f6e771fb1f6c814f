//! What can go wrong, and how it is told to the user.

use datafusion::error::DataFusionError;

pub type Result<T, E = KafkaError> = std::result::Result<T, E>;

const START_OVER: &str = "to keep the table's rows and go on with what the topic has now, give the flow a new name; \
                          or build the table again with --full-refresh and --allow-data-loss";

#[derive(Debug, thiserror::Error)]
pub enum KafkaError {
    #[error("{message}\nhint: {hint}")]
    Option { message: String, hint: String },
    #[error("{}\nhint: {}", .0.message, .0.hint.as_deref().unwrap_or_default())]
    MissingSecret(pipelines_core::Diagnostic),
    #[error(
        "cannot reach Kafka at {servers}: {cause}\nhint: check bootstrapServers and kafka.security.protocol, and that the brokers are up"
    )]
    Unavailable { servers: String, cause: String },
    #[error(
        "Kafka at {servers} refused: {cause}\nhint: check the credentials and the topic's settings"
    )]
    Refused { servers: String, cause: String },
    #[error(
        "the topic `{0}` does not exist\nhint: create it, or wait for it with subscribePattern"
    )]
    NoTopic(String),
    #[error("cannot read the topic `{topic}`: {cause}")]
    Interrupted { topic: String, cause: String },
    #[error(
        "offsets {} to {} of `{}` partition {} expired before they were read{}\nhint: go on without them by `pipelines run --skip-offsets {}`",
        .0[0].lost.start, .0[0].lost.end - 1, .0[0].topic, .0[0].partition,
        if .0.len() > 1 { ", and so did offsets of other partitions" } else { "" },
        itertools::join(.0, ","),
    )]
    Expired(Vec<crate::Gap>),
    #[error(
        "`{topic}` partition {partition} has been read up to offset {read}, but now ends at {end}: the topic was created again or lost records\nhint: {START_OVER}"
    )]
    Shrunk {
        topic: String,
        partition: i32,
        read: i64,
        end: i64,
    },
    #[error(
        "the topic `{topic}` is not the one that was read ({read}): it was created again, or this is another cluster\nhint: {START_OVER}"
    )]
    Replaced { topic: String, read: String },
    #[error(
        "a row has no topic\nhint: fill the column `topic`, or give the sink the option `topic`"
    )]
    RowWithoutTopic,
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
}

impl KafkaError {
    /// Whether trying again may help.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unavailable { .. } | Self::Interrupted { .. })
    }

    pub(crate) fn option(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Option {
            message: message.into(),
            hint: hint.into(),
        }
    }

    pub(crate) fn unknown_option(name: &str, known: &[&str]) -> Self {
        let all = || {
            let known = known.join(", ");
            format!("the options are {known}, and librdkafka's with `kafka.` before them")
        };
        let hint = pipelines_core::did_you_mean(name, known).unwrap_or_else(all);
        Self::option(format!("unknown option `{name}`"), hint)
    }
}

impl From<KafkaError> for DataFusionError {
    fn from(error: KafkaError) -> Self {
        Self::External(Box::new(error))
    }
}
