//! When to try again: only after a fault of storage or a broker, or a conflict with another run.

use std::time::Duration;

use crate::Project;
use crate::error::{Fault, FaultKind, Result};

/// The waits before each new try after a fault of storage.
const WAITS: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];
/// Each conflict means that another run got on, so these are tried again at once.
const MAX_CONFLICTS: usize = 20;

#[derive(Default)]
pub(crate) struct Retries {
    waits: usize,
    conflicts: usize,
}

impl Retries {
    pub fn would_retry(&self, fault: &Fault) -> bool {
        match fault.kind {
            FaultKind::Conflict => self.conflicts < MAX_CONFLICTS,
            FaultKind::Passing => self.waits < WAITS.len(),
            _ => false,
        }
    }

    /// Returns when it is time for the next try, or gives `fault` back if there is to be none.
    pub async fn wait(&mut self, project: &Project, fault: Fault) -> Result<()> {
        if !self.would_retry(&fault) {
            return Err(fault);
        }
        if fault.kind == FaultKind::Conflict {
            self.conflicts += 1;
        } else {
            project.warn(fault.first().about("trying again"));
            tokio::time::sleep(WAITS[self.waits]).await;
            self.waits += 1;
        }
        Ok(())
    }
}
