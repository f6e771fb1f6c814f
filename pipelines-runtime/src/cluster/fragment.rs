//! The node that stands for all of a stage's work, as Ballista sees it.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::common::{Result, internal_err};
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use futures::{FutureExt, StreamExt, TryFutureExt};
use pipelines_core::{Diagnostic, Location};
use pipelines_files::MISFITS_METRIC;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Plan;
use super::task::{Host, Origin, Task};
use super::wire::{pack, unpack};
use crate::error::{Fault, FaultKind};
use crate::plans::plain_properties;

#[derive(Serialize, Deserialize)]
pub(super) struct Fragment {
    pub origin: Origin,
    pub schema: SchemaRef,
    pub partitions: usize,
    /// A packed [`super::task::Work`], which only an executor looks into.
    pub work: ByteBuf,
}

#[derive(Clone)]
pub(super) struct FragmentExec {
    fragment: Arc<Fragment>,
    /// The shuffles that it reads.
    inputs: Vec<Plan>,
    host: Option<Arc<Host>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl Fragment {
    pub fn into_plan(self, inputs: Vec<Plan>, host: Option<Arc<Host>>) -> Plan {
        Arc::new(FragmentExec {
            properties: plain_properties(self.schema.clone(), self.partitions),
            fragment: self.into(),
            inputs,
            host,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

impl fmt::Debug for FragmentExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for FragmentExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for FragmentExec {
    fn name(&self) -> &str {
        "FragmentExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            inputs,
            metrics: ExecutionPlanMetricsSet::new(),
            ..Self::clone(&self)
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let Some(host) = self.host.clone() else {
            return internal_err!("only an executor runs a fragment");
        };
        let task = Task {
            host,
            fragment: self.fragment.clone(),
            partition,
            inputs: self.inputs.clone(),
            context,
            misfits: MetricBuilder::new(&self.metrics).global_counter(MISFITS_METRIC),
        };
        let rows =
            std::panic::AssertUnwindSafe(task.start().boxed().try_flatten_stream()).catch_unwind();
        let panicked = |panic: Box<_>| Err(Fault::data(crate::panic::describe(&*panic)));
        let rows = rows.map(move |rows| rows.unwrap_or_else(panicked).map_err(as_text));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

const FAULT_MARK: &str = "pipelines-fault:";

type SentFault = (
    FaultKind,
    String,
    Option<(String, usize, usize)>,
    Option<String>,
);

/// Ballista passes an error on as text, inside its own.
fn as_text(fault: Fault) -> DataFusionError {
    let (kind, file, diagnostic) = (fault.kind, fault.file.clone(), fault.first());
    let place = diagnostic
        .location
        .as_ref()
        .map(|at| (at.file.to_string(), at.line, at.column));
    let sent: SentFault = (kind, diagnostic.to_text(), place, file);
    let packed = BASE64_STANDARD.encode(pack(&sent).unwrap_or_default());
    DataFusionError::Execution(format!("{FAULT_MARK}{packed};"))
}

pub(super) fn fault_in(text: &str) -> Option<Fault> {
    let (packed, _) = text.split_once(FAULT_MARK)?.1.split_once(';')?;
    let (kind, text, place, file): SentFault =
        unpack(&BASE64_STANDARD.decode(packed).ok()?).ok()?;
    let mut diagnostic = Diagnostic::from_text(&text);
    diagnostic.location = place.map(|(file, line, column)| Location::new(file, line, column));
    Some(Fault {
        file,
        ..Fault::new(kind, diagnostic)
    })
}

/// Ballista's nodes, and fragments. The first byte tells which.
pub(super) struct FragmentCodec {
    ballista: BallistaPhysicalExtensionCodec,
    host: Option<Arc<Host>>,
}

impl FragmentCodec {
    pub fn new(host: Option<Arc<Host>>) -> Self {
        let ballista = BallistaPhysicalExtensionCodec::default();
        Self { ballista, host }
    }
}

impl fmt::Debug for FragmentCodec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("FragmentCodec")
    }
}

impl PhysicalExtensionCodec for FragmentCodec {
    fn try_decode(&self, bytes: &[u8], inputs: &[Plan], context: &TaskContext) -> Result<Plan> {
        match bytes {
            [0, rest @ ..] => self.ballista.try_decode(rest, inputs, context),
            [_, rest @ ..] => {
                Ok(unpack::<Fragment>(rest)?.into_plan(inputs.to_vec(), self.host.clone()))
            }
            [] => internal_err!("a plan node is empty"),
        }
    }

    fn try_encode(&self, node: Plan, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.push(node.is::<FragmentExec>().into());
        match node.downcast_ref::<FragmentExec>() {
            Some(own) => pack(&own.fragment).map(|packed| bytes.extend(packed)),
            None => self.ballista.try_encode(node, bytes),
        }
    }
}
