//! Carries a table's progress over to the names that its flows and their sources have now.

use std::collections::BTreeMap;
use std::sync::Arc;

use pipelines_core::same_name;

use super::ResolvedFlow;
use crate::error::Result;
use crate::progress::{FlowProgress, Position};
use crate::project::{Dataset, Project};
use crate::repair::{Repair, RepairKind};
use crate::sources::{Input, Source};
use crate::tables::Stored;

/// A dataset's own query is a flow of its name, so that follows the table's.
pub(super) fn carry_flows(dataset: &Dataset, stored: &mut Stored) -> Vec<Repair> {
    let mut renames = Vec::new();
    for flow in &dataset.flows {
        let of_table = dataset
            .options
            .renamed_from
            .as_ref()
            .filter(|_| same_name(&flow.name, dataset.name.table()));
        let Some(old) = flow
            .renamed_from
            .as_deref()
            .or(of_table.map(|old| old.table()))
        else {
            continue;
        };
        let is_free = !dataset
            .flows
            .iter()
            .any(|other| same_name(&other.name, old));
        if is_free
            && stored.progress.flow(&flow.name).is_none()
            && stored.progress.flow(old).is_some()
        {
            let flows = &mut Arc::make_mut(&mut stored.progress).flows;
            rekey(flows, &old.to_lowercase(), flow.name.to_lowercase());
            renames.push(RepairKind::Rename.of(format!("from the flow {old}")));
        }
    }
    renames
}

/// A folder is renamed by its option. A table is known by its id, whatever it is called.
pub(super) async fn carry_sources(
    project: &Project,
    dataset: &Dataset,
    flows: &[Result<ResolvedFlow>],
    stored: &mut Stored,
) -> Result<Vec<Repair>> {
    let mut renames = Vec::new();
    for (flow, planned) in dataset.flows.iter().zip(flows) {
        for input in planned
            .iter()
            .flat_map(|planned| Input::all_in(&planned.plan))
        {
            let Some(read) = stored.progress.flow(&flow.name) else {
                break;
            };
            let (old, new) = match &input.source {
                Source::Files(files) if files.source.renamed_from().is_some() => {
                    // A source that cannot be listed fails its flow.
                    let Ok(root) = files.root_key().await else {
                        continue;
                    };
                    (files.former_root(read, &root).cloned(), root)
                }
                Source::Table(table) if table.as_of.is_none() => (
                    former_key(project, read, &table.name).await?,
                    table.name.key(),
                ),
                _ => continue,
            };
            let Some(old) = old else { continue };
            let progress = Arc::make_mut(&mut stored.progress);
            let read = progress.flows.entry(flow.name.to_lowercase()).or_default();
            match input.source {
                Source::Files(_) => rekey(&mut read.ledgers, &old, new),
                _ => [&mut read.streams, &mut read.tables]
                    .into_iter()
                    .for_each(|tables| rekey(tables, &old, new.clone())),
            }
            renames.push(RepairKind::Rename.of(format!("from the source {old}")));
        }
    }
    Ok(renames)
}

async fn former_key(
    project: &Project,
    read: &FlowProgress,
    name: &pipelines_core::DatasetName,
) -> Result<Option<String>> {
    let positions: Vec<(&String, &Position)> = read.streams.iter().chain(&read.tables).collect();
    if positions.is_empty() || positions.iter().any(|(key, _)| **key == name.key()) {
        return Ok(None);
    }
    let id = project.tables.newest(name).await?.table.uuid();
    Ok(positions
        .iter()
        .find(|(_, position)| position.uuid == id)
        .map(|(key, _)| (*key).clone()))
}

fn rekey<T>(map: &mut BTreeMap<String, T>, old: &str, new: String) {
    let moved = map.remove(old);
    map.extend(moved.map(|value| (new, value)));
}
