//! GROUP BY, DISTINCT, ROLLUP and CUBE.
//!
//! Counts, exact sums and extremes are merged into the stored groups. For any other aggregate, and
//! for an extreme when rows have gone, the groups that changed are computed again.

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::count::{count_all, count_udaf};
use datafusion::functions_aggregate::expr_fn::bool_or;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, EmptyRelation, Expr, LogicalPlan, lit, when};

use crate::error::Result;
use crate::incremental::delta::Delta;
use crate::incremental::node::{Compiled, Node, Rule};
use crate::incremental::stage::Stage;
use crate::incremental::state::{KeySet, Refresher};
use crate::plans::aggregate::{Merge, calls, plain_keys};
use crate::plans::{columns_of, extend, filter, project, shaped_as, union_all};

/// `None` if the operator has an aggregate that cannot be merged.
pub struct Merging(Option<Merges>);

struct Merges {
    /// For each of the stage's aggregates. A sum comes with the place of the count of its values.
    each: Vec<(Merge, Option<usize>)>,
    /// The place of the count of rows.
    rows: usize,
}

impl Merging {
    pub fn can_follow(&self, removes_rows: bool) -> bool {
        self.0.as_ref().is_some_and(|merges| {
            !removes_rows
                || !merges
                    .each
                    .iter()
                    .any(|(merge, _)| matches!(merge, Merge::Extreme(_)))
        })
    }
}

pub fn rule(operator: &Aggregate, stage_name: String) -> Compiled<Rule> {
    let mergeable = |(call, returns): (AggregateFunction, &DataType)| match Merge::of(&call)? {
        // Subtracting from a float would leave its rounding behind.
        Merge::Sum(_) if !matches!(returns, DataType::Int64 | DataType::Decimal128(..)) => None,
        merge => Some((merge, call)),
    };
    let Some(own) = calls(operator)
        .and_then(|calls| calls.into_iter().map(mergeable).collect::<Option<Vec<_>>>())
    else {
        return Ok(
            Stage::new(stage_name, LogicalPlan::Aggregate(operator.clone()))
                .map(|stage| Rule::Aggregate(stage.into(), Merging(None))),
        );
    };
    let mut aggregates = operator.aggr_expr.clone();
    let mut count = |count: Expr| {
        aggregates
            .iter()
            .position(|known| known.clone().unalias_nested().data == count)
            .unwrap_or_else(|| {
                aggregates.push(count.alias(format!("__count_{}", aggregates.len())));
                aggregates.len() - 1
            })
    };
    let rows = count(count_all().unalias());
    let with_count = |(merge, call): (Merge, AggregateFunction)| {
        let values = matches!(merge, Merge::Sum(_)).then(|| {
            count(Expr::AggregateFunction(AggregateFunction {
                func: count_udaf(),
                ..call
            }))
        });
        (merge, values)
    };
    let mut each: Vec<_> = own.into_iter().map(with_count).collect();
    each.resize(aggregates.len(), (Merge::Count, None));
    let plan = LogicalPlan::Aggregate(Aggregate::try_new(
        operator.input.clone(),
        operator.group_expr.clone(),
        aggregates,
    )?);
    Ok(Stage::new(stage_name, plan)
        .map(|stage| Rule::Aggregate(stage.into(), Merging(Some(Merges { each, rows })))))
}

pub(super) async fn delta(
    refresher: &mut Refresher<'_, '_>,
    node: &Node,
    stage: &Stage,
    merging: &Merging,
    input: Delta,
) -> Result<Delta> {
    let LogicalPlan::Aggregate(operator) = &node.plan else {
        return Ok(Delta::default());
    };
    let mut key_columns = columns_of(&node.plan);
    key_columns.truncate(key_columns.len() - operator.aggr_expr.len());
    let Some(merges) = merging
        .0
        .as_ref()
        .filter(|_| merging.can_follow(!input.removed.is_empty()))
    else {
        let keys = plain_keys(operator);
        return stage
            .recompute(refresher, node, &input, &keys, &key_columns[..keys.len()])
            .await;
    };

    let Delta { mut added, removed } = input.through(|rows| stage.over(rows))?;
    added.extend(
        removed
            .into_iter()
            .map(|groups| negated(groups, key_columns.len()))
            .collect::<Result<Vec<_>>>()?,
    );
    let change = refresher
        .run
        .executor
        .materialize(&union_all(added)?)
        .await?;
    let changed = KeySet::of(&refresher.run.executor, change.clone(), &key_columns).await?;
    let stored = stage.stored(refresher, &key_columns, &changed).await?;
    let rows = merges.merged(stage, vec![change, stored.plan.clone()], key_columns)?;
    stage.replace(refresher, node, stored, rows).await
}

fn negated(groups: LogicalPlan, keys: usize) -> Result<LogicalPlan> {
    let schema = groups.schema().clone();
    let columns = columns_of(&groups)
        .into_iter()
        .enumerate()
        .map(|(index, column)| {
            if index < keys { column } else { -column }.alias(format!("c{index}"))
        });
    shaped_as(project(groups, columns)?, &schema)
}

impl Merges {
    fn merged(
        &self,
        stage: &Stage,
        parts: Vec<LogicalPlan>,
        keys: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        // A group goes with its last row, unless it is one that the operator gives for no rows at all.
        let no_rows = LogicalPlan::EmptyRelation(EmptyRelation {
            produce_one_row: false,
            schema: stage.plan.inputs()[0].schema().clone(),
        });
        let mark = |part, always: bool| extend(part, [lit(always).alias("__always")]);
        let marked = parts
            .into_iter()
            .map(|part| mark(part, false))
            .chain([mark(stage.over(no_rows)?, true)]);
        let parts = union_all(marked.collect::<Result<_>>()?)?;

        let mut values = columns_of(&parts).split_off(keys.len());
        let always = values.pop().map(bool_or);
        let combined = self
            .each
            .iter()
            .zip(values)
            .map(|((merge, _), value)| merge.combine(value))
            .chain(always);
        let named = combined
            .enumerate()
            .map(|(index, value)| value.alias(format!("__merged_{index}")))
            .collect();
        let groups = LogicalPlan::Aggregate(Aggregate::try_new(parts.into(), keys.clone(), named)?);

        let merged = columns_of(&groups).split_off(keys.len());
        let exists = merged[self.rows]
            .clone()
            .gt(lit(0_i64))
            .or(merged[self.each.len()].clone());
        // A sum of no values is NULL, not the 0 that subtracting them leaves.
        let value = |(index, (_, values)): (usize, &(Merge, Option<usize>))| match values {
            Some(count) => Ok(
                when(merged[*count].clone().gt(lit(0_i64)), merged[index].clone())
                    .end()?
                    .alias(format!("__sum_{index}")),
            ),
            None => Ok(merged[index].clone()),
        };
        let values = self
            .each
            .iter()
            .enumerate()
            .map(value)
            .collect::<Result<Vec<_>>>()?;
        shaped_as(
            project(filter(groups, exists)?, keys.into_iter().chain(values))?,
            stage.plan.schema(),
        )
    }
}
