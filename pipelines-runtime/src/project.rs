//! A project as it was declared: its spec, and the definitions in its SQL files and this binary.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use pipelines_core::{DatasetKind, Declarations, Diagnostic, Diagnostics, Pipeline, Spec, Sql};
use pipelines_lakehouse::Services;

use crate::catalog::open_warehouse;
use crate::error::Error;
use crate::execute::{Cluster, Workers};
use crate::memory::Memory;
use crate::registry::{self, QueryFunction};
use crate::repair::Repairs;
use crate::run::{Observer, RunEvent};
use crate::session::Sessions;
use crate::tables::Tables;
use crate::testing::Fixtures;

/// A flow's query. Only calling it tells the two kinds apart.
#[derive(Clone, Debug)]
pub(crate) enum Query {
    Sql(Sql),
    Rust(QueryFunction),
}

impl From<Sql> for Query {
    fn from(sql: Sql) -> Self {
        Self::Sql(sql)
    }
}

pub(crate) type Dataset = pipelines_core::Dataset<Query>;
pub(crate) type Flow = pipelines_core::Flow<Query>;

/// Serves one command: it has one run id, and remembers the tables that it has loaded.
pub struct Project {
    pub(crate) spec: Spec,
    pub(crate) pipeline: Pipeline<Query>,
    /// What was wrong with the definitions that `pipeline` leaves out.
    pub(crate) errors: Diagnostics,
    pub(crate) tables: Tables,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) workers: Workers,
    pub(crate) run_id: String,
    /// In a test, all that there is to read.
    pub(crate) fixtures: Option<Fixtures>,
    pub(crate) is_continuous: AtomicBool,
    observer: OnceLock<Observer>,
    repairs: OnceLock<Repairs>,
}

impl Project {
    /// Errors in definitions are kept for validation, which reports them with all others.
    pub fn load(spec: Spec) -> Result<Arc<Self>, Error> {
        Self::load_with(spec, |_| {})
    }

    /// As [`Self::load`], with the chance to wrap or replace the store, the clock and the ids.
    pub fn load_with(spec: Spec, adapt: impl FnOnce(&mut Services)) -> Result<Arc<Self>, Error> {
        Self::open(spec, None, None, adapt)
    }

    /// As [`Self::load`], for work that is done by the executors of the scheduler at `url`.
    #[cfg(feature = "cluster")]
    pub fn load_for_cluster(spec: Spec, url: &str) -> Result<Arc<Self>, Error> {
        Self::open(spec, Some(crate::cluster::Driver::at(url)?), None, |_| {})
    }

    pub(crate) fn open(
        spec: Spec,
        cluster: Option<Arc<dyn Cluster>>,
        fixtures: Option<Fixtures>,
        adapt: impl FnOnce(&mut Services),
    ) -> Result<Arc<Self>, Error> {
        let in_spec = |error: Diagnostic| Error::invalid(error.at(spec.location()));
        let mut warehouse = open_warehouse(&spec).map_err(|fault| in_spec(fault.first()))?;
        adapt(&mut warehouse.services);
        let run_id = (warehouse.services.ids)().to_string();
        let sessions =
            Arc::new(Sessions::new(&run_id, Memory::of_this_machine()).map_err(Error::invalid)?);
        sessions
            .get(&spec.conf)
            .map_err(|fault| in_spec(fault.first()))?;
        let workers = Workers {
            run_id: run_id.as_str().into(),
            sessions: sessions.clone(),
            brokers: Arc::default(),
            cluster,
        };
        if workers.cluster.is_some() {
            warehouse.services.crew = Some(Arc::new(workers.clone()));
        }

        let (mut found, mut errors) = (Declarations::default(), Diagnostics::default());
        registry::declare_all(&spec, &mut found, &mut errors);
        pipelines_core::sql::read_files(&spec, &mut found, &mut errors);
        if fixtures.is_some() {
            // A test sends nothing. It gets a table of what would be sent.
            let sinks = found
                .datasets
                .iter_mut()
                .filter(|dataset| dataset.kind == DatasetKind::Sink);
            sinks.for_each(|sink| sink.kind = DatasetKind::StreamingTable);
        }
        let pipeline = Pipeline::assemble(found, &mut errors);
        let schemas = pipeline
            .datasets()
            .flat_map(|(_, dataset)| dataset.options.renamed_from.iter().chain([&dataset.name]))
            .filter_map(|name| name.schema());
        let schemas = schemas
            .chain([spec.namespace.schema.as_str()])
            .unique()
            .map(str::to_owned)
            .collect();
        let datasets = pipeline.datasets().map(|(_, dataset)| dataset);
        let former_names = datasets
            .filter_map(|dataset| {
                Some((dataset.name.clone(), dataset.options.renamed_from.clone()?))
            })
            .collect();
        Ok(Arc::new(Self {
            spec,
            pipeline,
            errors,
            tables: Tables::new(warehouse, schemas, former_names),
            sessions,
            run_id,
            workers,
            fixtures,
            is_continuous: false.into(),
            observer: OnceLock::new(),
            repairs: OnceLock::new(),
        }))
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Fails if a statement or an attribute is wrong in itself.
    pub fn check_declarations(&self) -> Result<(), Error> {
        self.errors.clone().or_ok(()).map_err(Error::Invalid)
    }

    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// Fails unless its cluster, if it has one, can take work.
    pub async fn check_cluster(&self) -> Result<(), Error> {
        Ok(self.workers.width().await.map(drop)?)
    }

    /// Waits until its cluster has been told of all the work that was given up.
    pub async fn leave_cluster(&self) {
        if let Some(cluster) = &self.workers.cluster {
            cluster.leave().await;
        }
    }

    /// In place of three quarters of what the machine or its cgroup has.
    pub fn limit_memory(&self, bytes: usize) {
        self.sessions.memory.set_limit(bytes);
    }

    /// Has `observer` told of all that happens from now on. A project has one.
    pub fn observe(&self, observer: Observer) {
        self.observer.set(observer).ok();
    }

    /// Has the run make these. Call it before anything else.
    pub fn repair(&self, repairs: Repairs) {
        self.repairs.set(repairs).ok();
    }

    pub(crate) fn repairs(&self) -> &Repairs {
        self.repairs.get_or_init(Repairs::default)
    }

    pub(crate) fn tell(&self, event: RunEvent) {
        if let Some(observer) = self.observer.get() {
            observer(event);
        }
    }

    pub(crate) fn warn(&self, warning: Diagnostic) {
        self.tell(RunEvent::Warning(warning));
    }

    pub(crate) fn now(&self) -> chrono::DateTime<chrono::Utc> {
        (self.tables.warehouse.services.clock)()
    }
}
