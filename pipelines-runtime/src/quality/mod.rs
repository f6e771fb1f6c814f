//! Expectations. Each adds a hidden column with its verdict, by which the writer counts and routes
//! the rows.

mod checks;
mod judge;

use arrow::datatypes::DataType;
pub(crate) use checks::{TableCheck, check_ceilings};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
pub(crate) use judge::{
    Judge, Judged, QUARANTINED_AT, REJECTION_REASON, SAMPLES, describe_row, describe_values,
    quarantine_columns,
};
use pipelines_core::{Action, DatasetId, Diagnostic, Expectation, Percent, Sql};
use pipelines_spark_sql::{plan_expression, type_name};

use crate::error::{Fault, Result};
use crate::plans::{columns_of, project};

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub name: String,
    pub action: Action,
    /// Never NULL.
    pub passes: Expr,
    pub ceiling: Option<Percent>,
    /// Set for a rule that the flow's mode implies. It is not counted, and this is its error.
    pub complaint: Option<String>,
}

impl Rule {
    /// Reports the errors of all of them.
    pub fn plan_all<'a>(
        expectations: impl IntoIterator<Item = &'a Expectation>,
        rows: &DFSchema,
        session: &SessionState,
    ) -> Result<Vec<Self>> {
        let (mut rules, mut diagnostics) = (Vec::new(), Vec::new());
        for Expectation {
            name,
            condition,
            action,
            ceiling,
        } in expectations
        {
            match plan_condition(condition, rows, session) {
                Ok(holds) => rules.push(Self {
                    name: name.clone(),
                    action: *action,
                    passes: holds.is_true(),
                    ceiling: *ceiling,
                    complaint: None,
                }),
                Err(fault) => {
                    diagnostics.push(fault.first().about(format!("expectation `{name}`")))
                }
            }
        }
        if diagnostics.is_empty() {
            Ok(rules)
        } else {
            Err(Fault::all_invalid(diagnostics))
        }
    }

    /// True of the rows that reach the table. `None` if all do.
    pub fn keeps(rules: &[Self]) -> Option<Expr> {
        conjunction(
            rules
                .iter()
                .filter(|rule| rule.action.rejects())
                .map(|rule| rule.passes.clone()),
        )
    }

    pub fn any_quarantines(rules: &[Self]) -> bool {
        rules.iter().any(|rule| rule.action == Action::Quarantine)
    }
}

/// An expression of one row.
pub(crate) fn plan_value(sql: &Sql, row: &DFSchema, session: &SessionState) -> Result<Expr> {
    let invalid = |error| Fault::planning(&error, Some(&sql.location)).at(&sql.location);
    let value = plan_expression(session, &sql.text, row).map_err(invalid)?;
    if value
        .exists(|part| {
            Ok(matches!(
                part,
                Expr::AggregateFunction(_) | Expr::WindowFunction(_)
            ))
        })
        .map_err(invalid)?
    {
        let diagnostic = Diagnostic::new("this is judged for one row at a time").at(&sql.location);
        return Err(Fault::invalid(
            diagnostic.hint("compute the aggregate as a column of the query, or check the whole table with EXPECT TABLE"),
        ));
    }
    Ok(value.unalias())
}

pub(crate) fn plan_condition(sql: &Sql, row: &DFSchema, session: &SessionState) -> Result<Expr> {
    let condition = plan_value(sql, row, session)?;
    match condition.get_type(row)? {
        DataType::Boolean | DataType::Null => Ok(condition),
        other => {
            let diagnostic = Diagnostic::new(format!(
                "the condition is {}, not TRUE or FALSE",
                type_name(&other)
            ));
            Err(Fault::invalid(
                diagnostic
                    .at(&sql.location)
                    .hint("compare it with something"),
            ))
        }
    }
}

/// The columns of `rows`, and then a verdict for each rule.
pub(crate) fn with_verdicts(rows: LogicalPlan, rules: &[Rule]) -> Result<LogicalPlan> {
    let columns = columns_of(&rows).into_iter().chain(verdicts(rules));
    project(rows, columns)
}

/// As [`with_verdicts`], for rows that are only judged: they are left out unless a rule shows them.
pub(crate) fn for_judging(rows: LogicalPlan, rules: &[Rule]) -> Result<LogicalPlan> {
    match rules.iter().any(|rule| {
        rule.ceiling.is_some() || matches!(rule.action, Action::Fail | Action::Quarantine)
    }) {
        true => with_verdicts(rows, rules),
        false => project(rows, verdicts(rules)),
    }
}

fn verdicts(rules: &[Rule]) -> impl Iterator<Item = Expr> {
    rules
        .iter()
        .enumerate()
        .map(|(index, rule)| rule.passes.clone().alias(format!("__verdict_{index}")))
}

/// The expectations of a view. It has no writer of its own, and its reader may use only some of its
/// rows, so they are counted in a pass of their own, once for each flow that reads it.
#[derive(Clone, Debug)]
pub(crate) struct ViewCheck {
    pub view: DatasetId,
    pub plan: LogicalPlan,
    pub rules: Vec<Rule>,
}
