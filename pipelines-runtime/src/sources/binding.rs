//! Binds the scans of one flow to snapshots, files and offsets, and notes what that will have read.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, TableScan, TableSource};
use futures::TryFutureExt;
use futures::future::try_join_all;
use pipelines_core::{DatasetName, Diagnostic};
use pipelines_kafka::{KafkaSource, Topics};
use pipelines_lakehouse::ScanOptions;

use super::arrivals::{Hashing, Replaced};
use super::cut_elsewhere::CutElsewhere;
use super::files::{Memory, encode_columns};
use super::{FileInput, Input, Source, TableInput, kafka, table_stream, visit};
use super::{Parts, PartsTable};
use crate::Project;
use crate::error::{Fault, Result};
use crate::progress::{FlowProgress, Position, Records};
use crate::repair::{Repair, RepairKind};
use crate::tables::Stored;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::empty::EmptyTable;
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// A query whose result replaces any earlier one.
    Complete,
    /// A query whose rows are added to a table. Tables that it only joins to are not noted.
    Stream,
    /// A batch query whose rows are added to a table, so its files are noted as taken in.
    Once,
}

pub(crate) struct Binding<'a> {
    project: &'a Project,
    reader: &'a DatasetName,
    pub purpose: Purpose,
    memory: Option<Memory<'a>>,
    /// So that two scans of one table see the same snapshot.
    pinned: HashMap<DatasetName, Stored>,
    /// By the address of the unbound source, which the copies of an inlined view share.
    bound: HashMap<usize, Arc<dyn TableSource>>,
    /// The flow's progress once its rows are committed, but for `records`.
    pub progress: FlowProgress,
    /// For the ledger of each source.
    pub records: BTreeMap<String, Vec<Hashing>>,
    pub new_files: usize,
    /// The tables in which streams found new rows.
    pub grown_tables: Vec<DatasetName>,
    has_skipped_commits: bool,
    /// What the scans so far will have read of each topic.
    pub topics: Topics,
    pub new_offsets: u64,
    /// Whether a source's cap on a batch holds, and whether one has left records for the next.
    pub is_capped: bool,
    pub has_more: bool,
    pub replaced: Vec<Replaced>,
    pub repairs: Vec<Repair>,
    /// A part of the flow's plan, and the rows that take its place. Streams then have none.
    pub stand_in: Option<(LogicalPlan, LogicalPlan)>,
}

fn address(scan: &TableScan) -> usize {
    Arc::as_ptr(&scan.source).cast::<()>() as usize
}

impl<'a> Binding<'a> {
    pub fn new(
        project: &'a Project,
        reader: &'a DatasetName,
        purpose: Purpose,
        memory: Option<Memory<'a>>,
    ) -> Self {
        let mut progress = memory
            .filter(|_| purpose == Purpose::Stream)
            .map(|memory| memory.flow.clone())
            .unwrap_or_default();
        progress.skipped = memory
            .map(|memory| memory.flow.skipped.clone())
            .unwrap_or_default();
        progress
            .streams
            .values_mut()
            .for_each(|read| read.is_idle = true);
        Self {
            project,
            reader,
            purpose,
            memory,
            pinned: HashMap::new(),
            bound: HashMap::new(),
            progress,
            records: BTreeMap::new(),
            new_files: 0,
            grown_tables: Vec::new(),
            has_skipped_commits: false,
            topics: Topics::new(),
            new_offsets: 0,
            is_capped: false,
            has_more: false,
            replaced: Vec::new(),
            repairs: Vec::new(),
            stand_in: None,
        }
    }

    /// Whether progress is worth a commit though there are no rows: files that were only touched need
    /// not be hashed again, commits that were passed over need not be kept, and where a stream of an
    /// empty topic begins must be.
    pub fn is_worth_recording(&self) -> bool {
        let earlier = self.memory.and_then(|memory| memory.flow.topics.as_ref());
        let has_other_topics =
            self.purpose == Purpose::Stream && self.progress.topics.as_ref() != earlier;
        self.has_skipped_commits
            || has_other_topics
            || self.records.values().any(|records| !records.is_empty())
    }

    /// What the ledger of each source gains. New files are hashed once this is awaited.
    pub fn new_records(&self) -> impl Future<Output = Result<BTreeMap<String, Records>>> + use<> {
        let of_source = |(root, parts): (String, Vec<Hashing>)| async move {
            let parts = try_join_all(parts).await?;
            Ok((
                root,
                parts.iter().flat_map(|part| Records::clone(part)).collect(),
            ))
        };
        try_join_all(self.records.clone().into_iter().map(of_source)).map_ok(BTreeMap::from_iter)
    }

    /// Whether an input of a batch query has the rows that it had when the flow last ran.
    pub async fn is_as_last_read(&mut self, source: &Source) -> Result<bool> {
        let Some(Memory { flow, .. }) = self.memory else {
            return Ok(false);
        };
        Ok(match source {
            Source::Table(table) if table.as_of.is_some() => true,
            Source::Table(table) => {
                let stored = self.pin(&table.name).await?;
                flow.tables
                    .get(&table.name.key())
                    .is_some_and(|read| read.has_same_rows(&stored))
            }
            Source::Files(files) => {
                flow.listings.get(&files.read_key()) == Some(&files.digest().await?)
            }
            Source::Kafka(source) => {
                let batch = self.project.workers.brokers.whole(source).await?;
                flow.listings.get(&kafka::read_key(source)) == Some(&kafka::digest(&batch))
            }
        })
    }

    /// Has scans of a table see the rows that the flow last read. False if those are gone.
    pub async fn pin_as_last_read(&mut self, source: &Source) -> Result<bool> {
        let (Source::Table(table), false) = (source, self.is_as_last_read(source).await?) else {
            return self.is_as_last_read(source).await;
        };
        let mut stored = self.pin(&table.name).await?;
        let read = self
            .memory
            .and_then(|memory| memory.flow.tables.get(&table.name.key()))
            .filter(|read| read.uuid == stored.table.uuid());
        let Some(then) = read.and_then(|read| stored.table.with_rows_of(read.snapshot?)) else {
            return Ok(false);
        };
        stored.table = then;
        self.pinned.insert(table.name.clone(), stored);
        Ok(true)
    }

    /// Binds only the streams of `plan`, to learn whether they have anything new.
    pub async fn bind_streams(&mut self, plan: &LogicalPlan) -> Result<()> {
        self.bind_inputs(plan, |input| input.streaming).await
    }

    /// `plan`, ready to run.
    pub async fn bind(&mut self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let stand_in = |node| match &self.stand_in {
            Some((part, rows)) if node == *part => Ok(Transformed::new(
                rows.clone(),
                true,
                TreeNodeRecursion::Jump,
            )),
            _ => Ok(Transformed::no(node)),
        };
        let plan = &plan.clone().transform_down(stand_in)?.data;
        self.bind_inputs(plan, |_| true).await?;
        let replace = |node: LogicalPlan| {
            Ok(match node {
                LogicalPlan::TableScan(scan)
                    if let Some(source) = self.bound.get(&address(&scan)) =>
                {
                    Transformed::yes(LogicalPlan::TableScan(TableScan {
                        source: source.clone(),
                        ..scan
                    }))
                }
                other => Transformed::no(other),
            })
        };
        Ok(plan.clone().transform_up_with_subqueries(replace)?.data)
    }

    async fn bind_inputs(
        &mut self,
        plan: &LogicalPlan,
        is_wanted: fn(&Input) -> bool,
    ) -> Result<()> {
        let mut inputs = Vec::new();
        visit(plan, |node| {
            if let LogicalPlan::TableScan(scan) = node {
                inputs.extend(
                    Input::of(scan)
                        .filter(|input| is_wanted(input))
                        .map(|input| (address(scan), input.clone())),
                );
            }
        });
        for (address, input) in inputs {
            if !self.bound.contains_key(&address) {
                let provider = match &input.source {
                    _ if input.streaming && self.stand_in.is_some() => {
                        Arc::new(EmptyTable::new(input.columns))
                    }
                    Source::Table(table) => self.bind_table(table, &input).await?,
                    Source::Files(files) => self.bind_files(files, &input).await?,
                    Source::Kafka(source) => self.bind_topics(source, &input).await?,
                };
                self.bound.insert(address, provider_as_source(provider));
            }
        }
        Ok(())
    }

    /// The state of a table that this flow reads.
    pub async fn pin(&mut self, name: &DatasetName) -> Result<Stored> {
        if let Some(stored) = self.pinned.get(name) {
            return Ok(stored.clone());
        }
        let stored = self.project.tables.newest(name).await?;
        if !stored.table.exists() {
            let diagnostic = Diagnostic::new(format!("`{name}` has not been built yet"));
            return Err(Fault::data(diagnostic.hint(
                "run the pipeline, with that table among those it refreshes",
            )));
        }
        self.pinned.insert(name.clone(), stored.clone());
        Ok(stored)
    }

    async fn bind_table(
        &mut self,
        table: &TableInput,
        input: &Input,
    ) -> Result<Arc<dyn TableProvider>> {
        let stored = self.pin(&table.name).await?;
        if let Some(snapshot) = table.as_of {
            let then = stored
                .table
                .as_of(snapshot)?
                .ok_or_else(|| Fault::conflict(&table.name))?;
            if self.purpose == Purpose::Complete {
                self.progress
                    .versions
                    .entry(table.name.key())
                    .or_default()
                    .insert(snapshot);
            }
            return Ok(then.scan(then.files().await?, ScanOptions::default()));
        }
        if *stored.table.columns() != input.columns {
            return Err(Fault::conflict(&table.name));
        }
        let key = table.name.key();
        if !input.streaming {
            if self.purpose != Purpose::Stream {
                self.progress.tables.insert(key, Position::of(&stored));
            }
            return Ok(stored
                .table
                .scan(stored.table.files().await?, ScanOptions::default()));
        }
        let read = self.memory.and_then(|memory| memory.flow.streams.get(&key));
        let files = table_stream::unread_files(table, &stored, read, self.reader).await?;
        if !files.is_empty() && !self.grown_tables.contains(&table.name) {
            self.grown_tables.push(table.name.clone());
        }
        self.has_skipped_commits |= read.is_some_and(|read| !read.has_same_rows(&stored));
        self.progress.streams.insert(key, Position::of(&stored));
        Ok(stored.table.scan(files, ScanOptions::default()))
    }

    async fn bind_topics(
        &mut self,
        source: &KafkaSource,
        input: &Input,
    ) -> Result<Arc<dyn TableProvider>> {
        let brokers = &self.project.workers.brokers;
        let batch = if input.streaming {
            let mut read = self.memory.and_then(|memory| memory.flow.topics.clone());
            for gap in &self.project.repairs().skip_offsets {
                let held = brokers.held(source).await?;
                if read.as_mut().is_some_and(|read| gap.pass_over(read, &held)) {
                    self.repairs.push(RepairKind::SkipOffsets.of(gap));
                }
            }
            brokers
                .next_batch(source, read.as_ref(), source.cap.filter(|_| self.is_capped))
                .await?
        } else {
            brokers.whole(source).await?
        };
        if input.streaming || self.purpose == Purpose::Once {
            for (name, read) in &batch.read {
                if self.topics.entry(name.clone()).or_insert(read.clone()) != read {
                    let diagnostic = Diagnostic::new(format!(
                        "a flow keeps one place in the topic `{name}`, but this one reads it in two ways"
                    ));
                    return Err(Fault::data(
                        diagnostic.hint("give each read a flow of its own"),
                    ));
                }
            }
            self.progress
                .topics
                .get_or_insert_default()
                .extend(batch.read.clone());
            self.new_offsets += batch.offsets();
            self.has_more |= batch.has_more;
        } else if self.purpose == Purpose::Complete {
            self.progress
                .listings
                .insert(kafka::read_key(source), kafka::digest(&batch));
        }
        Ok(Arc::new(PartsTable {
            schema: pipelines_kafka::columns(),
            rows: batch.offsets() as usize,
            parts: Parts::Topics(source.connection.clone(), batch),
            brokers: brokers.clone(),
        }))
    }

    async fn bind_files(
        &mut self,
        source: &FileInput,
        input: &Input,
    ) -> Result<Arc<dyn TableProvider>> {
        let listing = source.listing().await?;
        if let Some(inferred) = &source.inferred {
            self.progress.columns.insert(
                source.columns_key(input.streaming),
                encode_columns(&inferred.columns),
            );
        }
        let (files, skipped) = if input.streaming || self.purpose == Purpose::Once {
            let arrivals = source.arrivals(self.memory).await?;
            self.replaced.extend(arrivals.replaced);
            self.records
                .entry(source.root_key().await?)
                .or_default()
                .extend(arrivals.records);
            self.new_files += arrivals.files.len();
            (arrivals.files, arrivals.skipped)
        } else {
            if self.purpose == Purpose::Complete {
                self.progress
                    .listings
                    .insert(source.read_key(), source.digest().await?);
            }
            let readable = source.readable(self.memory).await?;
            (readable.files.into_owned(), readable.skipped)
        };
        for (path, record) in skipped {
            let shown = Path::new(&source.root_key().await?).join(&path);
            let (hash, earlier) = (
                record.hash.clone(),
                self.progress.skipped.insert(path, record),
            );
            if earlier.is_none_or(|earlier| earlier.hash != hash) {
                self.repairs.push(RepairKind::SkipFile.of(shown.display()));
            }
        }
        let table = source
            .source
            .provider(&listing.root, files, input.columns.clone());
        let workers = &self.project.workers;
        Ok(match workers.cluster.is_some() && table.may_be_cut() {
            true => Arc::new(CutElsewhere(table, workers.clone())),
            false => table,
        })
    }
}
