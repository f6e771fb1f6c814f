//! Keeps a renamed flow or a moved source from adding its rows a second time.
//!
//! Progress that nothing goes on with any more is looked through for what is about to be read.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use pipelines_core::{Diagnostic, FlowMode, Refresh, same_name};

use super::flow::FlowRun;
use crate::error::{Fault, Result};
use crate::progress::FlowProgress;
use crate::sources::Purpose;

/// Where rows were taken from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin<'a> {
    Folder(&'a str),
    Topic(&'a str),
    Stream(&'a str),
    WholeTable(&'a str),
}

impl Origin<'_> {
    fn all_of(flow: &FlowProgress) -> impl Iterator<Item = Origin<'_>> {
        let folders = flow.ledgers.keys().map(|root| Origin::Folder(root));
        let streams = flow.streams.keys().map(|table| Origin::Stream(table));
        let topics = flow
            .topics
            .iter()
            .flatten()
            .map(|(name, _)| Origin::Topic(name));
        folders
            .chain(topics)
            .chain(streams)
            .chain(flow.tables.keys().map(|table| Origin::WholeTable(table)))
    }

    fn name(&self) -> &str {
        let (Self::Folder(name) | Self::Topic(name) | Self::Stream(name) | Self::WholeTable(name)) =
            self;
        name
    }

    fn table(&self) -> Option<&str> {
        (!matches!(self, Self::Folder(_) | Self::Topic(_))).then(|| self.name())
    }

    fn overlaps(&self, other: &Self) -> bool {
        let (own, others) = (Path::new(self.name()), Path::new(other.name()));
        match (self, other) {
            (Self::Folder(_), Self::Folder(_)) => {
                own.starts_with(others) || others.starts_with(own)
            }
            _ => self == other || self.table().is_some() && self.table() == other.table(),
        }
    }
}

fn carry_on(old_flow: &str) -> String {
    format!("write RENAMED FROM {old_flow} after its name (in Rust, renamed_from)")
}

impl FlowRun<'_> {
    pub async fn check_not_read_before(&self) -> Result<()> {
        if self.attempt.resolved.refresh == Refresh::Full {
            return Ok(());
        }
        let flows = &self.attempt.dataset.flows;
        let progress = &self.binding.progress;
        let folders = self.binding.records.keys().map(|root| Origin::Folder(root));
        let is_read = |origin: &Origin| match origin {
            Origin::Folder(_) => false,
            Origin::Topic(topic) => self.binding.topics.contains_key(*topic),
            Origin::Stream(table) => !progress.streams[*table].is_idle,
            Origin::WholeTable(_) => self.binding.purpose == Purpose::Once,
        };
        let read_now: Vec<_> = Origin::all_of(progress)
            .filter(is_read)
            .chain(folders)
            .collect();
        let read_earlier: Vec<_> = self.earlier.into_iter().flat_map(Origin::all_of).collect();
        let new: Vec<_> = read_now
            .iter()
            .filter(|origin| !read_earlier.contains(origin))
            .collect();

        for (name, old) in &self.attempt.resolved.stored.progress.flows {
            let is_retired = !flows.iter().any(|flow| same_name(&flow.name, name));
            if is_retired && old.fingerprint.is_some() && old.fingerprint == progress.fingerprint {
                return self.refuse(format!("the rows of the flow `{name}`"), carry_on(name));
            }
            let is_abandoned = |origin: &Origin| {
                is_retired || same_name(name, &self.flow.name) && !read_now.contains(origin)
            };
            for abandoned in Origin::all_of(old).filter(is_abandoned) {
                if let Origin::Folder(root) = abandoned {
                    self.check_files(name, old, root, &new).await?;
                }
                if let Origin::Topic(topic) = abandoned {
                    self.check_offsets(name, old, topic)?;
                }
                // An event that comes twice changes nothing, and nor does a range that is replaced.
                if !matches!(self.flow.mode, FlowMode::Cdc(_)) && old.reruns.is_none() {
                    self.check_lineage(name, abandoned, &new).await?;
                }
            }
        }
        Ok(())
    }

    fn check_offsets(&self, name: &str, old: &FlowProgress, topic: &str) -> Result<()> {
        let before = old.topics.as_ref().and_then(|topics| topics.get(topic));
        match before.zip(self.binding.topics.get(topic)) {
            Some((before, now)) if before.leaves_gap_before(now) => {
                let message = format!(
                    "the flow `{}` would leave out records of `{topic}` that the flow `{name}` had yet to read",
                    self.flow.name
                );
                Err(Fault::data(Diagnostic::new(message).hint(carry_on(name))))
            }
            Some((before, now)) if before.overlaps(now) => self.refuse(
                format!("records of `{topic}` that the flow `{name}` read"),
                format!(
                    "{}; or begin after them with startingOffsets => '{}'",
                    carry_on(name),
                    self.offsets_after(old)
                ),
            ),
            _ => Ok(()),
        }
    }

    /// For each partition that this flow reads, the first offset that it has and `old` did not read.
    fn offsets_after(&self, old: &FlowProgress) -> serde_json::Value {
        let mut offsets = serde_json::json!({});
        for (name, now) in &self.binding.topics {
            let before = old.topics.as_ref().and_then(|topics| topics.get(name));
            let before = before.filter(|before| before.overlaps(now));
            for (partition, range) in &now.partitions {
                let read = before.and_then(|before| before.partitions.get(partition));
                offsets[name][partition.to_string()] =
                    read.map_or(0, |read| read.end).max(range.start).into();
            }
        }
        offsets
    }

    /// Files are known by their content. In a folder that the flow has read before, the name must
    /// be the same too, since two deliveries may well be alike.
    async fn check_files(
        &self,
        name: &str,
        old: &FlowProgress,
        root: &str,
        new: &[&Origin<'_>],
    ) -> Result<()> {
        let (mut arriving, records) = (HashMap::new(), self.binding.new_records().await?);
        for (folder, records) in &records {
            let is_new = new.contains(&&Origin::Folder(folder));
            for (path, record) in records {
                let file_name = Path::new(path).file_name().filter(|_| !is_new);
                arriving.insert(
                    (record.hash.as_str(), file_name),
                    Path::new(folder).join(path),
                );
            }
        }
        if arriving.is_empty() {
            return Ok(());
        }
        let is_this_flow = same_name(name, &self.flow.name);
        for (path, record) in old.ledgers[root]
            .records(&self.attempt.resolved.stored.table)
            .await?
        {
            let before = Path::new(root).join(&path);
            let names = [None, before.file_name()];
            let again = names
                .iter()
                .find_map(|file_name| arriving.get(&(record.hash.as_str(), *file_name)));
            if let Some(again) = again.filter(|again| !is_this_flow || **again != before) {
                let remedy = match is_this_flow {
                    true => format!("give the source the option renamedFrom => '{root}'"),
                    false => carry_on(name),
                };
                return self.refuse(
                    format!(
                        "{}, which the flow `{name}` read as {},",
                        again.display(),
                        before.display()
                    ),
                    format!("{remedy}, or take the files that were read out of the source"),
                );
            }
        }
        Ok(())
    }

    /// A table's rows are known only by where they came from.
    async fn check_lineage(
        &self,
        name: &str,
        abandoned: Origin<'_>,
        new: &[&Origin<'_>],
    ) -> Result<()> {
        for origin in new
            .iter()
            .filter(|origin| origin.table().or(abandoned.table()).is_some())
        {
            let tables = self.attempt.project.tables.all().await?;
            let lineage = |start| {
                let (mut found, mut pending) = (BTreeSet::new(), vec![start]);
                while let Some(origin) = pending.pop() {
                    if found.insert(origin) {
                        let origin: Origin = origin;
                        let table = tables
                            .iter()
                            .filter(|table| origin.table() == Some(&table.name.key()));
                        pending.extend(
                            table
                                .flat_map(|table| table.progress.flows.values())
                                .flat_map(Origin::all_of),
                        );
                    }
                }
                found
            };
            let (before, now) = (lineage(abandoned), lineage(**origin));
            if let Some(shared) = before
                .iter()
                .find(|old| now.iter().any(|new| old.overlaps(new)))
            {
                return self.refuse(
                    format!("rows from `{}`, which the flow `{name}` took in,", shared.name()),
                    format!("if they are other rows, keep the flow `{name}` as it was and add one of a new name"),
                );
            }
        }
        Ok(())
    }

    fn refuse(&self, what: String, remedy: String) -> Result<()> {
        let message = format!(
            "the flow `{}` would add {what} a second time",
            self.flow.name
        );
        let hint = format!(
            "{remedy}, or build the table again with --full-refresh {}",
            self.attempt.dataset.name
        );
        Err(Fault::data(Diagnostic::new(message).hint(hint)))
    }
}
