//! Resolves one dataset: plans its flows, works out its table, and plans its expectations.

use std::sync::Arc;

use arrow::datatypes::Fields;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;
use pipelines_core::{DatasetId, DatasetKind, Diagnostic, Refresh, RefreshPolicy};
use pipelines_lakehouse::Table;

use super::renames;
use super::{Effect, Resolver, columns, definition, effect, quarantine, stored, streaming};
use crate::context::{Context, Reader};
use crate::error::{Fault, FaultKind, Result};
use crate::plans::filter;
use crate::progress::Progress;
use crate::project::{Dataset, Flow};
use crate::quality::{Rule, TableCheck, ViewCheck, with_verdicts};
use crate::repair::Repair;
use crate::sources::{Input, Source};
use crate::tables::Stored;

#[derive(Debug)]
pub(crate) struct ResolvedDataset {
    pub id: DatasetId,
    pub refresh: Refresh,
    /// What it was resolved against, with its progress under today's names.
    pub stored: Stored,
    pub renames: Vec<Repair>,
    /// What its flows go on from.
    pub start: Arc<Progress>,
    pub checks: Vec<TableCheck>,
    /// `stored` under today's definition.
    pub table: Table,
    pub quarantine: Option<Table>,
    pub cdc_settings: Option<String>,
    /// One for each flow of the definition. A fault here is in that flow's source.
    pub flows: Vec<Result<ResolvedFlow>>,
}

#[derive(Debug)]
pub(crate) struct ResolvedFlow {
    /// Gives the table's columns, or for a merge or CDC, those of the source.
    pub plan: LogicalPlan,
    pub rules: Vec<Rule>,
    pub effect: Effect,
    pub view_checks: Vec<ViewCheck>,
}

#[derive(Debug)]
pub(crate) struct ResolvedView {
    /// Without the rows that its expectations reject.
    pub plan: LogicalPlan,
    /// Of this view and those below it.
    pub checks: Vec<ViewCheck>,
}

impl ResolvedView {
    pub fn suits_any_reader(&self) -> bool {
        let is_inferred = |input: &Input| matches!(&input.source, Source::Files(files) if files.source.declared_schema().is_none());
        !Input::all_in(&self.plan).iter().any(is_inferred)
    }
}

/// A query as it was planned, before it is fitted to a table.
struct Planned {
    plan: LogicalPlan,
    session: Arc<SessionState>,
    view_checks: Vec<ViewCheck>,
}

async fn plan_query(flow: &Flow, reader: Reader) -> Result<Planned> {
    let context = Context::new(reader, &flow.namespace, &flow.conf)?;
    let plan = context.plan(flow).await?;
    columns::check_names(plan.schema().fields()).map_err(Fault::invalid)?;
    streaming::check_operators(&plan).map_err(Fault::invalid)?;
    let checks = context
        .view_checks
        .into_inner()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    Ok(Planned {
        plan,
        session: context.session,
        view_checks: checks.into_iter().unique_by(|check| check.view).collect(),
    })
}

/// Finds the type errors that a DataFrame leaves to DataFusion's analyzer.
fn analyze(plan: &LogicalPlan, rules: &[Rule], session: &SessionState) -> Result<()> {
    let analyzed = session.analyzer().execute_and_check(
        with_verdicts(plan.clone(), rules)?,
        session.config_options(),
        |_, _| {},
    );
    analyzed
        .map(drop)
        .map_err(|error| Fault::planning(&error, None))
}

pub(super) async fn resolve_view(id: DatasetId, reader: Reader) -> Result<ResolvedView> {
    let project = reader.resolver.project.clone();
    let dataset = &project.pipeline[id];
    let Planned {
        mut plan,
        session,
        view_checks: mut checks,
    } = plan_query(&dataset.flows[0], reader).await?;
    if let Some(declared) = columns::declared(dataset)? {
        columns::check_declared(&declared, plan.schema().fields()).map_err(Fault::invalid)?;
        plan = columns::fit(plan, &declared, Some(&declared))?;
    }
    let rules = Rule::plan_all(&dataset.expectations, plan.schema(), &session)?;
    analyze(&plan, &rules, &session)?;
    let kept = filter(plan.clone(), Rule::keeps(&rules))?;
    checks.extend((!rules.is_empty()).then_some(ViewCheck {
        view: id,
        plan,
        rules,
    }));
    Ok(ResolvedView { plan: kept, checks })
}

/// A dataset that is not `selected` is checked by itself, but not against its stored table.
pub(crate) async fn resolve_dataset(
    resolver: &Arc<Resolver>,
    id: DatasetId,
    refresh: Refresh,
    selected: bool,
) -> Result<ResolvedDataset> {
    let dataset = &resolver.project.pipeline[id];
    resolve(resolver, id, refresh, selected)
        .await
        .map_err(|fault| fault.map(|error| error.at(&dataset.location).about(&dataset.name)))
}

/// One for each flow, of which at least one is sound and none is wrong in itself.
async fn plan_queries(
    resolver: &Arc<Resolver>,
    id: DatasetId,
    stored: &Stored,
    start: &Progress,
    mut errors: Vec<Diagnostic>,
) -> Result<Vec<Result<Planned>>> {
    let (dataset, mut queries) = (&resolver.project.pipeline[id], Vec::new());
    for flow in &dataset.flows {
        let memory = start
            .flow(&flow.name)
            .map(|read| Arc::new((stored.clone(), read.clone())));
        let query = plan_query(
            flow,
            Reader {
                dataset: Some(id),
                memory,
                ..Reader::nobody(resolver)
            },
        )
        .await;
        let checked = query.and_then(|query| {
            if dataset.kind == DatasetKind::Sink {
                super::sink::check_query(&query.plan, flow, dataset)?;
            }
            streaming::check_mode(&query.plan, flow, dataset).map_err(Fault::invalid)?;
            Ok(query)
        });
        queries.push(checked.map_err(|fault| fault.at(&flow.location)));
    }
    let faults = || queries.iter().filter_map(|query| query.as_ref().err());
    errors.extend(
        faults()
            .filter(|fault| fault.kind == FaultKind::Invalid)
            .flat_map(|fault| fault.diagnostics.clone()),
    );
    if !errors.is_empty() {
        return Err(Fault::all_invalid(errors));
    }
    if queries.iter().all(Result::is_err) {
        return Err(faults().next().cloned().unwrap_or(Fault::new(
            FaultKind::Upstream,
            Diagnostic::new("it has no sound flow"),
        )));
    }
    Ok(queries)
}

async fn resolve(
    resolver: &Arc<Resolver>,
    id: DatasetId,
    refresh: Refresh,
    selected: bool,
) -> Result<ResolvedDataset> {
    let (project, dataset) = (&resolver.project, &resolver.project.pipeline[id]);
    let mut stored = project.tables.get(&dataset.name).await?;
    let mut renames = renames::carry_flows(dataset, &mut stored);
    let start = |stored: &Stored| match refresh {
        Refresh::Usual => stored.progress.clone(),
        Refresh::Full => stored.progress.restarted().into(),
    };
    let clash = stored::check_table(project, dataset, &stored, refresh)
        .err()
        .filter(|_| selected);
    let queries = plan_queries(
        resolver,
        id,
        &stored,
        &start(&stored),
        Vec::from_iter(clash),
    )
    .await?;

    let declared = columns::declared(dataset)?;
    let keeps_rows = selected && refresh == Refresh::Usual && stored::keeps_rows(dataset, &stored);
    let mut produced = Vec::new();
    for (flow, query) in dataset
        .flows
        .iter()
        .zip(&queries)
        .filter_map(|(flow, query)| Some((flow, query.as_ref().ok()?)))
    {
        produced.push((
            flow,
            effect::produced_columns(flow, &query.plan, declared.as_ref(), &query.session)?,
        ));
    }
    let columns = columns::of_table(
        dataset,
        declared.as_ref(),
        &produced,
        keeps_rows.then(|| stored.table.columns().fields()),
    );
    let table = definition::of_table(
        &project.spec,
        dataset,
        columns.map_err(Fault::invalid)?,
        &stored.table,
    )?;

    let mut flows = Vec::new();
    for (flow, query) in dataset.flows.iter().zip(queries) {
        flows.push(match query {
            Ok(query) => Ok(
                resolve_flow(dataset, flow, query, &table, declared.as_ref())
                    .map_err(|fault| fault.at(&flow.location))?,
            ),
            Err(fault) => Err(fault),
        });
    }
    let quarantine = quarantine::table(project, dataset, &stored, &flows, keeps_rows).await?;
    let cdc_settings = stored::cdc_settings(&flows).map_err(Fault::invalid)?;
    renames.extend(renames::carry_sources(project, dataset, &flows, &mut stored).await?);
    let session = project.sessions.get(&dataset.flows[0].conf)?;
    let checks = dataset
        .options
        .checks
        .iter()
        .map(|check| TableCheck::plan(check, table.columns(), &session));
    let resolved = ResolvedDataset {
        id,
        refresh,
        checks: checks.collect::<Result<_>>()?,
        start: start(&stored),
        renames,
        stored,
        table,
        quarantine,
        cdc_settings,
        flows,
    };
    if keeps_rows {
        stored::check_continuity(dataset, &resolved).await?;
    }
    if dataset.options.refresh_policy == RefreshPolicy::IncrementalStrict {
        crate::refresh::check_strict(project, &resolved)?;
    }
    Ok(resolved)
}

fn resolve_flow(
    dataset: &Dataset,
    flow: &Flow,
    query: Planned,
    table: &Table,
    declared: Option<&Fields>,
) -> Result<ResolvedFlow> {
    let (plan, rules, effect) = effect::fit(
        dataset,
        flow,
        query.plan,
        table.columns(),
        declared,
        &query.session,
    )?;
    analyze(&plan, &rules, &query.session)?;
    Ok(ResolvedFlow {
        plan,
        rules,
        effect,
        view_checks: query.view_checks,
    })
}
