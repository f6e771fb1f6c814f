//! Joins one source row for each key to the table. The first clause that applies says what becomes
//! of it.

use super::{Clause, Key, MergePlan};
use crate::changes::{distinct_values, key_filter};
use crate::error::Result;
use crate::execute::{Destination, Executor, Takes};
use crate::plans::per_key::{Grouping, KeyRule, Newest};
use crate::plans::{extend, filter, null_of, project, scan_of};
use crate::quality::Judge;
use crate::refresh::FlowRun;
use datafusion::common::{Column, NullEquality};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Case, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, col, lit, when,
};
use datafusion::sql::TableReference;
use pipelines_core::MergeCase;
use pipelines_lakehouse::{ROW_ADDRESS, ScanOptions};

const IS_SOURCE: &str = "__is_source";
const CLAUSE: &str = "__clause";
const IS_WRITTEN: &str = "__is_written";
const IS_SAME: &str = "__is_same";

impl MergePlan {
    fn newest_rows(&self, source: LogicalPlan) -> Result<LogicalPlan> {
        let first_key = source.schema().fields().len();
        let keys = self
            .keys
            .iter()
            .enumerate()
            .map(|(index, key)| key.source.clone().alias(format!("__key_{index}")));
        let sequence = self
            .sequence
            .iter()
            .map(|sequence| sequence.clone().alias("__sequence"));
        let keyed = extend(source, keys.chain(sequence))?;
        let name = |key: &Key| {
            key.source
                .column_refs()
                .into_iter()
                .map(|column| column.name.clone())
                .min()
                .unwrap_or_default()
        };
        let rule = KeyRule::Newest(Newest {
            keys: self
                .keys
                .iter()
                .map(|key| (name(key), key.null_matches))
                .collect(),
        });
        let after_keys = first_key + self.keys.len();
        Grouping {
            keys: (first_key..after_keys).collect(),
            order: self.sequence.as_ref().map(|_| after_keys),
            rule,
        }
        .over(keyed)
    }

    fn reads_whole_table(&self) -> bool {
        self.clauses
            .iter()
            .any(|clause| clause.case == MergeCase::NotMatchedBySource)
    }

    /// The table's columns, whether the row is written, the address of the one that it replaces, and
    /// whether the two are the same in the columns that are `compared`.
    fn merged_rows(
        &self,
        source: LogicalPlan,
        stored: LogicalPlan,
        compared: impl Fn(&Column) -> bool,
    ) -> Result<LogicalPlan> {
        let source = extend(self.newest_rows(source)?, [lit(true).alias(IS_SOURCE)])?;
        let join_type = if self.reads_whole_table() {
            JoinType::Full
        } else {
            JoinType::Left
        };
        let no_keys = (Vec::<Column>::new(), Vec::<Column>::new());
        let joined = LogicalPlanBuilder::new(source).join_detailed(
            stored,
            join_type,
            no_keys,
            Some(self.on.clone()),
            NullEquality::NullEqualsNothing,
        )?;

        let applies = |(index, clause): (usize, &Clause)| {
            let is_fresh = self.is_stale.clone().map(Expr::is_not_true);
            let case = match clause.case {
                MergeCase::Matched => conjunction(
                    [col(IS_SOURCE).is_not_null(), col(ROW_ADDRESS).is_not_null()]
                        .into_iter()
                        .chain(is_fresh),
                ),
                MergeCase::NotMatched => Some(col(ROW_ADDRESS).is_null()),
                MergeCase::NotMatchedBySource => Some(col(IS_SOURCE).is_null()),
            };
            // A condition is judged only for the rows that its clause is about.
            let number = when(
                case.unwrap_or(lit(true)),
                clause.condition.clone().unwrap_or(lit(true)),
            )
            .end()?;
            Ok((number.into(), lit(index as i32).into()))
        };
        let clause = Expr::Case(Case::new(
            None,
            self.clauses
                .iter()
                .enumerate()
                .map(applies)
                .collect::<Result<_>>()?,
            None,
        ));
        let chosen = filter(
            extend(joined.build()?, [clause.alias(CLAUSE)])?,
            col(CLAUSE).is_not_null(),
        )?;

        let writing: Vec<_> = self
            .clauses
            .iter()
            .enumerate()
            .filter_map(|(index, clause)| Some((lit(index as i32), clause.values.as_ref()?)))
            .collect();
        let new_value = |index: usize| match writing.is_empty() {
            true => null_of(self.target.field(index).data_type()),
            false => {
                let branches = writing
                    .iter()
                    .map(|(number, values)| (number.clone().into(), values[index].clone().into()));
                Ok(Expr::Case(Case::new(
                    Some(col(CLAUSE).into()),
                    branches.collect(),
                    None,
                )))
            }
        };
        let indices = 0..self.target.fields().len();
        let new_values = indices
            .clone()
            .map(|index| Ok(new_value(index)?.alias(format!("__new_{index}"))))
            .collect::<Result<Vec<_>>>()?;
        let is_written = writing
            .iter()
            .map(|(number, _)| col(CLAUSE).eq(number.clone()))
            .reduce(Expr::or)
            .unwrap_or(lit(false));
        let rows = extend(
            chosen,
            new_values.into_iter().chain([is_written.alias(IS_WRITTEN)]),
        )?;

        let stays = |(index, old): (usize, Column)| {
            binary_expr(
                col(format!("__new_{index}")),
                Operator::IsNotDistinctFrom,
                Expr::Column(old),
            )
        };
        let columns = self.target.columns().into_iter().enumerate();
        let is_same = columns
            .filter(|(_, column)| compared(column))
            .map(stays)
            .fold(
                col(IS_WRITTEN).and(col(ROW_ADDRESS).is_not_null()),
                Expr::and,
            );
        let named = indices
            .map(|index| col(format!("__new_{index}")).alias(self.target.field(index).name()));
        project(
            rows,
            named.chain([col(IS_WRITTEN), col(ROW_ADDRESS), is_same.alias(IS_SAME)]),
        )
    }

    /// A row with a new sequence has changed. If that holds for all, which is usual, the stored rows'
    /// other columns need not be read to compare them.
    async fn rows_if_all_newer(
        &self,
        source: &LogicalPlan,
        stored: &LogicalPlan,
        executor: &Executor,
    ) -> Result<Option<LogicalPlan>> {
        let Some(sequence) = self.is_stale.as_ref().map(Expr::column_refs) else {
            return Ok(None);
        };
        let rows = self.merged_rows(source.clone(), stored.clone(), |column| {
            sequence.contains(column)
        })?;
        let Some((rows, _)) = executor.cache(&rows).await? else {
            return Ok(None);
        };
        let in_doubt = executor
            .collect(
                &LogicalPlanBuilder::new(rows.clone())
                    .filter(col(IS_SAME))?
                    .limit(0, Some(1))?
                    .build()?,
            )
            .await?;
        Ok(in_doubt
            .iter()
            .all(|batch| batch.num_rows() == 0)
            .then_some(rows))
    }
}

impl FlowRun<'_> {
    pub async fn merge(&mut self, source: LogicalPlan, merge: &MergePlan) -> Result<()> {
        let (table, files) = (
            &self.attempt.resolved.table,
            self.transaction.change.files().await?,
        );
        let source = self.kept_rows(source, files.is_empty()).await?;
        let (columns, values): (Vec<_>, Vec<_>) = merge
            .keys
            .iter()
            .filter_map(|key| Some((key.stored_column()?, key.source.clone())))
            .unzip();
        let mut keys = None;
        if source.is_small && !columns.is_empty() && !merge.reads_whole_table() {
            let values = distinct_values(&self.executor, source.rows.clone(), &values).await?;
            keys = key_filter(
                table,
                columns.into_iter().zip(values.columns().iter().cloned()),
            )?;
        }
        let is_looked_up = keys.is_some();
        let alias = merge
            .target
            .qualified_field(0)
            .0
            .map(TableReference::table)
            .unwrap_or_default();
        let stored = scan_of(
            alias,
            table.scan(
                files.clone(),
                ScanOptions {
                    with_addresses: true,
                    keys,
                },
            ),
        )?;
        let destination = Destination {
            deletes_at: Some(ROW_ADDRESS.into()),
            rows_so_far: Some(self.executor.writes.rows_so_far.clone()),
            ..self
                .executor
                .destination(table, Takes::Where(IS_WRITTEN.into()))?
        };
        let mut rows = None;
        if is_looked_up {
            rows = merge
                .rows_if_all_newer(&source.rows, &stored, &self.executor)
                .await?;
        }
        let rows = match rows {
            Some(rows) => rows,
            None => filter(
                merge.merged_rows(source.rows, stored, |_| true)?,
                !col(IS_SAME),
            )?,
        };
        let mut written = self
            .executor
            .write(
                &rows,
                Judge::default(),
                vec![destination],
                &table.sort_columns(),
            )
            .await?;
        self.tally.misfits += written.misfits;
        self.change_rows(written.outputs.remove(0), &files).await
    }
}
