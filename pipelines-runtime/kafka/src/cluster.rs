//! One cluster: its clients, which are kept for the next batch, and what its topics hold.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;
use std::{fmt, thread};

use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::{KafkaError as ClientError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::{Metadata, MetadataTopic};
use rdkafka::producer::BaseProducer;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::client::{Consumer, Listener, Trouble, is_refusal};
use crate::connection::{Connection, FOR_READERS, cause_of};
use crate::error::{KafkaError, Result};
use crate::offsets::{Topic, Topics};
use crate::source::Subscription;
use crate::topic_id::topic_id;

/// The tries of one request. Brokers that refuse connections get only the first two.
const TIMEOUTS_MS: [u64; 4] = [500, 1000, 2000, 4000];

pub struct Cluster {
    connection: Connection,
    config: ClientConfig,
    secrets: Vec<String>,
    /// Fetches no records, so nothing holds up its answers.
    lookup: BaseConsumer<Listener>,
    pub(crate) idle_readers: Mutex<Vec<Consumer>>,
    pub(crate) idle_senders: Mutex<Vec<BaseProducer<Listener>>>,
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Cluster({})", self.connection)
    }
}

fn without(secrets: &[String], text: String) -> String {
    let hide = |text: String, secret: &String| text.replace(secret, "…");
    secrets.iter().fold(text, hide)
}

type Settings<'a> = &'a [(&'a str, &'a str)];

fn client<C: FromClientConfigAndContext<Listener>>(
    config: &ClientConfig,
    secrets: &[String],
    defaults: Settings,
) -> Result<C> {
    let mut config = config.clone();
    for (key, value) in defaults {
        if config.get(key).is_none() {
            config.set(*key, *value);
        }
    }
    let made = config.create_with_context(Listener::default());
    made.map_err(|error| {
        let cause = without(secrets, cause_of(&error));
        KafkaError::option(
            format!("cannot set up Kafka: {cause}"),
            "check the `kafka.*` options",
        )
    })
}

impl Cluster {
    /// Reads the secrets, and waits for no broker.
    pub fn connect(connection: &Connection) -> Result<Self> {
        let (config, secrets) = connection.reveal()?;
        let mut without_group = config.clone();
        without_group.remove("group.id");
        Ok(Self {
            lookup: client(&without_group, &secrets, &FOR_READERS)?,
            connection: connection.clone(),
            config,
            secrets,
            idle_readers: Mutex::default(),
            idle_senders: Mutex::default(),
        })
    }

    /// `defaults` give way to the user's settings.
    pub(crate) fn client<C: FromClientConfigAndContext<Listener>>(
        &self,
        defaults: Settings,
    ) -> Result<C> {
        client(&self.config, &self.secrets, defaults)
    }

    /// The committed offsets that the subscribed topics hold now.
    pub fn held(&self, subscription: &Subscription) -> Result<Topics> {
        let mut topics = Topics::new();
        let mut add = |topic: &MetadataTopic| {
            let partitions = topic.partitions();
            let leader = partitions.iter().map(|partition| partition.leader()).max();
            let ask_id =
                |timeout| topic_id(&self.lookup, topic.name(), leader.unwrap_or(-1), timeout);
            let held = Topic {
                id: self.ask(ask_id)?,
                partitions: partitions
                    .iter()
                    .map(|partition| (partition.id(), 0..0))
                    .collect(),
            };
            topics.insert(topic.name().to_owned(), held);
            Result::<_>::Ok(())
        };
        match subscription {
            Subscription::Topics(names) => {
                for name in names {
                    self.metadata(Some(name))?
                        .topics()
                        .iter()
                        .try_for_each(&mut add)?;
                }
            }
            Subscription::Pattern(pattern) => {
                let is_wanted = |name: &str| pattern.is_match(name) && !name.starts_with("__");
                let all = self.metadata(None)?;
                let mut wanted = all.topics().iter().filter(|topic| is_wanted(topic.name()));
                wanted.try_for_each(add)?;
            }
        }
        let partitions = partitions_of(&topics);
        let starts = self.offsets(&partitions, Offset::Beginning)?;
        let ends = self.offsets(&partitions, Offset::End)?;
        let ranges = topics
            .values_mut()
            .flat_map(|topic| topic.partitions.values_mut());
        for (range, (start, end)) in ranges.zip(starts.into_iter().zip(ends)) {
            *range = start..end.max(start);
        }
        Ok(topics)
    }

    /// Whether the partitions of `seen` still end where they did. It takes one request to a broker.
    pub fn ends_as(&self, seen: &Topics) -> Result<bool> {
        let ends = seen.values().flat_map(|topic| topic.partitions.values());
        let now = self.offsets(&partitions_of(seen), Offset::End)?;
        Ok(ends.map(|range| range.end).eq(now))
    }

    /// Of one topic, which must exist, or of all.
    pub(crate) fn metadata(&self, name: Option<&str>) -> Result<Metadata> {
        let problem =
            |metadata: &Metadata| name.and(metadata.topics().first()?.error()).map(Code::from);
        let metadata = self.ask(|timeout| {
            let metadata = self.lookup.fetch_metadata(name, timeout)?;
            match problem(&metadata) {
                None | Some(Code::UnknownTopicOrPartition) => Ok(metadata),
                Some(code) => Err(ClientError::MetadataFetch(code)),
            }
        })?;
        match name.zip(problem(&metadata)) {
            Some((name, _)) => Err(KafkaError::NoTopic(name.to_owned())),
            None => Ok(metadata),
        }
    }

    /// Where each of `partitions` begins or ends.
    pub(crate) fn offsets(&self, partitions: &[(&str, i32)], edge: Offset) -> Result<Vec<i64>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        self.ask(|timeout| {
            let mut asked = TopicPartitionList::new();
            for (topic, partition) in partitions {
                asked.add_partition_offset(topic, *partition, edge)?;
            }
            let answered = self.lookup.offsets_for_times(asked, timeout)?;
            let mut found = BTreeMap::new();
            for answer in answered.elements() {
                answer.error()?;
                if let Offset::Offset(offset) = answer.offset() {
                    found.insert((answer.topic().to_owned(), answer.partition()), offset);
                }
            }
            let of = |(topic, partition): &(&str, i32)| {
                found.get(&(topic.to_string(), *partition)).copied()
            };
            let offsets: Option<_> = partitions.iter().map(of).collect();
            offsets.ok_or(ClientError::MetadataFetch(Code::OffsetNotAvailable))
        })
    }

    fn ask<T>(&self, request: impl Fn(Duration) -> KafkaResult<T>) -> Result<T> {
        let (listener, mut tries) = (self.lookup.context(), 0);
        loop {
            let answer = request(Duration::from_millis(TIMEOUTS_MS[tries]));
            while self.lookup.poll(Duration::ZERO).is_some() {}
            tries += 1;
            let mut trouble = listener.trouble();
            match answer {
                Ok(answer) => {
                    *trouble = Trouble::default();
                    return Ok(answer);
                }
                Err(error) => {
                    let is_hopeless = trouble.is_refused
                        || is_refusal(&error)
                        || trouble.is_all_down && tries > 1;
                    if is_hopeless || tries == TIMEOUTS_MS.len() {
                        return Err(self.explain(&error, &trouble));
                    }
                }
            }
            drop(trouble);
            // An election of a leader is answered at once, and takes a moment.
            thread::sleep(Duration::from_millis(100));
        }
    }

    pub(crate) fn explain(&self, error: &ClientError, trouble: &Trouble) -> KafkaError {
        let reason = trouble.reason.clone().filter(|_| !is_refusal(error));
        let cause = without(&self.secrets, reason.unwrap_or_else(|| cause_of(error)));
        let servers = self.connection.to_string();
        match trouble.is_refused || is_refusal(error) {
            true => KafkaError::Refused { servers, cause },
            false => KafkaError::Unavailable { servers, cause },
        }
    }
}

fn partitions_of(topics: &Topics) -> Vec<(&str, i32)> {
    let numbered = topics.iter().flat_map(|(name, topic)| {
        let numbers = topic.partitions.keys();
        numbers.map(move |number| (name.as_str(), *number))
    });
    numbered.collect()
}
