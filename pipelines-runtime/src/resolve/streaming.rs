//! Refuses streams whose result would depend on how they were cut into batches.

use datafusion::logical_expr::{JoinType, LogicalPlan};
use pipelines_core::{Diagnostic, FlowMode, MergeCase};

use crate::project::{Dataset, Flow};
use crate::repair::traces_files;
use crate::sources::Input;

pub(super) fn check_mode(
    plan: &LogicalPlan,
    flow: &Flow,
    dataset: &Dataset,
) -> Result<(), Diagnostic> {
    let (message, hint) = match (&flow.mode, flow.once, Input::any_stream_in(plan)) {
        (FlowMode::Complete, _, true) => (
            format!("a {} cannot read a stream", dataset.kind),
            "read the input whole, without STREAM, or make this a streaming table",
        ),
        (_, true, true) => (
            format!("the flow `{}` runs once, so it cannot read a stream", flow.name),
            "read the input whole, without STREAM, or take out ONCE",
        ),
        (FlowMode::Append, false, false) => (
            format!("the flow `{}` reads no stream, so each run would add the same rows again", flow.name),
            "read its input with STREAM, or make this a materialized view, or let the flow run ONCE",
        ),
        (FlowMode::Cdc(_), false, false) => (format!("the AUTO CDC flow `{}` reads no stream", flow.name), "read its events with STREAM, or let the flow run ONCE"),
        (FlowMode::OverwritePartitions | FlowMode::Replace(_), _, true) => (
            format!("the flow `{}` replaces rows, so each batch of a stream would wipe out the earlier ones", flow.name),
            "read the input whole, without STREAM",
        ),
        (FlowMode::Merge(merge), _, true) if merge.clauses.iter().any(|clause| clause.case == MergeCase::NotMatchedBySource) => (
            "WHEN NOT MATCHED BY SOURCE would apply to every row that the newest batch of a stream lacks".to_owned(),
            "read the input whole, without STREAM",
        ),
        (mode, ..) if traces_files(plan) && (!matches!(mode, FlowMode::Append) || dataset.kind == pipelines_core::DatasetKind::Sink) => (
            format!("the flow `{}` cannot take back the rows of a file, as `onFileChange => 'replace'` would", flow.name),
            "use `allowOverwrites => true` to apply the file again, or append the files to a table of their own",
        ),
        _ => return Ok(()),
    };
    Err(Diagnostic::new(message).hint(hint))
}

pub(super) fn check_operators(plan: &LogicalPlan) -> Result<(), Diagnostic> {
    is_stream(plan).map(drop).map_err(|operator| {
        Diagnostic::new(format!("{operator} would give other rows for each way of cutting the stream into batches"))
            .hint("append the stream to a streaming table as it is, and do this in a materialized view over that table")
    })
}

/// Whether the rows of `plan` are a stream, or the operator that keeps them from being one.
fn is_stream(plan: &LogicalPlan) -> Result<bool, &'static str> {
    let mut in_subquery = false;
    let walked = plan.apply_subqueries(|subquery| {
        in_subquery |= Input::any_stream_in(subquery);
        Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
    });
    if in_subquery || walked.is_err() {
        return Err("a stream in a subquery");
    }
    let streams = plan
        .inputs()
        .into_iter()
        .map(is_stream)
        .collect::<Result<Vec<_>, _>>()?;
    match plan {
        LogicalPlan::TableScan(scan) => Ok(Input::of(scan).is_some_and(|input| input.streaming)),
        _ if !streams.contains(&true) => Ok(false),
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => {
            Ok(true)
        }
        LogicalPlan::Unnest(_) | LogicalPlan::Repartition(_) => Ok(true),
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => Ok(true),
        LogicalPlan::Union(_) if streams.contains(&false) => {
            Err("a union of a stream with rows that are no stream")
        }
        LogicalPlan::Union(_) => Ok(true),
        LogicalPlan::Join(_) if streams == [true, true] => Err("joining two streams"),
        LogicalPlan::Join(join) => match (join.join_type, streams[0]) {
            (JoinType::Inner, _) => Ok(true),
            (
                JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark,
                true,
            ) => Ok(true),
            (
                JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark,
                false,
            ) => Ok(true),
            (JoinType::Left | JoinType::Right | JoinType::Full, _) => {
                Err("a stream on the nullable side of an outer join")
            }
            _ => Err("looking rows up in a stream"),
        },
        LogicalPlan::Aggregate(_) => Err("GROUP BY or an aggregate over a stream"),
        LogicalPlan::Distinct(_) => Err("DISTINCT over a stream"),
        LogicalPlan::Window(_) => Err("a window function over a stream"),
        LogicalPlan::Limit(_) | LogicalPlan::Sort(_) => Err("LIMIT on a stream"),
        _ => Err("this operator over a stream"),
    }
}
