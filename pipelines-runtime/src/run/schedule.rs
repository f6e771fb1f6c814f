//! Keeps track of which datasets have all their inputs done.

use std::collections::{BTreeSet, HashMap};

use pipelines_core::DatasetId;

use super::{DatasetReport, Status};
use crate::resolve::Validated;

pub(super) struct Schedule<'a> {
    validated: &'a Validated,
    unfinished_inputs: Vec<usize>,
    pub ready: BTreeSet<DatasetId>,
    /// The datasets that must be skipped, and why.
    pub blocked: HashMap<DatasetId, String>,
}

impl<'a> Schedule<'a> {
    pub fn new(validated: &'a Validated) -> Self {
        let ids = || validated.project.pipeline.datasets().map(|(id, _)| id);
        let unfinished_inputs: Vec<_> = ids().map(|id| validated.graph.inputs(id).len()).collect();
        let ready = ids()
            .filter(|id| unfinished_inputs[id.index()] == 0)
            .collect();
        Self {
            validated,
            unfinished_inputs,
            ready,
            blocked: HashMap::new(),
        }
    }

    pub fn finish(&mut self, id: DatasetId, report: &DatasetReport) {
        let reason = match report.status {
            Status::Succeeded => None,
            Status::Failed => Some(format!("{} failed", report.name)),
            Status::Skipped => Some(report.reason.clone()),
        };
        self.release_readers(id, reason);
    }

    /// A view hands on its inputs' failures. A table that is not selected is read as it is.
    pub fn pass_through(&mut self, id: DatasetId) {
        let reason = self
            .blocked
            .remove(&id)
            .filter(|_| !self.validated.project.pipeline[id].is_stored());
        self.release_readers(id, reason);
    }

    fn release_readers(&mut self, id: DatasetId, blocked_by: Option<String>) {
        for reader in self.validated.graph.readers(id) {
            if let Some(reason) = &blocked_by {
                self.blocked.entry(reader).or_insert_with(|| reason.clone());
            }
            self.unfinished_inputs[reader.index()] -= 1;
            if self.unfinished_inputs[reader.index()] == 0 {
                self.ready.insert(reader);
            }
        }
    }
}
