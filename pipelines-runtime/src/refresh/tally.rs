//! The counts of a refresh.

use crate::quality::{Judge, Rule};
use crate::run::ExpectationCount;

#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub rows_written: u64,
    pub rows_deleted: u64,
    pub rows_quarantined: u64,
    /// Values that did not fit their column and were read as NULL.
    pub misfits: u64,
    pub expectations: Vec<ExpectationCount>,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.rows_written += other.rows_written;
        self.rows_deleted += other.rows_deleted;
        self.rows_quarantined += other.rows_quarantined;
        self.misfits += other.misfits;
        other
            .expectations
            .into_iter()
            .for_each(|count| add_count(&mut self.expectations, count));
    }

    /// `view` is the one that the rules are of, if they are not the dataset's own.
    pub fn add_verdicts(&mut self, rules: &[Rule], judge: &Judge, view: Option<&str>) {
        for (rule, &failed) in rules
            .iter()
            .zip(&judge.failed)
            .filter(|(rule, _)| rule.complaint.is_none())
        {
            let (name, view) = (rule.name.clone(), view.map(str::to_owned));
            add_count(
                &mut self.expectations,
                ExpectationCount {
                    name,
                    action: rule.action,
                    passed: judge.checked - failed,
                    failed,
                    view,
                },
            );
        }
    }
}

pub(crate) fn add_count(totals: &mut Vec<ExpectationCount>, count: ExpectationCount) {
    let is_same_rule = |other: &&mut ExpectationCount| {
        (&other.name, other.action, &other.view) == (&count.name, count.action, &count.view)
    };
    match totals.iter_mut().find(is_same_rule) {
        Some(total) => {
            (total.passed, total.failed) =
                (total.passed + count.passed, total.failed + count.failed)
        }
        None => totals.push(count),
    }
}
