//! Turns one expression of the syntax tree into a typed value.

use datafusion::common::{Result, plan_err};
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, NamedWindowDefinition, Subscript, UnaryOperator,
};
use sqlparser::tokenizer::Span;

use super::calls::{arguments_of, calls};
use super::names::own_name;
use super::table::{Named, Table};
use super::{Planner, literals};
use crate::builtins::comparison::{condition, negated_if};
use crate::builtins::{call, structs};
use crate::error::Locate;
use crate::lift::{has, is_aggregate, is_window};
use crate::types::parse;
use crate::value::Value;

/// Functions repeat their arguments and aliases are written out, so expressions can grow exponentially.
const MAX_NODES: usize = 200_000;

pub(super) struct Binder<'p, 'a> {
    pub planner: &'p mut Planner<'a>,
    pub table: &'p Table,
    /// The select list, as far as the clause being bound can see it.
    pub aliases: Vec<Named>,
    /// Whether an alias hides a column of the same name.
    pub aliases_first: bool,
    /// The parameters of the enclosing lambdas.
    pub variables: Vec<Named>,
    pub windows: &'p [NamedWindowDefinition],
    /// The last name or literal that was read, which errors point to.
    pub place: Span,
}

impl<'a> Planner<'a> {
    pub(super) fn binder<'p>(&'p mut self, table: &'p Table) -> Binder<'p, 'a> {
        Binder {
            planner: self,
            table,
            aliases: Vec::new(),
            aliases_first: false,
            variables: Vec::new(),
            windows: &[],

            place: Span::empty(),
        }
    }
}

impl Binder<'_, '_> {
    pub fn bind(&mut self, written: ast::Expr) -> Result<Value> {
        let may_repeat = matches!(
            written,
            ast::Expr::Function(_)
                | ast::Expr::Case { .. }
                | ast::Expr::Between { .. }
                | ast::Expr::Identifier(_)
        );
        let value = self.bind_unchecked(written).at(self.place)?;
        let nodes = std::cell::Cell::new(0);
        if may_repeat && has(&value.expr, |_| nodes.replace(nodes.get() + 1) > MAX_NODES) {
            return plan_err!(
                "this expression is too large\nhint: compute its parts in a subquery or a view"
            )
            .at(self.place);
        }
        Ok(value)
    }

    pub fn bind_all(&mut self, written: impl IntoIterator<Item = ast::Expr>) -> Result<Vec<Value>> {
        written.into_iter().map(|expr| self.bind(expr)).collect()
    }

    /// Binds an expression that is computed for each row, in the clause `place`.
    pub fn bind_plain(&mut self, place: &str, written: ast::Expr) -> Result<Value> {
        let value = self.bind(written)?;
        self.check_plain(place, value)
    }

    pub fn check_plain(&self, place: &str, value: Value) -> Result<Value> {
        if has(&value.expr, |part| is_aggregate(part) || is_window(part)) {
            return plan_err!("{place} cannot have an aggregate or a window function\nhint: use HAVING or QUALIFY, or a subquery").at(self.place);
        }
        Ok(value)
    }

    pub fn bind_condition(&mut self, place: &str, written: ast::Expr) -> Result<Value> {
        condition(place, self.bind(written)?).at(self.place)
    }

    fn bind_unchecked(&mut self, written: ast::Expr) -> Result<Value> {
        use ast::Expr::*;
        match written {
            Identifier(name) => self.resolve(&[name]),
            CompoundIdentifier(names) => self.resolve(&names),
            CompoundFieldAccess { root, access_chain } => self.access(*root, access_chain),
            Value(literal) => {
                self.place = literal.span;
                literals::plain(literal.value, "")
            }
            UnaryOp {
                op: UnaryOperator::Minus,
                ref expr,
            } if let Value(literal) = &**expr
                && matches!(literal.value, ast::Value::Number(..)) =>
            {
                self.place = literal.span;
                literals::plain(literal.value.clone(), "-")
            }
            TypedString(literal) => {
                self.place = literal.value.span;
                literals::typed(
                    &literal.data_type.to_string(),
                    &literal.value.into_string().unwrap_or_default(),
                )
            }
            UnaryOp { op, expr } => {
                let name = match op {
                    UnaryOperator::Minus => "negative",
                    UnaryOperator::Plus => "positive",
                    _ => "not",
                };
                call(name, [self.bind(*expr)?])
            }
            Nested(inner) => self.bind(*inner),
            Cast {
                kind,
                expr,
                data_type,
                ..
            } => self.cast(*expr, &data_type, kind),
            Tuple(fields) => {
                let fields = fields
                    .into_iter()
                    .map(|field| Ok((own_name(&field), self.bind(field)?)));
                Ok(structs::of(fields.collect::<Result<Vec<_>>>()?))
            }
            // These lists can be long, and `node` takes time in the square of its operands.
            InList {
                expr,
                list,
                negated,
            } => negated_if(
                negated,
                call("in", self.bind_all([*expr].into_iter().chain(list))?)?,
            ),
            RLike {
                negated,
                expr,
                pattern,
                ..
            } => negated_if(negated, call("rlike", self.bind_all([*expr, *pattern])?)?),
            BinaryOp {
                left,
                op: op @ (BinaryOperator::Plus | BinaryOperator::Minus),
                right,
            } if calls(&right, "make_interval") => {
                let sign =
                    crate::value::Value::literal(if op == BinaryOperator::Plus { 1 } else { -1 });
                let parts = self
                    .arguments(arguments_of(*right))?
                    .into_iter()
                    .map(|(_, value)| value);
                call(
                    "add-interval",
                    [self.bind(*left)?, sign]
                        .into_iter()
                        .chain(parts)
                        .collect::<Vec<_>>(),
                )
            }
            Function(function) => self.function(function),
            Subquery(query) => self.scalar_subquery(*query),
            Exists { subquery, negated } => negated_if(negated, self.exists_subquery(*subquery)?),
            InSubquery {
                expr,
                subquery,
                negated,
            } => negated_if(negated, self.in_subquery(*expr, *subquery)?),
            BinaryOp { .. }
            | Case { .. }
            | Between { .. }
            | Like { .. }
            | ILike { .. }
            | IsNull(_)
            | IsNotNull(_)
            | IsTrue(_)
            | IsNotTrue(_)
            | IsFalse(_)
            | IsNotFalse(_)
            | IsUnknown(_)
            | IsNotUnknown(_)
            | IsDistinctFrom(..)
            | IsNotDistinctFrom(..) => self.node(written),
            other => plan_err!("`{other}` is not supported here").at(ast::Spanned::span(&other)),
        }
    }

    fn cast(&mut self, written: ast::Expr, to: &ast::DataType, kind: CastKind) -> Result<Value> {
        let (value, name) = (
            self.bind(written)?,
            if kind == CastKind::TryCast {
                "try_cast"
            } else {
                "cast"
            },
        );
        if let Some(units) = parse::units(to) {
            return value.cast_to_interval(name, units);
        }
        let value = value.cast_as(name, &parse::convert(to)?)?;
        // `CAST(3 AS INT)` is no literal, which matters next to a decimal.
        Ok(match value.expr.as_literal() {
            Some(literal) if literal.data_type().is_integer() => value.like(
                datafusion::logical_expr::cast(value.expr.clone(), literal.data_type()),
            ),
            _ => value,
        })
    }

    fn access(&mut self, root: ast::Expr, chain: Vec<AccessExpr>) -> Result<Value> {
        let mut chain = chain.into_iter().peekable();
        let mut value = match root {
            // In `t.items[0]`, the dots before the first bracket may qualify a column.
            ast::Expr::Identifier(first) => {
                let mut names = vec![first];
                while let Some(AccessExpr::Dot(ast::Expr::Identifier(name))) =
                    chain.next_if(|step| matches!(step, AccessExpr::Dot(ast::Expr::Identifier(_))))
                {
                    names.push(name);
                }
                self.resolve(&names)?
            }
            other => self.bind(other)?,
        };
        for step in chain {
            value = match step {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => {
                    structs::field(value, &name.value).at(name.span)?
                }
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    call("[]", [value, self.bind(index)?])?
                }
                other => return plan_err!("`{other}` is not supported here"),
            };
        }
        Ok(value)
    }
}
