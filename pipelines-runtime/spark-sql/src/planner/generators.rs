//! Makes rows out of arrays: LATERAL VIEW, and `explode` and its relatives wherever they stand.

use arrow::array::{Array, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, UnnestOptions, plan_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident};
use sqlparser::ast::{self, FunctionArg, FunctionArguments, Ident, LateralView, Spanned};

use super::Planner;
use super::binder::Binder;
use super::names::name_parts;
use super::table::{Named, Table, extended, projection};
use crate::builtins::arrays::element_of;
use crate::builtins::generators::{self, generator};
use crate::builtins::structs;
use crate::error::Locate;
use crate::kernel::{kernel, opaque};
use crate::nested::elements_at;
use crate::value::Value;

impl Planner<'_> {
    pub(super) fn lateral_view(&mut self, table: Table, view: LateralView) -> Result<Table> {
        let Some((name, args)) = generator_call(&view.lateral_view) else {
            return plan_err!("LATERAL VIEW needs a function that makes rows, such as explode")
                .at(view.lateral_view.span());
        };
        self.generate(
            table,
            &name,
            args,
            &view.lateral_col_alias,
            name_parts(&view.lateral_view_name),
            view.outer,
        )
    }

    /// Repeats each row of `table` for the rows that a generator makes of it.
    pub(super) fn generate(
        &mut self,
        table: Table,
        name: &str,
        args: Vec<FunctionArg>,
        aliases: &[Ident],
        qualifier: Vec<String>,
        outer: bool,
    ) -> Result<Table> {
        let mut binder = self.binder(&table);
        let (mut generated, columns) = binder.generator(name, args, aliases, outer)?;
        binder.check_plain(name, generated.rows.clone())?;
        let plan = self.attach(table.plan, [&mut generated.rows.expr])?;
        let columns = columns.into_iter().map(|column| Named {
            qualifier: qualifier.clone(),
            ..column
        });
        Ok(Table {
            plan: generated.unnest(plan)?,
            columns: table.columns.into_iter().chain(columns).collect(),
            ..table
        })
    }
}

/// The name and arguments, if `written` calls a function that makes rows.
pub(super) fn generator_call(written: &ast::Expr) -> Option<(String, Vec<FunctionArg>)> {
    let ast::Expr::Function(ast::Function {
        name,
        args: FunctionArguments::List(list),
        over: None,
        filter: None,
        ..
    }) = written
    else {
        return None;
    };
    let name = name.to_string().to_lowercase();
    generators::NAMES
        .contains(&name.as_str())
        .then(|| (name, list.args.clone()))
}

/// An array whose elements are about to become rows, in `column`.
pub(super) struct Generated {
    pub rows: Value,
    pub column: String,
    pub outer: bool,
}

impl Generated {
    pub fn unnest(self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let rows = if self.outer {
            null_if_empty(self.rows)
        } else {
            self.rows
        };
        let options = UnnestOptions::new().with_preserve_nulls(self.outer);
        let plan = forget_keys(extended(plan, [rows.expr.alias(&self.column)])?)?;
        LogicalPlanBuilder::from(plan)
            .unnest_column_with_options(
                datafusion::common::Column::from_name(self.column),
                options,
            )?
            .build()
    }
}

/// DataFusion would go on believing that grouping keys are unique after their rows are repeated, and
/// so drop a later DISTINCT or sort key.
fn forget_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    let makes_keys = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::Distinct(_))
            || !node.schema().functional_dependencies().is_empty())
    };
    if !plan.exists(makes_keys)? {
        return Ok(plan);
    }
    let hidden = plan.schema().iter().map(|(qualifier, field)| {
        let column = Value::new((qualifier, field).into(), field.data_type().clone());
        opaque(column)
            .expr
            .alias_qualified(qualifier.cloned(), field.name())
    });
    projection(plan.clone(), hidden.collect())
}

/// Unnest keeps a row for a NULL array, but not for an empty one.
fn null_if_empty(array: Value) -> Value {
    let returns = array.data_type.clone();
    kernel("null_if_empty", vec![array])
        .infallible()
        .arrays(returns, |batch| {
            let list = batch.array(0)?;
            let empty: BooleanArray = (0..list.len())
                .map(|row| elements_at(&list, row).is_empty())
                .collect();
            Ok(arrow::compute::nullif(&list, &empty)?)
        })
}

impl Binder<'_, '_> {
    /// The array to unnest, and the columns that there will be afterwards.
    pub fn generator(
        &mut self,
        name: &str,
        args: Vec<FunctionArg>,
        aliases: &[Ident],
        outer: bool,
    ) -> Result<(Generated, Vec<Named>)> {
        let args = self
            .arguments(args)?
            .into_iter()
            .map(|(_, value)| value)
            .collect();
        let made = generator(name, args).at(self.place)?;
        let column = self.planner.unique("__generated");
        let element = Value::new(ident(&column), element_of(&made.rows));
        let mut columns = match element.data_type {
            DataType::Struct(_) if made.spread => structs::fields(&element)?,
            _ => vec![("col".to_owned(), element)],
        };
        if !aliases.is_empty() && aliases.len() != columns.len() {
            return plan_err!(
                "`{name}` makes {} columns here, but has {} aliases",
                columns.len(),
                aliases.len()
            )
            .at(aliases[0].span);
        }
        columns
            .iter_mut()
            .zip(aliases)
            .for_each(|(column, alias)| column.0 = alias.value.clone());
        let columns = columns
            .into_iter()
            .map(|(name, value)| Named::new(name, value))
            .collect();
        Ok((
            Generated {
                rows: made.rows,
                column,
                outer: outer || made.outer,
            },
            columns,
        ))
    }
}
