//! What a record holds that its row cannot.

use arrow::datatypes::DataType;
use itertools::Itertools;
use pipelines_spark_sql::type_name;

use crate::error::{Damage, Misfit, Problem, Stop, excerpt};

pub struct Issue {
    /// The place in the window's text, or the index in a Parquet array.
    pub at: usize,
    /// The way to the value, such as `who.tags[0]`. It grows as the issue is passed outwards.
    pub path: String,
    /// The value as JSON.
    pub json: String,
    pub kind: IssueKind,
}

pub enum IssueKind {
    Misfit(Misfit, DataType),
    /// A value that the schema has no column for. It is noted only to be rescued.
    Undeclared,
    /// The whole record, and an excerpt for the message.
    Broken {
        damage: Damage,
        record: String,
        excerpt: String,
    },
}

impl Issue {
    /// The place of a value that comes from a folder's name.
    pub const NOWHERE: usize = usize::MAX;

    pub fn misfit(at: usize, json: String, misfit: Misfit, data_type: &DataType) -> Self {
        Self {
            at,
            path: String::new(),
            json,
            kind: IssueKind::Misfit(misfit, data_type.clone()),
        }
    }

    pub fn undeclared(at: usize, json: String) -> Self {
        Self {
            at,
            path: String::new(),
            json,
            kind: IssueKind::Undeclared,
        }
    }

    /// `record` starts at `start`, and its damage is at `at`.
    pub fn broken(damage: Damage, record: &str, start: usize, at: usize) -> Self {
        let near = record.floor_char_boundary((at - start).saturating_sub(80));
        let excerpt = format!(
            "{}{}",
            if near > 0 { "…" } else { "" },
            excerpt(&record[near..])
        );
        let kind = IssueKind::Broken {
            damage,
            record: record.to_owned(),
            excerpt,
        };
        Self {
            at,
            path: "_corrupt_record".to_owned(),
            json: json_string(record),
            kind,
        }
    }

    /// Puts `step`, a name or an index in brackets, before the path.
    pub fn within(mut self, step: &str) -> Self {
        self.prefix(step);
        self
    }

    pub fn prefix(&mut self, step: &str) {
        let dot = if self.path.is_empty() || self.path.starts_with('[') {
            ""
        } else {
            "."
        };
        self.path = format!("{step}{dot}{}", self.path);
    }

    /// The error that this is when nothing may be lost.
    pub fn to_stop(&self) -> Option<Stop> {
        let problem = match &self.kind {
            IssueKind::Undeclared => return None,
            IssueKind::Broken {
                damage, excerpt, ..
            } => Problem::BrokenRecord {
                damage: *damage,
                excerpt: excerpt.clone(),
            },
            IssueKind::Misfit(misfit, data_type) => Problem::Misfit {
                column: self.path.clone(),
                value: excerpt(&self.json),
                type_name: type_name(data_type),
                misfit: *misfit,
            },
        };
        Some(if self.at == Self::NOWHERE {
            problem.into()
        } else {
            problem.at(self.at)
        })
    }
}

pub fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The rescued data of one row: a JSON object from paths to values.
pub fn rescued_json(issues: &[Issue]) -> String {
    let members = issues
        .iter()
        .map(|issue| format!("{}:{}", json_string(&issue.path), issue.json));
    format!("{{{}}}", members.format(","))
}
