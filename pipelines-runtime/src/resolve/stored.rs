//! Checks a definition against the table that is stored under its name.

use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;
use pipelines_core::{DatasetKind, Diagnostic, Refresh, same_name};

use super::{Effect, ResolvedDataset, ResolvedFlow};
use crate::Project;
use crate::error::{Fault, Result};
use crate::progress::Progress;
use crate::project::{Dataset, Flow};
use crate::sources::{Input, Source};
use crate::tables::{Stored, property};

/// Whether a usual refresh adds to rows that are there already.
pub(super) fn keeps_rows(dataset: &Dataset, stored: &Stored) -> bool {
    stored.table.exists()
        && matches!(
            dataset.kind,
            DatasetKind::StreamingTable | DatasetKind::Sink
        )
}

pub(super) fn check_table(
    project: &Project,
    dataset: &Dataset,
    stored: &Stored,
    refresh: Refresh,
) -> Result<(), Diagnostic> {
    let name = &dataset.name;
    let (message, hint) = match (stored.owner(), stored.progress.kind) {
        _ if !stored.table.exists() => return Ok(()),
        (None, _) => (
            "the warehouse has a table of this name that no pipeline created".to_owned(),
            "a pipeline writes only to its own tables, so give the dataset another name".to_owned(),
        ),
        (Some(owner), _) if owner != project.spec.name => (
            format!("this table belongs to the pipeline `{owner}`"),
            format!(
                "give the dataset another name, or if that is this pipeline's old name, put `name: {owner}` back in the spec"
            ),
        ),
        _ if stored.table.property(property::KIND) == Some("quarantine") => (
            "the warehouse has a quarantine of this name".to_owned(),
            "give the dataset another name, or drop that table".to_owned(),
        ),
        _ if refresh == Refresh::Full => return Ok(()),
        (_, Some(kind)) if kind != dataset.kind => (
            format!(
                "it is stored as a {kind}, but defined as a {}",
                dataset.kind
            ),
            format!("build it again with --full-refresh {name}"),
        ),
        _ if keeps_rows(dataset, stored) && Progress::is_lost(&stored.table) => (
            "every snapshot that says what it has read is gone".to_owned(),
            format!("build it again with --full-refresh {name}"),
        ),
        _ => return Ok(()),
    };
    Err(Diagnostic::new(message).hint(hint))
}

/// All the CDC flows of a table share one state.
pub(super) fn cdc_settings(flows: &[Result<ResolvedFlow>]) -> Result<Option<String>, Diagnostic> {
    let settings = flows
        .iter()
        .flatten()
        .filter_map(|flow| match &flow.effect {
            Effect::Cdc(cdc) => Some(&cdc.settings),
            _ => None,
        });
    match settings.unique().collect::<Vec<_>>()[..] {
        [first, second, ..] => Err(Diagnostic::new(format!(
            "its AUTO CDC flows differ: {first}, and {second}"
        ))
        .hint("give them the same settings")),
        ref one => Ok(one.first().map(|settings| (*settings).clone())),
    }
}

/// Checks that today's flows can go on from the rows that the table keeps.
pub(super) async fn check_continuity(dataset: &Dataset, resolved: &ResolvedDataset) -> Result<()> {
    let (progress, rebuild) = (
        &resolved.stored.progress,
        format!("build the table again with --full-refresh {}", dataset.name),
    );
    let flows = || {
        dataset
            .flows
            .iter()
            .zip(&resolved.flows)
            .filter_map(|(flow, planned)| Some((flow, planned.as_ref().ok()?)))
    };
    if progress.cdc != resolved.cdc_settings && !progress.flows.is_empty() {
        let describe = |settings: &Option<String>| {
            settings
                .as_ref()
                .map_or("without AUTO CDC".to_owned(), |settings| {
                    format!("with {settings}")
                })
        };
        let message = format!(
            "it was built {}, and cannot go on {}",
            describe(&progress.cdc),
            describe(&resolved.cdc_settings)
        );
        return Err(Fault::invalid(Diagnostic::new(message).hint(rebuild)));
    }
    let overwrites =
        flows().any(|(_, planned)| matches!(planned.effect, Effect::OverwritePartitions));
    if overwrites && resolved.table.change().has_other_partitioning().await? {
        let diagnostic = Diagnostic::new(
            "its partitions cannot be overwritten, since its rows are partitioned in another way",
        );
        return Err(Fault::invalid(diagnostic.hint(format!(
            "keep the partitioning, or use REPLACE WHERE, or {rebuild}"
        ))));
    }
    check_renamed_flows(
        dataset,
        &Vec::from_iter(flows().map(|(flow, planned)| (flow, &planned.plan))),
        progress,
    )
    .map_err(Fault::invalid)
}

/// Whether a table that it streams from was fully refreshed or restored since it last did.
pub(super) async fn has_lost_its_place(project: &Project, resolved: &ResolvedDataset) -> bool {
    for (flow, planned) in project.pipeline[resolved.id]
        .flows
        .iter()
        .zip(&resolved.flows)
    {
        let (Some(earlier), Ok(planned)) = (resolved.stored.progress.flow(&flow.name), planned)
        else {
            continue;
        };
        for input in Input::all_in(&planned.plan)
            .into_iter()
            .filter(|input| input.streaming)
        {
            if let Source::Table(table) = input.source
                && let Some(read) = earlier.streams.get(&table.name.key())
                && project
                    .tables
                    .newest(&table.name)
                    .await
                    .is_ok_and(|source| {
                        source.table.uuid() == read.uuid && source.progress.epoch > read.epoch
                    })
            {
                return true;
            }
        }
    }
    false
}

/// Progress is kept by the names of a flow and of the table that it streams from. If either has
/// changed, the flow would start over and add every row again.
fn check_renamed_flows(
    dataset: &Dataset,
    flows: &[(&Flow, &LogicalPlan)],
    progress: &Progress,
) -> Result<(), Diagnostic> {
    let rebuild = format!(
        "or build the table again with --full-refresh {}",
        dataset.name
    );
    let is_retired = |name: &str| !dataset.flows.iter().any(|flow| same_name(&flow.name, name));
    for (flow, plan) in flows {
        let table_of = |input: Input| match input.source {
            Source::Table(table) if input.streaming => Some(table.name.key()),
            _ => None,
        };
        let streamed: Vec<_> = Input::all_in(plan)
            .into_iter()
            .filter_map(table_of)
            .collect();
        let read = progress.flow(&flow.name).map(|flow| &flow.streams);
        for table in streamed
            .iter()
            .filter(|table| read.is_none_or(|read| !read.contains_key(*table)))
        {
            if let Some((old, _)) = progress
                .flows
                .iter()
                .find(|(name, old)| is_retired(name) && old.streams.contains_key(table))
            {
                return Err(Diagnostic::new(format!("the flow `{}` would read `{table}` from the start, as the flow `{old}` already has", flow.name))
                    .at(&flow.location)
                    .hint(format!("write RENAMED FROM {old} after its name (in Rust, renamed_from), {rebuild}")));
            }
            if let Some(old) = read
                .into_iter()
                .flat_map(|read| read.keys())
                .find(|old| !streamed.contains(old))
            {
                return Err(Diagnostic::new(format!("the flow `{}` has been streaming from `{old}`, and would now read `{table}` from the start", flow.name))
                    .at(&flow.location)
                    .hint(format!("if those are other rows, read them with a flow of a new name, {rebuild}")));
            }
        }
    }
    Ok(())
}
