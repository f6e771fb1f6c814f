//! Works out the table that takes the rows which a dataset's expectations quarantine.

use arrow::datatypes::{DataType, Field, Fields};
use pipelines_core::Diagnostic;
use pipelines_lakehouse::Table;
use pipelines_lakehouse::schema::{find, storable, widen};
use pipelines_spark_sql::type_name;

use super::{ResolvedFlow, definition};
use crate::Project;
use crate::error::{Fault, Result};
use crate::project::Dataset;
use crate::quality::{Rule, quarantine_columns};
use crate::tables::Stored;
use crate::transaction::QUARANTINE;

/// It has the columns of whatever is judged: the dataset's rows, or those of a view that it reads.
pub(super) async fn table(
    project: &Project,
    dataset: &Dataset,
    owner: &Stored,
    flows: &[Result<ResolvedFlow>],
    keeps_rows: bool,
) -> Result<Option<Table>> {
    let judged = flows.iter().flatten().flat_map(|flow| {
        flow.view_checks
            .iter()
            .map(|check| (&check.plan, &check.rules))
            .chain([(&flow.plan, &flow.rules)])
    });
    let judged: Vec<_> = judged
        .filter(|(_, rules)| Rule::any_quarantines(rules))
        .map(|(plan, _)| plan.schema().fields())
        .collect();
    if judged.is_empty() {
        return Ok(None);
    }
    let invalid = |message: String, hint: &str| Fault::invalid(Diagnostic::new(message).hint(hint));
    let (name, table) = (
        dataset.name.quarantine(),
        project.tables.companion(owner, QUARANTINE).await?,
    );
    let is_others = table.exists() && !owner.progress.companions.contains_key(QUARANTINE);
    if project.pipeline.id_of(&name).is_some() || is_others {
        return Err(invalid(
            format!("its quarantine is `{name}`, and another table has that name"),
            "rename that table, or drop it",
        ));
    }

    let mut columns = if keeps_rows {
        table.columns().fields().clone()
    } else {
        Fields::empty()
    };
    // Text is often checked in a view and typed, under the same name, in its reader.
    let text = storable(&DataType::Utf8);
    let stored_type = |field: &Field| {
        let is_text = |fields: &&Fields| {
            find(fields, field.name()).is_some_and(|(_, other)| storable(other.data_type()) == text)
        };
        match judged.iter().any(is_text) && !field.data_type().is_nested() {
            true => text.clone(),
            false => storable(field.data_type()),
        }
    };
    for fields in &judged {
        if let Some(taken) = quarantine_columns()
            .iter()
            .find(|added| find(fields, added.name()).is_some())
        {
            return Err(invalid(
                format!(
                    "the quarantine adds a column `{}`, which the rows already have",
                    taken.name()
                ),
                "rename it in the query",
            ));
        }
        let known = fields.iter().filter(|field| !field.data_type().is_null());
        let fields = known
            .map(|field| Field::new(field.name(), stored_type(field), true))
            .chain(quarantine_columns())
            .collect();
        columns = widen(&columns, &fields).map_err(|clash| {
            let message = format!("`{}` would be both {} and {} in the quarantine", clash.column, type_name(&clash.first), type_name(&clash.second));
            invalid(message, "give the two other names, or if the type is new, build the table again with --full-refresh")
        })?;
    }
    definition::of_quarantine(&project.spec, dataset, columns, &table).map(Some)
}
