//! A topic's id, which tells it from an earlier one of its name. `rdkafka` has no safe call for it.

use std::ffi::{CStr, CString};
use std::ptr;
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use crate::client::Listener;

/// Asks `broker`. `None` if it is older than Kafka 2.8, or gives its topics no ids.
pub(crate) fn topic_id(
    consumer: &BaseConsumer<Listener>,
    topic: &str,
    broker: i32,
    timeout: Duration,
) -> KafkaResult<Option<String>> {
    if broker < 0 {
        return Err(KafkaError::MetadataFetch(Code::LeaderNotAvailable));
    }
    let (name, millis) = (CString::new(topic)?, timeout.as_millis() as i32);
    let (client, mut ignored) = (consumer.client().native_ptr(), [0; 128]);
    // SAFETY: `client` and `name` outlive the calls. The request copies its arguments and holds its
    // own reference to the queue. Each object that is made here is destroyed once, after its last use.
    unsafe {
        let operation = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let options = c::rd_kafka_AdminOptions_new(client, operation);
        c::rd_kafka_AdminOptions_set_broker(options, broker, ignored.as_mut_ptr(), ignored.len());
        c::rd_kafka_AdminOptions_set_request_timeout(
            options,
            millis,
            ignored.as_mut_ptr(),
            ignored.len(),
        );
        let topics = c::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        let queue = c::rd_kafka_queue_new(client);
        c::rd_kafka_DescribeTopics(client, topics, options, queue);
        let event = c::rd_kafka_queue_poll(queue, 2 * millis);
        let mut id = Err(Code::OperationTimedOut);
        if !event.is_null() {
            id = id_in(event);
            c::rd_kafka_event_destroy(event);
        }
        c::rd_kafka_queue_destroy(queue);
        c::rd_kafka_TopicCollection_destroy(topics);
        c::rd_kafka_AdminOptions_destroy(options);
        id.map_err(KafkaError::MetadataFetch)
    }
}

/// # Safety
/// `event` is the live answer to a `DescribeTopics`.
unsafe fn id_in(event: *mut c::rd_kafka_event_t) -> Result<Option<String>, Code> {
    // SAFETY: every pointer below is owned by `event`, and is checked where it may be null.
    unsafe {
        match Code::from(c::rd_kafka_event_error(event)) {
            Code::NoError => {}
            code => return Err(code),
        }
        let (result, mut count) = (c::rd_kafka_event_DescribeTopics_result(event), 0);
        let topics = c::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let topic = if count == 1 { *topics } else { ptr::null() };
        if topic.is_null() {
            return Err(Code::UnknownTopicOrPartition);
        }
        let error = c::rd_kafka_TopicDescription_error(topic);
        if !error.is_null() {
            return Err(c::rd_kafka_error_code(error).into());
        }
        let id = c::rd_kafka_TopicDescription_topic_id(topic);
        let is_zero = c::rd_kafka_Uuid_most_significant_bits(id) == 0
            && c::rd_kafka_Uuid_least_significant_bits(id) == 0;
        let text = c::rd_kafka_Uuid_base64str(id);
        Ok((!is_zero && !text.is_null())
            .then(|| CStr::from_ptr(text).to_string_lossy().into_owned()))
    }
}
