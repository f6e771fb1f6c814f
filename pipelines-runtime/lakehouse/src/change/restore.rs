//! Brings back the rows and columns of an earlier snapshot, as a new one.

use iceberg::spec::{SortOrder, UnboundPartitionSpec};

use crate::{Result, Table, TableChange};

impl Table {
    /// `None` if that snapshot is gone.
    pub async fn restoring(&self, snapshot: i64) -> Result<Option<TableChange>> {
        let Some(then) = self.as_of(snapshot)? else {
            return Ok(None);
        };
        let mut builder = self
            .committed
            .as_ref()
            .clone()
            .into_builder(None)
            .set_current_schema(then.schema.schema_id())?;
        // Today's layout may name a column that the table did not have then.
        if self
            .committed
            .default_partition_spec()
            .fields()
            .iter()
            .any(|field| then.schema.field_by_id(field.source_id).is_none())
        {
            builder =
                builder.add_default_partition_spec(UnboundPartitionSpec::builder().build())?;
        }
        if self
            .committed
            .default_sort_order()
            .fields
            .iter()
            .any(|field| then.schema.field_by_id(field.source_id).is_none())
        {
            builder = builder
                .add_sort_order(SortOrder::unsorted_order())?
                .set_default_sort_order(-1)?;
        }
        let mut change = self.with_pending(builder)?.change();
        change.replaces_all = true;
        for (spec_id, entry) in then.live_entries().await? {
            change.add_file(spec_id, entry.data_file().clone());
        }
        Ok(Some(change))
    }
}
