//! Which file each row came from, under `onFileChange => 'replace'`.
//!
//! That is kept in a hidden table, which has a file and 128 bits of hash for each row of the table and
//! its quarantine. A row is known by its values, since compaction moves it, and rows that are equal
//! can stand in for each other.

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::tree_node::TreeNode;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::functions::expr_fn::concat;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Union, ident, lit};
use pipelines_files::OnChange;
use pipelines_lakehouse::schema::find;
use pipelines_lakehouse::{ROW_ADDRESS, TableChange, TableDefinition};

use crate::Project;
use crate::changes::{addressed, partners};
use crate::error::Result;
use crate::execute::{Destination, Executor, Takes};
use crate::plans::{columns_of, conform, content_hash, extend, null_of, project};
use crate::quality::{QUARANTINED_AT, REJECTION_REASON};
use crate::sources::{FileInput, Input, Source};
use crate::transaction::Transaction;

/// The hidden table.
pub(crate) const ORIGINS: &str = "origins";
/// Its first column, and the start of the others' names.
pub(crate) const ORIGIN: &str = "__origin_of";
pub(super) const HASHES: [&str; 2] = ["__origin_of_1", "__origin_of_2"];

fn traced_source(input: &Input) -> Option<&FileInput> {
    match &input.source {
        Source::Files(files)
            if input.streaming && files.source.on_change() == OnChange::Replace =>
        {
            Some(files)
        }
        _ => None,
    }
}

pub(crate) fn traces_files(plan: &LogicalPlan) -> bool {
    Input::all_in(plan)
        .iter()
        .any(|input| traced_source(input).is_some())
}

/// Of the values that `rows` have in those of `stored` that are a row's own, as they are stored there.
pub(super) fn hashes(rows: &LogicalPlan, stored: &Fields) -> Vec<Expr> {
    let values = |salt: &str| {
        let own = stored
            .iter()
            .filter(|column| ![REJECTION_REASON, QUARANTINED_AT].contains(&column.name().as_str()));
        let value = |column: &arrow::datatypes::FieldRef| {
            let (place, _) = find(rows.schema().fields(), column.name())?;
            let value = conform(
                Expr::Column(rows.schema().qualified_field(place).into()),
                column.data_type(),
            );
            Some((format!("{salt}{}", column.name()), value))
        };
        own.filter_map(value).collect::<Vec<_>>()
    };
    HASHES
        .map(|name| content_hash(values(name)).alias(name))
        .into()
}

/// `plan`, with the columns of the hidden table after its own, if it reads files that are traced.
pub(crate) fn traced(plan: &LogicalPlan, stored: &Fields) -> Result<LogicalPlan> {
    let Some(with_origin) = with_origin(plan)? else {
        return Ok(plan.clone());
    };
    let columns = columns_of(plan).into_iter().chain([ident(ORIGIN)]);
    project(with_origin, columns.chain(hashes(plan, stored)))
}

/// Hands the origin up through the operators that a stream can have. `None` if there is none below.
fn with_origin(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    if let LogicalPlan::TableScan(scan) = plan {
        let Some(files) = Input::of(scan).and_then(traced_source) else {
            return Ok(None);
        };
        let origin = concat(vec![
            lit(files.origin_prefix()),
            ident("_metadata").field("file_path"),
        ]);
        return extend(
            plan.clone(),
            [conform(origin, &DataType::Utf8View).alias(ORIGIN)],
        )
        .map(Some);
    }
    let below = plan
        .inputs()
        .into_iter()
        .map(with_origin)
        .collect::<Result<Vec<_>>>()?;
    if below.iter().all(Option::is_none) {
        return Ok(None);
    }
    let inputs = below.into_iter().zip(plan.inputs());
    Ok(Some(match plan {
        LogicalPlan::Union(_) => {
            let last = |(traced, own): (Option<LogicalPlan>, &LogicalPlan)| match traced {
                Some(traced) => project(traced, columns_of(own).into_iter().chain([ident(ORIGIN)])),
                None => extend(own.clone(), [null_of(&DataType::Utf8View)?.alias(ORIGIN)]),
            };
            let sides = inputs
                .map(|side| last(side).map(Into::into))
                .collect::<Result<_>>()?;
            LogicalPlan::Union(Union::try_new_with_loose_types(sides)?)
        }
        _ => {
            let mut inputs: Vec<_> = inputs
                .map(|(traced, own)| traced.unwrap_or(own.clone()))
                .collect();
            match plan {
                LogicalPlan::Projection(own) => {
                    let columns = own.expr.iter().cloned().chain([ident(ORIGIN)]).collect();
                    LogicalPlan::Projection(Projection::try_new(columns, inputs.remove(0).into())?)
                }
                _ => {
                    let next = |_| {
                        Ok(datafusion::common::tree_node::Transformed::yes(
                            inputs.remove(0),
                        ))
                    };
                    plan.clone().map_children(next)?.data.recompute_schema()?
                }
            }
        }
    }))
}

/// For the rows that are quarantined, and those that are kept if they are `written`.
pub(crate) async fn origin_destinations(
    project: &Project,
    transaction: &mut Transaction,
    executor: &Executor,
    written: bool,
) -> Result<Vec<Destination>> {
    let hashes = HASHES.map(|name| Field::new(name, DataType::Int64, true));
    let definition = TableDefinition {
        columns: [Field::new(ORIGIN, DataType::Utf8View, true)]
            .into_iter()
            .chain(hashes)
            .collect(),
        ..TableDefinition::default()
    };
    let origins = transaction
        .companion(project, ORIGINS, Some(&definition))
        .await?
        .table();
    let takes = [Takes::Quarantined]
        .into_iter()
        .chain(written.then_some(Takes::Kept));
    takes
        .map(|takes| executor.destination(origins, takes))
        .collect()
}

/// Takes the entries of `rows`, which have the columns `stored`, out of `origins`.
pub(crate) async fn forget_origins(
    rows: LogicalPlan,
    stored: &Fields,
    origins: &mut TableChange,
    executor: &Executor,
) -> Result<()> {
    let (entries, files) = addressed(ORIGINS, origins).await?;
    let entries = project(entries, [HASHES[0], HASHES[1], ROW_ADDRESS].map(ident))?;
    let gone = partners(project(rows.clone(), hashes(&rows, stored))?, entries)?;
    executor.delete(gone, origins, &files).await.map(drop)
}
