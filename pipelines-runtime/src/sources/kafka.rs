//! The Kafka clusters that a command reaches, and what their topics held when it looked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use pipelines_kafka::{Batch, Cluster, Connection, KafkaError, KafkaSource, Topics};
use tokio::sync::OnceCell;
use twox_hash::XxHash3_128;

use crate::error::{Result, blocking};

type Held = Arc<OnceCell<Result<Arc<Topics>>>>;

#[derive(Debug, Default)]
pub(crate) struct Brokers {
    clusters: Mutex<HashMap<Connection, Arc<Cluster>>>,
    /// Kept, so that flows end at the same offsets and a run ends though producers go on.
    held: Mutex<HashMap<(Connection, String), Held>>,
}

impl Brokers {
    pub fn cluster(&self, connection: &Connection) -> Result<Arc<Cluster>> {
        let mut clusters = self.clusters.lock().unwrap_or_else(PoisonError::into_inner);
        if !clusters.contains_key(connection) {
            clusters.insert(connection.clone(), Cluster::connect(connection)?.into());
        }
        Ok(clusters[connection].clone())
    }

    pub async fn held(&self, source: &KafkaSource) -> Result<Arc<Topics>> {
        let (cluster, subscription) = (
            self.cluster(&source.connection)?,
            source.subscription.clone(),
        );
        let key = (source.connection.clone(), subscription.to_string());
        let held = {
            let mut all = self.held.lock().unwrap_or_else(PoisonError::into_inner);
            all.entry(key).or_default().clone()
        };
        let look = || blocking(move || Ok(cluster.held(&subscription)?.into()));
        held.get_or_init(look).await.clone()
    }

    /// Has the next flow look at its topics again.
    pub fn forget_offsets(&self) {
        self.held
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clear();
    }

    /// All that a flow with no progress would read.
    pub async fn whole(&self, source: &KafkaSource) -> Result<Batch> {
        self.next_batch(source, None, None).await
    }

    pub async fn next_batch(
        &self,
        source: &KafkaSource,
        read: Option<&Topics>,
        cap: Option<u64>,
    ) -> Result<Batch> {
        match Batch::next(source, &*self.held(source).await?, read, cap) {
            // Another run may have read on since this one looked.
            Err(KafkaError::Shrunk { .. }) => self.forget_offsets(),
            planned => return Ok(planned?),
        }
        Ok(Batch::next(source, &*self.held(source).await?, read, cap)?)
    }
}

/// Tells two reads apart when their options differ.
pub(crate) fn read_key(source: &KafkaSource) -> String {
    let options = XxHash3_128::oneshot(format!("{source:?}").as_bytes());
    format!("kafka {} {:08x}", source.subscription, options as u32)
}

/// Changes whenever the offsets do.
pub(super) fn digest(batch: &Batch) -> String {
    format!(
        "{:032x}",
        XxHash3_128::oneshot(&crate::progress::to_json(&batch.unread))
    )
}
