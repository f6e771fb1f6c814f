//! `--retry-quarantine`: puts quarantined rows back where they were stopped, if they pass there now.
//!
//! The quarantine has no column for where that was, so a row goes by the first expectation it failed.

use std::collections::BTreeMap;

use arrow::array::AsArray;
use datafusion::functions::expr_fn::split_part;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, ident, lit};
use pipelines_core::{Action, Diagnostic, FlowMode, same_name};
use pipelines_lakehouse::ROW_ADDRESS;
use pipelines_lakehouse::schema::find;

use super::{RepairKind, traces_files};
use crate::changes::{addressed, distinct_values};
use crate::error::{Fault, Result};
use crate::plans::{conform, filter, null_of, project};
use crate::project::Flow;
use crate::quality::{REJECTION_REASON, Rule};
use crate::refresh::{Attempt, FlowRun, Tally};
use crate::resolve::ResolvedFlow;
use crate::sources::Input;
use crate::transaction::{PASSED_BY_STREAMS_KEY, QUARANTINE, Transaction};

/// A place in a flow where rows are judged.
#[derive(Clone, Copy)]
struct Gate<'a> {
    flow: &'a Flow,
    planned: &'a ResolvedFlow,
    /// The rows that come to it.
    plan: &'a LogicalPlan,
    rules: &'a [Rule],
    is_of_view: bool,
}

fn first_reason() -> Expr {
    let first = split_part(ident(REJECTION_REASON), lit(","), lit(1_i64));
    conform(first, &arrow::datatypes::DataType::Utf8View)
}

impl<'a> Attempt<'a> {
    fn gates(&self) -> Vec<Gate<'a>> {
        let mut gates = Vec::new();
        for (flow, planned) in self.dataset.flows.iter().zip(&self.resolved.flows) {
            let Ok(planned) = planned else { continue };
            let views = planned
                .view_checks
                .iter()
                .map(|check| (&check.plan, &check.rules, true));
            for (plan, rules, is_of_view) in views.chain([(&planned.plan, &planned.rules, false)]) {
                // What is read whole is judged again by itself, whenever its rules change.
                let is_read_once = Input::any_stream_in(plan)
                    || flow.once
                        && !is_of_view
                        && matches!(flow.mode, FlowMode::Append | FlowMode::Cdc(_));
                gates.extend(is_read_once.then_some(Gate {
                    flow,
                    planned,
                    plan,
                    rules,
                    is_of_view,
                }));
            }
        }
        gates
    }

    /// The place among `gates` of the one that stopped the rows with this reason, or why they stay.
    fn gate_for(&self, reason: &str, gates: &[Gate]) -> Result<usize, &'static str> {
        let has_rule = |(_, gate): &(usize, &Gate)| {
            gate.rules.iter().any(|rule| same_name(&rule.name, reason))
        };
        let found: Vec<_> = gates.iter().enumerate().filter(has_rule).collect();
        let is_plain = |(_, gate): &(usize, &Gate)| {
            !gate.is_of_view
                && gate.flow.expectations.is_empty()
                && matches!(gate.flow.mode, FlowMode::Append)
        };
        let (place, gate) = match found[..] {
            [] => {
                return Err(
                    "no stream has an expectation of that name; to let them all through, keep it as EXPECT (true)",
                );
            }
            [only] => only,
            [first, ..] if found.iter().all(is_plain) => first,
            _ => return Err("it is not known which of several flows they came through"),
        };
        let views_quarantine = gate
            .planned
            .view_checks
            .iter()
            .any(|check| Rule::any_quarantines(&check.rules));
        match &gate.flow.mode {
            FlowMode::Merge(merge) if merge.sequence_by.is_none() => {
                Err("a merge without SEQUENCE BY would let them overwrite newer rows")
            }
            _ if views_quarantine && traces_files(&gate.planned.plan) => {
                Err("their file could no longer be replaced; send it again, corrected")
            }
            _ => Ok(place),
        }
    }

    pub async fn retry_quarantine(
        &self,
        mut transaction: Transaction,
    ) -> Result<(Transaction, Tally)> {
        let (project, mut tally, gates) = (self.project, Tally::default(), self.gates());
        if !transaction.progress.companions.contains_key(QUARANTINE) {
            return Ok((transaction, tally));
        }
        let executor = self.executor()?;
        let (rows, files) = addressed(
            QUARANTINE,
            transaction.companion(project, QUARANTINE, None).await?,
        )
        .await?;
        let reasons = distinct_values(&executor, rows.clone(), &[first_reason()]).await?;
        let mut by_gate: BTreeMap<usize, Vec<Expr>> = BTreeMap::new();
        for reason in reasons.column(0).as_string_view().iter().flatten() {
            match self.gate_for(reason, &gates) {
                Ok(place) => by_gate.entry(place).or_default().push(lit(reason)),
                Err(why) => project.warn(
                    Diagnostic::new(format!(
                        "the rows that failed `{reason}` stay in quarantine: {why}"
                    ))
                    .about(&self.dataset.name),
                ),
            }
        }
        let (mut passing, mut addresses) = (Vec::new(), Vec::new());
        for (place, reasons) in by_gate {
            let stopped = filter(rows.clone(), first_reason().in_list(reasons, false))?;
            let plan = gates[place].passing(stopped)?;
            let held = executor.hold(&plan).await?;
            if held.rows > 0 {
                addresses.push(crate::plans::project(
                    held.plan(plan.schema())?,
                    [ident(ROW_ADDRESS)],
                )?);
                passing.push((gates[place], held.plan(gates[place].plan.schema())?));
            }
        }
        if passing.is_empty() {
            return Ok((transaction, tally));
        }
        let quarantine = transaction.companion(project, QUARANTINE, None).await?;
        let moved = executor
            .delete(crate::plans::union_all(addresses)?, quarantine, &files)
            .await?;
        for (gate, rows) in passing {
            let mut run = FlowRun::new(self, gate.flow, gate.planned, transaction)?;
            run.binding.stand_in = Some((gate.plan.clone(), rows));
            run.take_in().await?;
            run.executor.let_go().await;
            tally.add(run.tally);
            transaction = run.transaction;
        }
        executor.let_go().await;
        // A stream of the quarantine has had these rows, and has none to miss.
        if tally.rows_quarantined == 0 {
            let quarantine = transaction.companion(project, QUARANTINE, None).await?;
            quarantine
                .summary
                .insert(PASSED_BY_STREAMS_KEY.to_owned(), true.to_string());
        }
        tally.repairs.push(
            RepairKind::RetryQuarantine.of(format!("{moved} of the quarantined rows now pass")),
        );
        Ok((transaction, tally))
    }
}

impl Gate<'_> {
    /// Those of the `stopped` rows that nothing would stop now, as they came, and their addresses.
    fn passing(&self, stopped: LogicalPlan) -> Result<LogicalPlan> {
        let (stored, schema) = (stopped.schema().fields().clone(), self.plan.schema());
        let as_it_came = |(qualifier, field): (
            Option<&datafusion::common::TableReference>,
            &arrow::datatypes::FieldRef,
        )| {
            let value = match find(&stored, field.name()) {
                Some((_, column)) if column.data_type() == field.data_type() => {
                    ident(column.name())
                }
                Some((_, column)) if column.data_type().is_nested() => {
                    conform(ident(column.name()), field.data_type())
                }
                Some((_, column)) => {
                    pipelines_spark_sql::cast(ident(column.name()), field.data_type())
                }
                None => null_of(field.data_type())?,
            };
            Result::<_, Fault>::Ok(value.alias_qualified(qualifier.cloned(), field.name()))
        };
        let columns = schema
            .iter()
            .map(as_it_came)
            .chain([Ok(ident(ROW_ADDRESS).alias(ROW_ADDRESS))]);
        let rows = project(stopped, columns.collect::<Result<Vec<_>>>()?)?;
        let stopping = self.rules.iter().filter(|rule| rule.action != Action::Warn);
        filter(rows, conjunction(stopping.map(|rule| rule.passes.clone())))
    }
}
