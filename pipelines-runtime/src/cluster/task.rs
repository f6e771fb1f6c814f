//! Runs one partition of a fragment, on an executor.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{internal_datafusion_err, internal_err};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::Count;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::union::UnionExec;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use pipelines_spark_sql::Recipes;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Plan;
use super::census::other_build;
use super::fragment::Fragment;
use super::inlet::{Inlet, relabelled};
use super::stages::partitions;
use super::wire::{Wire, pack, unpack};
use crate::error::{Fault, Result};
use crate::execute::{AnyErrand, Ending, Workers, misfits, result_schema};
use crate::memory::Memory;
use crate::plans::{BucketedExec, for_one_task, trimmed};
use crate::session::Sessions;
use crate::sources::Brokers;

/// What the tasks of an executor share.
pub(super) struct Host {
    pub build: String,
    pub memory: Arc<Memory>,
    pub brokers: Arc<Brokers>,
    pub slots: usize,
}

/// The run that work belongs to.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Origin {
    pub build: String,
    pub run_id: String,
    pub time_zone: String,
}

#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a job has one")]
pub(super) enum Work {
    Plan {
        plan: ByteBuf,
        recipes: Recipes,
        ending: Ending,
    },
    /// One for each partition.
    Errands(Vec<AnyErrand>),
}

impl Origin {
    pub fn fragment(
        &self,
        work: &Work,
        schema: SchemaRef,
        partitions: usize,
        shuffles: Vec<Plan>,
    ) -> datafusion::error::Result<Plan> {
        let (origin, work) = (self.clone(), pack(work)?.into());
        Ok(Fragment {
            origin,
            schema,
            partitions,
            work,
        }
        .into_plan(shuffles, None))
    }

    pub fn errands(&self, errands: Vec<AnyErrand>) -> datafusion::error::Result<Plan> {
        let count = errands.len();
        self.fragment(&Work::Errands(errands), result_schema(), count, Vec::new())
    }
}

pub(super) struct Task {
    pub host: Arc<Host>,
    pub fragment: Arc<Fragment>,
    pub partition: usize,
    pub inputs: Vec<Plan>,
    /// Ballista's.
    pub context: Arc<TaskContext>,
    pub misfits: Count,
}

impl Task {
    pub async fn start(self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (origin, host) = (&self.fragment.origin, &self.host);
        if origin.build != host.build {
            return Err(other_build("an executor"));
        }
        let here = Workers {
            run_id: origin.run_id.as_str().into(),
            sessions: Sessions::new(&origin.run_id, host.memory.clone())
                .map_err(Fault::invalid)?
                .into(),
            brokers: host.brokers.clone(),
            cluster: None,
        };
        let (plan, recipes, ending) = match unpack(&self.fragment.work)? {
            Work::Plan {
                plan,
                recipes,
                ending,
            } => (plan, recipes, ending),
            Work::Errands(mut errands) => {
                let result = errands.swap_remove(self.partition).run(&here).await?;
                return Ok(stream::iter([Ok(result)]).boxed());
            }
        };
        let mut session = SessionState::clone(&*here.sessions.in_zone(&origin.time_zone)?);
        // Memory is shared among as many tasks as there are partitions in one process.
        session
            .config_mut()
            .options_mut()
            .execution
            .target_partitions = host.slots;
        let context = session.task_ctx();
        session
            .config_mut()
            .options_mut()
            .execution
            .target_partitions = 1;
        let whole = Wire::unpacking(&session, recipes, here, &self).unpack_plan(&plan)?;
        if partitions(&whole) != self.fragment.partitions {
            return Err(
                internal_datafusion_err!("a plan has other partitions once it is decoded").into(),
            );
        }
        let plan = for_one_task(
            only(whole.clone(), self.partition)?,
            session.config_options(),
        )?;
        let rows = match ending {
            Ending::Rows => plan.execute(0, context)?.err_into().boxed(),
            Ending::Write(write) => write
                .of(plan, &session)?
                .execute(0, context)?
                .err_into()
                .boxed(),
            Ending::Hold(hold) => stream::once(hold.run(plan.execute(0, context)?)).boxed(),
        };
        let schema = self.fragment.schema.clone();
        let rows = rows.map(move |batch: Result<_>| trimmed(relabelled(&batch?, &schema)?));
        let count = stream::once(async move { self.misfits.add(misfits(&whole) as usize) });
        Ok(rows.chain(count.filter_map(|()| async { None })).boxed())
    }
}

/// One partition of `plan` as a plan of its own, which touches no other's rows.
fn only(plan: Plan, partition: usize) -> datafusion::error::Result<Plan> {
    if plan.children().is_empty() || plan.is::<RecursiveQueryExec>() {
        return Ok(Inlet::of(plan, partition..partition + 1));
    }
    if let Some(union) = plan.downcast_ref::<UnionExec>() {
        let mut parts = (union.inputs().iter())
            .flat_map(|input| (0..partitions(input)).map(move |place| (input, place)));
        return match parts.nth(partition) {
            Some((input, place)) => {
                // With an empty partner, it keeps the union's own names for its columns.
                let none = Arc::new(EmptyExec::new(plan.schema()));
                let both = UnionExec::try_new(vec![none, only(input.clone(), place)?])?;
                Ok(Arc::new(CoalescePartitionsExec::new(both)))
            }
            None => internal_err!("a union has no partition {partition}"),
        };
    }
    if let Some(keyed) = plan.downcast_ref::<BucketedExec>() {
        return Ok(keyed.over(only(plan.children()[0].clone(), partition)?));
    }
    // An input of one partition is the side of a join that every task needs.
    let own_part = |input: Plan| {
        let place = if partitions(&input) == 1 {
            0
        } else {
            partition
        };
        only(input, place).map(Transformed::yes)
    };
    plan.map_children(own_part).data()
}
