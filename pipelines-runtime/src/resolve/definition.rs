//! A dataset's options as the definition of its table.

use std::collections::BTreeMap;

use arrow::datatypes::Fields;
use pipelines_core::{Diagnostic, Spec, TableOptions, Transform};
use pipelines_lakehouse::{self as lakehouse, Table, TableDefinition};

use crate::error::{Fault, FaultKind, Result};
use crate::project::Dataset;
use crate::tables::property;

pub(super) fn of_quarantine(
    spec: &Spec,
    owner: &Dataset,
    columns: Fields,
    table: &Table,
) -> Result<Table> {
    let properties = [
        (property::OWNER, Some(spec.name.clone())),
        (property::KIND, Some("quarantine".to_owned())),
        (
            property::PRIVATE,
            owner.options.private.then(|| "true".to_owned()),
        ),
        (
            "comment",
            Some(format!(
                "The rows that the expectations of {} set aside",
                owner.name
            )),
        ),
    ];
    let properties = properties
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value))
        .collect();
    table
        .redefined(&TableDefinition {
            columns,
            properties,
            ..TableDefinition::default()
        })
        .map_err(|error| Fault::from(error).with_kind(FaultKind::Invalid))
}

pub(super) fn of_table(
    spec: &Spec,
    dataset: &Dataset,
    columns: Fields,
    table: &Table,
) -> Result<Table> {
    let options = &dataset.options;
    let definition = TableDefinition {
        columns,
        partition_by: options
            .partition_by
            .iter()
            .map(|field| (field.column.clone(), transform(field.transform)))
            .collect(),
        sort_by: options.cluster_by.clone(),
        properties: properties(spec, dataset).map_err(Fault::invalid)?,
    };
    table
        .redefined(&definition)
        .map_err(|error| Fault::from(error).with_kind(FaultKind::Invalid))
}

fn transform(transform: Transform) -> lakehouse::Transform {
    match transform {
        Transform::Identity => lakehouse::Transform::Identity,
        Transform::Year => lakehouse::Transform::Year,
        Transform::Month => lakehouse::Transform::Month,
        Transform::Day => lakehouse::Transform::Day,
        Transform::Hour => lakehouse::Transform::Hour,
        Transform::Bucket(count) => lakehouse::Transform::Bucket(count),
        Transform::Truncate(width) => lakehouse::Transform::Truncate(width),
    }
}

fn properties(
    spec: &Spec,
    dataset: &Dataset,
) -> Result<BTreeMap<String, Option<String>>, Diagnostic> {
    let options = &dataset.options;
    let kind = serde_json::to_value(dataset.kind)
        .ok()
        .and_then(|kind| kind.as_str().map(str::to_owned));
    let ours = [
        (property::OWNER, Some(spec.name.clone())),
        (property::KIND, kind),
        (
            property::PRIVATE,
            options.private.then(|| "true".to_owned()),
        ),
    ];
    if let Some((key, _)) = ours
        .iter()
        .find(|(key, _)| options.properties.contains_key(*key))
    {
        return Err(
            Diagnostic::new(format!("the property `{key}` is set by the pipeline"))
                .hint("remove it"),
        );
    }
    let unless_given = [
        ("comment", options.comment.clone()),
        (TableOptions::RESET_ALLOWED, None),
    ];
    let mut properties: BTreeMap<_, _> = ours
        .into_iter()
        .chain(unless_given)
        .map(|(key, value)| (key.to_owned(), value))
        .collect();
    for (key, value) in &options.properties {
        // Users set this out of habit. It is a field of the metadata, not a property.
        if (key.as_str(), value.as_str()) != ("format-version", "2") {
            properties.insert(key.clone(), Some(value.clone()));
        }
    }
    Ok(properties)
}
