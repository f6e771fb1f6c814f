//! Definitions in SQL files. Queries and conditions stay text here; the runtime plans them.

mod auto_cdc;
mod constraint;
mod create_dataset;
mod create_flow;
mod create_sink;
mod cursor;
mod merge;

use std::path::Path;
use std::sync::Arc;

pub(crate) use cursor::Cursor;

use crate::{
    Conf, Declarations, Diagnostic, Diagnostics, Flow, FlowMode, Location, Namespace, Spec, Sql,
    syntax,
};

/// Far above any file that people write or generate, and quick to refuse.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// No query holds these, so they show that a `;` is missing.
const STATEMENT_STARTS: [&str; 8] = [
    "CREATE OR",
    "CREATE PRIVATE",
    "CREATE MATERIALIZED",
    "CREATE STREAMING",
    "CREATE TEMPORARY",
    "CREATE VIEW",
    "CREATE FLOW",
    "CREATE EXTERNAL",
];

/// Adds the definitions of every SQL file of a project to `found`.
pub fn read_files<Q: From<Sql>>(
    spec: &Spec,
    found: &mut Declarations<Q>,
    errors: &mut Diagnostics,
) {
    for path in errors.keep(spec.sql_files()).into_iter().flatten() {
        let shown = path
            .strip_prefix(&spec.root)
            .unwrap_or(&path)
            .to_string_lossy();
        let start = Location::new(shown, 1, 1);
        let Some(text) = errors.keep(read_text(&path, &start)) else {
            continue;
        };
        let Some(statements) = errors.keep(split_statements(&text, &start)) else {
            continue;
        };
        let conf = Arc::new(spec.conf.clone());
        let mut file = FileReader {
            namespace: spec.namespace.clone(),
            conf,
            found,
        };
        for statement in statements {
            errors.keep(file.read_statement(&statement));
            file.found.texts.insert(statement.location, statement.text);
        }
    }
}

/// Checks that a condition is one SQL expression.
pub fn check_condition(condition: &Sql) -> Result<(), Diagnostic> {
    let parsed = syntax::parse_expression(&condition.text);
    parsed
        .map(drop)
        .map_err(|error| cursor::syntax_error(&error, &condition.location))
}

/// Checks that a text is a list of columns with their types.
pub fn check_columns(columns: &Sql) -> Result<(), Diagnostic> {
    let parsed = syntax::parse_columns(&columns.text);
    parsed
        .map(drop)
        .map_err(|error| cursor::syntax_error(&error, &columns.location))
}

fn read_text(path: &Path, start: &Location) -> Result<String, Diagnostic> {
    let unreadable = |why: String| Diagnostic::new(format!("cannot read {}: {why}", start.file));
    if path
        .metadata()
        .is_ok_and(|file| file.len() > MAX_FILE_BYTES)
    {
        let why = format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20);
        return Err(unreadable(why).hint("split it, or keep data in files that `read_files` reads"));
    }
    let text = std::fs::read_to_string(path)
        .map_err(|error| unreadable(error.to_string()).hint("SQL files are readable UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn split_statements(text: &str, start: &Location) -> Result<Vec<Sql>, Diagnostic> {
    let mut cursor = Cursor::new(text, start)?;
    let mut statements = Vec::new();
    while !cursor.is_done() {
        if !cursor.eat(";") {
            statements.push(cursor.text_until("a statement", &[";"])?);
        }
    }
    Ok(statements)
}

/// The rest of a statement.
fn query(cursor: &mut Cursor) -> Result<Sql, Diagnostic> {
    let query = cursor.text_until("a query", &STATEMENT_STARTS)?;
    if cursor.is_done() {
        Ok(query)
    } else {
        Err(cursor
            .expected("`;`")
            .hint("end the statement before this one with `;`"))
    }
}

/// `SET` and `USE` hold for the rest of their file.
struct FileReader<'a, Q> {
    namespace: Namespace,
    conf: Arc<Conf>,
    found: &'a mut Declarations<Q>,
}

impl<Q: From<Sql>> FileReader<'_, Q> {
    fn read_statement(&mut self, statement: &Sql) -> Result<(), Diagnostic> {
        let (text, start) = (&statement.text, &statement.location);
        match self.conf.substitute(text, start) {
            Ok(text) => Cursor::parse_all(&text, start, |cursor| self.statement(cursor)),
            Err(error) => {
                // What reads this dataset is not at fault, so the name is still made known.
                if let Ok(mut cursor) = Cursor::new(text, start) {
                    self.statement(&mut cursor).ok();
                }
                self.mark_broken_from(start);
                Err(error)
            }
        }
        .map_err(|error| error.at(start))
    }

    fn mark_broken_from(&mut self, start: &Location) {
        let is_in_statement = |at: &Location| at.file == start.file && at >= start;
        let dataset = self
            .found
            .datasets
            .pop_if(|dataset| is_in_statement(&dataset.location));
        let flow = self
            .found
            .flows
            .pop_if(|(_, flow)| is_in_statement(&flow.location));
        let names = dataset
            .map(|dataset| dataset.name)
            .into_iter()
            .chain(flow.map(|(target, _)| target));
        self.found.broken.extend(names);
    }

    fn statement(&mut self, cursor: &mut Cursor) -> Result<(), Diagnostic> {
        if cursor.eat("SET CATALOG") || cursor.eat("USE CATALOG") {
            self.namespace
                .check_catalog(&cursor.loose_text("a catalog", &[])?)
        } else if cursor.eat("SET") {
            let key = cursor.loose_text("a key", &["="])?;
            cursor.expect("=")?;
            Arc::make_mut(&mut self.conf).set(&key, &cursor.loose_text("a value", &[])?)
        } else if cursor.eat("USE") {
            self.use_schema(cursor)
        } else if cursor.eat("CREATE FLOW") {
            self.create_flow(cursor)
        } else if cursor.eat("CREATE SINK") {
            self.create_sink(cursor)
        } else if cursor.eat("CREATE EXTERNAL TABLE") {
            self.create_external(cursor)
        } else if cursor.eat("CREATE") {
            self.create_dataset(cursor)
        } else {
            let hint = if ["INSERT", "MERGE", "APPLY", "AUTO"]
                .iter()
                .any(|word| cursor.at(word))
            {
                "this is a flow, and needs a name: put `CREATE FLOW name AS` before it"
            } else {
                "to store a query's rows, put `CREATE MATERIALIZED VIEW name AS` before it; `pipelines query` only runs one"
            };
            Err(cursor.expected("CREATE, SET or USE").hint(hint))
        }
    }

    fn use_schema(&mut self, cursor: &mut Cursor) -> Result<(), Diagnostic> {
        let _ = cursor.eat("SCHEMA") || cursor.eat("DATABASE") || cursor.eat("NAMESPACE");
        self.namespace.schema = match &cursor.name()?[..] {
            [schema] => schema.clone(),
            [catalog, schema] => {
                self.namespace.check_catalog(catalog)?;
                schema.clone()
            }
            _ => return Err(Diagnostic::new("a schema's name is [catalog.]schema")),
        };
        Ok(())
    }

    fn table_name(&self, cursor: &mut Cursor) -> Result<crate::DatasetName, Diagnostic> {
        let location = cursor.location();
        let name = self.namespace.qualify(&cursor.name()?);
        name.map_err(|error| error.at(&location))
    }

    fn flow(&self, query: Sql, name: &str, mode: FlowMode, at: &Location) -> Flow<Q> {
        Flow {
            name: name.to_owned(),
            mode,
            once: false,
            renamed_from: None,
            query: query.into(),
            expectations: Vec::new(),
            namespace: self.namespace.clone(),
            conf: self.conf.clone(),
            location: at.clone(),
        }
    }

    /// Notes `name` as broken when the rest of its statement does not parse.
    fn or_broken<T>(
        &mut self,
        name: &crate::DatasetName,
        parsed: Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        parsed.map_err(|error| {
            self.found.broken.push(name.clone());
            error.about(name)
        })
    }
}
