//! Brings each changed key's events, its state and its rows together for the rule that applies them.

use super::CdcPlan;
use crate::changes::{distinct_values, key_filter};
use crate::error::Result;
use crate::execute::{Destination, Takes};
use crate::plans::per_key::{Grouping, KeyRule, Origin, column};
use crate::plans::{conform, content_hash, null_of, project, scan_of, union_all};
use crate::quality::Judge;
use crate::refresh::FlowRun;
use crate::transaction::CDC_STATE;
use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::{Expr, LogicalPlan, ident, lit};
use pipelines_lakehouse::schema::find;
use pipelines_lakehouse::{ROW_ADDRESS, ScanOptions, TableDefinition};

impl CdcPlan {
    fn hidden_columns(&self) -> [Field; 3] {
        [
            (column::SEQUENCE, self.sequence_type.clone()),
            (column::IS_DELETE, DataType::Boolean),
            (column::CONTENT, DataType::Int64),
        ]
        .map(|(name, data_type)| Field::new(name, data_type, true))
    }

    fn state_definition(&self) -> TableDefinition {
        let kept = self
            .columns
            .iter()
            .enumerate()
            .filter(|(index, _)| self.rule.keeps_values() || self.keys.contains(index));
        TableDefinition {
            columns: kept
                .map(|(_, field)| field.clone())
                .chain(self.hidden_columns())
                .collect(),
            ..TableDefinition::default()
        }
    }

    /// Rows in the layout that the rule takes. `value` gives those of the columns that they have.
    fn rule_input(
        &self,
        rows: LogicalPlan,
        origin: Origin,
        value: impl Fn(usize, &Field) -> Option<Expr>,
    ) -> Result<LogicalPlan> {
        let hidden = self.hidden_columns();
        let fields = self.columns.iter().chain(&hidden).enumerate();
        let columns = fields.map(|(index, field)| {
            Ok(value(index, field)
                .map_or_else(|| null_of(field.data_type()), Ok)?
                .alias(field.name()))
        });
        let address = if matches!(origin, Origin::Event) {
            null_of(&DataType::Int64)?
        } else {
            ident(ROW_ADDRESS)
        };
        let marks = [
            lit(origin as u8).alias(column::ORIGIN),
            address.alias(ROW_ADDRESS),
        ];
        project(
            rows,
            columns.chain(marks.map(Ok)).collect::<Result<Vec<_>>>()?,
        )
    }

    fn changed_rows(
        &self,
        events: LogicalPlan,
        state: LogicalPlan,
        table: LogicalPlan,
    ) -> Result<LogicalPlan> {
        let named = self
            .columns
            .iter()
            .zip(&self.values)
            .enumerate()
            .filter(|(index, _)| !self.keys.contains(index));
        let content =
            content_hash(named.map(|(_, (field, value))| (field.name().clone(), value.clone())));
        let of_event = [
            &self.values[..],
            &[self.sequence.clone(), self.is_delete.clone(), content],
        ]
        .concat();
        let in_state = state.schema().fields().clone();
        let start = self
            .rule
            .tracked
            .as_ref()
            .and_then(|_| find(table.schema().fields(), column::START))
            .map(|(_, start)| conform(ident(start.name()), &self.sequence_type));
        let rows = union_all(vec![
            self.rule_input(events, Origin::Event, |index, _| {
                Some(of_event[index].clone())
            })?,
            self.rule_input(state, Origin::State, |_, field| {
                find(&in_state, field.name()).map(|_| ident(field.name()))
            })?,
            self.rule_input(table, Origin::Table, |index, field| {
                match self.keys.contains(&index) {
                    true => Some(ident(field.name())),
                    false => start.clone().filter(|_| index == self.columns.len()),
                }
            })?,
        ])?;
        Grouping {
            keys: self.keys.clone(),
            order: Some(self.columns.len()),
            rule: KeyRule::ApplyEvents(self.rule.clone()),
        }
        .over(rows)
    }
}

impl FlowRun<'_> {
    pub async fn apply_events(&mut self, events: LogicalPlan, cdc: &CdcPlan) -> Result<()> {
        let (project, table) = (self.attempt.project, &self.attempt.resolved.table);
        let state_change = self
            .transaction
            .companion(project, CDC_STATE, Some(&cdc.state_definition()))
            .await?;
        let (state, state_files) = (state_change.table().clone(), state_change.files().await?);
        let table_files = self.transaction.change.files().await?;
        let events = self.kept_rows(events, state_files.is_empty()).await?;

        let key_values: Vec<_> = cdc
            .keys
            .iter()
            .map(|key| cdc.values[*key].clone())
            .collect();
        let mut keys = None;
        if events.is_small {
            let names = cdc.keys.iter().map(|key| cdc.columns[*key].name().as_str());
            let changed = distinct_values(&self.executor, events.rows.clone(), &key_values).await?;
            keys = key_filter(table, names.zip(changed.columns().iter().cloned()))?;
        }
        let options = ScanOptions {
            with_addresses: true,
            keys,
        };
        let stored_state = scan_of("state", state.scan(state_files.clone(), options.clone()))?;
        let rows = cdc.changed_rows(
            events.rows,
            stored_state,
            scan_of("stored", table.scan(table_files.clone(), options))?,
        )?;

        let rows_so_far = Some(self.executor.writes.rows_so_far.clone());
        let destinations = vec![
            Destination {
                deletes_at: Some(column::FROM_TABLE.into()),
                rows_so_far,
                ..self
                    .executor
                    .destination(table, Takes::Where(column::TO_TABLE.into()))?
            },
            Destination {
                deletes_at: Some(column::FROM_STATE.into()),
                ..self
                    .executor
                    .destination(&state, Takes::Where(column::TO_STATE.into()))?
            },
        ];
        let mut written = self
            .executor
            .write(&rows, Judge::default(), destinations, &table.sort_columns())
            .await?;
        self.tally.misfits += written.misfits;
        self.change_rows(written.outputs.remove(0), &table_files)
            .await?;
        written
            .outputs
            .remove(0)
            .apply_to(
                self.transaction.companion(project, CDC_STATE, None).await?,
                &state_files,
            )
            .await
            .map(drop)
    }
}
