//! Rules for rows, and checks of a whole table.

use std::fmt;

use serde::{Deserialize, Serialize};
use sqlparser::ast::{BinaryOperator, Expr};

use crate::{Diagnostic, Location, Sql, syntax};

/// What happens to a row that fails an expectation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Warn,
    Drop,
    Fail,
    /// Moves it to the table's quarantine.
    Quarantine,
}

impl Action {
    /// Whether a row that fails is kept out of the table.
    pub fn rejects(self) -> bool {
        matches!(self, Self::Drop | Self::Quarantine)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A quality rule. A row passes only when the condition is TRUE.
#[derive(Clone, Debug)]
pub struct Expectation {
    pub name: String,
    pub condition: Sql,
    pub action: Action,
    /// The share of a run's rows that may fail it. More fail the table.
    pub ceiling: Option<Percent>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percent(f64);

impl Percent {
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        let share = text
            .parse()
            .ok()
            .filter(|share| (0.0..=100.0).contains(share));
        share.map(Self).ok_or_else(|| {
            Diagnostic::new(format!("`{text}` is no percentage"))
                .hint("write a number from 0 to 100")
        })
    }

    pub fn is_exceeded_by(self, part: u64, whole: u64) -> bool {
        part as f64 * 100.0 > self.0 * whole as f64
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

/// It is judged on the table as it would be, before that is published.
#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub demand: Demand,
    pub location: Location,
}

#[derive(Clone, Debug)]
pub enum Demand {
    /// No two rows have the same values in these columns, unless one of those is NULL.
    Unique(Vec<String>),
    /// A condition over aggregates.
    Holds(Sql),
}

/// The values that `condition` compares, as SQL, but for those that are written out.
pub fn compared_values(condition: &Sql) -> Vec<String> {
    use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    let (mut pending, mut values) = (
        Vec::from_iter(syntax::parse_expression(&condition.text)),
        Vec::new(),
    );
    while let Some(part) = pending.pop() {
        match part {
            Expr::Nested(inner) | Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                pending.push(*inner)
            }
            Expr::BinaryOp {
                left,
                op: And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq,
                right,
            } => pending.extend([*right, *left]),
            Expr::Between {
                expr, low, high, ..
            } => pending.extend([*high, *low, *expr]),
            Expr::Value(_) => {}
            value => values.push(value.to_string()),
        }
    }
    values
}
