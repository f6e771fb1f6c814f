//! Which columns of a plan's inputs each of its own is made from.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

use crate::sources::Input;

/// A column of a dataset, or of a source outside the pipeline.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub source: String,
    pub column: String,
}

pub(super) type Origins = BTreeSet<Origin>;
type Traced<'a> = (&'a DFSchemaRef, Vec<Origins>);

/// Views are inlined in their readers' plans. It stops at them, as it does at tables.
pub(super) struct Tracer<'a> {
    pub views: BTreeMap<&'a str, &'a LogicalPlan>,
}

impl Tracer<'_> {
    /// The name of what `plan` only reads, and whether that is a stream.
    fn source(&self, plan: &LogicalPlan) -> Option<(String, bool)> {
        match plan {
            LogicalPlan::TableScan(scan) => {
                Input::of(scan).map(|input| (input.source.to_string(), input.streaming))
            }
            LogicalPlan::SubqueryAlias(alias) => {
                let view = self.views.get(alias.alias.table())?;
                (view.schema().fields() == alias.input.schema().fields())
                    .then(|| (alias.alias.table().to_owned(), Input::any_stream_in(plan)))
            }
            _ => None,
        }
    }

    pub fn sources(&self, plan: &LogicalPlan) -> Vec<(String, bool)> {
        let mut sources = Vec::new();
        let walked = plan.apply_with_subqueries(|node| match self.source(node) {
            Some(source) => {
                sources.push(source);
                Ok(TreeNodeRecursion::Jump)
            }
            None => Ok(TreeNodeRecursion::Continue),
        });
        debug_assert!(walked.is_ok());
        sources
    }

    /// For each column of `plan`. Columns that only filter or join rows do not count.
    pub fn columns(&self, plan: &LogicalPlan) -> Vec<Origins> {
        let schema = plan.schema();
        if let Some((source, _)) = self.source(plan) {
            let origin = |column: &String| Origin {
                source: source.clone(),
                column: column.clone(),
            };
            return schema
                .fields()
                .iter()
                .map(|field| [origin(field.name())].into())
                .collect();
        }
        let inputs: Vec<_> = plan
            .inputs()
            .into_iter()
            .map(|input| (input.schema(), self.columns(input)))
            .collect();
        let of = |expression: &Expr| self.expression(expression, &inputs);
        match plan {
            LogicalPlan::Projection(projection) => projection.expr.iter().map(of).collect(),
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                distinct.select_expr.iter().map(of).collect()
            }
            LogicalPlan::Window(window) => inputs[0]
                .1
                .iter()
                .cloned()
                .chain(window.window_expr.iter().map(of))
                .collect(),
            LogicalPlan::Unnest(unnest) => unnest
                .dependency_indices
                .iter()
                .map(|place| inputs[0].1[*place].clone())
                .collect(),
            LogicalPlan::Aggregate(aggregate) => {
                let keys = grouping_set_to_exprlist(&aggregate.group_expr).unwrap_or_default();
                let mut columns: Vec<_> = keys.into_iter().map(of).collect();
                // Grouping sets add a column that tells them apart.
                columns.resize(
                    schema.fields().len() - aggregate.aggr_expr.len(),
                    Origins::new(),
                );
                columns
                    .into_iter()
                    .chain(aggregate.aggr_expr.iter().map(of))
                    .collect()
            }
            LogicalPlan::Union(_)
            | LogicalPlan::RecursiveQuery(_)
            | LogicalPlan::SubqueryAlias(_) => {
                let at = |place: usize| {
                    inputs
                        .iter()
                        .flat_map(|(_, columns)| columns[place].clone())
                        .collect()
                };
                (0..schema.fields().len()).map(at).collect()
            }
            _ => schema
                .columns()
                .into_iter()
                .map(|column| of(&Expr::Column(column)))
                .collect(),
        }
    }

    pub fn expression(&self, expression: &Expr, inputs: &[Traced]) -> Origins {
        let mut origins = Origins::new();
        let walked = expression.apply(|part| {
            let found = match part {
                Expr::Column(column) => inputs.iter().find_map(|(schema, columns)| {
                    columns.get(schema.maybe_index_of_column(column)?).cloned()
                }),
                Expr::ScalarSubquery(subquery) => {
                    self.columns(&subquery.subquery).into_iter().next()
                }
                _ => None,
            };
            origins.extend(found.unwrap_or_default());
            Ok(TreeNodeRecursion::Continue)
        });
        debug_assert!(walked.is_ok());
        origins
    }
}
