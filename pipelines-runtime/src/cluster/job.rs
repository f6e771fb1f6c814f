//! One try at running stages on a cluster.

use std::time::{Duration, Instant};

use ballista_core::client::BallistaClient;
use ballista_core::config as key;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::operator_metric::Metric;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobMetricsParams,
    GetJobStatusParams, KeyValuePair, PartitionLocation, execute_query_result,
};
use datafusion::execution::SendableRecordBatchStream;
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use futures::{StreamExt, TryStreamExt, stream};
use pipelines_core::Diagnostic;
use pipelines_files::MISFITS_METRIC;

use super::census::Census;
use super::fragment::{FragmentCodec, fault_in};
use super::{Driver, MESSAGE_BYTES, Plan};
use crate::error::{Fault, FaultKind, Result};
use crate::execute::{Allowance, Ran};

const ROLL_CALL: Duration = Duration::from_millis(500);
const FETCHES_AT_ONCE: usize = 16;

/// It is cancelled if it is dropped while it runs.
pub(super) struct Job<'a> {
    driver: &'a Driver,
    id: String,
    /// The executors that have been seen since it was submitted.
    census: Census,
    has_ended: bool,
}

pub(super) fn lost(cause: impl ToString) -> Fault {
    Fault::new(FaultKind::Lost, Diagnostic::new(cause.to_string()))
}

fn settings() -> Vec<KeyValuePair> {
    let settings = [
        (key::BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE, MESSAGE_BYTES),
        // The job is run again in any case, so waiting for a lost executor gains nothing.
        (key::BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS, 100),
        (
            key::BALLISTA_SHUFFLE_SORT_BASED_MEMORY_LIMIT_PER_TASK_BYTES,
            64 << 20,
        ),
    ];
    let pair = |(key, value): (&str, usize)| KeyValuePair {
        key: key.to_owned(),
        value: Some(value.to_string()),
    };
    settings.map(pair).into()
}

impl<'a> Job<'a> {
    pub async fn submit(driver: &'a Driver, stages: &Plan, census: Census) -> Result<Self> {
        let plan =
            physical_plan_to_bytes_with_extension_codec(stages.clone(), &FragmentCodec::new(None))?;
        let query = ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(plan.into())),
            settings: settings(),
            session_id: "pipelines".to_owned(),
            operation_id: String::new(),
        };
        let answer = driver.client().execute_query(query).await;
        match answer
            .map_err(|error| driver.scheduler.unreachable(&error))?
            .into_inner()
            .result
        {
            Some(execute_query_result::Result::Success(accepted)) => Ok(Self {
                driver,
                id: accepted.job_id,
                census,
                has_ended: false,
            }),
            refusal => Err(Fault::data(Diagnostic::new(format!(
                "{} refused a plan: {refusal:?}",
                driver.scheduler
            )))),
        }
    }

    /// A fault that is [`FaultKind::Lost`] is none of the plan's.
    pub async fn outcome(mut self, most: Allowance, counts_misfits: bool) -> Result<Ran> {
        let mut locations = self.wait().await?;
        self.call_roll().await?;
        let misfits = if counts_misfits {
            self.misfits().await?
        } else {
            0
        };
        locations.sort_by_key(|location| location.map_partition_id);
        locations.retain(|location| {
            location
                .partition_stats
                .as_ref()
                .is_none_or(|stats| stats.num_rows != 0)
        });
        let rows = stream::iter(locations).map(fetch).buffered(FETCHES_AT_ONCE);
        let rows = rows.map_ok(|rows| rows.map_err(lost)).try_flatten().boxed();
        Ok(Ran {
            batches: most.collect(rows).await?,
            misfits,
        })
    }

    async fn wait(&mut self) -> Result<Vec<PartitionLocation>> {
        let (start, mut called) = (Instant::now(), Instant::now());
        loop {
            tokio::time::sleep((start.elapsed() / 32).min(Duration::from_millis(50))).await;
            let asked = GetJobStatusParams {
                job_id: self.id.clone(),
            };
            let answer = self.driver.client().get_job_status(asked).await;
            let answer = answer.map_err(|error| self.driver.scheduler.unreachable(&error))?;
            match answer.into_inner().status.and_then(|status| status.status) {
                Some(Status::Successful(job)) => {
                    self.has_ended = true;
                    return Ok(job.partition_location);
                }
                Some(Status::Failed(job)) => {
                    self.has_ended = true;
                    return Err(fault_in(&job.error).unwrap_or_else(|| lost(job.error)));
                }
                None if start.elapsed() > super::census::PATIENCE => {
                    return Err(lost("the scheduler does not know it"));
                }
                _ if called.elapsed() >= ROLL_CALL => {
                    self.call_roll().await?;
                    called = Instant::now();
                }
                _ => {}
            }
        }
    }

    async fn call_roll(&mut self) -> Result<()> {
        let now = self.driver.scheduler.census().await?;
        let is_whole = self
            .census
            .slots
            .keys()
            .all(|executor| now.slots.contains_key(executor));
        self.census = now;
        is_whole
            .then_some(())
            .ok_or_else(|| lost("an executor was lost"))
    }

    async fn misfits(&self) -> Result<u64> {
        let asked = GetJobMetricsParams {
            job_id: self.id.clone(),
        };
        let stages = self
            .driver
            .client()
            .get_job_metrics(asked)
            .await
            .map_err(lost)?
            .into_inner()
            .stages;
        let operators = stages.into_iter().flat_map(|stage| stage.operators);
        let metrics = operators.flat_map(|operator| operator.metrics);
        let counts = metrics.filter_map(|metric| match metric.metric? {
            Metric::Count(count) if count.name == MISFITS_METRIC => Some(count.value),
            _ => None,
        });
        Ok(counts.sum())
    }
}

async fn fetch(location: PartitionLocation) -> Result<SendableRecordBatchStream> {
    let known = location.executor_meta.zip(location.partition_id);
    let (executor, partition) = known.ok_or_else(|| lost("a result has no place"))?;
    let client = BallistaClient::try_new(
        &executor.host,
        executor.port as u16,
        MESSAGE_BYTES,
        false,
        None,
        1,
        0,
        0,
        0,
    );
    let (mut client, partition) = (client.await.map_err(lost)?, partition.into());
    let rows = client.fetch_partition(
        &executor.id,
        &partition,
        location.file_id,
        location.is_sort_shuffle,
        false,
    );
    rows.await.map_err(lost)
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        let (mut client, job_id, has_ended) =
            (self.driver.client(), self.id.clone(), self.has_ended);
        self.driver.in_background(async move {
            // If this fails, the scheduler has gone, and the job with it.
            match has_ended {
                true => drop(
                    client
                        .clean_job_data(CleanJobDataParams {
                            job_id,
                            remove_stage_ids: Vec::new(),
                        })
                        .await,
                ),
                false => drop(client.cancel_job(CancelJobParams { job_id }).await),
            }
        });
    }
}
