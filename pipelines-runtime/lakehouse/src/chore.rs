//! Work on a table's data files that is no query's, as plain data that any process can carry out.

use async_trait::async_trait;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::utils::get_available_parallelism;
use datafusion::execution::SessionState;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::folder::Folder;
use crate::position_deletes::{DeleteFile, Marking};
use crate::scan::Reading;
use crate::{Result, WriteTarget, WrittenFile};

const WRITER_BYTES: usize = 192 << 20;
/// Marking is mostly waiting for the store.
const MARKINGS_AT_ONCE: usize = 16;

#[derive(Debug, Serialize, Deserialize)]
pub struct Chore(pub(crate) Kind);

#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "each stands for whole files")]
pub(crate) enum Kind {
    Rewrite {
        rows: Reading,
        sort_by: Vec<String>,
        target: WriteTarget,
    },
    Mark(Marking),
}

/// The files that a chore wrote.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Done {
    pub(crate) data: Vec<WrittenFile>,
    pub(crate) deletes: Option<DeleteFile>,
}

/// Other processes, which call [`Chore::do_all`].
#[async_trait]
pub trait Crew: Send + Sync {
    /// The results are in the order of the chores.
    async fn do_all(&self, chores: Vec<Chore>) -> Result<Vec<Done>>;
}

impl Chore {
    /// Each on a task of its own. Only a chore that sorts needs the `session`.
    pub async fn do_all(chores: Vec<Self>, session: Option<&SessionState>) -> Result<Vec<Done>> {
        let at_once = match chores.iter().all(|chore| matches!(chore.0, Kind::Mark(_))) {
            true => MARKINGS_AT_ONCE,
            false => get_available_parallelism(),
        };
        let (session, mut done) = (session.cloned(), Vec::new());
        let start = move |chore: Self| SpawnedTask::spawn(chore.run(session.clone())).join_unwind();
        let mut running = stream::iter(chores).map(start).buffered(at_once).boxed();
        while let Some(ended) = running.next().await {
            done.push(ended.map_err(object_store::Error::from)??);
        }
        Ok(done)
    }

    async fn run(self, session: Option<SessionState>) -> Result<Done> {
        let mut done = Done::default();
        match self.0 {
            Kind::Mark(marking) => done.deletes = Some(marking.write().await?),
            Kind::Rewrite {
                rows,
                sort_by,
                target,
            } => {
                let mut rows = match session.filter(|_| !sort_by.is_empty()) {
                    Some(session) => rows.sorted(&sort_by, &session)?,
                    None => rows.rows(),
                };
                let mut writer = target.writer(WRITER_BYTES)?;
                while let Some(batch) = rows.try_next().await? {
                    writer.write(&batch).await?;
                }
                done.data = writer.finish().await?;
            }
        }
        Ok(done)
    }
}

impl Folder {
    pub async fn have_done(
        &self,
        chores: Vec<Chore>,
        session: Option<&SessionState>,
    ) -> Result<Vec<Done>> {
        let Some(crew) = self.services.crew.as_ref().filter(|_| !chores.is_empty()) else {
            return Chore::do_all(chores, session).await;
        };
        let done = crew.do_all(chores).await?;
        for one in &done {
            let data = one.data.first().map(|file| &file.name);
            for file in data
                .into_iter()
                .chain(one.deletes.as_ref().map(|file| &file.name))
            {
                self.confirm(file).await?;
            }
        }
        Ok(done)
    }
}
