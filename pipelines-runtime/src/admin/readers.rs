//! The tables downstream of one, of any pipeline in the warehouse, as their progress tells.

use pipelines_core::{DatasetName, TableOptions};

use crate::Project;
use crate::error::Result;
use crate::progress::{FlowProgress, Position};
use crate::tables::Stored;

impl Stored {
    /// Where its streams of the table `key` stand.
    pub(super) fn places_in(&self, key: &str) -> impl Iterator<Item = &Position> {
        let flows = self.progress.flows.values();
        flows
            .filter_map(move |flow| flow.streams.get(key))
            .filter(|read| !read.is_idle)
    }
}

impl Project {
    /// The tables that stream from `source` or its quarantine, however indirectly.
    pub(super) async fn streaming_readers(&self, source: &DatasetName) -> Result<Vec<Stored>> {
        let streams = |flow: &FlowProgress, key: &str| {
            flow.streams.get(key).is_some_and(|read| !read.is_idle)
        };
        self.downstream(vec![source.key(), source.quarantine().key()], streams)
            .await
    }

    /// The tables that rows of `sources` reach, by the flows that `read` a table.
    pub(super) async fn downstream(
        &self,
        mut sources: Vec<String>,
        read: impl Fn(&FlowProgress, &str) -> bool,
    ) -> Result<Vec<Stored>> {
        let (mut others, mut found) = (self.tables.all().await?, Vec::new());
        others.retain(|table| !sources.contains(&table.name.key()));
        while let Some(source) = sources.pop() {
            for reader in others.extract_if(.., |table| {
                table
                    .progress
                    .flows
                    .values()
                    .any(|flow| read(flow, &source))
            }) {
                sources.extend([reader.name.key(), reader.name.quarantine().key()]);
                found.push(reader);
            }
        }
        Ok(found)
    }

    /// Whether it forbids a full refresh. Its definition counts, if it is one of this pipeline's.
    pub(super) fn is_protected(&self, table: &Stored) -> bool {
        match self.pipeline.id_of(&table.name) {
            Some(id) => !self.pipeline[id].options.allows_reset(),
            None => table
                .table
                .property(TableOptions::RESET_ALLOWED)
                .is_some_and(|value| value.eq_ignore_ascii_case("false")),
        }
    }
}
