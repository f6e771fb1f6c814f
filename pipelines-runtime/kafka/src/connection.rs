//! The settings that reach a cluster. Secrets among them are only named, until a client is made.

use std::collections::BTreeMap;
use std::fmt;

use pipelines_core::secret;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use crate::error::{KafkaError, Result};

const SERVERS: &str = "bootstrap.servers";
const SECRET_ENDINGS: [&str; 5] = [
    ".password",
    ".secret",
    ".passphrase",
    ".key.pem",
    ".jaas.config",
];

/// What reading each record once, and losing none that is sent, depends on.
pub(crate) const FOR_READERS: [(&str, &str); 5] = [
    ("isolation.level", "read_committed"),
    ("auto.offset.reset", "error"),
    ("enable.auto.commit", "false"),
    ("enable.partition.eof", "true"),
    ("allow.auto.create.topics", "false"),
];
pub(crate) const FOR_SENDERS: [(&str, &str); 2] =
    [("acks", "all"), ("request.required.acks", "all")];

type Options = Vec<(String, String)>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Connection(BTreeMap<String, String>);

impl Connection {
    /// Takes `bootstrapServers` and each `kafka.*` out of `options`, and returns the others.
    pub(crate) fn split(options: &[(String, String)]) -> Result<(Self, Options)> {
        let (mut settings, mut others) = (BTreeMap::new(), Vec::new());
        for (name, value) in options {
            let lower = name.to_lowercase();
            let key = match lower.strip_prefix("kafka.") {
                Some(key) => key,
                None if lower == "bootstrapservers" => SERVERS,
                None => {
                    others.push((name.clone(), value.clone()));
                    continue;
                }
            };
            check(key, value)?;
            settings.insert(key.to_owned(), value.clone());
        }
        if settings
            .get(SERVERS)
            .is_none_or(|text| text.trim().is_empty())
        {
            return Err(KafkaError::option(
                "no broker is named",
                "add the option bootstrapServers, as in 'host:9092'",
            ));
        }
        Ok((Self(settings), others))
    }

    /// The settings with their secrets filled in, and those secrets.
    pub(crate) fn reveal(&self) -> Result<(ClientConfig, Vec<String>)> {
        let (mut config, mut secrets) = (ClientConfig::new(), Vec::new());
        config.set_log_level(RDKafkaLogLevel::Emerg);
        config.set("client.id", "pipelines");
        for (key, value) in &self.0 {
            let Some(variable) = secret::variable_in(value) else {
                config.set(key, value);
                continue;
            };
            let value = secret::read(variable).map_err(KafkaError::MissingSecret)?;
            config.set(key, &value);
            secrets.push(value);
        }
        Ok((config, secrets))
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0[SERVERS])
    }
}

fn check(key: &str, value: &str) -> Result<()> {
    let mut fixed = FOR_READERS.iter().chain(&FOR_SENDERS);
    if let Some((_, only)) = fixed.find(|(name, only)| *name == key && *only != value) {
        return Err(KafkaError::option(
            format!("`kafka.{key}` can only be '{only}'"),
            "take it out; where a stream begins is set by startingOffsets",
        ));
    }
    if secret::variable_in(value).is_some() {
        return Ok(());
    }
    if SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending)) {
        return Err(KafkaError::option(
            format!("`kafka.{key}` is a secret, and cannot be written out"),
            "name an environment variable, as in `kafka.sasl.password` => secret('KAFKA_PASSWORD')",
        ));
    }
    match ClientConfig::new().set(key, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(error) => Err(KafkaError::option(
            format!("`kafka.{key}` cannot be used: {}", cause_of(&error)),
            "the settings are librdkafka's, whose names may differ from the Java client's",
        )),
    }
}

/// Without the value of a setting, which the error's own text has.
pub(crate) fn cause_of(error: &rdkafka::error::KafkaError) -> String {
    match (error, error.rdkafka_error_code()) {
        (rdkafka::error::KafkaError::ClientConfig(_, cause, ..), _) => cause.clone(),
        (_, Some(code)) => code.to_string(),
        (_, None) => error.to_string(),
    }
}
