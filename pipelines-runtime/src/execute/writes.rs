//! The writes of one try at a refresh, which are removed if it is given up.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pipelines_lakehouse::WriteTarget;

#[derive(Clone, Default)]
pub(crate) struct Writes {
    targets: Arc<Mutex<Vec<WriteTarget>>>,
    /// For a live display.
    pub rows_so_far: Arc<AtomicU64>,
}

impl Writes {
    fn targets(&self) -> MutexGuard<'_, Vec<WriteTarget>> {
        self.targets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, target: &WriteTarget) {
        self.targets().push(target.clone());
    }

    /// Forgets the writes of an earlier try, which may have been committed after all.
    pub fn start_over(&self) {
        self.forget_targets();
        self.rows_so_far.store(0, Ordering::Relaxed);
    }

    pub fn forget_targets(&self) {
        self.targets().clear();
    }

    /// Removes their files. None of them may have been offered for commit.
    pub async fn discard(&self) {
        let targets = std::mem::take(&mut *self.targets());
        for target in targets {
            // Upkeep removes whatever stays.
            target.discard().await.ok();
        }
    }
}
