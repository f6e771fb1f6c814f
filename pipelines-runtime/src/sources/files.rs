//! A source of files: what it holds now, and what columns those have.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::convert::try_schema_from_flatbuffer_bytes;
use arrow::ipc::writer::{DictionaryTracker, IpcDataGenerator};
use base64::prelude::{BASE64_STANDARD, Engine};
use pipelines_core::Diagnostic;
use pipelines_files::{FileSource, Listing, resolve_path};
use pipelines_lakehouse::Table;
use tokio::sync::OnceCell;
use twox_hash::XxHash3_128;

use uuid::Uuid;

use super::arrivals::Arrivals;
use crate::Project;
use crate::error::{Fault, FaultKind, Result, blocking};
use crate::execute::{Errand, InferColumns, Workers};
use crate::progress::FlowProgress;

#[derive(Debug)]
pub(crate) struct FileInput {
    pub source: FileSource,
    /// As it was written.
    pub path: String,
    /// Sorted, with their names in lower case.
    pub options: Vec<(String, String)>,
    project_root: PathBuf,
    pub(super) workers: Workers,
    /// The files that this run is asked to skip.
    pub(super) to_skip: Vec<PathBuf>,
    /// Tells this reading of a file from any other.
    id: Uuid,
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
    pub(super) arrivals: Option<Arrivals>,
}

/// What a flow has stored of its earlier runs.
#[derive(Clone, Copy)]
pub(crate) struct Memory<'a> {
    pub table: &'a Table,
    pub flow: &'a FlowProgress,
}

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
            to_skip: project.repairs().skipped_paths(project),
            id: (project.tables.warehouse.services.ids)(),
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
        Ok(self.key_of(&self.listing().await?.root))
    }

    /// What comes before a file's URL in the name that its rows are traced by.
    pub fn origin_prefix(&self) -> String {
        format!("{:016x} ", self.id.as_u64_pair().1)
    }

    /// The ledger of `flow` that is of the path which this source is renamed from.
    pub fn former_root<'a>(&self, flow: &'a FlowProgress, root: &str) -> Option<&'a String> {
        let former =
            self.key_of(&resolve_path(&self.project_root, self.source.renamed_from()?).ok()?);
        let roots = flow
            .ledgers
            .keys()
            .filter(|old| Path::new(&former).starts_with(old));
        roots
            .max_by_key(|old| old.len())
            .filter(|_| !flow.ledgers.contains_key(root))
    }

    fn key_of(&self, root: &Path) -> String {
        if !root.is_absolute() {
            return root.display().to_string();
        }
        let parts = root
            .strip_prefix(&self.project_root)
            .unwrap_or(root)
            .components();
        PathBuf::from_iter(parts.filter(|part| *part != Component::CurDir))
            .to_string_lossy()
            .into_owned()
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

    /// A stream keeps the columns that it has found so far, and looks only at new files. A batch
    /// read looks at them all, unless they are just the ones that it looked at last time.
    pub async fn infer(
        &mut self,
        streaming: bool,
        memory: Option<Memory<'_>>,
    ) -> Result<SchemaRef> {
        let known = memory.and_then(|memory| {
            let (all, former) = (
                &memory.flow.columns,
                self.source.renamed_from().filter(|_| streaming),
            );
            decode_columns(
                all.get(&self.columns_key(streaming))
                    .or_else(|| all.get(former?))?,
            )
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
                let files = match new_files {
                    Some(files) => files.clone(),
                    None => self.readable(memory).await?.files.into_owned(),
                };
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
