//! Waits for new input between the rounds of a continuous run, at less cost than a round.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join_all, pending, select_all};
use pipelines_core::{DatasetId, DatasetName};
use pipelines_kafka::{Cluster, Topics};
use pipelines_lakehouse::Table;

use crate::Project;
use crate::error::{Result, blocking};
use crate::resolve::Validated;
use crate::sources::{FileInput, Input, Source, read_key};

const BROKER_POLL: Duration = Duration::from_millis(50);
const DISK_POLL: Duration = Duration::from_millis(200);
/// Each request to S3 is paid for.
const BUCKET_POLL: Duration = Duration::from_secs(2);

/// An input from outside the run, as it was no later than the round read it.
enum Seen {
    Files(Arc<FileInput>),
    Topics(Arc<Cluster>, Arc<Topics>),
    Table(Box<Table>),
}

pub(super) struct Watch {
    pub reader: DatasetName,
    key: String,
    seen: Seen,
}

impl Validated {
    /// Call this before the round. An input that cannot be looked at fails its flow there.
    pub(super) async fn watches(&self) -> Vec<Watch> {
        let (project, mut inputs) = (&*self.project, Vec::new());
        let selected = self.datasets.iter().flatten().flatten();
        for resolved in selected.filter(|resolved| self.selection.get(resolved.id).is_some()) {
            let dataset = &project.pipeline[resolved.id];
            let flows = dataset.flows.iter().zip(&resolved.flows);
            for planned in flows
                .filter(|(flow, _)| {
                    !flow.once || resolved.stored.progress.flow(&flow.name).is_none()
                })
                .flat_map(|(_, planned)| planned)
            {
                let read = Input::all_in(&planned.plan).into_iter();
                inputs.extend(read.map(|input| (&dataset.name, input.source)));
            }
        }
        let is_refreshed = |name: &DatasetName| {
            let has_quarantine = |id: &DatasetId| matches!(&self.datasets[id.index()], Some(Ok(owner)) if owner.quarantine.is_some());
            let owner = || {
                project
                    .pipeline
                    .id_of(&name.quarantine_owner()?)
                    .filter(has_quarantine)
            };
            let writer = project.pipeline.id_of(name).or_else(owner);
            writer.is_some_and(|id| self.selection.get(id).is_some())
        };
        inputs.retain(
            |(_, source)| !matches!(source, Source::Table(table) if is_refreshed(&table.name)),
        );
        let watches = inputs
            .into_iter()
            .map(|(reader, source)| Watch::new(project, reader, source));
        join_all(Vec::from_iter(watches))
            .await
            .into_iter()
            .flatten()
            .collect()
    }
}

impl Watch {
    async fn new(project: &Project, reader: &DatasetName, source: Source) -> Result<Self> {
        let (key, seen) = match source {
            Source::Files(files) => {
                files.listing().await?;
                (files.read_key(), Seen::Files(files))
            }
            Source::Kafka(kafka) => {
                let cluster = project.workers.brokers.cluster(&kafka.connection)?;
                (
                    read_key(&kafka),
                    Seen::Topics(cluster, project.workers.brokers.held(&kafka).await?),
                )
            }
            Source::Table(input) => {
                let table = project.tables.newest(&input.name).await?.table;
                (input.name.key(), Seen::Table(table.into()))
            }
        };
        Ok(Self {
            reader: reader.clone(),
            key,
            seen,
        })
    }

    async fn is_unchanged(&self) -> Result<bool> {
        match &self.seen {
            Seen::Files(files) => {
                let source = files.source.clone();
                let now = blocking(move || Ok(source.list()?)).await?;
                Ok(now.files == files.listing().await?.files)
            }
            Seen::Topics(cluster, topics) => {
                let (cluster, topics) = (cluster.clone(), topics.clone());
                blocking(move || Ok(cluster.ends_as(&topics)?)).await
            }
            Seen::Table(table) => Ok(!table.is_outdated().await?),
        }
    }

    async fn until_changed(&self, project: &Project) {
        let pause = match &self.seen {
            Seen::Topics(..) => BROKER_POLL,
            Seen::Files(files) if files.source.is_local() => DISK_POLL,
            Seen::Table(_) if project.tables.warehouse.services.is_local() => DISK_POLL,
            _ => BUCKET_POLL,
        };
        let mut start = Instant::now();
        while self.is_unchanged().await.unwrap_or(false) {
            // A large folder is listed for at most a fifth of the time.
            tokio::time::sleep(pause.max(4 * start.elapsed())).await;
            start = Instant::now();
        }
    }
}

/// Returns when an input has changed, or can no longer be looked at.
pub(super) async fn any_change(project: &Project, mut watches: Vec<Watch>) {
    let mut keys = HashSet::new();
    // Two flows list one folder at different times, and the earlier listing may lack a file.
    watches.retain(|watch| matches!(watch.seen, Seen::Files(_)) || keys.insert(watch.key.clone()));
    if watches.is_empty() {
        return pending().await;
    }
    let mut changes = Vec::new();
    for watch in &watches {
        changes.push(Box::pin(watch.until_changed(project)));
    }
    select_all(changes).await;
}
