//! Finds the rows of a table that a stream has yet to read.

use pipelines_core::{DatasetName, Diagnostic};
use pipelines_lakehouse::{Appended, LiveFile};

use super::TableInput;
use crate::error::{Fault, Result};
use crate::progress::Position;
use crate::tables::Stored;
use crate::transaction::PASSED_BY_STREAMS_KEY;

pub(super) async fn unread_files(
    input: &TableInput,
    source: &Stored,
    read: Option<&Position>,
    reader: &DatasetName,
) -> Result<Vec<LiveFile>> {
    let refuse = |what: &str, other_remedy: &str| {
        let message = format!("cannot go on streaming from `{}`: {what}", input.name);
        let hint = format!("build it again with --full-refresh {reader}{other_remedy}");
        Err(Fault::data(Diagnostic::new(message).hint(hint)))
    };
    let Some(read) = read else {
        return Ok(source.table.files().await?);
    };
    if read.uuid != source.table.uuid() {
        return refuse("it was dropped and created again", " --allow-data-loss");
    }
    if read.epoch != source.progress.epoch {
        return refuse("it was fully refreshed or restored", "");
    }
    let Some(snapshot) = read.snapshot else {
        return Ok(source.table.files().await?);
    };
    match source
        .table
        .appended_since(snapshot, |summary| {
            input.skip_change_commits || summary.contains_key(PASSED_BY_STREAMS_KEY)
        })
        .await?
    {
        Appended::Files(files) => Ok(files),
        Appended::Expired => refuse(
            "the snapshots since the last run have expired",
            " --allow-data-loss",
        ),
        Appended::Changed => refuse(
            "its rows were updated or deleted",
            " --allow-data-loss; or read it from a materialized view, which follows changes; \
             or pass such commits over with `WITH (skipChangeCommits = true)`",
        ),
    }
}
