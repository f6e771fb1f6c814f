//! `verify`: computes each view again from the inputs that it last read, and compares.

use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, WindowFrameUnits, WindowFunctionDefinition, col, lit,
};
use itertools::Itertools;
use pipelines_core::DatasetKind;
use pipelines_lakehouse::ScanOptions;
use serde::Serialize;

use super::compare::{Verdict, compare_rows};
use crate::error::{Error, Result};
use crate::execute::Executor;
use crate::incremental::Maintenance;
use crate::plans::{columns_of, filter, scan_of};
use crate::quality::with_verdicts;
use crate::refresh::Fingerprint;
use crate::resolve::{ResolvedDataset, Validated};
use crate::sources::{Binding, Input, Memory, Purpose, visit};

#[derive(Clone, Debug, Serialize)]
pub struct Verified {
    pub name: String,
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl Validated {
    pub async fn verify(&self) -> Result<Vec<Verified>, Error> {
        let mut all = Vec::new();
        for id in self.graph.in_order() {
            let dataset = &self.project.pipeline[id];
            let verdict = match &self.datasets[id.index()] {
                Some(Ok(resolved)) if dataset.kind == DatasetKind::MaterializedView => self
                    .verify_view(resolved)
                    .await
                    .map_err(|fault| fault.map(|error| error.about(&dataset.name)))?,
                Some(Err(fault)) if dataset.kind == DatasetKind::MaterializedView => {
                    Verdict::Skipped {
                        reason: fault.clone().first().message,
                    }
                }
                _ => continue,
            };
            all.push(Verified {
                name: dataset.name.to_string(),
                verdict,
            });
        }
        Ok(all)
    }

    async fn verify_view(&self, resolved: &ResolvedDataset) -> Result<Verdict> {
        let (project, dataset, table) = (
            &self.project,
            &self.project.pipeline[resolved.id],
            &resolved.stored.table,
        );
        let (flow, planned) = (
            &dataset.flows[0],
            resolved.flows[0].as_ref().map_err(Clone::clone)?,
        );
        let skipped = |reason: &str| {
            Ok(Verdict::Skipped {
                reason: reason.to_owned(),
            })
        };
        let Some(earlier) = resolved.stored.progress.flow(&flow.name) else {
            return skipped("it has not been built yet");
        };
        let fingerprint = Fingerprint::of(project, resolved, flow, planned).await?;
        if earlier.fingerprint.as_ref() != Some(&fingerprint.hash) {
            return skipped("its definition has changed since its last refresh");
        }
        if let Some(cause) = fingerprint
            .unrepeatable
            .as_ref()
            .or(fingerprint.depends_on_order.as_ref())
        {
            return skipped(cause);
        }
        let mut binding = Binding::new(
            project,
            &dataset.name,
            Purpose::Complete,
            Some(Memory {
                table,
                flow: earlier,
            }),
        );
        for input in Input::all_in(&planned.plan) {
            if !binding.pin_as_last_read(&input.source).await? {
                return skipped(&format!(
                    "{} is no longer there as the view read it",
                    input.source
                ));
            }
        }

        let executor = Executor::new(project, &flow.conf)?;
        let maintenance = Maintenance::of(planned, &executor.session)?.ok();
        let judged = match maintenance.as_ref().and_then(Maintenance::stored_rows) {
            Some(plan) => plan.clone(),
            None => with_verdicts(planned.plan.clone(), &planned.rules)?,
        };
        let verdicts = columns_of(&judged).split_off(table.columns().fields().len());
        let keeps = planned
            .rules
            .iter()
            .zip(verdicts)
            .filter(|(rule, _)| rule.action.rejects())
            .map(|(_, passes)| passes)
            .reduce(Expr::and);
        let stored = scan_of(
            "stored",
            table.scan(table.files().await?, ScanOptions::default()),
        )?;
        let bound = binding.bind(&judged).await?;
        match compare_rows(filter(bound.clone(), keeps)?, stored, &executor).await? {
            Verdict::Differs { .. } if has_ties(&executor, &bound).await? => {
                skipped("rows tie in a window's ORDER BY, so more than one result is right")
            }
            verdict => Ok(verdict),
        }
    }
}

/// Whether a window function that goes by the places of rows is given rows that have no order.
async fn has_ties(executor: &Executor, plan: &LogicalPlan) -> Result<bool> {
    let mut orders = Vec::new();
    visit(plan, |node| {
        let LogicalPlan::Window(window) = node else {
            return;
        };
        for function in &window.window_expr {
            let Expr::WindowFunction(call) = function.clone().unalias_nested().data else {
                continue;
            };
            let goes_by_value = match &call.fun {
                WindowFunctionDefinition::AggregateUDF(_) => {
                    call.params.window_frame.units != WindowFrameUnits::Rows
                        || call.params.order_by.is_empty()
                }
                WindowFunctionDefinition::WindowUDF(function) => {
                    function.name().ends_with("rank") || function.name() == "cume_dist"
                }
            };
            let keys = call
                .params
                .partition_by
                .into_iter()
                .chain(call.params.order_by.into_iter().map(|sort| sort.expr));
            orders.extend(
                (!goes_by_value).then(|| (window.input.clone(), keys.unique().collect::<Vec<_>>())),
            );
        }
    });
    for (rows, keys) in orders {
        let tied = LogicalPlanBuilder::new_from_arc(rows)
            .aggregate(keys, [count_all().alias("__rows")])?
            .filter(col("__rows").gt(lit(1)))?;
        if !executor
            .collect(&tied.limit(0, Some(1))?.build()?)
            .await?
            .is_empty()
        {
            return Ok(true);
        }
    }
    Ok(false)
}
