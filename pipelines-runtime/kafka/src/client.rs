//! librdkafka's clients, each with a record of what has gone wrong behind its calls.

use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};

#[derive(Default)]
pub(crate) struct Trouble {
    /// A call only times out. This says why.
    pub reason: Option<String>,
    pub is_refused: bool,
    pub is_all_down: bool,
    /// Why the first record that was not delivered was not.
    pub undelivered: Option<KafkaError>,
}

#[derive(Default)]
pub(crate) struct Listener(Mutex<Trouble>);

pub(crate) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the brokers would give the same answer again.
pub(crate) fn is_refusal(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(
            Code::Authentication
                | Code::SaslAuthenticationFailed
                | Code::TopicAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::MessageSizeTooLarge
                | Code::InvalidRecord
                | Code::InvalidTopic
                | Code::UnknownPartition
        )
    )
}

impl Listener {
    pub fn trouble(&self) -> MutexGuard<'_, Trouble> {
        lock(&self.0)
    }
}

impl ClientContext for Listener {
    fn error(&self, error: KafkaError, reason: &str) {
        let mut trouble = self.trouble();
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => trouble.is_all_down = true,
            Some(Code::PartitionEOF) => {}
            _ if trouble.is_refused => {}
            _ => {
                (trouble.reason, trouble.is_refused) = (Some(reason.to_owned()), is_refusal(&error))
            }
        }
    }
}

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.trouble().undelivered.get_or_insert(error.clone());
        }
    }
}

pub(crate) struct Consumer(pub BaseConsumer<Listener>);

impl Deref for Consumer {
    type Target = BaseConsumer<Listener>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Drop for Consumer {
    /// Left to itself, a consumer looks whether it has closed only ten times a second.
    fn drop(&mut self) {
        if self.close_queue().is_ok() {
            while !self.closed() {
                self.poll(Duration::from_millis(1));
            }
        }
    }
}
