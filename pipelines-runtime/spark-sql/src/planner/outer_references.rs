//! The columns that a subquery takes from the queries around it.

use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::lift::replace;

pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    !plan.all_out_ref_exprs().is_empty()
}

/// Makes plain columns of the outer references that `schema` has.
pub(super) fn resolve_outer(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    replace(&mut expr, |part| {
        outer_column(part)
            .filter(|column| schema.has_column(column))
            .cloned()
            .map(Expr::Column)
    })?;
    Ok(expr)
}

/// The columns that a subquery expression takes from the query that it stands in.
pub(super) fn columns_used(expr: &Expr) -> Vec<Column> {
    let references = match expr {
        Expr::ScalarSubquery(subquery) => &subquery.outer_ref_columns,
        Expr::Not(inner) => return columns_used(inner),
        Expr::Exists(exists) => &exists.subquery.outer_ref_columns,
        Expr::InSubquery(test) => &test.subquery.outer_ref_columns,
        _ => &Vec::new(),
    };
    references
        .iter()
        .filter_map(outer_column)
        .chain(expr.column_refs())
        .cloned()
        .collect()
}

pub(super) fn outer_column(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::OuterReferenceColumn(_, column) => Some(column),
        _ => None,
    }
}
