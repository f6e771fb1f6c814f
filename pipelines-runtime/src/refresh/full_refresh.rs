//! Refuses a full refresh that could not bring back all that a table took in.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use pipelines_core::{DatasetKind, DatasetName, Diagnostic, same_name};
use pipelines_files::SourceFile;
use pipelines_kafka::Topics;
use pipelines_lakehouse::Appended;

use super::Fingerprint;
use crate::Project;
use crate::error::{Fault, Result};
use crate::progress::{FileRecord, Position, Progress};
use crate::resolve::ResolvedDataset;
use crate::run::RunOptions;
use crate::sources::{Binding, FileInput, Input, Memory, Purpose, Source, hash_files};
use crate::transaction::PASSED_BY_STREAMS_KEY;

const NAMED_LOSSES: usize = 5;

/// Whether rows will be lost, which only `allow_data_loss` lets happen.
pub(crate) async fn check_history(
    project: &Project,
    resolved: &ResolvedDataset,
    options: &RunOptions,
) -> Result<bool> {
    // A flow that could not be planned fails the refresh by itself.
    if resolved.stored.progress.kind != Some(DatasetKind::StreamingTable)
        || resolved.flows.iter().any(Result::is_err)
    {
        return Ok(false);
    }
    let deleted = resolved.stored.progress.deleted_rows;
    if deleted > 0 && !options.allow_deleted_rows {
        let diagnostic = Diagnostic::new(format!(
            "a full refresh could bring back rows that were deleted ({deleted} in all)"
        ));
        return Err(Fault::data(diagnostic.hint("take them out of the sources or filter them in the query, and then pass --allow-deleted-rows")));
    }
    let inputs: Vec<_> = resolved
        .flows
        .iter()
        .flatten()
        .flat_map(|flow| Input::all_in(&flow.plan))
        .collect();
    let mut losses = missing_files(project, resolved, &inputs).await?;
    losses.extend(missing_table_rows(project, resolved, &inputs).await?);
    losses.extend(missing_records(project, resolved, &inputs).await?);
    losses.extend(unrepeatable_runs(project, resolved).await?);
    if Progress::is_lost(&resolved.stored.table) {
        losses.push("the record of what it read".to_owned());
    }
    if losses.is_empty() || options.allow_data_loss {
        return Ok(!losses.is_empty());
    }
    let more = losses.len().saturating_sub(NAMED_LOSSES);
    losses.truncate(NAMED_LOSSES);
    losses.extend((more > 0).then(|| format!("{more} more")));
    let message = format!("a full refresh could not bring back {}", losses.join(", "));
    Err(Fault::data(Diagnostic::new(message).hint(
        "put back what is missing, or pass --allow-data-loss to do without it",
    )))
}

/// A batch flow that overwrites, replaces or merges can do its present run again, but no earlier one.
async fn unrepeatable_runs(project: &Project, resolved: &ResolvedDataset) -> Result<Vec<String>> {
    let (dataset, mut losses) = (&project.pipeline[resolved.id], Vec::new());
    for (name, earlier) in &resolved.stored.progress.flows {
        let Some(reruns) = &earlier.reruns else {
            continue;
        };
        let mut is_repeated = false;
        let mut flows = dataset.flows.iter().zip(resolved.flows.iter().flatten());
        if let Some((flow, planned)) = flows
            .find(|(flow, _)| same_name(&flow.name, name))
            .filter(|_| !reruns.is_accumulated)
        {
            let fingerprint = Fingerprint::of(project, resolved, flow, planned).await?;
            is_repeated = fingerprint.unrepeatable.is_none()
                && earlier.fingerprint.as_ref() == Some(&fingerprint.hash);
            let mut binding = Binding::new(
                project,
                &dataset.name,
                Purpose::Complete,
                Some(Memory {
                    table: &resolved.stored.table,
                    flow: earlier,
                }),
            );
            for input in Input::all_in(&planned.plan) {
                is_repeated &= binding.is_as_last_read(&input.source).await?;
            }
            is_repeated |=
                reruns.range.is_some() && reruns.range == planned.effect.fixed_range(&fingerprint);
        }
        losses.extend(
            (!is_repeated).then(|| format!("what earlier runs of the flow `{name}` wrote")),
        );
    }
    Ok(losses)
}

/// A file counts as held if it is at its path, changed or not, or if its content is at another.
async fn missing_files(
    project: &Project,
    resolved: &ResolvedDataset,
    inputs: &[Input],
) -> Result<Vec<String>> {
    let sources: Vec<&FileInput> = inputs
        .iter()
        .filter_map(|input| match &input.source {
            Source::Files(files) => Some(&**files),
            _ => None,
        })
        .collect();
    let mut present = HashSet::new();
    let is_skipped = |file: &SourceFile| {
        let mut skipped = resolved
            .start
            .flows
            .values()
            .filter_map(|flow| flow.skipped.get(&file.path));
        skipped.any(|record| record.size == file.size)
    };
    for source in &sources {
        let root = source.root_key().await?;
        present.extend(
            source
                .listing()
                .await?
                .files
                .iter()
                .filter(|file| !is_skipped(file))
                .map(|file| Path::new(&root).join(&file.path)),
        );
    }
    let mut absent: HashMap<_, FileRecord> = HashMap::new();
    for (root, ledger) in resolved
        .stored
        .progress
        .flows
        .values()
        .flat_map(|flow| &flow.ledgers)
        .collect::<Vec<_>>()
    {
        let records = ledger.records(&resolved.stored.table).await?.into_iter();
        absent.extend(
            records
                .map(|(path, record)| (Path::new(root).join(path), record))
                .filter(|(path, _)| !present.contains(path)),
        );
    }
    let sizes: HashSet<_> = absent.values().map(|record| record.size).collect();
    for source in sources {
        let listing = source.listing().await?;
        let candidates: Vec<_> = listing
            .files
            .iter()
            .filter(|file| sizes.contains(&file.size))
            .cloned()
            .collect();
        let held: HashSet<_> = hash_files(&project.workers, &listing.root, &candidates)
            .await?
            .into_values()
            .map(|record| record.hash)
            .collect();
        absent.retain(|_, record| !held.contains(&record.hash));
    }
    let mut paths: Vec<_> = absent
        .into_keys()
        .map(|path| path.display().to_string())
        .collect();
    paths.sort();
    Ok(paths)
}

async fn missing_records(
    project: &Project,
    resolved: &ResolvedDataset,
    inputs: &[Input],
) -> Result<Vec<String>> {
    let mut again = Topics::new();
    for input in inputs {
        if let Source::Kafka(source) = &input.source {
            again.extend(project.workers.brokers.whole(source).await?.read);
        }
    }
    let flows = resolved.stored.progress.flows.values();
    let read = flows.flat_map(|flow| flow.topics.iter().flatten());
    let losses = read.filter_map(|(name, topic)| {
        let (partition, lost) = topic.first_missing_from(again.get(name))?;
        Some(format!(
            "offsets {} to {} of `{name}` partition {partition}",
            lost.start,
            lost.end - 1
        ))
    });
    Ok(losses.collect())
}

async fn missing_table_rows(
    project: &Project,
    resolved: &ResolvedDataset,
    inputs: &[Input],
) -> Result<Vec<String>> {
    let mut losses = Vec::new();
    let flows = resolved
        .stored
        .progress
        .flows
        .values()
        .filter(|flow| flow.reruns.is_none());
    for (key, read) in flows
        .flat_map(|flow| flow.streams.iter().chain(&flow.tables))
        .collect::<Vec<_>>()
    {
        let still_read = inputs.iter().find_map(|input| match &input.source {
            Source::Table(table) if table.name.key() == *key => Some(&table.name),
            _ => None,
        });
        match still_read {
            Some(name) if still_holds(project, name, read).await? => {}
            Some(name) => losses.push(format!("the rows that `{name}` had when it was read")),
            None => losses.push(format!("`{key}`, which no flow reads now")),
        }
    }
    Ok(losses)
}

async fn still_holds(project: &Project, name: &DatasetName, read: &Position) -> Result<bool> {
    let source = project.tables.newest(name).await?;
    if source.table.uuid() != read.uuid || source.progress.lossy_epoch > read.epoch {
        return Ok(false);
    }
    Ok(match read.snapshot {
        // A later epoch began with a full refresh that passed this same check.
        Some(snapshot) if source.progress.epoch == read.epoch => matches!(
            source
                .table
                .appended_since(snapshot, |summary| summary
                    .contains_key(PASSED_BY_STREAMS_KEY))
                .await?,
            Appended::Files(_)
        ),
        _ => true,
    })
}
