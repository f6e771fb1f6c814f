//! Ranges of topics, or scratch files, as a table whose scan describes its work as plain data.

use std::fmt;
use std::io::Cursor;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use pipelines_kafka::{Batch, Connection, Share};
use pipelines_lakehouse::WriteTarget;
use serde::{Deserialize, Serialize};

use super::Brokers;
use crate::plans::plain_properties;

/// Fewer held rows than this are not worth another task.
const LEAST_SHARE: usize = 20_000;
/// Each reader of a topic has its own connections and threads.
const MOST_READERS: usize = 64;

#[derive(Debug)]
pub(crate) struct PartsTable {
    pub parts: Parts,
    pub schema: SchemaRef,
    /// An estimate.
    pub rows: usize,
    pub brokers: Arc<Brokers>,
}

#[derive(Debug)]
pub(crate) enum Parts {
    Topics(Connection, Batch),
    Scratch(WriteTarget, Vec<String>),
}

/// What each partition reads, and which of its columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shares {
    partitions: Vec<Part>,
    projection: Vec<usize>,
    schema: SchemaRef,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Part {
    Topics(Connection, Share),
    Scratch(Box<WriteTarget>, Vec<String>),
}

#[async_trait]
impl TableProvider for PartsTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let most = session.config().target_partitions();
        let partitions = match &self.parts {
            Parts::Topics(connection, batch) => {
                let shares = batch.shares(most.min(MOST_READERS)).into_iter();
                shares
                    .map(|share| Part::Topics(connection.clone(), share))
                    .collect()
            }
            Parts::Scratch(scratch, files) => {
                let shares = files.chunks(
                    files
                        .len()
                        .div_ceil((self.rows / LEAST_SHARE).clamp(1, most)),
                );
                shares
                    .map(|files| Part::Scratch(scratch.clone().into(), files.to_vec()))
                    .collect()
            }
        };
        let all = || (0..self.schema.fields().len()).collect();
        let projection = projection.cloned().unwrap_or_else(all);
        let shares = Shares {
            partitions,
            schema: self.schema.project(&projection)?.into(),
            projection,
        };
        Ok(Arc::new(PartsExec::new(
            shares,
            self.rows,
            self.brokers.clone(),
        )))
    }
}

#[derive(Debug)]
pub(crate) struct PartsExec {
    pub shares: Shares,
    rows: usize,
    brokers: Arc<Brokers>,
    properties: Arc<PlanProperties>,
}

impl PartsExec {
    pub fn new(shares: Shares, rows: usize, brokers: Arc<Brokers>) -> Self {
        let properties = plain_properties(shares.schema.clone(), shares.partitions.len());
        Self {
            shares,
            rows,
            brokers,
            properties,
        }
    }

    fn read_scratch(&self, scratch: WriteTarget, files: Vec<String>) -> SendableRecordBatchStream {
        let open = move |file: String| {
            let scratch = scratch.clone();
            async move {
                let reader =
                    StreamReader::try_new(Cursor::new(scratch.read_scratch(&file).await?), None)?;
                Result::<_>::Ok(stream::iter(reader).err_into())
            }
        };
        let (projection, schema) = (self.shares.projection.clone(), self.schema());
        let project = move |batch: Result<RecordBatch>| {
            let (_, columns, rows) = batch?.project(&projection)?.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(
                schema.clone(),
                columns,
                &options,
            )?)
        };
        let rows = stream::iter(files).then(open).try_flatten().map(project);
        Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows))
    }
}

impl DisplayAs for PartsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for PartsExec {
    fn name(&self) -> &str {
        "PartsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        Ok(match self.shares.partitions[partition].clone() {
            Part::Topics(connection, share) => {
                let batch_rows = context.session_config().batch_size();
                self.brokers
                    .cluster(&connection)?
                    .read(share, self.schema(), batch_rows)
            }
            Part::Scratch(scratch, files) => self.read_scratch(*scratch, files),
        })
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let rows = self.rows / partition.map_or(1, |_| self.shares.partitions.len());
        Ok(Statistics::new_unknown(&self.schema())
            .with_num_rows(Precision::Inexact(rows))
            .into())
    }
}
