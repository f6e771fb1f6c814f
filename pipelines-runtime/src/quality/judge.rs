//! Acts on the verdict columns of a batch.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, StringViewArray, TimestampMicrosecondArray,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::{DateTime, Utc};
use itertools::Itertools;
use pipelines_core::{Action, Diagnostic};
use serde::{Deserialize, Serialize};

use super::Rule;
use crate::error::{Fault, Result};

/// Longer values are cut when a row is shown.
const SHOWN_CHARS: usize = 120;
/// How many rows an error shows.
pub(crate) const SAMPLES: usize = 3;
pub(crate) const REJECTION_REASON: &str = "_rejection_reason";
pub(crate) const QUARANTINED_AT: &str = "_quarantined_at";

/// The columns that a quarantined row has beside its own.
pub(crate) fn quarantine_columns() -> [Field; 2] {
    let timestamp = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    [
        Field::new(REJECTION_REASON, DataType::Utf8View, true),
        Field::new(QUARANTINED_AT, timestamp, true),
    ]
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Judge {
    /// Each rule's name, its action, and what to say if it is the flow's own and fails.
    rules: Vec<(String, Action, Option<String>)>,
    now_micros: i64,
    pub checked: u64,
    /// For each rule.
    pub failed: Vec<u64>,
    /// For each rule that has a ceiling, some rows that failed it.
    pub samples: Vec<Option<Vec<String>>>,
}

pub(crate) struct Judged {
    pub kept: RecordBatch,
    pub quarantined: Option<RecordBatch>,
}

impl Judge {
    pub fn new(rules: &[Rule], now: DateTime<Utc>) -> Self {
        let described = rules
            .iter()
            .map(|rule| (rule.name.clone(), rule.action, rule.complaint.clone()))
            .collect();
        Self {
            rules: described,
            now_micros: now.timestamp_micros(),
            checked: 0,
            failed: vec![0; rules.len()],
            samples: rules
                .iter()
                .map(|rule| rule.ceiling.map(|_| Vec::new()))
                .collect(),
        }
    }

    /// Counts the verdicts in the last columns of `batch`, and sorts its rows by them.
    pub fn apply(&mut self, batch: &RecordBatch) -> Result<Judged> {
        let first_verdict = batch.num_columns() - self.rules.len();
        let rows = batch.project(&Vec::from_iter(0..first_verdict))?;
        let verdicts: Vec<_> = batch.columns()[first_verdict..]
            .iter()
            .map(|column| column.as_boolean().values())
            .collect();
        self.checked += batch.num_rows() as u64;
        for (failed, passes) in self.failed.iter_mut().zip(&verdicts) {
            *failed += (passes.len() - passes.count_set_bits()) as u64;
        }
        for (samples, passes) in self.samples.iter_mut().zip(&verdicts) {
            if let Some(samples) = samples.as_mut().filter(|samples| samples.len() < SAMPLES) {
                for row in (!*passes).set_indices().take(SAMPLES - samples.len()) {
                    samples.push(describe_row(&rows, row)?);
                }
            }
        }
        // The rows that fail a rule with such an action, if any do.
        let failing = |is_meant: fn(Action) -> bool| {
            let meant = self
                .rules
                .iter()
                .zip(&verdicts)
                .filter(|((_, action, _), _)| is_meant(*action));
            meant
                .map(|(_, passes)| !*passes)
                .reduce(|a, b| &a | &b)
                .filter(|failing| failing.count_set_bits() > 0)
        };
        if let Some(row) = failing(|action| action == Action::Fail)
            .and_then(|failing| failing.set_indices().next())
        {
            return Err(self.violation(&rows, &verdicts, row)?);
        }
        let quarantined = failing(|action| action == Action::Quarantine)
            .map(|failing| self.quarantined(&rows, &verdicts, failing))
            .transpose()?;
        let kept = match failing(Action::rejects) {
            Some(rejected) => filter_record_batch(&rows, &BooleanArray::from(!&rejected))?,
            None => rows,
        };
        Ok(Judged { kept, quarantined })
    }

    fn broken<'a>(
        &'a self,
        verdicts: &'a [&BooleanBuffer],
        row: usize,
    ) -> impl Iterator<Item = &'a (String, Action, Option<String>)> {
        self.rules
            .iter()
            .zip(verdicts)
            .filter(move |(_, passes)| !passes.value(row))
            .map(|(rule, _)| rule)
    }

    fn quarantined(
        &self,
        rows: &RecordBatch,
        verdicts: &[&BooleanBuffer],
        failing: BooleanBuffer,
    ) -> Result<RecordBatch> {
        let reason = |row| {
            self.broken(verdicts, row)
                .filter(|(_, action, _)| action.rejects())
                .map(|(name, ..)| name)
                .join(",")
        };
        let reasons = StringViewArray::from_iter_values(failing.set_indices().map(reason));
        let (schema, mut columns, count) = filter_record_batch(rows, &failing.into())?.into_parts();
        let times =
            TimestampMicrosecondArray::from_value(self.now_micros, count).with_timezone("UTC");
        columns.extend([Arc::new(reasons) as ArrayRef, Arc::new(times)]);
        let fields = schema
            .fields()
            .iter()
            .cloned()
            .chain(quarantine_columns().map(Arc::new));
        Ok(RecordBatch::try_new(
            Arc::new(Schema::new(Vec::from_iter(fields))),
            columns,
        )?)
    }

    fn violation(
        &self,
        rows: &RecordBatch,
        verdicts: &[&BooleanBuffer],
        row: usize,
    ) -> Result<Fault> {
        let broken: Vec<_> = self
            .broken(verdicts, row)
            .filter(|(_, action, _)| *action == Action::Fail)
            .collect();
        let diagnostic = match broken
            .iter()
            .find_map(|(_, _, complaint)| complaint.as_ref())
        {
            Some(complaint) => Diagnostic::from_text(complaint),
            None => Diagnostic::new(format!(
                "a row fails the expectation {}",
                broken
                    .iter()
                    .map(|(name, ..)| format!("`{name}`"))
                    .join(" and ")
            ))
            .hint("correct the input, or change the expectation to drop or quarantine such rows"),
        };
        Ok(Fault::data(Diagnostic {
            message: format!("{}\n{}", diagnostic.message, describe_row(rows, row)?),
            ..diagnostic
        }))
    }

    pub fn absorb(&mut self, other: &Self) {
        self.checked += other.checked;
        for (samples, more) in self
            .samples
            .iter_mut()
            .flatten()
            .zip(other.samples.iter().flatten())
        {
            samples.extend(more.iter().take(SAMPLES - samples.len()).cloned());
        }
        self.failed
            .iter_mut()
            .zip(&other.failed)
            .for_each(|(failed, more)| *failed += more);
    }
}

pub(crate) fn describe_row(rows: &RecordBatch, row: usize) -> Result<String> {
    describe_values(
        rows.schema_ref()
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .zip(rows.columns())
            .filter(|(name, _)| !name.starts_with(crate::repair::ORIGIN)),
        row,
    )
}

pub(crate) fn describe_values<'a>(
    columns: impl Iterator<Item = (&'a str, &'a ArrayRef)>,
    row: usize,
) -> Result<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut cells = Vec::new();
    for (name, column) in columns {
        let value = ArrayFormatter::try_new(column, &options)?
            .value(row)
            .to_string();
        let cut = if value.chars().count() > SHOWN_CHARS {
            "…"
        } else {
            ""
        };
        cells.push(format!(
            "{name} = {}{cut}",
            value.chars().take(SHOWN_CHARS).collect::<String>()
        ));
    }
    Ok(cells.join(", "))
}
