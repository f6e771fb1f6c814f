//! The plan node of a table scan. Each partition reads its own splits and no others.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::pruning::PruningPredicate;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::TryStreamExt;

use super::read::FileReader;
use super::split::Split;
use super::{Keys, Pruning, Reading};

#[derive(Debug)]
pub struct TableScanExec {
    reader: Arc<FileReader>,
    partitions: Vec<Vec<Split>>,
    statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
}

/// All that a scan does. The filter and the keys only save work.
pub struct ScanParts {
    pub reading: Reading,
    /// With the columns that it is over.
    pub filter: Option<(Arc<dyn PhysicalExpr>, SchemaRef)>,
    pub keys: Option<RecordBatch>,
}

impl TableScanExec {
    pub fn to_parts(&self) -> ScanParts {
        let Pruning { filter, keys } = &self.reader.pruning;
        ScanParts {
            reading: Reading {
                reader: FileReader::clone(&self.reader),
                partitions: self.partitions.clone(),
            },
            filter: filter
                .as_ref()
                .map(|filter| (filter.orig_expr().clone(), filter.schema().clone())),
            keys: keys.as_ref().map(|keys| keys.values.clone()),
        }
    }

    pub fn from_parts(parts: ScanParts) -> Result<Self> {
        let Reading {
            mut reader,
            partitions,
        } = parts.reading;
        reader.pruning = Pruning {
            filter: parts
                .filter
                .and_then(|(filter, columns)| PruningPredicate::try_new(filter, columns).ok()),
            keys: parts.keys.map(Keys::new).transpose()?.map(Arc::new),
        };
        let statistics = Statistics::new_unknown(&reader.output);
        Ok(Self::new(reader, partitions, statistics))
    }

    pub(super) fn new(
        reader: FileReader,
        partitions: Vec<Vec<Split>>,
        statistics: Statistics,
    ) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(reader.output.clone()),
            Partitioning::UnknownPartitioning(partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            reader: reader.into(),
            partitions,
            statistics: statistics.into(),
            properties: properties.into(),
        }
    }
}

impl DisplayAs for TableScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let splits: usize = self.partitions.iter().map(Vec::len).sum();
        write!(
            f,
            "TableScanExec: {}, splits={splits}",
            self.reader.folder.location()
        )
    }
}

impl ExecutionPlan for TableScanExec {
    fn name(&self) -> &str {
        "TableScanExec"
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
        let batches = self.reader.clone().read(
            self.partitions[partition].clone(),
            context.session_config().batch_size(),
        );
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.err_into(),
        )))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        Ok(match partition {
            Some(_) if self.partitions.len() > 1 => {
                Arc::new(Statistics::new_unknown(&self.schema()))
            }
            _ => self.statistics.clone(),
        })
    }
}
