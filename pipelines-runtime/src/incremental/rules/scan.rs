//! A scan gains the rows of added files, and loses those of removed files and new deletes.

use pipelines_core::DatasetName;
use pipelines_lakehouse::LiveFile;

use crate::error::Result;
use crate::incremental::changes::TableChanges;
use crate::incremental::delta::Delta;
use crate::incremental::node::Node;
use crate::incremental::state::{Hints, Refresher, scan_files};

pub fn delta(node: &Node, input: &TableChanges) -> Result<Delta> {
    let side = |files: &Vec<LiveFile>| {
        (!files.is_empty())
            .then(|| scan_files(node, &input.table, files.clone(), &Hints::default()))
            .into_iter()
            .collect::<Result<_>>()
    };
    Ok(Delta {
        added: side(&input.rows.added)?,
        removed: side(&input.rows.removed)?,
    })
}

/// Netting takes out rows that were only written again, and changes to columns that are not read.
pub(super) async fn netted_delta(
    refresher: &mut Refresher<'_, '_>,
    node: &Node,
    table: &DatasetName,
) -> Result<Delta> {
    if let Some(read) = refresher.changes.read.remove(&node.id) {
        return read.to_delta();
    }
    let delta = delta(node, &refresher.changes.tables[table])?;
    if delta.removed.is_empty() {
        Ok(delta)
    } else {
        delta.settled(&refresher.run.executor).await
    }
}
