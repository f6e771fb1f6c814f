//! Plans the reading of files and topics.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::datatypes::Schema;
use datafusion::logical_expr::LogicalPlan;
use pipelines_files::OnChange;
use pipelines_kafka::KafkaSource;

use super::Context;
use super::fixtures::given_files;
use crate::error::{Fault, FaultKind, Result};
use crate::plans::{columns_of, project};
use crate::sources::{FileInput, Input, Memory, Settling, Source};

impl Context {
    pub(super) async fn read_file_source(
        &self,
        path: &str,
        options: &[(String, String)],
        streaming: bool,
        with_metadata: bool,
    ) -> Result<LogicalPlan> {
        let (path, options) = match &self.reader.resolver.project.fixtures {
            Some(fixtures) => given_files(fixtures, path, options)?,
            None => (path.to_owned(), options.to_vec()),
        };
        self.scan_files(&path, &options, streaming, with_metadata)
            .await
    }

    pub(super) async fn scan_files(
        &self,
        path: &str,
        options: &[(String, String)],
        streaming: bool,
        with_metadata: bool,
    ) -> Result<LogicalPlan> {
        let resolver = &self.reader.resolver;
        let mut files = FileInput::new(&resolver.project, path, options, self.conf.time_zone())?;
        if resolver.project.is_continuous.load(Ordering::Relaxed) {
            files.settling = if streaming {
                Settling::LeaveOut
            } else {
                Settling::WaitForAll
            };
        }
        let mut columns = match files.source.declared_schema() {
            Some(declared) => declared,
            None => {
                let memory = self.reader.memory.as_deref().map(|(stored, flow)| Memory {
                    table: &stored.table,
                    flow,
                });
                match (
                    files.infer(streaming, memory).await,
                    files.source.hinted_schema(),
                ) {
                    (Err(_), Some(hinted)) if resolver.is_dry_run() => hinted,
                    (inferred, _) => inferred?,
                }
            }
        };
        let is_traced = streaming && files.source.on_change() == OnChange::Replace;
        let own_columns = columns.fields().len() + usize::from(with_metadata);
        if with_metadata || is_traced {
            let fields = columns
                .fields()
                .iter()
                .cloned()
                .chain([pipelines_files::metadata_field().into()]);
            columns = Arc::new(Schema::new(Vec::from_iter(fields)));
        }
        let source = Source::Files(files.into());
        let scan = Input {
            source,
            streaming,
            columns,
        }
        .into_plan()?;
        match own_columns < scan.schema().fields().len() {
            true => project(
                scan.clone(),
                columns_of(&scan).into_iter().take(own_columns),
            ),
            false => Ok(scan),
        }
    }

    pub(super) async fn read_kafka(
        &self,
        options: &[(String, String)],
        streaming: bool,
    ) -> Result<LogicalPlan> {
        let source = KafkaSource::new(options)
            .map_err(|error| Fault::from(error).with_kind(FaultKind::Invalid))?;
        if let Some(fixtures) = &self.reader.resolver.project.fixtures
            && let Some(given) = self
                .given_topic(fixtures, &source.subscription.to_string(), streaming)
                .await?
        {
            return Ok(given);
        }
        let (source, columns) = (Source::Kafka(source.into()), pipelines_kafka::columns());
        Input {
            source,
            streaming,
            columns,
        }
        .into_plan()
    }
}
