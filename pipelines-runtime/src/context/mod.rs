//! What a query function is given. Whatever it reads through this becomes an edge of the graph.
//!
//! Nothing here is generic or `async fn`, so that none of it is compiled again in the user's crate.

mod external;
mod file_reader;
mod fixtures;
mod kafka_reader;
mod relations;
mod sources;

use std::sync::{Arc, Mutex};

use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::prelude::DataFrame;
pub use file_reader::{FileReader, Format};
use futures::FutureExt;
use futures::future::BoxFuture;
pub use kafka_reader::KafkaReader;
use pipelines_core::{Conf, DatasetId, Location, Namespace, split_name};

use crate::error::Fault;
use crate::progress::FlowProgress;
use crate::project::{Flow, Query};
use crate::quality::ViewCheck;
use crate::resolve::Resolver;
use crate::tables::Stored;

/// The way from a query function to the pipeline's datasets, files and settings.
///
/// A function only describes its rows. It is called before anything runs, maybe more than once.
pub struct Context {
    pub(crate) reader: Reader,
    namespace: Namespace,
    conf: Arc<Conf>,
    pub(crate) session: Arc<SessionState>,
    /// The expectations of the views that were read.
    pub(crate) view_checks: Mutex<Vec<ViewCheck>>,
}

/// On whose behalf a query is planned.
#[derive(Clone)]
pub(crate) struct Reader {
    pub resolver: Arc<Resolver>,
    /// `None` for a query from the command line.
    pub dataset: Option<DatasetId>,
    /// The table that the rows are for, and what the flow has read for it.
    pub memory: Option<Arc<(Stored, FlowProgress)>>,
    /// How many views lie between that table and this query.
    pub depth: usize,
}

impl Reader {
    pub fn nobody(resolver: &Arc<Resolver>) -> Self {
        Self {
            resolver: resolver.clone(),
            dataset: None,
            memory: None,
            depth: 0,
        }
    }
}

#[track_caller]
fn caller() -> Location {
    let at = std::panic::Location::caller();
    Location::new(at.file(), at.line() as usize, at.column() as usize)
}

impl Context {
    pub(crate) fn new(
        reader: Reader,
        namespace: &Namespace,
        conf: &Arc<Conf>,
    ) -> Result<Self, Fault> {
        let session = reader.resolver.project.sessions.get(conf)?;
        Ok(Self {
            reader,
            namespace: namespace.clone(),
            conf: conf.clone(),
            session,
            view_checks: Mutex::default(),
        })
    }

    /// For a query that is no flow's.
    pub(crate) fn of_nobody(resolver: &Arc<Resolver>) -> Result<Self, Fault> {
        let spec = &resolver.project.spec;
        Self::new(
            Reader::nobody(resolver),
            &spec.namespace,
            &Arc::new(spec.conf.clone()),
        )
    }

    /// Calls the query of `flow`, for which this context was made.
    pub(crate) async fn plan(&self, flow: &Flow) -> Result<LogicalPlan, Fault> {
        let planned = crate::panic::catch(async {
            match &flow.query {
                Query::Sql(sql) => self.plan_sql(&sql.text, Some(&sql.location)).await,
                Query::Rust(function) => match function(self).await {
                    Ok(frame) => Ok(frame.into_unoptimized_plan()),
                    Err(error) => Err(Fault::planning(&error, None)),
                },
            }
        });
        planned
            .await
            .map_err(Fault::data)?
            .map_err(|fault| fault.at(&flow.location))
    }

    fn frame<'a>(
        &'a self,
        at: Location,
        plan: impl Future<Output = Result<LogicalPlan, Fault>> + Send + 'a,
    ) -> BoxFuture<'a, Result<DataFrame>> {
        let frame = move |plan: Result<LogicalPlan, Fault>| {
            Ok(DataFrame::new(
                SessionState::clone(&self.session),
                plan.map_err(|fault| fault.at(&at))?,
            ))
        };
        plan.map(frame).boxed()
    }

    /// All the rows of a dataset of this pipeline, or of another table in the warehouse.
    #[track_caller]
    pub fn table(&self, name: &str) -> BoxFuture<'_, Result<DataFrame>> {
        let parts = split_name(name);
        self.frame(caller(), async move {
            self.read_table(&parts, false, &[], None).await
        })
    }

    /// The rows of a table that this flow has not read yet.
    #[track_caller]
    pub fn stream(&self, name: &str) -> BoxFuture<'_, Result<DataFrame>> {
        let parts = split_name(name);
        self.frame(caller(), async move {
            self.read_table(&parts, true, &[], None).await
        })
    }

    /// As [`Self::stream`], but passes over each commit that updated or deleted rows of the table.
    #[track_caller]
    pub fn stream_skipping_changes(&self, name: &str) -> BoxFuture<'_, Result<DataFrame>> {
        let (parts, options) = (
            split_name(name),
            [(relations::SKIP_CHANGE_COMMITS.to_owned(), "true".to_owned())],
        );
        self.frame(caller(), async move {
            self.read_table(&parts, true, &options, None).await
        })
    }

    /// A query in Spark SQL. It may read streams, and use `${key}` for a setting.
    #[track_caller]
    pub fn sql(&self, query: &str) -> BoxFuture<'_, Result<DataFrame>> {
        let at = caller();
        let query = self.substitute(query, &at);
        self.frame(at, async move { self.plan_sql(&query?, None).await })
    }

    /// The files at `path`, a file, folder or glob from the project's folder, as they are now.
    #[track_caller]
    pub fn read_files(&self, path: &str) -> FileReader<'_> {
        FileReader::new(self, path, false, caller())
    }

    /// The files at `path` that this flow has not read yet.
    #[track_caller]
    pub fn stream_files(&self, path: &str) -> FileReader<'_> {
        FileReader::new(self, path, true, caller())
    }

    /// The records that this flow has not read yet, from the brokers at `servers`.
    #[track_caller]
    pub fn stream_kafka(&self, servers: &str) -> KafkaReader<'_> {
        KafkaReader::new(self, caller()).option("bootstrapServers", servers)
    }

    /// A value from the spec's `configuration`, or from `--conf`.
    #[track_caller]
    pub fn conf(&self, key: &str) -> Result<&str> {
        let at = caller();
        Ok(self
            .conf
            .get(key)
            .map_err(|error| Fault::invalid(error.at(&at)))?)
    }

    /// The id of the run that writes the row. In SQL it is `pipeline_run_id()`.
    pub fn run_id(&self) -> Expr {
        self.reader
            .resolver
            .project
            .sessions
            .run_id()
            .call(Vec::new())
    }

    /// A call of a scalar or aggregate function that `#[udf]` registered.
    #[track_caller]
    pub fn call(&self, function: &str, arguments: Vec<Expr>) -> Result<Expr> {
        let name = function.to_lowercase();
        match (self.session.udf(&name), self.session.udaf(&name)) {
            (Ok(scalar), _) => Ok(scalar.call(arguments)),
            (_, Ok(aggregate)) => Ok(aggregate.call(arguments)),
            _ => {
                let known = self.session.udfs().into_iter().chain(self.session.udafs());
                let hint = pipelines_core::did_you_mean(&name, known)
                    .unwrap_or("mark it with #[udf]".to_owned());
                let diagnostic =
                    pipelines_core::Diagnostic::new(format!("unknown function `{function}`"));
                Err(Fault::invalid(diagnostic.hint(hint).at(&caller())).into())
            }
        }
    }

    /// Places in a Rust string say nothing of places in its file, so an error points to the call.
    fn substitute(&self, text: &str, call: &Location) -> Result<String, Fault> {
        let substituted = self.conf.substitute(text, call);
        substituted.map_err(|error| {
            Fault::invalid(pipelines_core::Diagnostic {
                location: Some(call.clone()),
                ..error
            })
        })
    }
}
