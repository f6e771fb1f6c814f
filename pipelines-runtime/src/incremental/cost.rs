//! Decides whether following a change costs more than computing the view again.
//!
//! A row of an input is taken to cost the same either way, but for the search for stored rows. So
//! what counts is the share of each input that changed: a tenth of a small table, joined to a large
//! one, touches a tenth of that.

use super::changes::rows_in;
use super::node::{Node, Rule};
use super::{Changes, Maintenance};
use crate::error::Result;
use crate::execute::{Allowance, Executor};
use crate::memory::Memory;

/// Finding and deleting stored rows makes a changed row several times as dear as a recomputed one.
const MAX_CHANGED_SHARE: f64 = 0.15;
/// Rewriting a small file looks like a change of all its rows. Up to this many are read to find out.
const ALWAYS_NETTED_ROWS: u64 = 100_000;
/// A few changed rows can reach many others, through a join or a window. That shows only on the way.
const MAX_REACHED_SHARE: f64 = 0.3;

impl Changes {
    fn input_rows(&self) -> u64 {
        self.tables.values().map(|table| rows_in(&table.now)).sum()
    }

    /// What one step of following them may hold. A rule holds a few such results at once.
    pub fn allowance(&self, memory: &Memory) -> Allowance {
        let reached = (self.input_rows() as f64 * MAX_REACHED_SHARE) as usize;
        Allowance {
            rows: reached.max(2 * ALWAYS_NETTED_ROWS as usize),
            bytes: memory.for_operators() / 4,
        }
    }
}

impl Maintenance {
    pub async fn why_dearer(
        &self,
        changes: &mut Changes,
        executor: &Executor,
    ) -> Result<Option<String>> {
        let only_appends = changes
            .tables
            .values()
            .all(|table| table.rows.removed.is_empty());
        if only_appends
            && self.nodes().all(|node| {
                matches!(
                    node.rule,
                    Rule::Table(_) | Rule::Fixed | Rule::RowWise | Rule::Union
                )
            })
        {
            return Ok(None);
        }
        let all_rows = changes.input_rows();
        for node in self.nodes() {
            let Rule::Table(name) = &node.rule else {
                continue;
            };
            let table = &changes.tables[name];
            let size = rows_in(&table.now).max(rows_in(&table.before)).max(1) as f64;
            let (mut added, mut removed) =
                (rows_in(&table.rows.added), rows_in(&table.rows.removed));
            let is_worth_netting = added + removed
                <= ALWAYS_NETTED_ROWS.max((all_rows as f64 * MAX_CHANGED_SHARE) as u64);
            if removed > 0
                && added.max(removed) as f64 > size * MAX_CHANGED_SHARE
                && is_worth_netting
            {
                let netted = super::rules::scan::delta(node, table)?
                    .settle(executor)
                    .await?;
                (added, removed) = changes.read.entry(node.id).or_insert(netted).counts();
            }
            let share = added.max(removed) as f64 / size;
            if share > MAX_CHANGED_SHARE {
                return Ok(Some(format!(
                    "{:.0}% of {name} changed, so recomputing is cheaper",
                    share.min(1.0) * 100.0
                )));
            }
        }
        let changed = |node: &Node| {
            node.all().iter().any(|below| matches!(&below.rule, Rule::Table(name) if changes.tables[name].has_changed()))
        };
        let whole = self
            .nodes()
            .find_map(|node| super::rules::redoes_everything(node, only_appends, &changed));
        Ok(whole.map(|operator| {
            format!("{operator} has to look at every row again, so recomputing is cheaper")
        }))
    }
}
