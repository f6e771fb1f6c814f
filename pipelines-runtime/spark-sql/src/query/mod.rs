//! A parsed query: what it reads, and its plan once those inputs are given.

mod relations;

use datafusion::common::{Result, Span, internal_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use pipelines_core::syntax;
use sqlparser::ast;

use crate::error::syntax_error;
use crate::planner::Planner;
use crate::recipe::{self, Step, Text};

/// One read-only query.
#[derive(Debug, Clone)]
pub struct Query {
    text: String,
    tree: Box<ast::Query>,
    relations: Vec<Relation>,
}

/// One place where a query reads from outside itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Relation {
    pub target: Target,
    /// Whether it is read with `STREAM`.
    pub streaming: bool,
    /// A function's `name => constant` arguments, or a table's `WITH (name = value, …)`.
    pub options: Vec<(String, String)>,
    pub as_of: Option<AsOf>,
    /// Whether the query names `_metadata`. An input of files then has that struct as its last
    /// column, which `*` leaves out.
    pub wants_metadata: bool,
    pub span: Option<Span>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    /// The parts of a name, as written.
    Table(Vec<String>),
    /// A name in lower case, and the constants given without a name.
    Function {
        name: String,
        arguments: Vec<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AsOf {
    Version(i64),
    /// The SQL text of an expression.
    Timestamp(String),
}

impl Query {
    pub fn parse(text: &str) -> Result<Query> {
        let _apart = recipe::set_aside();
        let tree = syntax::parse_query(text).map_err(syntax_error)?;
        Ok(Query {
            relations: relations::find(&tree)?,
            text: text.to_owned(),
            tree,
        })
    }

    /// What the query reads from outside, in the order of the text.
    pub fn relations(&self) -> &[Relation] {
        &self.relations
    }

    /// Plans the query over one input for each of its relations.
    pub fn plan(&self, state: &SessionState, inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
        if inputs.len() != self.relations.len() {
            return internal_err!(
                "a query of {} relations was given {} inputs",
                self.relations.len(),
                inputs.len()
            );
        }
        let schemas = inputs.iter().map(|input| &**input.schema());
        let _step = recipe::begin(&[], || Step::Query(Text::new(&self.text, state, schemas)));
        let mut planner = Planner::new(state, self.relations.iter().zip(inputs).collect());
        let plan = planner.query(*self.tree.clone())?.into_output()?;
        if let Some(stray) = plan
            .all_out_ref_exprs()
            .first()
            .and_then(|outer| match outer {
                Expr::OuterReferenceColumn(_, column) => Some(column),
                _ => None,
            })
        {
            return plan_err!(
                "a subquery uses `{}`, which is neither grouped by nor inside an aggregate",
                stray.name()
            );
        }
        Ok(plan)
    }
}
