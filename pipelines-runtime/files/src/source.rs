//! A path and its options: the way into this crate.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::error::{FileError, Result, Stop};
use crate::format::Format;
use crate::listing::{self, Listing};
use crate::options::Options;
use crate::scan::FileTable;
use crate::store::{Opened, SourceFile};
use crate::{infer, lines};

/// A file, folder or glob, and how to read it. It serializes as what it was made from.
///
/// Its methods block, so async callers put them on a blocking thread.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Definition", into = "Definition")]
pub struct FileSource {
    definition: Arc<Definition>,
    options: Arc<Options>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Definition {
    base: PathBuf,
    path: PathBuf,
    options: Vec<(String, String)>,
    time_zone: String,
}

impl FileSource {
    /// Checks the options, and does no I/O. `path` is absolute, `file://`, `s3://` or relative to `base`.
    pub fn new(
        base: &Path,
        path: &str,
        options: &[(String, String)],
        time_zone: &str,
    ) -> Result<Self> {
        Self::try_from(Definition {
            base: listing::resolve(base, ".")?,
            path: listing::resolve(base, path)?,
            options: options.to_vec(),
            time_zone: time_zone.to_owned(),
        })
    }

    /// The columns, if no file need be opened to know them.
    pub fn declared_schema(&self) -> Option<SchemaRef> {
        self.complete(
            self.options
                .schema
                .as_ref()?
                .fields()
                .iter()
                .map(|field| field.as_ref().clone()),
        )
    }

    /// The columns that the options alone tell of, for a dry run without files.
    pub fn hinted_schema(&self) -> Option<SchemaRef> {
        let hints = self
            .options
            .hints
            .iter()
            .flat_map(|hints| hints.fields())
            .map(|field| field.as_ref().clone());
        let mut fields: Vec<Field> = hints.collect();
        if self.options.format == Some(Format::Text)
            && !fields
                .iter()
                .any(|field| field.name().eq_ignore_ascii_case(lines::COLUMN))
        {
            fields.insert(0, Field::new(lines::COLUMN, DataType::Utf8View, true));
        }
        self.complete(fields)
    }

    pub fn is_local(&self) -> bool {
        self.definition.path.is_absolute()
    }

    pub fn on_change(&self) -> crate::OnChange {
        self.options.on_change
    }

    /// The path that it had before, as it was written.
    pub fn renamed_from(&self) -> Option<&str> {
        self.options.renamed_from.as_deref()
    }

    /// The files that are ready to be read. It is an error if the path does not exist.
    pub fn list(&self) -> Result<Listing> {
        listing::list(self.base(), &self.definition.path, &self.options)
    }

    /// The columns of `known`, in place and with their types unless a hint gives another, and
    /// whatever `files` add, inside structs too. `None` if nothing tells of any column yet.
    pub fn infer_schema(
        &self,
        root: &Path,
        files: &[SourceFile],
        known: Option<&Schema>,
    ) -> Result<Option<SchemaRef>> {
        match self.declared_schema() {
            Some(declared) => Ok(Some(declared)),
            None => Ok(self.complete(infer::columns(self, root, files, known)?)),
        }
    }

    /// A table of `files`. `schema` is the declared or the inferred one, and may have
    /// [`crate::metadata_field`] added last.
    pub fn provider(
        &self,
        root: &Path,
        files: Vec<SourceFile>,
        schema: SchemaRef,
    ) -> Arc<FileTable> {
        Arc::new(FileTable {
            source: self.clone(),
            root: root.to_owned(),
            files: files.into(),
            schema,
        })
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    pub(crate) fn base(&self) -> &Path {
        &self.definition.base
    }

    /// Adds the column for rescued data, which is always text.
    fn complete(&self, fields: impl IntoIterator<Item = Field>) -> Option<SchemaRef> {
        let mut fields: Vec<Field> = fields.into_iter().collect();
        if fields.is_empty() {
            return None;
        }
        match fields
            .iter_mut()
            .find(|field| self.options.is_rescued_column(field.name()))
        {
            Some(rescued) => rescued.set_data_type(DataType::Utf8View),
            None => fields.extend(
                self.options
                    .rescued_column
                    .iter()
                    .map(|name| Field::new(name, DataType::Utf8View, true)),
            ),
        }
        Some(Arc::new(Schema::new(fields)))
    }
}

impl TryFrom<Definition> for FileSource {
    type Error = FileError;

    fn try_from(definition: Definition) -> Result<Self> {
        let options = Options::parse(&definition.options, &definition.time_zone)?;
        Ok(Self {
            definition: Arc::new(definition),
            options: Arc::new(options),
        })
    }
}

impl From<FileSource> for Definition {
    fn from(source: FileSource) -> Self {
        Arc::unwrap_or_clone(source.definition)
    }
}

impl fmt::Debug for FileSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.definition.fmt(f)
    }
}

impl fmt::Display for FileSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&listing::shown(self.base(), &self.definition.path))
    }
}

/// The XXH3-128 of a file's bytes. It is an error if the file no longer has the listed stamp.
pub fn content_hash(root: &Path, file: &SourceFile) -> Result<u128> {
    let hash = || {
        let mut opened = Opened::new(root, file)?;
        let (mut hasher, mut block) = (
            XxHash3_128::new(),
            vec![0; file.size.min(128 << 10) as usize],
        );
        loop {
            match opened.read(&mut block)? {
                0 => return opened.verify().map(|()| hasher.finish_128()),
                count => hasher.write(&block[..count]),
            }
        }
    };
    hash().map_err(|stop: Stop| stop.explain(root.join(&file.path).display().to_string(), |_| None))
}
