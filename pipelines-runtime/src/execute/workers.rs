//! Whoever does the work on rows and files: this process, or the executors of a cluster.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::common::utils::get_available_parallelism;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use futures::future::try_join_all;
use itertools::Itertools;
use pipelines_lakehouse::{Chore, Crew, Done, LakehouseError};

use super::errand::{AnyErrand, DoChores, Errand};
use super::{Allowance, Ending, results_in};
use crate::error::Result;
use crate::session::Sessions;
use crate::sources::Brokers;

#[derive(Clone)]
pub(crate) struct Workers {
    pub run_id: Arc<str>,
    pub sessions: Arc<Sessions>,
    pub brokers: Arc<Brokers>,
    pub cluster: Option<Arc<dyn Cluster>>,
}

/// What a plan gave.
pub(crate) struct Ran {
    pub batches: Vec<RecordBatch>,
    /// Values that did not fit their column and were read as NULL.
    pub misfits: u64,
}

#[async_trait]
pub(crate) trait Cluster: Send + Sync {
    /// How many tasks a step should have.
    async fn width(&self) -> Result<usize>;
    async fn run(
        &self,
        run_id: &str,
        plan: &LogicalPlan,
        session: &SessionState,
        ending: Ending,
        most: Allowance,
    ) -> Result<Ran>;
    /// Gives a row for each, in order.
    async fn send(&self, run_id: &str, errands: Vec<AnyErrand>) -> Result<Vec<RecordBatch>>;
    async fn leave(&self);
}

impl fmt::Debug for Workers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Workers")
    }
}

impl Workers {
    pub async fn width(&self) -> Result<usize> {
        match &self.cluster {
            Some(cluster) => cluster.width().await,
            None => Ok(get_available_parallelism()),
        }
    }

    /// Deals `items` out to errands that run side by side. Their results are in order.
    pub async fn share<T, E: Errand>(
        &self,
        items: Vec<T>,
        errand: impl Fn(Vec<T>) -> E,
    ) -> Result<Vec<E::Output>> {
        if items.is_empty() {
            return Ok(Vec::new());
        }
        let share = items.len().div_ceil(self.width().await?);
        let shares = items.into_iter().batching(|items| {
            Some(items.take(share).collect_vec()).filter(|share| !share.is_empty())
        });
        let errands = shares.map(errand).collect();
        self.all(errands).await
    }

    pub async fn one<E: Errand>(&self, errand: E) -> Result<E::Output> {
        Ok(self.all(vec![errand]).await?.remove(0))
    }

    async fn all<E: Errand>(&self, errands: Vec<E>) -> Result<Vec<E::Output>> {
        match &self.cluster {
            Some(cluster) => results_in(
                &cluster
                    .send(&self.run_id, errands.into_iter().map_into().collect())
                    .await?,
            ),
            None => try_join_all(errands.into_iter().map(|errand| errand.run(self))).await,
        }
    }
}

#[async_trait]
impl Crew for Workers {
    async fn do_all(&self, chores: Vec<Chore>) -> Result<Vec<Done>, LakehouseError> {
        match self.share(chores, DoChores).await {
            Ok(done) => Ok(done.into_iter().flatten().collect()),
            Err(fault) => Err(LakehouseError::Elsewhere {
                is_passing: fault.may_pass(),
                message: fault.first().to_text(),
            }),
        }
    }
}
