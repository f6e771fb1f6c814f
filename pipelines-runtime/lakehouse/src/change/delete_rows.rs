//! Removes single rows: small files are written again without them, and large ones get a list of
//! their deleted positions.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::chore::{Chore, Kind};
use crate::position_deletes::Marking;
use crate::scan::POSITION_BITS;
use crate::write::FileSettings;
use crate::{LiveFile, Result, Table, TableChange};

/// The addresses of rows in a scan, as runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeletedRows(Vec<Range<u64>>);

impl Extend<i64> for DeletedRows {
    fn extend<I: IntoIterator<Item = i64>>(&mut self, addresses: I) {
        for address in addresses.into_iter().map(|address| address as u64) {
            match self.0.last_mut() {
                Some(run) if run.end == address => run.end += 1,
                _ => self.0.push(address..address + 1),
            }
        }
    }
}

impl FromIterator<i64> for DeletedRows {
    fn from_iter<I: IntoIterator<Item = i64>>(addresses: I) -> Self {
        let mut rows = Self::default();
        rows.extend(addresses);
        rows
    }
}

impl DeletedRows {
    pub fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    /// The positions in each file, in order and each once.
    fn by_file(mut self) -> BTreeMap<usize, Vec<Range<u64>>> {
        self.0.sort_unstable_by_key(|run| run.start);
        let mut files: BTreeMap<usize, Vec<Range<u64>>> = BTreeMap::new();
        for run in self.0 {
            let (file, first) = (
                run.start >> POSITION_BITS,
                run.start >> POSITION_BITS << POSITION_BITS,
            );
            let (runs, run) = (
                files.entry(file as usize).or_default(),
                run.start - first..run.end - first,
            );
            match runs.last_mut() {
                Some(last) if last.end >= run.start => last.end = last.end.max(run.end),
                _ => runs.push(run),
            }
        }
        files
    }
}

impl TableChange {
    /// `scanned` are the files of the scan that gave the addresses. Returns how many rows went.
    pub async fn delete_rows(&mut self, scanned: &[LiveFile], rows: DeletedRows) -> Result<u64> {
        let small = self.table.small_file_bytes()?;
        let (mut rewritten, mut marked, mut count) = (Vec::new(), Vec::new(), 0);
        for (index, also_deleted) in rows.by_file() {
            let file = LiveFile {
                also_deleted,
                ..scanned[index].clone()
            };
            count += scanned[index].rows() - file.rows();
            let is_mostly_gone = file.rows() * 2 <= file.entry.record_count();
            if file.size() < small || is_mostly_gone {
                rewritten.push(file)
            } else {
                marked.push(file)
            }
        }
        self.remove(&rewritten);
        self.remove_entries(marked.iter().flat_map(|file| &file.deletes));
        rewritten.retain(|file| file.rows() > 0);

        let table = self.table.clone();
        let markings = marked.iter().map(|file| {
            let (path, more) = (file.entry.file_path().to_owned(), file.also_deleted.clone());
            Ok(Chore(Kind::Mark(Marking::new(
                &table,
                path,
                &file.deletes,
                more,
            )?)))
        });
        let (markings, rewrites) = (markings.collect::<Result<_>>()?, table.rewrites(rewritten)?);
        let (delete_files, survivors) = futures::try_join!(
            table.folder.have_done(markings, None),
            table.folder.have_done(rewrites, None)
        )?;
        for (file, deletes) in marked
            .iter()
            .zip(delete_files.into_iter().flat_map(|done| done.deletes))
        {
            self.add_file(
                file.spec_id,
                deletes.to_data_file(&table, file.entry.data_file().partition(), file.spec_id)?,
            );
        }
        for done in survivors {
            self.add(&done.data)?;
        }
        Ok(count)
    }
}

impl Table {
    /// Writing a file of this size again costs about as much as writing a delete file for it.
    fn small_file_bytes(&self) -> Result<u64> {
        Ok(FileSettings::of(self.metadata.properties())?.target_bytes / 1024)
    }

    /// The chores that write the rows of `files` again, in their order.
    fn rewrites(&self, files: Vec<LiveFile>) -> Result<Vec<Chore>> {
        let (small, mut groups) = (self.small_file_bytes()?, Vec::<Vec<LiveFile>>::new());
        for file in files {
            match groups.last_mut() {
                // Joining two sorted files would leave one that is not.
                Some(group) if self.sort_columns().is_empty() && file.size() < small => {
                    group.push(file)
                }
                _ => groups.push(vec![file]),
            }
        }
        groups
            .iter()
            .map(|group| self.rewriting(group, &[]))
            .collect()
    }

    pub(crate) fn rewriting(&self, files: &[LiveFile], sort_by: &[&str]) -> Result<Chore> {
        Ok(Chore(Kind::Rewrite {
            rows: self.reading(files)?,
            sort_by: sort_by.iter().map(ToString::to_string).collect(),
            target: self.write_target()?,
        }))
    }
}
