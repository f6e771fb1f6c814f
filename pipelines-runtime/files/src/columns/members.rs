//! The named columns of a row or a struct.

use arrow::array::ArrayRef;
use arrow::error::ArrowError;
use datafusion::common::HashMap;

use super::Column;
use crate::json::keys::Keys;
use crate::options::fold;

/// Where the value under some name goes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Target {
    Column(usize),
    /// It is in the schema, but the query does not use it.
    Unused,
    #[default]
    Undeclared,
}

pub struct Members {
    pub columns: Vec<Column>,
    pub names: Vec<String>,
    pub lookup: Lookup,
    pub keys: Keys<Target>,
    /// Some key of some JSON object was in the schema.
    pub matched: bool,
}

pub struct Lookup {
    targets: HashMap<String, Target>,
    case_sensitive: bool,
}

impl Lookup {
    pub fn target(&self, name: &str) -> Target {
        self.targets
            .get(&self.key(name))
            .copied()
            .unwrap_or_default()
    }

    fn key(&self, name: &str) -> String {
        if self.case_sensitive {
            name.to_owned()
        } else {
            fold(name)
        }
    }
}

impl Members {
    pub fn new(case_sensitive: bool) -> Self {
        let lookup = Lookup {
            targets: HashMap::new(),
            case_sensitive,
        };
        Self {
            columns: Vec::new(),
            names: Vec::new(),
            lookup,
            keys: Keys::default(),
            matched: false,
        }
    }

    /// Declares a name. Without a column, its values are passed over.
    pub fn add(&mut self, name: &str, column: Option<Column>) -> Target {
        let target = column.map_or(Target::Unused, |column| {
            self.columns.push(column);
            self.names.push(name.to_owned());
            Target::Column(self.columns.len() - 1)
        });
        self.lookup.targets.insert(self.lookup.key(name), target);
        target
    }

    /// Adds NULL to the columns that have no value in `row`.
    pub fn fill(&mut self, row: usize) {
        self.columns
            .iter_mut()
            .filter(|column| column.len() == row)
            .for_each(Column::push_null);
    }

    pub fn truncate(&mut self, length: usize) {
        self.columns
            .iter_mut()
            .for_each(|column| column.truncate(length));
    }

    pub fn finish(&mut self) -> Result<Vec<ArrayRef>, ArrowError> {
        self.columns.iter_mut().map(Column::finish).collect()
    }
}
