//! What a flow does with its rows.

use crate::sql::{Cursor, check_condition};
use crate::{DatasetKind, Diagnostic, Location, Sql, parse_column_names, same_name};

#[derive(Clone, Debug)]
pub enum FlowMode {
    /// The dataset equals the query.
    Complete,
    Append,
    /// The rows take the place of all that their partitions hold.
    OverwritePartitions,
    /// The rows take the place of all that meet this condition.
    Replace(Sql),
    Merge(Merge),
    Cdc(Cdc),
}

#[derive(Clone, Debug)]
pub struct Merge {
    pub target_alias: String,
    pub source_alias: String,
    pub on: Sql,
    pub sequence_by: Option<Sql>,
    /// The first that applies to a row is the one that counts.
    pub clauses: Vec<MergeClause>,
}

#[derive(Clone, Debug)]
pub struct MergeClause {
    pub case: MergeCase,
    pub condition: Option<Sql>,
    pub action: MergeAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeCase {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

#[derive(Clone, Debug)]
pub enum MergeAction {
    Delete,
    /// `UPDATE SET *` or `INSERT *`.
    SetAll,
    /// A value for each of some columns.
    Set(Vec<(String, Sql)>),
}

#[derive(Clone, Debug)]
pub struct Cdc {
    pub keys: Vec<String>,
    pub sequence_by: Sql,
    pub delete_when: Option<Sql>,
    pub columns: ColumnList,
    /// The columns whose changes start a new version. `None` for SCD type 1, which keeps no history.
    pub tracked: Option<ColumnList>,
    /// The columns in which NULL means "as before".
    pub ignore_nulls: ColumnList,
}

#[derive(Clone, Debug)]
pub enum ColumnList {
    Only(Vec<String>),
    Except(Vec<String>),
}

impl ColumnList {
    pub const ALL: Self = Self::Except(Vec::new());
    pub const NONE: Self = Self::Only(Vec::new());

    pub fn names(&self) -> &[String] {
        let (Self::Only(names) | Self::Except(names)) = self;
        names
    }

    pub fn includes(&self, column: &str) -> bool {
        self.names().iter().any(|name| same_name(name, column)) == matches!(self, Self::Only(_))
    }

    /// `a, b` or `*` or `* EXCEPT a, b`. A list may be in parentheses.
    pub(crate) fn parse(cursor: &mut Cursor) -> Result<Self, Diagnostic> {
        let names = |cursor: &mut Cursor| match cursor.at("(") {
            true => cursor.parenthesized(|cursor| cursor.separated(Cursor::identifier)),
            false => cursor.separated(Cursor::identifier),
        };
        if cursor.eat("* EXCEPT") {
            names(cursor).map(Self::Except)
        } else if cursor.eat("*") {
            Ok(Self::ALL)
        } else {
            names(cursor).map(Self::Only)
        }
    }
}

/// `a, b` means `struct(a, b)`.
pub(crate) fn sequence(sql: Sql) -> Result<Sql, Diagnostic> {
    let parts = Cursor::parse_all(&sql.text, &sql.location, |cursor| {
        cursor.separated(|cursor| cursor.text_until("a column", &[","]))
    })?;
    parts.iter().try_for_each(check_condition)?;
    Ok(if parts.len() == 1 {
        sql
    } else {
        sql.prefixed("struct(", ")")
    })
}

/// Each mode's name in `#[flow]`, and the options that go with it.
const MODES: [(&str, &[&str]); 5] = [
    ("append", &[]),
    ("overwrite_partitions", &[]),
    ("replace", &["replace_where"]),
    (
        "merge",
        &["keys", "sequence_by", "update_when", "delete_when"],
    ),
    (
        "cdc",
        &[
            "keys",
            "sequence_by",
            "delete_when",
            "columns",
            "scd_type",
            "track_history",
            "ignore_null_updates",
        ],
    ),
];

impl FlowMode {
    /// The mode of the query that a dataset is declared with.
    pub fn of(kind: DatasetKind) -> Self {
        match kind {
            DatasetKind::StreamingTable | DatasetKind::Sink => Self::Append,
            DatasetKind::MaterializedView | DatasetKind::View => Self::Complete,
        }
    }

    /// Every option of `#[flow]` that some mode takes.
    pub fn option_names() -> impl Iterator<Item = &'static str> {
        itertools::Itertools::unique(
            MODES
                .iter()
                .flat_map(|(_, options)| options.iter().copied()),
        )
    }

    /// The mode that the options of a `#[flow]` describe. An error is placed on its option.
    pub fn from_options(option: &dyn Fn(&str) -> Option<Sql>) -> Result<Self, Diagnostic> {
        let mode = option("mode").unwrap_or(Sql {
            text: "append".to_owned(),
            location: Location::new("", 1, 1),
        });
        let Some((name, allowed)) = MODES.iter().find(|(name, _)| *name == mode.text) else {
            let names = MODES.map(|(name, _)| name).join(", ");
            return Err(Diagnostic::new("unknown mode")
                .at(&mode.location)
                .hint(format!("the modes are {names}")));
        };
        if let Some((key, given)) = Self::option_names()
            .filter(|key| !allowed.contains(key))
            .find_map(|key| Some((key, option(key)?)))
        {
            return Err(
                Diagnostic::new(format!("`{key}` does not go with mode = \"{name}\""))
                    .at(&given.location),
            );
        }
        let required = |key: &str| {
            option(key).ok_or_else(|| {
                Diagnostic::new(format!("this mode needs `{key}`")).at(&mode.location)
            })
        };
        let condition = |key: &str| {
            option(key)
                .map(|sql| check_condition(&sql).map(|()| sql))
                .transpose()
        };
        let keys =
            || required("keys").and_then(|keys| parse_column_names(&keys.text, &keys.location));
        // A flag without a list, which has no text, takes in every column.
        let list = |key: &str| {
            let parse = |sql: Sql| Cursor::parse_all(&sql.text, &sql.location, ColumnList::parse);
            option(key)
                .map(|sql| {
                    if sql.text.is_empty() {
                        Ok(ColumnList::ALL)
                    } else {
                        parse(sql)
                    }
                })
                .transpose()
        };
        Ok(match *name {
            "append" => Self::Append,
            "overwrite_partitions" => Self::OverwritePartitions,
            "replace" => {
                Self::Replace(condition("replace_where").and_then(|_| required("replace_where"))?)
            }
            "merge" => {
                let on = keys()?
                    .iter()
                    .map(|key| format!("t.`{0}` = s.`{0}`", key.replace('`', "``")))
                    .collect::<Vec<_>>()
                    .join(" AND ");
                let on = Sql {
                    text: on,
                    ..required("keys")?
                };
                let sequence_by = option("sequence_by").map(sequence).transpose()?;
                Self::Merge(Merge::upsert(
                    on,
                    sequence_by,
                    condition("update_when")?,
                    condition("delete_when")?,
                ))
            }
            _ => Self::Cdc(Cdc {
                keys: keys()?,
                sequence_by: sequence(required("sequence_by")?)?,
                delete_when: condition("delete_when")?,
                columns: list("columns")?.unwrap_or(ColumnList::ALL),
                tracked: Cdc::tracked(
                    option("scd_type"),
                    option("track_history")
                        .map(|sql| sql.location)
                        .zip(list("track_history")?),
                )?,
                ignore_nulls: list("ignore_null_updates")?.unwrap_or(ColumnList::NONE),
            }),
        })
    }
}

impl Merge {
    fn upsert(
        on: Sql,
        sequence_by: Option<Sql>,
        update_when: Option<Sql>,
        delete_when: Option<Sql>,
    ) -> Self {
        let clause = |case, condition, action| MergeClause {
            case,
            condition,
            action,
        };
        let is_kept = delete_when
            .clone()
            .map(|deleted| deleted.prefixed("(", ") IS NOT TRUE"));
        let delete = delete_when
            .map(|deleted| clause(MergeCase::Matched, Some(deleted), MergeAction::Delete));
        let upsert = [
            clause(MergeCase::Matched, update_when, MergeAction::SetAll),
            clause(MergeCase::NotMatched, is_kept, MergeAction::SetAll),
        ];
        let clauses = delete.into_iter().chain(upsert).collect();
        Self {
            target_alias: "t".to_owned(),
            source_alias: "s".to_owned(),
            on,
            sequence_by,
            clauses,
        }
    }
}

impl Cdc {
    pub(crate) fn tracked(
        scd_type: Option<Sql>,
        list: Option<(Location, ColumnList)>,
    ) -> Result<Option<ColumnList>, Diagnostic> {
        match (scd_type.filter(|scd_type| scd_type.text != "1"), list) {
            (None, None) => Ok(None),
            (None, Some((at, _))) => Err(Diagnostic::new("only SCD type 2 keeps history")
                .at(&at)
                .hint("set the type to 2, or track no columns")),
            (Some(scd_type), list) if scd_type.text == "2" => {
                Ok(Some(list.map_or(ColumnList::ALL, |(_, list)| list)))
            }
            (Some(other), _) => Err(Diagnostic::new("the SCD type is 1 or 2").at(&other.location)),
        }
    }
}
