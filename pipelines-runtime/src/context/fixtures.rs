//! In a test, reads the given rows in place of tables, files and topics.

use arrow::datatypes::{Field, FieldRef, SchemaRef};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::sql::TableReference;
use itertools::Itertools;
use pipelines_core::{DatasetName, Diagnostic};
use pipelines_lakehouse::schema::find;
use pipelines_spark_sql::type_name;

use super::{Context, external};
use crate::error::{Fault, FaultKind, Result, column_hint};
use crate::plans::{conform, null_of, project};
use crate::testing::{Fixture, Fixtures};

type Options = Vec<(String, String)>;

/// These choose among a source's own files.
const NOT_FOR_FIXTURES: [&str; 5] = [
    "pathglobfilter",
    "filenamepattern",
    "renamedfrom",
    "renamed_from",
    "compression",
];
const FOR_ANY_FORMAT: [&str; 4] = ["schema", "schemahints", "mode", "rescueddatacolumn"];

fn option(key: &str, value: impl Into<String>) -> (String, String) {
    (key.to_owned(), value.into())
}

/// The path and the options to read in place of a source's own.
pub(super) fn given_files(
    fixtures: &Fixtures,
    path: &str,
    options: &[(String, String)],
) -> Result<(String, Options)> {
    let Some(fixture) = fixtures.of_source(path) else {
        let empty = fixtures
            .empty_folder
            .as_ref()
            .ok_or_else(|| fixtures.lacking(path))?;
        return Ok((empty.display().to_string(), options.to_vec()));
    };
    let plain = |key: &str| key.to_lowercase().replace("cloudfiles.", "");
    let own_format = options
        .iter()
        .find(|(key, _)| plain(key) == "format")
        .map(|(_, format)| format.to_lowercase());
    let is_other_format = own_format
        .zip(fixture.format)
        .is_some_and(|(own, given)| own != given && own != "text");
    let mut options = options.to_vec();
    options.retain(|(key, _)| match is_other_format {
        true => FOR_ANY_FORMAT.contains(&plain(key).as_str()),
        false => !NOT_FOR_FIXTURES.contains(&plain(key).as_str()),
    });
    Ok((fixture.folder.display().to_string(), options))
}

impl Context {
    /// `None` for a table that the pipeline is to make itself.
    pub(super) async fn given_table(
        &self,
        fixtures: &Fixtures,
        name: &DatasetName,
        streaming: bool,
    ) -> Result<Option<LogicalPlan>> {
        let project = &self.reader.resolver.project;
        let mut makers = std::iter::once(name.clone()).chain(name.quarantine_owner());
        let is_own = makers.any(|maker| project.pipeline.id_of(&maker).is_some());
        let fixture = match (fixtures.of_table(name, project), &fixtures.empty_folder) {
            (Some(fixture), survey) if survey.is_none() || !is_own => fixture,
            (None, None) if !is_own => return Err(fixtures.lacking(name)),
            _ => return Ok(None),
        };
        let declared = project
            .pipeline
            .external(name)
            .map(external::columns)
            .transpose()?;
        let rows = match declared.as_ref().or(fixture.columns.as_ref()) {
            Some(columns) => self.read_padded(fixture, columns, streaming).await?,
            None => {
                self.scan_files(&fixture.folder.to_string_lossy(), &[], streaming, false)
                    .await?
            }
        };
        Ok(Some(
            LogicalPlanBuilder::new(rows)
                .alias(TableReference::bare(name.table()))?
                .build()?,
        ))
    }

    pub(super) async fn given_topic(
        &self,
        fixtures: &Fixtures,
        topic: &str,
        streaming: bool,
    ) -> Result<Option<LogicalPlan>> {
        match fixtures.of_source(topic) {
            Some(fixture) => self
                .read_padded(fixture, &pipelines_kafka::columns(), streaming)
                .await
                .map(Some),
            None if fixtures.empty_folder.is_some() => Ok(None),
            None => Err(fixtures.lacking(topic)),
        }
    }

    /// With NULL in the columns that it leaves out.
    async fn read_padded(
        &self,
        fixture: &Fixture,
        columns: &SchemaRef,
        streaming: bool,
    ) -> Result<LogicalPlan> {
        let rows = self.read_fixture(fixture, columns, streaming).await?;
        let value = |column: &FieldRef| match find(rows.schema().fields(), column.name()) {
            Some(_) => Ok(ident(column.name())),
            None => Ok(null_of(column.data_type())?.alias(column.name())),
        };
        let values = columns
            .fields()
            .iter()
            .map(value)
            .collect::<Result<Vec<_>>>()?;
        project(rows, values)
    }

    /// Those of `columns` that it has, or all of them if it is empty. Fails if it has another.
    pub(crate) async fn read_fixture(
        &self,
        fixture: &Fixture,
        columns: &SchemaRef,
        streaming: bool,
    ) -> Result<LogicalPlan> {
        let path = fixture.folder.to_string_lossy();
        let (present, format) = match self.scan_files(&path, &[], false, false).await {
            Ok(rows) => (rows.schema().fields().clone(), None),
            Err(fault) if fault.kind == FaultKind::Waiting => {
                (columns.fields().clone(), Some(option("format", "json")))
            }
            Err(fault) => return Err(fault),
        };
        let known = |column: &FieldRef| {
            find(columns.fields(), column.name())
                .map(|(_, known)| known)
                .ok_or_else(|| {
                    let hint = column_hint(column.name(), columns.fields());
                    Fault::data(
                        Diagnostic::new(format!(
                            "{}: unknown column `{}`",
                            fixture.input,
                            column.name()
                        ))
                        .hint(hint),
                    )
                })
        };
        let present = present.iter().map(known).collect::<Result<Vec<_>>>()?;
        // Bytes are written as the text that they spell.
        let declare = |column: &&Field| {
            format!(
                "`{}` {}",
                column.name().replace('`', "``"),
                type_name(column.data_type()).replace("BINARY", "STRING")
            )
        };
        let options = Vec::from_iter(
            format
                .into_iter()
                .chain([option("schema", present.iter().map(declare).join(", "))]),
        );
        let typed = |column: &&Field| {
            conform(ident(column.name()), column.data_type()).alias(column.name())
        };
        project(
            self.scan_files(&path, &options, streaming, false).await?,
            present.iter().map(typed),
        )
    }
}
