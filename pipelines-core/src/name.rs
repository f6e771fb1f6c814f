//! Names of datasets. They match in any letter case and keep the case they were written in.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::Diagnostic;

/// File systems take 255 bytes for a folder's name.
const MAX_NAME_BYTES: usize = 255;

const QUARANTINE: &str = "_quarantine";

/// Whether two names of datasets or columns mean the same one.
pub fn same_name(a: &str, b: &str) -> bool {
    a.chars()
        .flat_map(char::to_lowercase)
        .eq(b.chars().flat_map(char::to_lowercase))
}

/// The parts of a dotted name. Backticks keep a part whole.
pub fn split_name(text: &str) -> Vec<String> {
    let mut quoted = false;
    let parts = text.trim().split(|c| {
        quoted ^= c == '`';
        c == '.' && !quoted
    });
    parts
        .map(|part| part.trim_matches('`').to_owned())
        .collect()
}

/// The full name of a dataset. A temporary view has no schema.
#[derive(Clone, Debug)]
pub struct DatasetName {
    schema: Option<String>,
    table: String,
}

impl DatasetName {
    pub fn table_in(schema: impl Into<String>, table: impl Into<String>) -> Self {
        Self {
            schema: Some(schema.into()),
            table: table.into(),
        }
    }

    /// The name of a temporary view, which has one part.
    pub fn temporary(parts: &[String]) -> Result<Self, Diagnostic> {
        match parts {
            [table] => Ok(Self {
                schema: None,
                table: table.clone(),
            }),
            _ => Err(Diagnostic::new(format!(
                "the temporary view `{}` has a name of several parts",
                parts.join(".")
            ))
            .hint("a temporary view is in no schema, so give it a name without dots")),
        }
    }

    pub fn schema(&self) -> Option<&str> {
        self.schema.as_deref()
    }

    pub fn table(&self) -> &str {
        &self.table
    }

    /// The table that holds the rows which this one's expectations set aside.
    pub fn quarantine(&self) -> Self {
        Self {
            schema: self.schema.clone(),
            table: format!("{}{QUARANTINE}", self.table),
        }
    }

    /// The table whose quarantine would have this name.
    pub fn quarantine_owner(&self) -> Option<Self> {
        let (owner, ending) = self
            .table
            .split_at_checked(self.table.len().checked_sub(QUARANTINE.len())?)?;
        (!owner.is_empty() && ending.eq_ignore_ascii_case(QUARANTINE)).then(|| Self {
            schema: self.schema.clone(),
            table: owner.to_owned(),
        })
    }

    /// The same text for every spelling of this name.
    pub fn key(&self) -> String {
        self.to_string().to_lowercase()
    }
}

impl PartialEq for DatasetName {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for DatasetName {}

impl Hash for DatasetName {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Display for DatasetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.table),
            None => f.write_str(&self.table),
        }
    }
}

/// Where a name that leaves out its catalog or schema belongs.
#[derive(Clone, Debug)]
pub struct Namespace {
    pub catalog: String,
    pub schema: String,
}

impl Namespace {
    /// The table that `[catalog.][schema.]table` means here.
    pub fn qualify(&self, parts: &[String]) -> Result<DatasetName, Diagnostic> {
        let (schema, table) = match parts {
            [table] => (&self.schema, table),
            [schema, table] => (schema, table),
            [catalog, schema, table] => {
                self.check_catalog(catalog)?;
                (schema, table)
            }
            _ => {
                let message = format!("`{}` has too many parts for a name", parts.join("."));
                return Err(Diagnostic::new(message).hint("names are [catalog.][schema.]table"));
            }
        };
        check_folder_name(schema)?;
        check_folder_name(table)?;
        Ok(DatasetName::table_in(schema, table))
    }

    pub(crate) fn check_catalog(&self, catalog: &str) -> Result<(), Diagnostic> {
        if same_name(catalog, &self.catalog) {
            return Ok(());
        }
        Err(
            Diagnostic::new(format!("unknown catalog `{catalog}`")).hint(format!(
                "this pipeline's catalog is `{}`; the spec's `catalog` key names it",
                self.catalog
            )),
        )
    }
}

/// Schemas and tables become folders, which other engines must be able to address.
pub(crate) fn check_folder_name(part: &str) -> Result<(), Diagnostic> {
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | ' ');
    if (1..=MAX_NAME_BYTES).contains(&part.len()) && part.chars().all(allowed) {
        return Ok(());
    }
    let mut hint =
        format!("use letters, digits, `_`, `-` and spaces, {MAX_NAME_BYTES} bytes at most");
    if part.contains(['/', '.']) {
        hint += "; files are read with read_files('path')";
    }
    Err(Diagnostic::new(format!("`{part}` cannot name a schema or a table")).hint(hint))
}
