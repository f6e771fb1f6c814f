//! How each kernel came to be, so that another process can make the same one.
//!
//! A kernel is a closure, which cannot be sent anywhere. But planning is repeatable: the same step
//! makes the same kernels in the same order. So a kernel notes the outermost step that was under way,
//! and its place among those of its name that the step made.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{DFSchema, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

use crate::builtins::Clauses;
use crate::kernel::Kernel;
use crate::value::{Value, operand};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Step {
    Query(Text),
    Expression(Text),
    Call(String, Shape),
    Checked(String, DataType),
    Cast(String, DataType),
    Adopt(DataType),
    Normalize,
    JoinKey,
    Boolean(String),
}

/// SQL, with the columns of each input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Text {
    pub sql: String,
    pub time_zone: Option<String>,
    pub inputs: Vec<Columns>,
}

impl Text {
    pub fn new<'a>(
        sql: &str,
        session: &SessionState,
        inputs: impl IntoIterator<Item = &'a DFSchema>,
    ) -> Self {
        Self {
            sql: sql.to_owned(),
            time_zone: session.config_options().execution.time_zone.clone(),
            inputs: inputs.into_iter().map(Columns::of).collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Columns(SchemaRef, Vec<Option<Vec<String>>>);

impl Columns {
    pub fn of(schema: &DFSchema) -> Self {
        let qualifiers = schema
            .iter()
            .map(|(table, _)| table.map(TableReference::to_vec));
        Self(schema.inner().clone(), qualifiers.collect())
    }

    pub fn to_schema(&self) -> datafusion::common::Result<DFSchema> {
        let qualifier = |parts: &Option<Vec<String>>| match parts.as_deref()? {
            [table] => Some(TableReference::bare(&**table)),
            [schema, table] => Some(TableReference::partial(&**schema, &**table)),
            [catalog, schema, table] => Some(TableReference::full(&**catalog, &**schema, &**table)),
            _ => None,
        };
        DFSchema::from_field_specific_qualified_schema(
            self.1.iter().map(qualifier).collect(),
            &self.0,
        )
    }
}

/// Which clauses a call has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub distinct: bool,
    pub ignore_nulls: bool,
    pub has_filter: bool,
    pub has_window: bool,
    /// Whether each key is ascending, and has its NULLs first.
    pub order: Vec<(bool, bool)>,
}

impl Shape {
    pub fn of(clauses: &Clauses) -> Self {
        let order = clauses.order_by.iter();
        Self {
            distinct: clauses.distinct,
            ignore_nulls: clauses.ignore_nulls,
            has_filter: clauses.filter.is_some(),
            has_window: clauses.over.is_some(),
            order: order.map(|key| (key.asc, key.nulls_first)).collect(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Recipe {
    pub step: Step,
    /// Those that depend on a row are only operands of their type.
    pub args: Vec<Value>,
}

#[derive(Clone, Debug)]
pub(crate) struct Stamp {
    pub recipe: Arc<Recipe>,
    pub place: usize,
    /// A hash of the arguments that are literals, which its body may have captured.
    pub literals: u64,
}

struct Open {
    recipe: Arc<Recipe>,
    counts: HashMap<String, usize>,
    /// Kept only when the step is being repeated.
    made: Option<Vec<Kernel>>,
}

thread_local! {
    static OPEN: RefCell<Option<Open>> = const { RefCell::new(None) };
}

/// When it is dropped, the step that was under way before it goes on.
pub(crate) struct Scope(Option<Option<Open>>);

impl Drop for Scope {
    fn drop(&mut self) {
        if let Some(before) = self.0.take() {
            OPEN.set(before);
        }
    }
}

/// Notes that `step` begins, unless it is a part of another.
pub(crate) fn begin(args: &[Value], step: impl FnOnce() -> Step) -> Scope {
    if OPEN.with_borrow(Option::is_some) {
        return Scope(None);
    }
    let stand_in = |(index, arg): (usize, &Value)| match arg.expr.any_column_refs() {
        true => arg.like(operand(index)),
        false => arg.clone(),
    };
    let args = args.iter().enumerate().map(stand_in).collect();
    Scope(Some(OPEN.replace(Some(Open {
        recipe: Arc::new(Recipe { step: step(), args }),
        counts: HashMap::new(),
        made: None,
    }))))
}

/// For work that DataFusion may ask for in the middle of a step, and that is no part of it.
pub(crate) fn set_aside() -> Scope {
    Scope(Some(OPEN.take()))
}

pub(crate) fn stamp(kernel: &mut Kernel, args: &[Expr]) {
    OPEN.with_borrow_mut(|open| {
        let Some(open) = open else { return };
        let count = open.counts.entry(kernel.name.clone()).or_default();
        kernel.stamp = Some(Stamp {
            recipe: open.recipe.clone(),
            place: *count,
            literals: BuildHasherDefault::<DefaultHasher>::new()
                .hash_one(Vec::from_iter(args.iter().map(Expr::as_literal))),
        });
        *count += 1;
        if let Some(made) = &mut open.made {
            made.push(kernel.clone());
        }
    });
}

/// The kernels that `work` makes as it does `step` again.
pub(crate) fn harvest<E>(
    step: &Step,
    work: impl FnOnce() -> Result<(), E>,
) -> Result<Vec<Kernel>, E> {
    let (_outer, _own) = (set_aside(), begin(&[], || step.clone()));
    OPEN.with_borrow_mut(|open| {
        open.iter_mut()
            .for_each(|open| open.made = Some(Vec::new()))
    });
    work()?;
    Ok(OPEN.take().and_then(|open| open.made).unwrap_or_default())
}
