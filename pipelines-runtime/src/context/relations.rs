//! Turns what a query names into plans: datasets, stored tables and table functions.

use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::TableReference;
use pipelines_core::{DatasetId, DatasetKind, Diagnostic, Location, did_you_mean};
use pipelines_spark_sql::{AsOf, Query, Relation, Target};

use super::Context;
use super::external;
use crate::error::{Fault, FaultKind, Result, place_of};
use crate::plans::scan_of;
use crate::sources::{Input, Source, TableInput, snapshot_at};

const FORMATS: [&str; 4] = ["csv", "json", "parquet", "text"];
pub(super) const SKIP_CHANGE_COMMITS: &str = "skipChangeCommits";

fn invalid<T>(message: String, hint: impl Into<String>) -> Result<T> {
    Err(Fault::invalid(Diagnostic::new(message).hint(hint)))
}

impl Context {
    /// `start` is where the text is in its file.
    pub(crate) async fn plan_sql(
        &self,
        text: &str,
        start: Option<&Location>,
    ) -> Result<LogicalPlan> {
        let query = Query::parse(text).map_err(|error| Fault::planning(&error, start))?;
        let (mut inputs, mut faults) = (Vec::new(), Vec::new());
        for relation in query.relations() {
            let place = start
                .zip(relation.span)
                .map(|(start, span)| place_of(span, start));
            match (self.read_relation(relation).await, place) {
                (Ok(input), _) => inputs.push(input),
                (Err(fault), Some(place)) => faults.push(fault.at(&place)),
                (Err(fault), None) => faults.push(fault),
            }
        }
        let (wrong, others): (Vec<_>, Vec<_>) = faults
            .into_iter()
            .partition(|fault| fault.kind == FaultKind::Invalid);
        if !wrong.is_empty() {
            return Err(Fault::all_invalid(
                wrong
                    .into_iter()
                    .flat_map(|fault| fault.diagnostics)
                    .collect(),
            ));
        }
        if let Some(fault) = others
            .into_iter()
            .min_by_key(|fault| fault.kind != FaultKind::Data)
        {
            return Err(fault);
        }
        query
            .plan(&self.session, inputs)
            .map_err(|error| Fault::planning(&error, start))
    }

    async fn read_relation(&self, relation: &Relation) -> Result<LogicalPlan> {
        let Relation {
            target,
            streaming,
            options,
            as_of,
            wants_metadata,
            ..
        } = relation;
        if as_of.is_some() && (*streaming || matches!(target, Target::Function { .. })) {
            return invalid(
                "only a whole table can be read as it was".to_owned(),
                "take out AS OF",
            );
        }
        match target {
            Target::Table(parts) => match &parts[..] {
                [format, path] if self.names_files(format, parts) => {
                    let options = [
                        &[("format".to_owned(), format.to_lowercase())],
                        &options[..],
                    ]
                    .concat();
                    self.read_file_source(path, &options, *streaming, *wants_metadata)
                        .await
                }
                _ => {
                    self.read_table(parts, *streaming, options, as_of.as_ref())
                        .await
                }
            },
            Target::Function { name, arguments } => match (name.as_str(), &arguments[..]) {
                ("read_files", [path]) => {
                    self.read_file_source(path, options, *streaming, *wants_metadata)
                        .await
                }
                ("read_files", _) => invalid(
                    "`read_files` takes one path".to_owned(),
                    "write read_files('folder', format => 'json')",
                ),
                ("read_kafka", []) => self.read_kafka(options, *streaming).await,
                ("read_kafka", _) => invalid(
                    "`read_kafka` takes only named options".to_owned(),
                    "write read_kafka(bootstrapServers => 'host:9092', subscribe => 'topic')",
                ),
                ("event_log", []) if !streaming => scan_of(
                    name,
                    crate::events::read(&self.reader.resolver.project).await?,
                ),
                ("event_log", _) => invalid(
                    "`event_log` is no stream, and takes no arguments".to_owned(),
                    "write event_log()",
                ),
                _ => {
                    let hint =
                        did_you_mean(name, ["read_files", "read_kafka", "event_log", "range"]);
                    invalid(
                        format!("unknown table function `{name}`"),
                        hint.unwrap_or("files are read with read_files(…)".to_owned()),
                    )
                }
            },
        }
    }

    /// Spark reads ``json.`some/path` `` as files, unless a dataset has that name.
    fn names_files(&self, format: &str, parts: &[String]) -> bool {
        let pipeline = &self.reader.resolver.project.pipeline;
        FORMATS.contains(&format.to_lowercase().as_str())
            && !self
                .namespace
                .qualify(parts)
                .is_ok_and(|name| pipeline.id_of(&name).is_some())
    }

    pub(crate) async fn read_table(
        &self,
        parts: &[String],
        streaming: bool,
        options: &[(String, String)],
        as_of: Option<&AsOf>,
    ) -> Result<LogicalPlan> {
        let resolver = &self.reader.resolver;
        let name = resolver
            .project
            .pipeline
            .qualify(parts, &self.namespace)
            .map_err(Fault::invalid)?;
        let skip_change_commits = skips_change_commits(options)?;
        if let Some(fixtures) = &resolver.project.fixtures
            && let Some(given) = self.given_table(fixtures, &name, streaming).await?
        {
            return Ok(given);
        }
        let id = resolver.project.pipeline.id_of(&name);
        if id.is_some_and(|id| resolver.project.pipeline[id].kind == DatasetKind::Sink) {
            return invalid(
                format!("`{name}` is a sink, so it keeps no rows"),
                "read its topic with read_kafka",
            );
        }
        if let Some(view) = id.filter(|id| !resolver.project.pipeline[*id].is_stored()) {
            return match as_of {
                Some(_) => invalid(
                    format!("the view `{name}` is not stored, so it has no history"),
                    "put AS OF on the tables that it reads",
                ),
                None => self.read_view(view, streaming).await,
            };
        }
        let declared = resolver
            .project
            .pipeline
            .external(&name)
            .map(external::columns)
            .transpose()?;
        let (columns, as_of) = match as_of {
            None if let Some(declared) = &declared => (
                external::stored_columns(resolver, &name, declared).await?,
                None,
            ),
            // The past does not wait for this run, so it makes no edge.
            Some(point) => {
                let stored = resolver.stored_table(&name).await?;
                let snapshot = snapshot_at(
                    &stored,
                    point,
                    &resolver.project.sessions.start(&self.conf)?,
                )
                .await?;
                (
                    stored
                        .table
                        .as_of(snapshot)?
                        .unwrap_or(stored.table)
                        .columns()
                        .clone(),
                    Some(snapshot),
                )
            }
            None => (
                resolver
                    .columns_of(&name, self.reader.dataset, streaming)
                    .await?,
                None,
            ),
        };
        let source = Source::Table(TableInput {
            name,
            skip_change_commits,
            as_of,
        });
        let scan = Input {
            source,
            streaming,
            columns,
        }
        .into_plan()?;
        match declared.filter(|_| as_of.is_none()) {
            Some(declared) => external::as_declared(scan, &declared),
            None => Ok(scan),
        }
    }

    async fn read_view(&self, id: DatasetId, streaming: bool) -> Result<LogicalPlan> {
        let resolver = &self.reader.resolver;
        let (view, dataset) = (
            resolver.view(id, &self.reader, streaming).await?,
            &resolver.project.pipeline[id],
        );
        let (name, zone) = (&dataset.name, dataset.flows[0].conf.time_zone());
        match (Input::any_stream_in(&view.plan), streaming) {
            (true, false) => {
                return invalid(
                    format!("the view `{name}` reads a stream, so it is one too"),
                    format!("read it with STREAM({name}) or `ctx.stream`, into a streaming table"),
                );
            }
            (false, true) => {
                return invalid(
                    format!("the view `{name}` reads no stream, so it cannot be streamed"),
                    "put STREAM inside the view, or read it from a materialized view",
                );
            }
            _ if zone != self.conf.time_zone() => {
                return invalid(
                    format!("the view `{name}` is in the time zone {zone}, and its reader is not"),
                    "set one zone for both",
                );
            }
            _ => {}
        }
        self.view_checks
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
            .extend(view.checks.iter().cloned());
        Ok(LogicalPlanBuilder::new(view.plan.clone())
            .alias(TableReference::bare(name.table()))?
            .build()?)
    }
}

fn skips_change_commits(options: &[(String, String)]) -> Result<bool> {
    options.iter().try_fold(false, |_, (key, value)| {
        match value.to_lowercase().parse() {
            Ok(skips) if key.eq_ignore_ascii_case(SKIP_CHANGE_COMMITS) => Ok(skips),
            _ => invalid(
                format!("`{key}` = `{value}` is no option of a table"),
                format!("the only one is {SKIP_CHANGE_COMMITS} = true"),
            ),
        }
    })
}
