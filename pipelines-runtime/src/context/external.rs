//! Tables outside the pipeline whose columns are declared. A query sees just those, so what passes a
//! dry run without the table passes a run with it.

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::{Expr, LogicalPlan};
use pipelines_core::{DatasetName, Diagnostic, Sql};
use pipelines_lakehouse::schema::{find, storable, widen};
use pipelines_spark_sql::{parse_schema, type_name};

use crate::error::{Fault, Result};
use crate::plans::{conform, project};
use crate::resolve::Resolver;

pub(super) fn columns(declared: &Sql) -> Result<SchemaRef> {
    let invalid = |error| Fault::planning(&error, Some(&declared.location)).at(&declared.location);
    let fields = parse_schema(&declared.text).map_err(invalid)?.fields;
    let as_stored = fields
        .iter()
        .map(|field| arrow::datatypes::Field::new(field.name(), storable(field.data_type()), true));
    Ok(arrow::datatypes::Schema::new(Vec::from_iter(as_stored)).into())
}

/// Fails unless they include those that are `declared`.
pub(super) async fn stored_columns(
    resolver: &Resolver,
    name: &DatasetName,
    declared: &SchemaRef,
) -> Result<SchemaRef> {
    if !resolver.project.tables.newest(name).await?.table.exists() {
        let diagnostic = Diagnostic::new(format!(
            "the external table `{name}` is not in the warehouse"
        ));
        return match resolver.is_dry_run() {
            true => Ok(declared.clone()),
            false => Err(Fault::data(
                diagnostic.hint("run the job that writes it first"),
            )),
        };
    }
    let stored = resolver.stored_table(name).await?.table.columns().clone();
    for column in declared.fields() {
        let (column_name, wanted) = (column.name(), type_name(column.data_type()));
        let alone = |kind: &arrow::datatypes::DataType| {
            vec![arrow::datatypes::Field::new("", kind.clone(), true)].into()
        };
        let mismatch = match find(stored.fields(), column_name).map(|(_, found)| found.data_type())
        {
            None => format!("`{name}` has no column `{column_name}`, which is declared for it"),
            Some(found)
                if widen(&alone(column.data_type()), &alone(found))
                    .is_ok_and(|wide| type_name(wide[0].data_type()) == wanted) =>
            {
                continue;
            }
            Some(found) => format!(
                "`{column_name}` of `{name}` is {}, but is declared as {wanted}",
                type_name(found)
            ),
        };
        return Err(Fault::data(
            Diagnostic::new(mismatch).hint("bring the declaration in line with the table"),
        ));
    }
    Ok(stored)
}

pub(super) fn as_declared(scan: LogicalPlan, declared: &SchemaRef) -> Result<LogicalPlan> {
    let schema = scan.schema().clone();
    let columns = declared.fields().iter().filter_map(|column| {
        let (place, stored) = find(schema.fields(), column.name())?;
        let (qualifier, value) = (
            schema.qualified_field(place).0,
            Expr::Column(schema.qualified_field(place).into()),
        );
        let value = if stored.data_type() == column.data_type() {
            value
        } else {
            conform(value, column.data_type())
        };
        Some(value.alias_qualified(qualifier.cloned(), column.name()))
    });
    project(scan, columns)
}
