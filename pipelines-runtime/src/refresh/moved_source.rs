//! Keeps a renamed flow or a moved folder from adding its rows a second time.

use std::collections::HashMap;
use std::path::Path;

use pipelines_core::{Diagnostic, Refresh, same_name};

use super::flow::FlowRun;
use crate::error::{Fault, Result};

impl FlowRun<'_> {
    /// Progress that nothing goes on with any more is looked through for what is about to be read.
    pub async fn check_not_read_before(&self) -> Result<()> {
        let (dataset, stored) = (self.attempt.dataset, &self.attempt.resolved.stored);
        if self.attempt.resolved.refresh == Refresh::Full {
            return Ok(());
        }
        let refuse = |what: String, remedy: String| {
            let hint = format!(
                "{remedy}, or build the table again with --full-refresh {}",
                dataset.name
            );
            Err(Fault::data(
                Diagnostic::new(format!(
                    "the flow `{}` would add {what} a second time",
                    self.flow.name
                ))
                .hint(hint),
            ))
        };
        let is_new_source = |root: &String| {
            self.earlier
                .is_none_or(|earlier| !earlier.ledgers.contains_key(root))
        };
        let arriving = self
            .binding
            .records
            .iter()
            .filter(|(root, _)| is_new_source(root));
        let arriving: HashMap<_, _> = arriving
            .flat_map(|(root, records)| {
                records
                    .iter()
                    .map(move |(path, record)| (&record.hash, Path::new(root).join(path)))
            })
            .collect();

        for (name, old) in &stored.progress.flows {
            let is_this_flow = same_name(name, &self.flow.name);
            let is_retired = !dataset.flows.iter().any(|flow| same_name(&flow.name, name));
            if is_retired
                && old.fingerprint.is_some()
                && old.fingerprint == self.binding.progress.fingerprint
            {
                return refuse(
                    format!("the rows of the flow `{name}`"),
                    format!("name the flow `{name}` again"),
                );
            }
            let is_abandoned = |root: &String| {
                is_retired || is_this_flow && !self.binding.records.contains_key(root)
            };
            for (root, ledger) in old
                .ledgers
                .iter()
                .filter(|(root, _)| is_abandoned(root) && !arriving.is_empty())
            {
                let records = ledger.records(&stored.table).await?;
                if let Some((path, again)) = records
                    .iter()
                    .find_map(|(path, record)| Some((path, arriving.get(&record.hash)?)))
                {
                    let before = Path::new(root).join(path);
                    let what = format!(
                        "{}, which the flow `{name}` read as {},",
                        again.display(),
                        before.display()
                    );
                    let remedy = if is_this_flow {
                        format!("read `{root}` again")
                    } else {
                        format!("name the flow `{name}` again")
                    };
                    return refuse(
                        what,
                        format!("{remedy}, or take the files that were read out of the source"),
                    );
                }
            }
        }
        Ok(())
    }
}
