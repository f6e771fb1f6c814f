//! From a syntax tree to a logical plan, by Spark's rules for names and clauses.
//!
//! DataFusion's `SqlToRel` plans each operator and call, one node at a time (see `node`). Clauses are
//! put together here, because names resolve differently in Spark: in any letter case, to aliases
//! earlier in the same list, and to columns that `*` does not show.

mod binder;
mod calls;
mod correlation;
mod from;
mod generators;
mod grouping;
mod joins;
mod lambdas;
mod literals;
mod names;
mod node;
mod outer_references;
mod output;
mod pivot;
mod recursion;
mod select;
mod set_operations;
mod subqueries;
mod subquery_joins;
mod table;
mod time_windows;

use std::collections::HashSet;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, LogicalPlanBuilder};
use pipelines_core::syntax;
use sqlparser::ast::{self, LimitClause, SetExpr};

pub(crate) use lambdas::NAMES as LAMBDA_FUNCTIONS;
pub(crate) use literals::constant_text;
pub(crate) use names::{name_parts, sql_text};
pub(crate) use time_windows::NAME as TIME_WINDOW;

use crate::Relation;
use crate::error::{Locate, syntax_error};
use crate::kernel::{in_zone, session_zone};
use crate::recipe::{self, Step, Text};
use table::Table;

const MAX_STEPS: usize = 50_000;

pub(crate) const METADATA: &str = "_metadata";

/// Plans one SQL expression over the columns of `schema`. It may hold aggregates.
pub fn plan_expression(state: &SessionState, text: &str, schema: &DFSchema) -> Result<Expr> {
    let tree = syntax::parse_expression(text).map_err(syntax_error)?;
    let _step = recipe::begin(&[], || Step::Expression(Text::new(text, state, [schema])));
    let columns = EmptyRelation {
        produce_one_row: false,
        schema: schema.clone().into(),
    };
    let table = Table::of(LogicalPlan::EmptyRelation(columns));
    let value = Planner::new(state, Vec::new()).binder(&table).bind(tree)?;
    Ok(in_zone(value.expr, session_zone(state.config_options())?)?.data)
}

pub(crate) struct Planner<'a> {
    state: &'a SessionState,
    inputs: Vec<(&'a Relation, LogicalPlan)>,
    /// Those in scope, innermost last.
    ctes: Vec<Cte>,
    /// What the enclosing queries of a subquery read, innermost last.
    outer: Vec<Table>,
    used_names: HashSet<String>,
}

struct Cte {
    name: String,
    table: Table,
    uses: usize,
}

impl<'a> Planner<'a> {
    pub fn new(state: &'a SessionState, inputs: Vec<(&'a Relation, LogicalPlan)>) -> Self {
        Self {
            state,
            inputs,
            ctes: Vec::new(),
            outer: Vec::new(),
            used_names: HashSet::new(),
        }
    }

    /// A name that nothing else in the plan has, so that no subquery's can hide another's.
    fn unique(&mut self, wish: &str) -> String {
        let mut name = wish.to_owned();
        while !self.used_names.insert(name.clone()) {
            name = format!("{name}_{}_", self.used_names.len());
        }
        name
    }

    pub fn query(&mut self, query: ast::Query) -> Result<Table> {
        if query.fetch.is_some() || !query.locks.is_empty() || query.for_clause.is_some() {
            return plan_err!("FETCH and FOR are not Spark SQL\nhint: use LIMIT");
        }
        let outer_ctes = self.ctes.len();
        for (cte, recursive) in query.with.into_iter().flat_map(|with| {
            with.cte_tables
                .into_iter()
                .map(move |cte| (cte, with.recursive))
        }) {
            let table = if recursive {
                self.recursive_cte(*cte.query, &cte.alias)
                    .at(cte.alias.name.span)?
            } else {
                self.query(*cte.query)?.with_column_names(&cte.alias)?
            };
            self.ctes.push(Cte {
                name: cte.alias.name.value,
                table,
                uses: 0,
            });
        }
        let table = match *query.body {
            SetExpr::Select(select) => self.select(*select, query.order_by)?,
            body => {
                let table = self.set_expression(body)?;
                self.ordered(table, query.order_by)?
            }
        };
        self.ctes.truncate(outer_ctes);
        // Each use of a CTE is a copy of its plan, so a short query can stand for a huge one.
        let mut steps = 0;
        if table.plan.exists(|_| {
            steps += 1;
            Ok(steps > MAX_STEPS)
        })? {
            return plan_err!(
                "this query has more than {MAX_STEPS} steps, counting a CTE or a view each time it is read\nhint: store a part of it as a materialized view"
            );
        }
        self.limit(table, query.limit_clause)
    }

    fn limit(&mut self, table: Table, clause: Option<LimitClause>) -> Result<Table> {
        let (limit, offset) = match clause {
            None => return Ok(table),
            Some(LimitClause::LimitOffset {
                limit,
                offset,
                limit_by,
            }) if limit_by.is_empty() => (limit, offset),
            Some(other) => return plan_err!("`{other}` is not Spark SQL"),
        };
        let mut count = |written: ast::Expr| match self.integer(written)? {
            count @ 0.. => Ok(count as usize),
            count => plan_err!("LIMIT and OFFSET cannot be {count}"),
        };
        let (limit, offset) = (
            limit.map(&mut count).transpose()?,
            offset.map(|offset| count(offset.value)).transpose()?,
        );
        table.map_plan(|plan: LogicalPlanBuilder| plan.limit(offset.unwrap_or(0), limit))
    }

    fn integer(&mut self, written: ast::Expr) -> Result<i64> {
        let text = written.to_string();
        match self.binder(&Table::one_row()).bind(written)?.constant()? {
            Some(number) if number.data_type().is_integer() && !number.is_null() => number
                .cast_to(&arrow::datatypes::DataType::Int64)?
                .try_into(),
            _ => plan_err!("`{text}` must be a constant integer"),
        }
    }
}
