//! Work on files and topics that is no query's, as plain data that any process can carry out.

use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use pipelines_files::{FileSource, FileTable, ScanPlan, SourceFile, content_hash};
use pipelines_kafka::{Sender, Sink};
use pipelines_lakehouse::{Chore, Done, Reading};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Workers, result_row};
use crate::error::{Result, blocking};
use crate::progress::{FileRecord, Records};

pub(crate) trait Errand: Into<AnyErrand> + Send {
    type Output: Serialize + DeserializeOwned + Send;

    fn run(self, here: &Workers) -> impl Future<Output = Result<Self::Output>> + Send;
}

macro_rules! any_errand {
    ($($name:ident),*) => {
        #[derive(Serialize, Deserialize)]
        pub(crate) enum AnyErrand {
            $($name(Box<$name>)),*
        }

        $(impl From<$name> for AnyErrand {
            fn from(errand: $name) -> Self {
                Self::$name(errand.into())
            }
        })*

        impl AnyErrand {
            pub async fn run(self, here: &Workers) -> Result<RecordBatch> {
                match self {
                    $(Self::$name(errand) => result_row(&errand.run(here).await?)),*
                }
            }
        }
    };
}

any_errand!(HashFiles, InferColumns, CutFiles, DoChores, SendRows);

#[derive(Serialize, Deserialize)]
pub(crate) struct HashFiles {
    pub root: PathBuf,
    pub files: Vec<SourceFile>,
}

impl Errand for HashFiles {
    type Output = Records;

    async fn run(self, _: &Workers) -> Result<Records> {
        let record = move |file: SourceFile| {
            let hash = format!("{:032x}", content_hash(&self.root, &file)?);
            let (size, stamp) = (file.size, file.stamp);
            Ok((
                file.path,
                FileRecord {
                    size,
                    hash,
                    stamp,
                    origin: None,
                },
            ))
        };
        blocking(move || self.files.into_iter().map(record).collect()).await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct InferColumns {
    pub source: FileSource,
    pub root: PathBuf,
    pub files: Vec<SourceFile>,
    pub known: Option<Schema>,
}

impl Errand for InferColumns {
    type Output = Option<SchemaRef>;

    async fn run(self, _: &Workers) -> Result<Self::Output> {
        blocking(move || {
            Ok(self
                .source
                .infer_schema(&self.root, &self.files, self.known.as_ref())?)
        })
        .await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CutFiles {
    pub table: FileTable,
    pub projection: Vec<usize>,
    pub partitions: usize,
}

impl Errand for CutFiles {
    type Output = ScanPlan;

    async fn run(self, _: &Workers) -> Result<ScanPlan> {
        blocking(move || Ok(ScanPlan::new(&self.table, self.projection, self.partitions))).await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DoChores(pub Vec<Chore>);

impl Errand for DoChores {
    type Output = Vec<Done>;

    async fn run(self, here: &Workers) -> Result<Vec<Done>> {
        let session = here.sessions.in_zone("UTC")?;
        Ok(Chore::do_all(self.0, Some(&session)).await?)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SendRows {
    pub rows: Vec<Reading>,
    pub sink: Sink,
}

impl Errand for SendRows {
    type Output = ();

    async fn run(self, here: &Workers) -> Result<()> {
        let cluster = here.brokers.cluster(&self.sink.connection)?;
        let mut rows = stream::iter(self.rows).flat_map(Reading::rows).boxed();
        let mut sender = blocking(move || Ok(Sender::new(cluster, &self.sink)?)).await?;
        while let Some(batch) = rows.try_next().await? {
            sender = blocking(move || Ok(sender.send(&batch).map(|()| sender)?)).await?;
        }
        blocking(move || Ok(sender.finish()?)).await
    }
}
