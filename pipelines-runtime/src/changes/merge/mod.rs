//! `MERGE`, as it is planned: its keys, its sequence and its clauses.

mod apply;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit};
use datafusion::sql::TableReference;
use pipelines_core::{
    Diagnostic, Merge, MergeAction, MergeCase, MergeClause, did_you_mean, same_name,
};
use pipelines_lakehouse::schema::find;

use crate::error::{Fault, Result};
use crate::plans::{conform, null_of};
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
}

fn is_of(expression: &Expr, side: &DFSchema) -> bool {
    let columns = expression.column_refs();
    !columns.is_empty() && columns.iter().all(|column| side.has_column(column))
}

impl MergePlan {
    /// `source` has the source's alias.
    pub fn new(
        merge: &Merge,
        source: &DFSchema,
        columns: &arrow::datatypes::Schema,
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
            Clause::new(clause, merge, source, &target, visible, session)
        };
        let clauses: Vec<_> = merge.clauses.iter().map(clause).collect::<Result<_>>()?;
        let is_stale = sequence
            .as_ref()
            .and_then(|sequence| stale_condition(sequence, &target, &clauses));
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
        visible: &DFSchema,
        session: &SessionState,
    ) -> Result<Self> {
        let condition = clause
            .condition
            .as_ref()
            .map(|condition| plan_condition(condition, visible, session))
            .transpose()?;
        let unset = |(column, field): (Column, &arrow::datatypes::FieldRef)| match clause.case {
            MergeCase::NotMatched => null_of(field.data_type()),
            _ => Ok(Expr::Column(column)),
        };
        let mut values: Vec<_> = target
            .columns()
            .into_iter()
            .zip(target.fields())
            .map(unset)
            .collect::<Result<_>>()?;
        match &clause.action {
            MergeAction::Delete => {
                return Ok(Self {
                    case: clause.case,
                    condition,
                    values: None,
                });
            }
            // The source's columns of these names already have the table's types.
            MergeAction::SetAll => {
                for (value, field) in values.iter_mut().zip(target.fields()) {
                    if let Some((index, _)) = find(source.fields(), field.name()) {
                        *value = Expr::Column(source.qualified_field(index).into());
                    }
                }
            }
            MergeAction::Set(assignments) => {
                for (name, sql) in assignments {
                    let name = name
                        .split_once('.')
                        .filter(|(alias, _)| same_name(alias, &merge.target_alias))
                        .map_or(name.as_str(), |(_, rest)| rest);
                    let Some((index, field)) = find(target.fields(), name) else {
                        let hint =
                            did_you_mean(name, target.fields().iter().map(|field| field.name()))
                                .unwrap_or("declare it among the table's columns".to_owned());
                        return Err(Fault::invalid(
                            Diagnostic::new(format!("the table has no column `{name}`"))
                                .at(&sql.location)
                                .hint(hint),
                        ));
                    };
                    let value = plan_value(sql, visible, session)?;
                    values[index] = match value.get_type(visible)? == *field.data_type() {
                        true => value,
                        false => conform(
                            pipelines_spark_sql::cast(value, field.data_type()),
                            field.data_type(),
                        ),
                    };
                }
            }
        }
        Ok(Self {
            case: clause.case,
            condition,
            values: Some(values),
        })
    }
}

/// Without this, a late row would overwrite a newer one from an earlier run.
fn stale_condition(sequence: &Expr, target: &DFSchema, clauses: &[Clause]) -> Option<Expr> {
    let stored_column = |part: Expr| {
        let Expr::Column(column) = &part else {
            return Ok(Transformed::no(part));
        };
        let always_stored_in = |index: &usize| {
            let mut from_source = clauses
                .iter()
                .filter(|clause| clause.case != MergeCase::NotMatchedBySource)
                .filter_map(|clause| clause.values.as_ref());
            from_source.all(|values| values[*index] == part)
        };
        match find(target.fields(), &column.name)
            .map(|(index, _)| index)
            .filter(always_stored_in)
        {
            Some(index) => Ok(Transformed::yes(Expr::Column(
                target.qualified_field(index).into(),
            ))),
            None => datafusion::common::plan_err!("not stored"),
        }
    };
    Some(
        sequence
            .clone()
            .lt(sequence.clone().transform_up(stored_column).ok()?.data),
    )
}
