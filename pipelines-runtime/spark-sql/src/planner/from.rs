//! The things that FROM can name: inputs, CTEs, subqueries, inline tables and `range`.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, Span, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::functions_table::range;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Values, lit};
use itertools::Itertools;
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, ObjectName, Spanned, TableAlias, TableFactor,
};

use super::names::name_parts;
use super::subquery_joins::needs_join;
use super::table::{Named, Reach, Table};
use super::{METADATA, Planner};
use crate::error::Locate;
use crate::lift::has;
use crate::types::{fields_of, same_name};
use crate::value::unify_strictly;
use crate::{Relation, Target};

impl Planner<'_> {
    pub(super) fn factor(&mut self, factor: TableFactor) -> Result<Table> {
        let (table, alias, own_name) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                sample: None,
                with_ordinality: false,
                ..
            } => {
                let (table, own_name) = self
                    .named(&name, args.map(|args| args.args))
                    .at(name.span())?;
                (table, alias, own_name)
            }
            TableFactor::Derived {
                subquery,
                alias,
                sample: None,
                ..
            } => (self.query(*subquery)?, alias, Vec::new()),
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => match (self.from(vec![*table_with_joins])?, alias) {
                (table, None) => return Ok(table),
                (table, alias) => (table, alias, Vec::new()),
            },
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null: None,
                alias,
            } => {
                let table = self.factor(*table)?;
                (
                    self.pivot(table, aggregate_functions, value_column, value_source)?,
                    alias,
                    Vec::new(),
                )
            }
            TableFactor::Unpivot {
                table,
                value,
                name,
                columns,
                null_inclusion,
                alias,
            } => {
                let table = self.factor(*table)?;
                (
                    self.unpivot(table, value, name, columns, null_inclusion)?,
                    alias,
                    Vec::new(),
                )
            }
            other => return plan_err!("`{other}` is not supported in FROM").at(other.span()),
        };
        self.alias(table, alias, own_name)
    }

    pub(super) fn alias(
        &mut self,
        table: Table,
        alias: Option<TableAlias>,
        own_name: Vec<String>,
    ) -> Result<Table> {
        let (table, qualifier) = match alias {
            Some(alias) => (table.with_column_names(&alias)?, vec![alias.name.value]),
            None => (table, own_name),
        };
        table.with_alias(
            &self.unique(qualifier.last().map_or("__table", String::as_str)),
            &qualifier,
        )
    }

    /// The table, and the qualifier that it has without an alias.
    fn named(
        &mut self,
        name: &ObjectName,
        args: Option<Vec<FunctionArg>>,
    ) -> Result<(Table, Vec<String>)> {
        let span = Span::try_from_sqlparser_span(name.span());
        if let Some((relation, plan)) = self
            .inputs
            .iter()
            .find(|(relation, _)| relation.span == span)
        {
            return Ok(input(relation, plan.clone()));
        }
        let written = name_parts(name).join(".");
        let table = match args {
            Some(args) if same_name(&written, "range") => self.range(args)?,
            Some(args) => self.generate(
                Table::one_row(),
                &written.to_lowercase(),
                args,
                &[],
                Vec::new(),
                false,
            )?,
            None => {
                let Some(cte) = self
                    .ctes
                    .iter_mut()
                    .rfind(|cte| same_name(&cte.name, &written))
                else {
                    return plan_err!("the table `{written}` cannot be read here");
                };
                cte.uses += 1;
                if cte.uses > 1 && is_random(&cte.table.plan) {
                    return plan_err!(
                        "`{written}` has random values, which would differ each time it is read\nhint: store it as a materialized view"
                    );
                }
                return Ok((cte.table.clone(), vec![written]));
            }
        };
        Ok((table, Vec::new()))
    }

    fn range(&mut self, args: Vec<FunctionArg>) -> Result<Table> {
        let number = |arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(written)) => self.integer(written),
            other => plan_err!("`range` cannot take `{other}`"),
        };
        let (start, end, step) = match args.into_iter().map(number).collect::<Result<Vec<_>>>()?[..]
        {
            [end] => (0, end, 1),
            [start, end] => (start, end, 1),
            [start, end, step] | [start, end, step, _] if step != 0 => (start, end, step),
            _ => {
                return plan_err!(
                    "`range` takes an end, or a start, an end and a step other than 0"
                );
            }
        };
        let bounds = [start, end, step].map(lit);
        let provider =
            range().create_table_provider_with_args(TableFunctionArgs::new(&bounds, self.state))?;
        let name = TableReference::bare(format!("range({start}, {end}, {step})"));
        let numbers =
            Table::of(LogicalPlanBuilder::scan(name, provider_as_source(provider), None)?.build()?);
        Table::project(
            numbers.plan,
            vec![Named::new("id", numbers.columns[0].value.clone())],
        )
    }

    pub(super) fn values(&mut self, written: ast::Values) -> Result<Table> {
        let none = Table::one_row();
        let mut binder = self.binder(&none);
        let width = written.rows.first().map_or(0, |row| row.content.len());
        let mut columns = vec![Vec::new(); width];
        for row in written.rows {
            if row.content.len() != width {
                return plan_err!("each row of VALUES must have {width} values").at(row.span());
            }
            for (column, expr) in columns.iter_mut().zip(row.content) {
                let value = binder.bind_plain("VALUES", expr)?;
                if has(&value.expr, needs_join) {
                    return plan_err!(
                        "VALUES cannot have a subquery\nhint: use SELECT and UNION ALL"
                    )
                    .at(binder.place);
                }
                column.push(value);
            }
        }
        let columns: Vec<_> = columns
            .into_iter()
            .map(|column| unify_strictly("VALUES", column))
            .try_collect()
            .at(binder.place)?;
        let fields = (columns.iter().enumerate())
            .map(|(index, column)| (format!("col{}", index + 1), column[0].data_type.clone()));
        let schema = Arc::new(DFSchema::try_from(Schema::new(fields_of(fields)))?);
        let values = (0..columns[0].len())
            .map(|row| {
                columns
                    .iter()
                    .map(|column| column[row].expr.clone())
                    .collect()
            })
            .collect();
        let mut table = Table::of(LogicalPlan::Values(Values { schema, values }));
        table
            .columns
            .iter_mut()
            .zip(columns)
            .for_each(|(named, column)| named.value.units = column[0].units);
        Ok(table)
    }
}

pub(super) fn is_random(plan: &LogicalPlan) -> bool {
    plan.exists(|node| Ok(node.expressions().iter().any(|expr| expr.is_volatile())))
        .unwrap_or(false)
}

fn input(relation: &Relation, plan: LogicalPlan) -> (Table, Vec<String>) {
    let mut table = Table::of(plan);
    let (name, is_files) = match &relation.target {
        Target::Table(parts) => (
            parts.clone(),
            parts.len() == 2
                && ["csv", "json", "parquet", "text"]
                    .iter()
                    .any(|format| same_name(format, &parts[0])),
        ),
        Target::Function { .. } => (Vec::new(), true),
    };
    if let Some(last) = table
        .columns
        .last_mut()
        .filter(|last| relation.wants_metadata && is_files && last.name == METADATA)
    {
        last.reach = Reach::ByName;
    }
    (table, name)
}
