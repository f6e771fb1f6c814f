//! Fits a flow's query to its table, by what the flow does with its rows.

use arrow::datatypes::{Fields, Schema};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::TableReference;
use pipelines_core::{Action, DatasetKind, Diagnostic, FlowMode, MergeAction};
use pipelines_kafka::Sink;

use super::columns;
use crate::changes::{CdcPlan, MergePlan};
use crate::error::{Fault, Result};
use crate::plans::{columns_of, project};
use crate::project::{Dataset, Flow};
use crate::quality::{Rule, plan_condition};
use crate::refresh::Fingerprint;

#[derive(Debug)]
pub(crate) enum Effect {
    /// Appends the rows, or for a view, is them.
    Add,
    Send(Box<Sink>),
    OverwritePartitions,
    /// Takes out the rows for which this is true.
    Replace(Expr),
    Merge(Box<MergePlan>),
    Cdc(Box<CdcPlan>),
}

impl Effect {
    /// The range that is replaced, if it is the same rows at any time.
    pub fn fixed_range(&self, fingerprint: &Fingerprint) -> Option<String> {
        match self {
            Self::Replace(range) if fingerprint.unrepeatable.is_none() => Some(range.to_string()),
            _ => None,
        }
    }
}

/// The columns that a flow gives its table.
pub(super) fn produced_columns(
    flow: &Flow,
    query: &LogicalPlan,
    declared: Option<&Fields>,
    session: &SessionState,
) -> Result<Fields> {
    match &flow.mode {
        FlowMode::Cdc(cdc) => {
            CdcPlan::produced_columns(cdc, query.schema(), session, &flow.location)
        }
        // A merge's source may have columns that only its conditions use.
        FlowMode::Merge(merge)
            if declared.is_some()
                || !merge
                    .clauses
                    .iter()
                    .any(|clause| matches!(clause.action, MergeAction::SetAll)) =>
        {
            Ok(Fields::empty())
        }
        _ => Ok(query.schema().fields().clone()),
    }
}

/// The rows that the flow's expectations judge, those expectations, and what is done with the rows.
pub(super) fn fit(
    dataset: &Dataset,
    flow: &Flow,
    query: LogicalPlan,
    table: &Schema,
    declared: Option<&Fields>,
    session: &SessionState,
) -> Result<(LogicalPlan, Vec<Rule>, Effect)> {
    let rows = match &flow.mode {
        // Conditions and sequences see the source as it is. Only what is stored is cast.
        FlowMode::Cdc(_) => {
            let names = query.schema().clone();
            let unqualified = columns_of(&query)
                .into_iter()
                .zip(names.fields())
                .map(|(column, field)| column.alias(field.name()));
            project(query, unqualified)?
        }
        FlowMode::Merge(merge) => LogicalPlanBuilder::new(query)
            .alias(TableReference::bare(merge.source_alias.as_str()))?
            .build()?,
        _ => columns::fit(query, table.fields(), declared)?,
    };
    let mut rules = Rule::plan_all(
        dataset.expectations.iter().chain(&flow.expectations),
        rows.schema(),
        session,
    )?;
    let (effect, deletes) = match &flow.mode {
        FlowMode::Append if dataset.kind == DatasetKind::Sink => {
            (Effect::Send(super::sink::of(dataset)?.into()), None)
        }
        FlowMode::Complete | FlowMode::Append => (Effect::Add, None),
        FlowMode::OverwritePartitions => (Effect::OverwritePartitions, None),
        FlowMode::Replace(sql) => {
            let range = plan_condition(sql, rows.schema(), session)?;
            let is_rejected = Rule::keeps(&rules).map(|keeps| !keeps);
            let passes = is_rejected
                .into_iter()
                .fold(range.clone().is_true(), Expr::or);
            let complaint = format!(
                "a row is outside the range that is replaced, {}\nhint: filter such rows out in the query",
                sql.text.replace('\n', " ")
            );
            rules.push(Rule {
                name: String::new(),
                action: Action::Fail,
                passes,
                ceiling: None,
                complaint: Some(complaint),
            });
            (Effect::Replace(range), None)
        }
        FlowMode::Merge(merge) => {
            if table.fields().is_empty() {
                let diagnostic = Diagnostic::new("nothing tells the table's columns")
                    .hint("declare them, or merge with UPDATE SET * or INSERT *");
                return Err(Fault::invalid(diagnostic));
            }
            let merge = MergePlan::new(merge, rows.schema(), table, declared, session)?;
            let deletes = merge.deletes(rows.schema());
            (Effect::Merge(merge.into()), deletes)
        }
        FlowMode::Cdc(cdc) => {
            let cdc = CdcPlan::new(cdc, rows.schema(), table, declared, session)?;
            let deletes = Some(cdc.is_delete.clone());
            (Effect::Cdc(cdc.into()), deletes)
        }
    };
    // A delete has little but its key, and must not be lost for that.
    if let Some(deletes) = deletes {
        for rule in &mut rules {
            rule.passes = datafusion::logical_expr::when(
                deletes.clone(),
                datafusion::logical_expr::lit(true),
            )
            .otherwise(rule.passes.clone())?;
        }
    }
    Ok((rows, rules, effect))
}
