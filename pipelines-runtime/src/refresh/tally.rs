//! The counts of a refresh.

use pipelines_core::{Action, Percent};
use serde::Serialize;

use crate::quality::{Judge, Rule, SAMPLES};
use crate::repair::Repair;

/// What a refresh did to a table.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Tally {
    pub rows_written: u64,
    pub rows_deleted: u64,
    pub rows_quarantined: u64,
    /// Values that did not fit their column, and were read as NULL under `mode => 'PERMISSIVE'`.
    pub misfits: u64,
    pub expectations: Vec<ExpectationCount>,
    pub unmatched: Vec<Unmatched>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
}

/// Of the rows that were checked in this run.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
pub struct ExpectationCount {
    pub name: String,
    pub action: Action,
    pub passed: u64,
    pub failed: u64,
    /// The view that has the expectation, when it is not the dataset's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<String>,
    /// With some of the rows that failed.
    #[serde(skip)]
    pub(crate) ceiling: Option<(Percent, Vec<String>)>,
}

/// The rows of a stream that a join found no row of `table` for.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unmatched {
    pub table: String,
    pub rows: u64,
}

impl Tally {
    pub(crate) fn add(&mut self, other: Self) {
        self.rows_written += other.rows_written;
        self.rows_deleted += other.rows_deleted;
        self.rows_quarantined += other.rows_quarantined;
        self.misfits += other.misfits;
        self.repairs.extend(other.repairs);
        other
            .expectations
            .into_iter()
            .for_each(|count| self.add_count(count));
        other
            .unmatched
            .into_iter()
            .for_each(|count| self.add_unmatched(count));
    }

    /// `view` is the one that the rules are of, if they are not the dataset's own.
    pub(crate) fn add_verdicts(&mut self, rules: &[Rule], judge: &Judge, view: Option<&str>) {
        let verdicts = rules.iter().zip(&judge.failed).zip(&judge.samples);
        for ((rule, &failed), samples) in verdicts.filter(|((rule, _), _)| rule.complaint.is_none())
        {
            self.add_count(ExpectationCount {
                name: rule.name.clone(),
                action: rule.action,
                passed: judge.checked - failed,
                failed,
                view: view.map(str::to_owned),
                ceiling: rule.ceiling.zip(samples.clone()),
            });
        }
    }

    fn add_count(&mut self, count: ExpectationCount) {
        let is_same_rule = |other: &&mut ExpectationCount| {
            (&other.name, other.action, &other.view) == (&count.name, count.action, &count.view)
        };
        let Some(total) = self.expectations.iter_mut().find(is_same_rule) else {
            return self.expectations.push(count);
        };
        (total.passed, total.failed) = (total.passed + count.passed, total.failed + count.failed);
        if let Some((share, more)) = count.ceiling {
            let (_, samples) = total.ceiling.get_or_insert((share, Vec::new()));
            samples.extend(more);
            samples.truncate(SAMPLES);
        }
    }

    pub(crate) fn add_unmatched(&mut self, count: Unmatched) {
        match self
            .unmatched
            .iter_mut()
            .find(|total| total.table == count.table)
        {
            Some(total) => total.rows += count.rows,
            None => self.unmatched.push(count),
        }
    }
}
