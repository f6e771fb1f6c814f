//! Removes single rows: small files are written again without them, and large ones get a list of
//! their deleted positions.

use std::collections::BTreeMap;
use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::DataFile;
use serde::{Deserialize, Serialize};

use crate::scan::POSITION_BITS;
use crate::write::FileSettings;
use crate::{LiveFile, Result, Table, TableChange, WrittenFile, position_deletes};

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
        let marking = stream::iter(marked)
            .map(|file| mark_deleted(table.clone(), file))
            .buffer_unordered(16)
            .try_collect();
        let (delete_files, survivors): (Vec<_>, _) =
            futures::try_join!(marking, table.rewrite(rewritten))?;
        for (spec_id, file) in delete_files {
            self.add_file(spec_id, file);
        }
        self.add(&survivors)?;
        Ok(count)
    }
}

/// One delete file holds all of a data file's deleted rows, so a scan never reads more than one.
async fn mark_deleted(table: Table, file: LiveFile) -> Result<(i32, DataFile)> {
    let earlier = file
        .deletes
        .iter()
        .map(|entry| Ok(table.relative(entry.file_path())?.to_owned()))
        .collect::<Result<Vec<_>>>()?;
    let mut positions = position_deletes::read(&table.folder, &earlier, None).await?;
    positions.extend(
        file.also_deleted
            .into_iter()
            .flatten()
            .map(|position| position as i64),
    );
    let data = file.entry.data_file();
    Ok((
        file.spec_id,
        position_deletes::write(
            &table,
            data.file_path(),
            data.partition(),
            file.spec_id,
            positions,
        )
        .await?,
    ))
}

impl Table {
    /// Writing a file of this size again costs about as much as writing a delete file for it.
    fn small_file_bytes(&self) -> Result<u64> {
        Ok(FileSettings::of(self.metadata.properties())?.target_bytes / 1024)
    }

    /// Writes the rows of `files` again, in their order, on as many cores as they are worth.
    pub(crate) async fn rewrite(&self, files: Vec<LiveFile>) -> Result<Vec<WrittenFile>> {
        let (target, mut groups) = (self.write_target()?, Vec::<Vec<LiveFile>>::new());
        let small = self.small_file_bytes()?;
        for file in files {
            match groups.last_mut() {
                // Joining two sorted files would leave one that is not.
                Some(group) if self.sort_columns().is_empty() && file.size() < small => {
                    group.push(file)
                }
                _ => groups.push(vec![file]),
            }
        }
        let jobs = groups
            .into_iter()
            .map(|group| Ok((target.clone(), self.read(&group)?)))
            .collect::<Result<_>>()?;
        crate::write::write_in_parallel(jobs).await
    }
}
