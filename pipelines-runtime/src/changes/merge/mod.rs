//! `MERGE`, as it is planned: its keys, its sequence and its clauses.

mod apply;

use std::collections::BTreeMap;

use arrow::datatypes::{FieldRef, Fields, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit};
use datafusion::sql::TableReference;
use itertools::Itertools;
use pipelines_core::{
    Diagnostic, Merge, MergeAction, MergeCase, MergeClause, did_you_mean, same_name,
};
use pipelines_lakehouse::schema::find;

use crate::error::{Fault, Result};
use crate::plans::{null_of, stored_as};
use crate::quality::{plan_condition, plan_value};

#[derive(Debug)]
pub(crate) struct MergePlan {
    /// The table's columns, under the target's alias.
    target: DFSchema,
    on: Expr,
    keys: Vec<Key>,
    sequence: Option<Expr>,
    /// True of a stored row that is newer than its source row, if the table holds the sequence.
    is_stale: Option<Expr>,
    clauses: Vec<Clause>,
}

/// An equality in the ON condition between the two sides.
#[derive(Debug)]
struct Key {
    target: Expr,
    source: Expr,
    null_matches: bool,
}

#[derive(Debug)]
struct Clause {
    case: MergeCase,
    condition: Option<Expr>,
    /// For each of the table's columns. `None` deletes the row.
    values: Option<Vec<Expr>>,
    /// What the clause sets, before any cast, by the index of the table's column.
    assigned: BTreeMap<usize, Expr>,
}

fn is_of(expression: &Expr, side: &DFSchema) -> bool {
    let columns = expression.column_refs();
    !columns.is_empty() && columns.iter().all(|column| side.has_column(column))
}

impl MergePlan {
    /// What its clauses set the table's column at `place` to.
    pub fn assigned_to(&self, place: usize) -> impl Iterator<Item = &Expr> {
        self.clauses
            .iter()
            .filter_map(move |clause| clause.assigned.get(&place))
    }

    /// `source` has the source's alias.
    pub fn new(
        merge: &Merge,
        source: &DFSchema,
        columns: &Schema,
        declared: Option<&Fields>,
        session: &SessionState,
    ) -> Result<Self> {
        let invalid = |message: &str, hint: &str| {
            Fault::invalid(Diagnostic::new(message).at(&merge.on.location).hint(hint))
        };
        if same_name(&merge.target_alias, &merge.source_alias) {
            return Err(invalid(
                "the target and the source have one name",
                "give one an alias",
            ));
        }
        let target = DFSchema::try_from_qualified_schema(
            TableReference::bare(merge.target_alias.as_str()),
            columns,
        )?;
        let both = source.join(&target)?;
        let on = plan_condition(&merge.on, &both, session)?;
        let keys: Vec<_> = split_conjunction(&on)
            .into_iter()
            .filter_map(|part| Key::of(part, source, &target))
            .collect();
        if keys.is_empty() {
            return Err(invalid(
                "the ON condition names no key",
                "compare a column of the target with one of the source, as in t.id = s.id",
            ));
        }
        let sequence = merge
            .sequence_by
            .as_ref()
            .map(|sequence| plan_value(sequence, source, session))
            .transpose()?;
        let clause = |clause: &MergeClause| {
            let visible = match clause.case {
                MergeCase::Matched => &both,
                MergeCase::NotMatched => source,
                MergeCase::NotMatchedBySource => &target,
            };
            let declared = declared.unwrap_or(columns.fields());
            Clause::new(clause, merge, source, &target, declared, visible, session)
        };
        let clauses: Vec<_> = merge.clauses.iter().map(clause).collect::<Result<_>>()?;
        let is_stale = sequence
            .as_ref()
            .and_then(|sequence| stale_condition(sequence, source, &target, &clauses));
        Ok(Self {
            target,
            on,
            keys,
            sequence,
            is_stale,
            clauses,
        })
    }

    /// All that the merge's result depends on beside its source.
    pub fn expressions(&self) -> Vec<Expr> {
        let of_clause = |clause: &Clause| {
            [lit(format!("{:?}", clause.case))]
                .into_iter()
                .chain(clause.condition.clone())
                .chain(clause.values.clone().unwrap_or_default())
        };
        [self.on.clone()]
            .into_iter()
            .chain(self.sequence.clone())
            .chain(self.clauses.iter().flat_map(of_clause))
            .collect()
    }

    /// True of the source rows that only delete, if that can be told from the source alone.
    pub fn deletes(&self, source: &DFSchema) -> Option<Expr> {
        let deleting = self
            .clauses
            .iter()
            .filter(|clause| clause.case == MergeCase::Matched && clause.values.is_none());
        deleting
            .filter_map(|clause| {
                clause
                    .condition
                    .clone()
                    .filter(|condition| is_of(condition, source))
            })
            .reduce(Expr::or)
    }
}

impl Key {
    /// The table's column, if the key is that column, or that column as a BIGINT.
    fn stored_column(&self) -> Option<&str> {
        let column = match &self.target {
            Expr::Cast(cast) => &cast.expr,
            other => other,
        };
        Some(&column.try_as_col()?.name)
    }

    fn of(condition: &Expr, source: &DFSchema, target: &DFSchema) -> Option<Self> {
        let Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Eq | Operator::IsNotDistinctFrom),
            right,
        }) = condition
        else {
            return None;
        };
        let (of_target, of_source) = if is_of(left, target) {
            (left, right)
        } else {
            (right, left)
        };
        (is_of(of_target, target) && is_of(of_source, source)).then(|| Self {
            target: Expr::clone(of_target),
            source: Expr::clone(of_source),
            null_matches: *op != Operator::Eq,
        })
    }
}

impl Clause {
    fn new(
        clause: &MergeClause,
        merge: &Merge,
        source: &DFSchema,
        target: &DFSchema,
        declared: &Fields,
        visible: &DFSchema,
        session: &SessionState,
    ) -> Result<Self> {
        let condition = clause
            .condition
            .as_ref()
            .map(|condition| plan_condition(condition, visible, session))
            .transpose()?;
        let mut assigned = BTreeMap::new();
        match &clause.action {
            MergeAction::Delete => {}
            MergeAction::SetAll => {
                for (index, field) in target.fields().iter().enumerate() {
                    if let Some((given, _)) = find(source.fields(), field.name()) {
                        assigned.insert(index, Expr::Column(source.qualified_field(given).into()));
                    }
                }
            }
            MergeAction::Set(assignments) => {
                for (name, sql) in assignments {
                    let name = name
                        .split_once('.')
                        .filter(|(alias, _)| same_name(alias, &merge.target_alias))
                        .map_or(name.as_str(), |(_, rest)| rest);
                    let Some((index, _)) = find(target.fields(), name) else {
                        let hint =
                            did_you_mean(name, target.fields().iter().map(|field| field.name()))
                                .unwrap_or("declare it among the table's columns".to_owned());
                        return Err(Fault::invalid(
                            Diagnostic::new(format!("the table has no column `{name}`"))
                                .at(&sql.location)
                                .hint(hint),
                        ));
                    };
                    assigned.insert(index, plan_value(sql, visible, session)?);
                }
            }
        }
        let value = |(index, field): (usize, &FieldRef)| match (assigned.get(&index), clause.case) {
            (Some(value), _) => Ok(stored_as(
                value.clone(),
                &value.get_type(visible)?,
                field,
                Some(declared),
            )),
            (None, MergeCase::NotMatched) => null_of(field.data_type()),
            (None, _) => Ok(Expr::Column(target.qualified_field(index).into())),
        };
        let values = match clause.action {
            MergeAction::Delete => None,
            _ => Some(
                target
                    .fields()
                    .iter()
                    .enumerate()
                    .map(value)
                    .collect::<Result<_>>()?,
            ),
        };
        Ok(Self {
            case: clause.case,
            condition,
            values,
            assigned,
        })
    }
}

/// Without this, a late row would overwrite a newer one from an earlier run.
fn stale_condition(
    sequence: &Expr,
    source: &DFSchema,
    target: &DFSchema,
    clauses: &[Clause],
) -> Option<Expr> {
    // Some clause stores the part there, and none stores anything else.
    let column_holding = |part: &Expr| {
        (0..target.fields().len()).find(|index| {
            let values = clauses
                .iter()
                .filter_map(|clause| clause.assigned.get(index));
            values.dedup().eq([part])
        })
    };
    let as_stored = |part: Expr| match column_holding(&part) {
        Some(index) if is_of(&part, source) => {
            let (mut stored, part_type) = (
                Expr::Column(target.qualified_field(index).into()),
                part.get_type(source)?,
            );
            if part_type != *target.field(index).data_type() {
                stored = pipelines_spark_sql::cast(stored, &part_type);
            }
            Ok(Transformed::new(stored, true, TreeNodeRecursion::Jump))
        }
        _ => Ok(Transformed::no(part)),
    };
    let stored = sequence.clone().transform_down(as_stored).ok()?.data;
    is_of(&stored, target).then(|| sequence.clone().lt(stored))
}
