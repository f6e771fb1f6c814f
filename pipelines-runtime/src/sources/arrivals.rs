//! Finds out which of a source's files a flow has yet to read.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use pipelines_core::Diagnostic;
use pipelines_files::{OnChange, SourceFile, file_url};

use super::{FileInput, Memory};
use crate::error::{Fault, Result};
use crate::execute::{HashFiles, Workers};
use crate::progress::{FileRecord, Records};

#[derive(Clone, Debug)]
pub(crate) struct Arrivals {
    pub files: Vec<SourceFile>,
    /// Of `files`, and of files that were only touched, so that they are not hashed again. `None` if
    /// there are neither.
    pub records: Option<Hashing>,
    /// Those of `files` whose earlier rows are to go.
    pub replaced: Vec<Replaced>,
    /// As in [`Readable`].
    pub skipped: Records,
}

/// Begins when it is first awaited, so that it can go on beside the scan of the same files.
pub(crate) type Hashing = Shared<BoxFuture<'static, Result<Arc<Records>>>>;

#[derive(Clone, Debug)]
pub(crate) struct Replaced {
    pub root: String,
    pub path: String,
    pub before: FileRecord,
}

impl Replaced {
    pub fn shown(&self) -> String {
        Path::new(&self.root).join(&self.path).display().to_string()
    }
}

/// A source's files, but for those that are skipped.
pub(crate) struct Readable<'a> {
    pub files: Cow<'a, [SourceFile]>,
    /// The skipped ones that the flow has yet to note, or to note with their present stamp.
    pub skipped: Records,
}

impl Memory<'_> {
    /// What the flow has read below `root`, also while its root was a folder above or below that.
    async fn records_under(&self, root: &Path) -> Result<Records> {
        let mut known = Records::new();
        for (other, ledger) in &self.flow.ledgers {
            let other = Path::new(other);
            if other == root {
                known.append(&mut ledger.records(self.table).await?);
            } else if other.starts_with(root) || root.starts_with(other) {
                for (path, record) in ledger.records(self.table).await? {
                    if let Ok(path) = other.join(path).strip_prefix(root) {
                        known
                            .entry(path.to_string_lossy().into_owned())
                            .or_insert(record);
                    }
                }
            }
        }
        Ok(known)
    }
}

impl FileInput {
    /// A file stays skipped while it has the content that it was skipped with.
    pub async fn readable(&self, memory: Option<Memory<'_>>) -> Result<Readable<'_>> {
        let (listing, none) = (self.listing().await?, Records::new());
        let earlier = memory.map_or(&none, |memory| &memory.flow.skipped);
        if earlier.is_empty() && self.to_skip.is_empty() {
            return Ok(Readable {
                files: listing.files[..].into(),
                skipped: Records::new(),
            });
        }
        let is_asked = |path: &str| self.to_skip.contains(&listing.root.join(path));
        let mut files = listing.files.clone();
        files.retain(|file| {
            earlier
                .get(&file.path)
                .is_none_or(|record| record.stamp != file.stamp)
        });
        let doubtful = files
            .iter()
            .filter(|file| is_asked(&file.path) || earlier.contains_key(&file.path));
        let mut skipped = hash_files(
            &self.workers,
            &listing.root,
            &Vec::from_iter(doubtful.cloned()),
        )
        .await?;
        skipped.retain(|path, now| is_asked(path) || earlier[path].hash == now.hash);
        files.retain(|file| !skipped.contains_key(&file.path));
        Ok(Readable {
            files: files.into(),
            skipped,
        })
    }

    /// The files that the flow has not read, or has to read again. Fails if one has changed that may not.
    pub async fn arrivals(&self, memory: Option<Memory<'_>>) -> Result<Arrivals> {
        if let Some(arrivals) = self
            .inferred
            .as_ref()
            .and_then(|inferred| inferred.arrivals.clone())
        {
            return Ok(arrivals);
        }
        let (root, key) = (self.listing().await?.root.clone(), self.root_key().await?);
        let known = match memory {
            Some(memory) => {
                memory
                    .records_under(Path::new(
                        self.former_root(memory.flow, &key).unwrap_or(&key),
                    ))
                    .await?
            }
            None => Records::new(),
        };
        let Readable { files, mut skipped } = self.readable(memory).await?;
        // Its rows are in the table already.
        skipped.retain(|path, now| known.get(path).is_none_or(|read| read.hash != now.hash));
        let is_untouched = |file: &&SourceFile| {
            known
                .get(&file.path)
                .is_some_and(|record| record.stamp == file.stamp)
        };
        let (touched, new): (Vec<_>, Vec<_>) = (files.iter())
            .filter(|file| !is_untouched(file))
            .cloned()
            .partition(|file| known.contains_key(&file.path));
        let (mut records, mut files, mut replaced) = (
            hash_files(&self.workers, &root, &touched).await?,
            new.clone(),
            Vec::new(),
        );
        let (on_change, prefix, urls_root) =
            (self.source.on_change(), self.origin_prefix(), root.clone());
        let origin = move |path: &str| {
            (on_change == OnChange::Replace)
                .then(|| format!("{prefix}{}", file_url(&urls_root, path)))
        };
        for file in touched {
            let now = records[&file.path].clone();
            let earlier = Replaced {
                root: key.clone(),
                path: file.path.clone(),
                before: known[&file.path].clone(),
            };
            let origin = match on_change {
                _ if earlier.before.hash == now.hash => earlier.before.origin,
                OnChange::Fail => return Err(changed_file(earlier.shown())),
                OnChange::Append | OnChange::Replace => {
                    replaced.extend((on_change == OnChange::Replace).then_some(earlier));
                    files.push(file.clone());
                    origin(&file.path)
                }
            };
            records.insert(file.path, FileRecord { origin, ..now });
        }
        let (workers, has_any) = (self.workers.clone(), !records.is_empty() || !new.is_empty());
        let all = async move {
            let mut more = hash_files(&workers, &root, &new).await?;
            more.iter_mut()
                .for_each(|(path, record)| record.origin = origin(path));
            records.append(&mut more);
            Ok(Arc::new(records))
        };
        let records = has_any.then(|| all.boxed().shared());
        Ok(Arrivals {
            files,
            records,
            replaced,
            skipped,
        })
    }
}

fn changed_file(path: String) -> Fault {
    let diagnostic = Diagnostic::new(format!("{path} has changed since the stream read it")).hint(
        "set `onFileChange => 'replace'` to swap its rows, or `allowOverwrites => true` to append them all once more; \
         or build the table again with --full-refresh",
    );
    Fault {
        file: Some(path),
        ..Fault::data(diagnostic)
    }
}

pub(crate) async fn hash_files(
    workers: &Workers,
    root: &Path,
    files: &[SourceFile],
) -> Result<Records> {
    let hash = |files| HashFiles {
        root: root.to_owned(),
        files,
    };
    Ok(workers
        .share(files.to_vec(), hash)
        .await?
        .into_iter()
        .flatten()
        .collect())
}
