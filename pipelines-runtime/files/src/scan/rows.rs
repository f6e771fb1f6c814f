//! Gathers the rows of many files into batches, and decides what becomes of their issues.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{Field, SchemaRef};
use datafusion::physical_plan::metrics::Count;
use itertools::Itertools;

use super::metadata::{Origins, metadata_index};
use crate::columns::{Column, Members, Target};
use crate::error::{Misfit, Problem, Stop, excerpt};
use crate::issue::{Issue, IssueKind, json_string, rescued_json};
use crate::listing::folder_values;
use crate::options::{Mode, Options, named};
use crate::store::SourceFile;
use crate::values::{Fit, Token};

/// A batch ends early once its records took this many bytes, or it has this many values.
const MOST_BATCH_BYTES: usize = 16 << 20;
const MOST_BATCH_VALUES: usize = 2 << 20;

/// Where an output column comes from.
#[derive(Clone, Copy, PartialEq)]
enum Output {
    Member(usize),
    Rescued,
    Corrupt,
    Metadata,
}

pub struct Rows<'a> {
    /// The columns that are decoded.
    pub members: Members,
    /// How many rows a batch has at most.
    pub capacity: usize,
    options: &'a Options,
    length: usize,
    bytes: usize,
    rescued: Option<Column>,
    corrupt: Option<Column>,
    origins: Option<Origins>,
    /// What the current file's folders give to members that its records lack.
    folder_values: Vec<(usize, String)>,
    outputs: Vec<Output>,
    schema: SchemaRef,
    misfits: Count,
    /// Batches that are too small to send alone.
    held: Vec<RecordBatch>,
    held_rows: usize,
    emit: &'a mut dyn FnMut(RecordBatch) -> Result<(), Stop>,
}

/// How strictly the column of this name takes values.
pub fn fit(options: &Options, name: &str) -> Fit {
    match options.schema.is_some()
        || options
            .hints
            .as_ref()
            .is_some_and(|hints| named(hints, name).is_some())
    {
        true => Fit::Declared,
        false => Fit::Inferred,
    }
}

impl<'a> Rows<'a> {
    pub fn new(
        options: &'a Options,
        table: &SchemaRef,
        projection: &[usize],
        batch_size: usize,
        misfits: Count,
        emit: &'a mut dyn FnMut(RecordBatch) -> Result<(), Stop>,
    ) -> Self {
        let metadata = metadata_index(table);
        let special = |index: usize| match table.field(index).name() {
            _ if Some(index) == metadata => Some(Output::Metadata),
            name if options.is_rescued_column(name) => Some(Output::Rescued),
            name if options.is_corrupt_column(name) && fit(options, name) == Fit::Declared => {
                Some(Output::Corrupt)
            }
            _ => None,
        };
        let column =
            |field: &Field| Column::new(field.data_type(), fit(options, field.name()), options);
        let note = |kind| {
            projection
                .iter()
                .find(|&&index| special(index) == Some(kind))
                .map(|&index| column(table.field(index)))
        };
        let (rescued, corrupt) = (note(Output::Rescued), note(Output::Corrupt));
        // What is rescued or dropped must not depend on which columns the query uses.
        let mut is_decoded =
            vec![
                rescued.is_some() || corrupt.is_some() || options.mode() == Mode::DropMalformed;
                table.fields().len()
            ];
        projection
            .iter()
            .for_each(|&index| is_decoded[index] = true);
        let mut members = Members::new(options.case_sensitive);
        let mut member = |index: usize, field: &Field| match members
            .add(field.name(), is_decoded[index].then(|| column(field)))
        {
            Target::Column(member) => Some(Output::Member(member)),
            _ => None,
        };
        let sources = table
            .fields()
            .iter()
            .enumerate()
            .map(|(index, field)| special(index).or_else(|| member(index, field)))
            .collect_vec();
        let outputs = projection
            .iter()
            .filter_map(|&index| sources[index])
            .collect_vec();
        let fields = projection
            .iter()
            .map(|&index| table.fields()[index].clone())
            .collect_vec();
        Self {
            capacity: batch_size
                .min(MOST_BATCH_VALUES / table.flattened_fields().len().max(1))
                .max(1),
            members,
            options,
            length: 0,
            bytes: 0,
            rescued,
            corrupt,
            origins: outputs.contains(&Output::Metadata).then(Origins::default),
            folder_values: Vec::new(),
            outputs,
            schema: Arc::new(arrow::datatypes::Schema::new_with_metadata(
                fields,
                table.metadata().clone(),
            )),
            misfits,
            held: Vec::new(),
            held_rows: 0,
            emit,
        }
    }

    /// The number of rows in the batch, which is the index of the one being added.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether values that the schema has no column for are to be noted.
    pub fn rescues(&self) -> bool {
        self.rescued.is_some()
    }

    /// The next row is record `index` of `file`.
    pub fn start_file(&mut self, root: &Path, file: &SourceFile, index: u64) {
        if let Some(origins) = &mut self.origins {
            origins.start_file(root, file, index, self.length);
        }
        self.members.columns.iter_mut().for_each(Column::start_file);
        self.folder_values.clear();
        for (key, value) in folder_values(&file.path) {
            if let (Target::Column(member), Some(value)) = (self.members.lookup.target(&key), value)
            {
                // Of two folders with one key, the inner one counts.
                self.folder_values.insert(0, (member, value));
            }
        }
    }

    /// `count` records of the file are not read.
    pub fn skip(&mut self, count: u64) {
        if let Some(origins) = &mut self.origins {
            origins.skip(count, self.length);
        }
    }

    /// Refuses a file whose columns, `names`, are none of the declared ones.
    pub fn refuse_strangers<'n>(
        &self,
        names: impl Iterator<Item = &'n str>,
    ) -> Result<(), Problem> {
        let Some(schema) = &self.options.schema else {
            return Ok(());
        };
        let declared = schema.fields().iter().map(|field| field.name()).join(", ");
        Err(Problem::NoDeclaredColumn {
            declared: excerpt(&declared),
            found: excerpt(&names.map(|name| format!("`{name}`")).join(", ")),
        })
    }

    /// Ends a row of which `filled` members have been given a value, from a record of `bytes`.
    #[inline(always)]
    pub fn end_row(
        &mut self,
        filled: usize,
        bytes: usize,
        issues: &mut Vec<Issue>,
    ) -> Result<(), Stop> {
        if filled < self.members.columns.len() {
            self.fill(|_| true, issues);
        }
        if (!issues.is_empty() || self.rescued.is_some() || self.corrupt.is_some())
            && !self.judge(issues)?
        {
            self.members.truncate(self.length);
            self.rescued
                .iter_mut()
                .chain(&mut self.corrupt)
                .for_each(|note| note.truncate(self.length));
            self.skip(1);
            return Ok(());
        }
        self.length += 1;
        self.bytes += bytes;
        if self.length >= self.capacity || self.bytes >= MOST_BATCH_BYTES {
            self.end_batch()?;
        }
        Ok(())
    }

    /// Adds `count` rows at once. There is an array for each member that the file has, and each
    /// issue is at its row.
    pub fn push_arrays(
        &mut self,
        arrays: Vec<Option<ArrayRef>>,
        count: usize,
        mut issues: Vec<Issue>,
    ) -> Result<(), Stop> {
        self.end_batch()?;
        let has_notes = self.rescued.is_some() || self.corrupt.is_some();
        let lacks_members = arrays.iter().any(Option::is_none);
        let mut kept = Vec::new();
        if has_notes || lacks_members || !issues.is_empty() {
            issues.sort_by_key(|issue| issue.at);
            let mut issues = issues.into_iter().peekable();
            for row in 0..count {
                let mut own = issues
                    .peeking_take_while(|issue| issue.at == row)
                    .collect_vec();
                self.length = row;
                self.fill(|member| arrays[member].is_none(), &mut own);
                kept.push(self.judge(&mut own)?);
            }
        }
        self.length = count;
        let built = self
            .members
            .columns
            .iter_mut()
            .zip(arrays)
            .map(|(column, array)| array.map_or_else(|| column.finish(), Ok));
        let members = built.try_collect()?;
        let batch = self.assemble(members)?;
        self.send(if kept.contains(&false) {
            filter_record_batch(&batch, &BooleanArray::from(kept))?
        } else {
            batch
        })
    }

    /// Sends all that is left.
    pub fn finish(mut self) -> Result<(), Stop> {
        self.end_batch()?;
        self.send_held()
    }

    /// Gives the chosen members that the record lacks their folder's value, or else NULL.
    fn fill(&mut self, is_chosen: impl Fn(usize) -> bool, issues: &mut Vec<Issue>) {
        for (member, value) in &self.folder_values {
            let column = &mut self.members.columns[*member];
            if is_chosen(*member)
                && column.len() == self.length
                && let Err(misfit) = column.push(value, Token::Text)
            {
                let issue = Issue::misfit(
                    Issue::NOWHERE,
                    json_string(value),
                    misfit,
                    &column.data_type,
                );
                issues.push(issue.within(&self.members.names[*member]));
            }
        }
        for (member, column) in self.members.columns.iter_mut().enumerate() {
            if column.len() == self.length && is_chosen(member) {
                column.push_null();
            }
        }
    }

    /// Fails, or notes and clears a row's issues. Tells whether the row is kept.
    fn judge(&mut self, issues: &mut Vec<Issue>) -> Result<bool, Stop> {
        let mode = self.options.mode();
        // With mixed decimal marks, values that were already read are in doubt too.
        let is_fatal = |issue: &&Issue| {
            mode == Mode::FailFast || matches!(issue.kind, IssueKind::Misfit(Misfit::MixedMarks, _))
        };
        if let Some(stop) = issues.iter().filter(is_fatal).find_map(Issue::to_stop) {
            return Err(stop);
        }
        let losses = issues
            .iter()
            .filter(|issue| !matches!(issue.kind, IssueKind::Undeclared))
            .count();
        if losses > 0 && (!self.rescues() || mode == Mode::DropMalformed) {
            self.misfits.add(losses);
        }
        let json = (self.rescues() && !issues.is_empty()).then(|| rescued_json(issues));
        let broken = issues.iter().find_map(|issue| match &issue.kind {
            IssueKind::Broken { record, .. } => Some(record.as_str()),
            _ => None,
        });
        for (note, text) in [
            (&mut self.rescued, json.as_deref()),
            (&mut self.corrupt, broken),
        ] {
            // A note in a column that is not text is left NULL.
            let _ = note.as_mut().map(|note| note.push_option(text));
        }
        self.bytes += json.map_or(0, |json| json.len());
        issues.clear();
        Ok(losses == 0 || mode != Mode::DropMalformed)
    }

    #[inline(never)]
    fn end_batch(&mut self) -> Result<(), Stop> {
        if self.length == 0 {
            return Ok(());
        }
        let members = self.members.finish()?;
        let batch = self.assemble(members)?;
        self.send_held()?;
        (self.emit)(batch)
    }

    fn assemble(&mut self, members: Vec<ArrayRef>) -> Result<RecordBatch, Stop> {
        let rows = std::mem::take(&mut self.length);
        self.bytes = 0;
        let rescued = self.rescued.as_mut().map(Column::finish).transpose()?;
        let corrupt = self.corrupt.as_mut().map(Column::finish).transpose()?;
        let metadata = self.origins.as_mut().map(|origins| origins.finish(rows));
        let columns = self.outputs.iter().filter_map(|output| match *output {
            Output::Member(member) => Some(members[member].clone()),
            Output::Rescued => rescued.clone(),
            Output::Corrupt => corrupt.clone(),
            Output::Metadata => metadata.clone(),
        });
        let counted = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns.collect(),
            &counted,
        )?)
    }

    fn send(&mut self, batch: RecordBatch) -> Result<(), Stop> {
        let is_large = batch.num_rows() >= self.capacity / 2
            || batch.get_array_memory_size() >= MOST_BATCH_BYTES / 16;
        if is_large || self.held_rows + batch.num_rows() > self.capacity || self.held.len() == 256 {
            self.send_held()?;
        }
        if is_large {
            return (self.emit)(batch);
        }
        self.held_rows += batch.num_rows();
        self.held.push(batch);
        Ok(())
    }

    fn send_held(&mut self) -> Result<(), Stop> {
        let held = std::mem::take(&mut self.held);
        match std::mem::take(&mut self.held_rows) {
            0 => Ok(()),
            _ => (self.emit)(concat_batches(&self.schema, &held)?),
        }
    }
}
