//! The side that plans. It sees a job through, whatever happens to the executors.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use pipelines_core::Diagnostic;
use tokio::task::JoinSet;
use tonic::transport::Channel;

use super::census::{Census, PATIENCE, Scheduler, this_build};
use super::job::Job;
use super::stages::Stager;
use super::subqueries::with_subqueries_answered;
use super::task::Origin;
use super::{MESSAGE_BYTES, Plan};
use crate::error::{Fault, FaultKind, Result};
use crate::execute::{Allowance, AnyErrand, Cluster, Ending, Ran};
use crate::plans::for_cluster;

/// More tasks than slots even out their differences, and let an executor that joins late help.
const TASKS_PER_SLOT: usize = 2;
/// How long executors are given to turn up.
const WAIT_FOR_EXECUTORS: Duration = Duration::from_secs(10);
const MOST_TRIES: u32 = 8;

pub(crate) struct Driver {
    pub(super) scheduler: Scheduler,
    channel: OnceLock<Channel>,
    empty_since: Mutex<Option<Instant>>,
    /// The calls that cancel jobs and clear their rows away.
    farewells: Mutex<JoinSet<()>>,
}

impl Driver {
    pub fn at(url: &str) -> Result<Arc<dyn Cluster>> {
        Ok(Arc::new(Self {
            scheduler: Scheduler::at(url)?,
            channel: OnceLock::new(),
            empty_since: Mutex::default(),
            farewells: Mutex::default(),
        }))
    }

    pub(super) fn client(&self) -> SchedulerGrpcClient<Channel> {
        let connect = || {
            self.scheduler
                .endpoint
                .clone()
                .timeout(PATIENCE)
                .connect_lazy()
        };
        SchedulerGrpcClient::new(self.channel.get_or_init(connect).clone())
            .max_decoding_message_size(MESSAGE_BYTES)
            .max_encoding_message_size(MESSAGE_BYTES)
    }

    pub(super) fn in_background(&self, call: impl Future<Output = ()> + Send + 'static) {
        let mut farewells = self
            .farewells
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        while farewells.try_join_next().is_some() {}
        farewells.spawn(call);
    }

    /// Of a cluster that has executors.
    async fn census(&self) -> Result<Census> {
        loop {
            let census = self.scheduler.census().await?;
            let waited = {
                let mut since = self
                    .empty_since
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner);
                *since = census
                    .slots
                    .is_empty()
                    .then(|| since.unwrap_or_else(Instant::now));
                since.map(|since| since.elapsed())
            };
            match waited {
                None => return Ok(census),
                Some(waited) if waited < WAIT_FOR_EXECUTORS => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                Some(_) => {
                    let diagnostic =
                        Diagnostic::new(format!("{} has no executors", self.scheduler));
                    let hint = "start some with `pipelines cluster executor --scheduler URL`";
                    return Err(Fault::new(FaultKind::Passing, diagnostic.hint(hint)));
                }
            }
        }
    }

    /// A job that loses an executor is given up and run again whole. Running only the lost tasks
    /// again would mix two runs of a plan, which need not give the same rows each time.
    async fn see_through(
        &self,
        stages: Plan,
        most: Allowance,
        counts_misfits: bool,
    ) -> Result<Ran> {
        let mut tries = 0;
        loop {
            let job = Job::submit(self, &stages, self.census().await?).await?;
            let fault = match job.outcome(most, counts_misfits).await {
                Err(fault) if fault.kind == FaultKind::Lost => fault,
                ended => return ended,
            };
            tries += 1;
            if tries == MOST_TRIES {
                let context = format!("a job of {} failed {tries} times", self.scheduler);
                return Err(fault
                    .map(|cause| cause.about(&context))
                    .with_kind(FaultKind::Passing));
            }
            tokio::time::sleep(Duration::from_millis(20) * 2_u32.pow(tries)).await;
        }
    }
}

async fn origin(run_id: &str, session: Option<&SessionState>) -> Result<Origin> {
    let time_zone =
        session.and_then(|session| session.config_options().execution.time_zone.clone());
    Ok(Origin {
        build: this_build().await?,
        run_id: run_id.to_owned(),
        time_zone: time_zone.unwrap_or("UTC".to_owned()),
    })
}

#[async_trait]
impl Cluster for Driver {
    async fn width(&self) -> Result<usize> {
        Ok(TASKS_PER_SLOT * self.census().await?.slots.values().sum::<usize>())
    }

    async fn run(
        &self,
        run_id: &str,
        plan: &LogicalPlan,
        session: &SessionState,
        ending: Ending,
        most: Allowance,
    ) -> Result<Ran> {
        let (origin, partitions) = (origin(run_id, Some(session)).await?, self.width().await?);
        let (optimized, planning) = (session.optimize(plan)?, for_cluster(session, partitions));
        let stager = Stager {
            origin,
            session: &planning,
        };
        let run = |plan: LogicalPlan, ending, most| {
            let (planning, stager) = (&planning, &stager);
            async move {
                let physical = planning
                    .query_planner()
                    .create_physical_plan(&plan, planning)
                    .await?;
                let stages = stager.stages(physical.clone(), ending)?;
                self.see_through(stages, most, super::stages::reads_files(&physical))
                    .await
            }
        };
        let answer = |subquery| {
            run(
                subquery,
                Ending::Rows,
                Allowance {
                    rows: 1,
                    ..Allowance::ANY
                },
            )
        };
        let (answered, misfits) = with_subqueries_answered(optimized, answer).await?;
        let ran = run(answered, ending, most).await?;
        Ok(Ran {
            misfits: ran.misfits + misfits,
            ..ran
        })
    }

    async fn send(&self, run_id: &str, errands: Vec<AnyErrand>) -> Result<Vec<RecordBatch>> {
        let stage = origin(run_id, None).await?.errands(errands)?;
        Ok(self
            .see_through(stage, Allowance::ANY, false)
            .await?
            .batches)
    }

    async fn leave(&self) {
        let farewells = std::mem::take(
            &mut *self
                .farewells
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        );
        tokio::time::timeout(Duration::from_secs(2), farewells.join_all())
            .await
            .ok();
    }
}
