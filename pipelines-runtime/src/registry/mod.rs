//! What the attributes register. Only their expansions name these items.

mod binary;
mod declare;
mod udf;
mod values;

pub(crate) use binary::binary_hash;
use datafusion::prelude::DataFrame;
pub(crate) use declare::declare_all;
use futures::future::BoxFuture;
pub use inventory::submit;
pub use pipelines_core::Action;
use pipelines_core::Location;
pub(crate) use udf::user_functions;
pub use udf::{UdfRegistration, UserFunction, row_function};
pub use values::{Argument, Returned};

use crate::Context;

pub type QueryResult = datafusion::error::Result<DataFrame>;
pub type QueryFunction = for<'a> fn(&'a Context) -> BoxFuture<'a, QueryResult>;

/// A text in the user's source, and where it stands.
#[derive(Clone, Copy, Debug)]
pub struct Text {
    pub text: &'static str,
    pub file: &'static str,
    pub line: usize,
    pub column: usize,
}

impl Text {
    fn location(&self) -> Location {
        Location::new(self.file, self.line, self.column)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Role {
    MaterializedView,
    Table,
    TemporaryView,
    ExternalTable,
    Flow,
}

#[derive(Clone, Copy, Debug)]
pub enum RuleKind {
    /// With the percentage that may fail.
    Row(Action, Option<&'static str>),
    Unique,
    Table,
}

#[derive(Debug)]
pub struct Registration {
    pub role: Role,
    pub name: Text,
    /// A flag's text is empty.
    pub options: &'static [(&'static str, Text)],
    pub properties: &'static [(&'static str, &'static str)],
    pub rules: &'static [(&'static str, Text, RuleKind)],
    pub query: Option<QueryFunction>,
    /// As it was written, for the report.
    pub item: &'static str,
}

inventory::collect!(Registration);
