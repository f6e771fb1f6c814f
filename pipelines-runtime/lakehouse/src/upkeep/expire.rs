//! Chooses the snapshots that a table no longer keeps.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde::Deserialize;

use crate::write::number_property;
use crate::{Result, Table};

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub age: Duration,
    pub at_least: usize,
    pub at_most: usize,
}

impl Retention {
    pub(crate) fn of(properties: &HashMap<String, String>) -> Result<Self> {
        let age = number_property(properties, "history.expire.max-snapshot-age-ms")?;
        Ok(Self {
            age: age.map_or(Duration::from_secs(7 * 24 * 3600), Duration::from_millis),
            at_least: number_property(properties, "history.expire.min-snapshots-to-keep")?
                .unwrap_or(10) as usize,
            at_most: number_property(properties, "pipelines.history.max-snapshots")?.unwrap_or(200)
                as usize,
        })
    }
}

/// The branches and tags of a version file, which the metadata type does not list.
#[derive(Default, Deserialize)]
#[serde(default)]
struct References {
    refs: HashMap<String, iceberg::spec::SnapshotReference>,
}

impl Table {
    pub fn retention(&self) -> Result<Retention> {
        Retention::of(self.metadata.properties())
    }

    /// The snapshots that `retention` lets go, the oldest first. `coming` more are about to be added.
    pub fn expirable(&self, retention: &Retention, coming: usize) -> Vec<i64> {
        let now = (self.folder.services.clock)().timestamp_millis();
        let is_old = |committed: i64| {
            u128::try_from(now - committed).is_ok_and(|age| age >= retention.age.as_millis())
        };
        let goes = |newer: usize, committed| {
            newer >= retention.at_least.max(1) && (newer >= retention.at_most || is_old(committed))
        };
        let ancestors = (coming..).zip(self.ancestors());
        let going =
            ancestors.skip_while(|(newer, snapshot)| !goes(*newer, snapshot.timestamp_ms()));
        let mut ids: Vec<_> = going.map(|(_, snapshot)| snapshot.snapshot_id()).collect();
        if !ids.is_empty() {
            let named = self.named_snapshots();
            ids = ids
                .into_iter()
                .rev()
                .take_while(|id| !named.contains(id))
                .collect();
        }
        ids
    }

    /// Those that another engine has put a tag or a branch on.
    fn named_snapshots(&self) -> HashSet<i64> {
        let references = self
            .version
            .as_ref()
            .and_then(|version| serde_json::from_slice::<References>(&version.content).ok());
        let others = references
            .unwrap_or_default()
            .refs
            .into_iter()
            .filter(|(name, _)| name != iceberg::spec::MAIN_BRANCH);
        others.map(|(_, reference)| reference.snapshot_id).collect()
    }
}
