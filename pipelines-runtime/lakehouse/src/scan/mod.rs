//! Reads a table's files as a DataFusion table.

mod bounds;
mod exec;
mod keys;
mod read;
mod reading;
mod split;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::common::pruning::PruningStatistics;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_optimizer::pruning::PruningPredicate;
use datafusion::physical_plan::ExecutionPlan;
pub use exec::{ScanParts, TableScanExec};
pub use keys::Keys;
pub use reading::Reading;

use self::bounds::FileBounds;
use self::read::FileReader;
use self::split::Split;
use crate::{LiveFile, Result, Table};

/// The column that says where a row is: its file's place in the scan, and its position there.
pub const ROW_ADDRESS: &str = "__row_address";
pub(crate) const POSITION_BITS: u32 = 40;

#[derive(Clone, Debug, Default)]
pub struct ScanOptions {
    /// Adds [`ROW_ADDRESS`] as the last column.
    pub with_addresses: bool,
    /// Rows with none of these keys may be left out.
    pub keys: Option<Arc<Keys>>,
}

impl Table {
    /// The rows of `files`, which are some or all of this table's.
    pub fn scan(&self, files: Vec<LiveFile>, options: ScanOptions) -> Arc<dyn TableProvider> {
        let address = options
            .with_addresses
            .then(|| Arc::new(Field::new(ROW_ADDRESS, DataType::Int64, false)));
        let schema = Arc::new(Schema::new(Vec::from_iter(
            self.columns.fields().iter().cloned().chain(address),
        )));
        Arc::new(TableScan {
            table: self.clone(),
            files,
            schema,
            keys: options.keys,
        })
    }

    /// All the rows of `files`, in order.
    pub fn reading(&self, files: &[LiveFile]) -> Result<Reading> {
        let splits = files
            .iter()
            .enumerate()
            .map(|(index, file)| Split::whole(self, index, file));
        Ok(Reading {
            reader: FileReader::new(self, self.columns.clone(), Pruning::default())?,
            partitions: vec![splits.collect::<Result<_>>()?],
        })
    }
}

/// What rules out files and row groups by their bounds.
#[derive(Clone, Debug, Default)]
struct Pruning {
    filter: Option<PruningPredicate>,
    keys: Option<Arc<Keys>>,
}

impl Pruning {
    fn may_match(&self, bounds: &impl PruningStatistics) -> Vec<bool> {
        let by_filter = self
            .filter
            .as_ref()
            .and_then(|filter| filter.prune(bounds).ok());
        let mut may_match = by_filter.unwrap_or_else(|| vec![true; bounds.num_containers()]);
        if let Some(keys) = &self.keys {
            keys.prune(bounds, &mut may_match);
        }
        may_match
    }
}

#[derive(Debug)]
struct TableScan {
    table: Table,
    files: Vec<LiveFile>,
    schema: SchemaRef,
    keys: Option<Arc<Keys>>,
}

#[async_trait]
impl TableProvider for TableScan {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let pruning = Pruning {
            filter: self.pruning_filter(session, filters),
            keys: self.keys.clone(),
        };
        let may_match =
            pruning.may_match(&FileBounds::new(&self.table, &Vec::from_iter(&self.files)));
        let (indices, files): (Vec<_>, Vec<_>) = self
            .files
            .iter()
            .enumerate()
            .filter(|(index, _)| may_match[*index])
            .unzip();
        let schema = datafusion::common::project_schema(&self.schema, projection)?;
        let mut statistics =
            FileBounds::new(&self.table, &files).statistics(&schema, filters.is_empty());
        if let Some(keys) = &self.keys {
            statistics = statistics
                .with_fetch(Some(keys.len() * 2), 0, 1)?
                .to_inexact();
        }
        let splits = indices
            .into_iter()
            .zip(files)
            .map(|(index, file)| Split::whole(&self.table, index, file));
        let partitions = split::into_partitions(
            splits.collect::<Result<_>>()?,
            session.config().target_partitions(),
        );
        Ok(Arc::new(TableScanExec::new(
            FileReader::new(&self.table, schema, pruning)?,
            partitions,
            statistics,
        )))
    }
}

impl TableScan {
    /// The filters are applied again above the scan, so one that cannot prune is only left out.
    fn pruning_filter(&self, session: &dyn Session, filters: &[Expr]) -> Option<PruningPredicate> {
        let schema = DFSchema::try_from(self.schema()).ok()?;
        let filter = session
            .create_physical_expr(conjunction(filters.iter().cloned())?, &schema)
            .ok()?;
        PruningPredicate::try_new(filter, self.schema())
            .ok()
            .filter(|pruning| !pruning.always_true())
    }
}
