//! What Spark's DataFrames have and DataFusion's lack.

use datafusion::common::{JoinType, Result, plan_err};
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Expr, ident, lit};
use datafusion::prelude::DataFrame;
use itertools::Itertools;

use super::over;
use crate::error::suggestion;
use crate::types::same_name;

/// Column names match in any letter case.
pub trait DataFrameExt: Sized {
    /// Keeps one row, no matter which, for each value of `keys`. With no keys, compares whole rows.
    fn drop_duplicates(self, keys: &[&str]) -> Result<Self>;

    /// Keeps, for each value of `keys`, the row that is greatest in `newest_by`. NULL counts as oldest.
    fn keep_newest(self, keys: &[&str], newest_by: &[&str]) -> Result<Self>;

    /// Joins on columns that both sides have, and gives each of those once, as SQL's USING does.
    fn join_using(self, other: Self, kind: JoinType, keys: &[&str]) -> Result<Self>;

    /// Adds or replaces a column, computed by a SQL expression.
    fn with_column_sql(self, name: &str, expression: &str) -> Result<Self>;

    /// Keeps the rows for which a SQL condition is true.
    fn filter_sql(self, condition: &str) -> Result<Self>;
}

impl DataFrameExt for DataFrame {
    fn drop_duplicates(self, keys: &[&str]) -> Result<Self> {
        if keys.is_empty() {
            self.distinct()
        } else {
            first_of_each(self, keys, Vec::new())
        }
    }

    fn keep_newest(self, keys: &[&str], newest_by: &[&str]) -> Result<Self> {
        if newest_by.is_empty() {
            return plan_err!("keep_newest needs a column that tells which row is newest");
        }
        let order = columns(&self, newest_by)?
            .into_iter()
            .map(|column| column.sort(false, false))
            .collect();
        first_of_each(self, keys, order)
    }

    fn join_using(self, other: Self, kind: JoinType, keys: &[&str]) -> Result<Self> {
        let kind = match kind {
            JoinType::Inner => "INNER",
            JoinType::Left => "LEFT",
            JoinType::Right => "RIGHT",
            JoinType::Full => "FULL",
            JoinType::LeftSemi => "LEFT SEMI",
            JoinType::LeftAnti => "LEFT ANTI",
            other => return plan_err!("Spark has no {other} join\nhint: swap the sides"),
        };
        let keys = keys
            .iter()
            .map(|key| format!("`{}`", key.replace('`', "``")))
            .join(", ");
        let query = crate::Query::parse(&format!(
            "SELECT * FROM this {kind} JOIN other USING ({keys})"
        ))?;
        let (state, plan) = self.into_parts();
        let joined = query.plan(&state, vec![plan, other.into_unoptimized_plan()])?;
        Ok(DataFrame::new(state, joined))
    }

    fn with_column_sql(self, name: &str, expression: &str) -> Result<Self> {
        let (state, plan) = self.into_parts();
        let value = crate::plan_expression(&state, expression, plan.schema())?;
        let mut exprs = plan
            .schema()
            .columns()
            .into_iter()
            .map(Expr::Column)
            .collect_vec();
        match plan
            .schema()
            .fields()
            .iter()
            .position(|field| same_name(field.name(), name))
        {
            Some(place) => exprs[place] = value.alias(name),
            None => exprs.push(value.alias(name)),
        }
        DataFrame::new(state, plan).select(exprs)
    }

    fn filter_sql(self, condition: &str) -> Result<Self> {
        let (state, plan) = self.into_parts();
        let test = crate::plan_expression(&state, condition, plan.schema())?;
        DataFrame::new(state, plan).filter(test)
    }
}

fn first_of_each(frame: DataFrame, keys: &[&str], order: Vec<Sort>) -> Result<DataFrame> {
    let all = frame
        .schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect_vec();
    let place = over(row_number(), columns(&frame, keys)?, order).alias("__place");
    frame
        .window(vec![place])?
        .filter(ident("__place").eq(lit(1_u64)))?
        .select(all)
}

fn columns(frame: &DataFrame, names: &[&str]) -> Result<Vec<Expr>> {
    let all = frame.schema().columns();
    let find = |name: &&str| match all
        .iter()
        .filter(|column| same_name(column.name(), name))
        .at_most_one()
    {
        Ok(Some(column)) => Ok(Expr::Column(column.clone())),
        Ok(None) => plan_err!(
            "there is no column `{name}`{}",
            suggestion(name, all.iter().map(|column| column.name()))
        ),
        Err(_) => plan_err!("more than one column is called `{name}`"),
    };
    names.iter().map(find).collect()
}
