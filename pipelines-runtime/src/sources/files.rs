//! Finds out which of a source's files a flow has yet to read, and what columns they have.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::convert::try_schema_from_flatbuffer_bytes;
use arrow::ipc::writer::{DictionaryTracker, IpcDataGenerator};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use pipelines_core::Diagnostic;
use pipelines_files::{FileSource, Listing, SourceFile};
use pipelines_lakehouse::Table;
use tokio::sync::OnceCell;
use twox_hash::XxHash3_128;

use crate::Project;
use crate::error::{Fault, FaultKind, Result, blocking};
use crate::execute::{Errand, HashFiles, InferColumns, Workers};
use crate::progress::{FlowProgress, Records};

#[derive(Debug)]
pub(crate) struct FileInput {
    pub source: FileSource,
    /// As it was written.
    pub path: String,
    /// Sorted, with their names in lower case.
    pub options: Vec<(String, String)>,
    project_root: PathBuf,
    workers: Workers,
    listing: OnceCell<Listing>,
    pub settling: Settling,
    /// Set when the columns were inferred. They hold for these files and no later ones.
    pub inferred: Option<Inferred>,
}

/// What is done about files that may still be being written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Settling {
    /// Someone started the run, and so holds the files to be complete.
    Assumed,
    LeaveOut,
    WaitForAll,
}

#[derive(Debug)]
pub(crate) struct Inferred {
    pub columns: SchemaRef,
    arrivals: Option<Arrivals>,
}

/// What a flow has stored of its earlier runs.
#[derive(Clone, Copy)]
pub(crate) struct Memory<'a> {
    pub table: &'a Table,
    pub flow: &'a FlowProgress,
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

#[derive(Clone, Debug)]
pub(crate) struct Arrivals {
    pub files: Vec<SourceFile>,
    /// Of `files`, and of files that were only touched, so that they are not hashed again. `None` if
    /// there are neither.
    pub records: Option<Hashing>,
}

/// Begins when it is first awaited, so that it can go on beside the scan of the same files.
pub(crate) type Hashing = Shared<BoxFuture<'static, Result<Arc<Records>>>>;

impl FileInput {
    pub fn new(
        project: &Project,
        path: &str,
        options: &[(String, String)],
        time_zone: &str,
    ) -> Result<Self> {
        let source = FileSource::new(&project.spec.root, path, options, time_zone)
            .map_err(|error| Fault::from(error).with_kind(FaultKind::Invalid))?;
        let mut options: Vec<_> = options
            .iter()
            .map(|(key, value)| (key.to_lowercase(), value.clone()))
            .collect();
        options.sort();
        Ok(Self {
            source,
            path: path.to_owned(),
            options,
            project_root: project.spec.root.clone(),
            workers: project.workers.clone(),
            listing: OnceCell::new(),
            settling: Settling::Assumed,
            inferred: None,
        })
    }

    pub async fn listing(&self) -> Result<&Listing> {
        let (source, settling) = (self.source.clone(), self.settling);
        let list = move || match settling {
            Settling::Assumed => Ok(source.list()?),
            _ => Ok(source.list_settled(settling == Settling::WaitForAll)?),
        };
        self.listing.get_or_try_init(|| blocking(list)).await
    }

    /// What progress knows the source by: its root, from the project's folder if it is named so.
    pub async fn root_key(&self) -> Result<String> {
        let root = &self.listing().await?.root;
        if !self.source.is_local() {
            return Ok(root.display().to_string());
        }
        let parts = root
            .strip_prefix(&self.project_root)
            .unwrap_or(root)
            .components();
        Ok(
            PathBuf::from_iter(parts.filter(|part| *part != Component::CurDir))
                .to_string_lossy()
                .into_owned(),
        )
    }

    /// Changes whenever the files do.
    pub async fn digest(&self) -> Result<String> {
        let mut hasher = XxHash3_128::new();
        for file in &self.listing().await?.files {
            hasher.write(file.path.as_bytes());
            hasher.write(&file.stamp.to_le_bytes());
        }
        Ok(format!("{:032x}", hasher.finish_128()))
    }

    /// The files that the flow has not read. Fails if one that it has read has changed.
    pub async fn arrivals(&self, memory: Option<Memory<'_>>) -> Result<Arrivals> {
        if let Some(arrivals) = self
            .inferred
            .as_ref()
            .and_then(|inferred| inferred.arrivals.clone())
        {
            return Ok(arrivals);
        }
        let (listing, key) = (self.listing().await?, self.root_key().await?);
        let known = match memory {
            Some(memory) => memory.records_under(Path::new(&key)).await?,
            None => Records::new(),
        };
        let is_untouched = |file: &&SourceFile| {
            known
                .get(&file.path)
                .is_some_and(|record| record.stamp == file.stamp)
        };
        let (touched, new): (Vec<_>, Vec<_>) = (listing.files.iter())
            .filter(|file| !is_untouched(file))
            .cloned()
            .partition(|file| known.contains_key(&file.path));
        let (mut records, mut files) = (
            hash_files(&self.workers, &listing.root, &touched).await?,
            new.clone(),
        );
        for file in touched {
            match known[&file.path].hash == records[&file.path].hash {
                true => {}
                false if self.source.allows_overwrites() => files.push(file),
                false => return Err(changed_file(&Path::new(&key).join(file.path))),
            }
        }
        let (root, has_any) = (listing.root.clone(), !records.is_empty() || !new.is_empty());
        let workers = self.workers.clone();
        let all = async move {
            records.append(&mut hash_files(&workers, &root, &new).await?);
            Ok(Arc::new(records))
        };
        let records = has_any.then(|| all.boxed().shared());
        Ok(Arrivals { files, records })
    }

    /// A stream keeps the columns that it has found so far, and looks only at new files. A batch
    /// read looks at them all, unless they are just the ones that it looked at last time.
    pub async fn infer(
        &mut self,
        streaming: bool,
        memory: Option<Memory<'_>>,
    ) -> Result<SchemaRef> {
        let known = memory.and_then(|memory| {
            decode_columns(memory.flow.columns.get(&self.columns_key(streaming))?)
        });
        let arrivals = if streaming {
            Some(self.arrivals(memory).await?)
        } else {
            None
        };
        let listing = self.listing().await?;
        let is_as_before = match &arrivals {
            Some(arrivals) => arrivals.files.is_empty(),
            None => {
                let digest = memory.and_then(|memory| memory.flow.listings.get(&self.read_key()));
                listing.files.is_empty() || digest == Some(&self.digest().await?)
            }
        };
        let columns = match known {
            Some(known) if is_as_before && !streaming => Some(Arc::new(known)),
            known => {
                // A stream that had a declared schema until now has no columns on record.
                let new_files = arrivals
                    .as_ref()
                    .filter(|_| known.is_some())
                    .map(|arrivals| &arrivals.files);
                let files = new_files.unwrap_or(&listing.files).clone();
                let infer = InferColumns {
                    source: self.source.clone(),
                    root: listing.root.clone(),
                    files,
                    known: known.filter(|_| streaming),
                };
                match infer.files.is_empty() {
                    // Nothing is read, so nothing need be sent anywhere.
                    true => infer.run(&self.workers).await?,
                    false => self.workers.one(infer).await?,
                }
            }
        };
        let columns = columns
            .or_else(|| self.source.hinted_schema())
            .ok_or_else(|| {
                let diagnostic = Diagnostic::new(format!(
                    "`{}` has no file yet to tell its columns",
                    self.path
                ));
                Fault::new(
                    FaultKind::Waiting,
                    diagnostic.hint("declare them with `schema => '…'` or `schemaHints => '…'`"),
                )
            })?;
        self.inferred = Some(Inferred {
            columns: columns.clone(),
            arrivals,
        });
        Ok(columns)
    }

    /// A stream's columns outlast a change of its options, as its table's do.
    pub fn columns_key(&self, streaming: bool) -> String {
        if streaming {
            self.path.clone()
        } else {
            self.read_key()
        }
    }

    /// Tells two reads of one path apart when their options differ.
    pub fn read_key(&self) -> String {
        format!(
            "{} {:08x}",
            self.path,
            XxHash3_128::oneshot(format!("{:?}", self.options).as_bytes()) as u32
        )
    }
}

fn changed_file(path: &Path) -> Fault {
    Fault::data(
        Diagnostic::new(format!(
            "{} has changed since the stream read it",
            path.display()
        ))
        .hint(
            "put the file back as it was; or build the table again with --full-refresh; \
         or set `allowOverwrites => true` to append all its rows once more",
        ),
    )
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

pub(super) fn encode_columns(columns: &Schema) -> String {
    let encoded = IpcDataGenerator::default().schema_to_bytes_with_dictionary_tracker(
        columns,
        &mut DictionaryTracker::new(false),
        &Default::default(),
    );
    BASE64_STANDARD.encode(encoded.ipc_message)
}

fn decode_columns(text: &str) -> Option<Schema> {
    try_schema_from_flatbuffer_bytes(&BASE64_STANDARD.decode(text).ok()?).ok()
}
