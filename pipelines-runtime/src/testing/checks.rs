//! What a test can ask of its last run.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use pipelines_core::{
    Counts, DatasetName, Diagnostic, Diagnostics, Rows, find_table, same_name, split_name,
};

use super::{Fixture, Sandbox, failure, scratch_in};
use crate::admin::compare_rows;
use crate::context::Context;
use crate::error::{Error, Fault, Result};
use crate::execute::Executor;
use crate::plans::{self, columns_of};
use crate::resolve::{Mode, Resolver};
use crate::sources::{Binding, Input, Purpose};
use crate::{DatasetReport, Project, Status, Verdict};

impl Sandbox {
    fn last_run(&self) -> Result<&(Arc<Project>, Vec<DatasetReport>), Error> {
        self.last_run
            .as_ref()
            .ok_or_else(|| failure("nothing has been run yet".to_owned()))
    }

    fn report_of(&self, table: &str) -> Result<&DatasetReport, Error> {
        let (project, reports) = self.last_run()?;
        let id =
            find_table(table, &project.pipeline, &self.spec.namespace).map_err(Error::invalid)?;
        let name = project.pipeline[id].name.to_string();
        let report = reports.iter().find(|report| report.name == name);
        report.ok_or_else(|| failure(format!("`{name}` was not in the run")))
    }

    /// Fails unless just these tables failed in the last run, each with these words in its error.
    pub fn check_failures(&self, wanted: &[(&str, &str)]) -> Result<(), Error> {
        let (mut errors, mut excused) = (Diagnostics::default(), Vec::new());
        let reports = &self.last_run()?.1;
        for (table, words) in wanted {
            let report = self.report_of(table)?;
            let outcome = report
                .error
                .as_ref()
                .map_or(report.status.to_string(), |error| {
                    format!("failed with: {}", error.message)
                });
            if !report
                .error
                .as_ref()
                .is_some_and(|error| error.message.contains(words))
            {
                errors.push(Diagnostic::new(format!(
                    "`{}` should have failed with `{words}`, but {outcome}",
                    report.name
                )));
            }
            excused.push(&report.name);
        }
        let others = reports
            .iter()
            .filter(|report| !excused.contains(&&report.name));
        errors
            .extend(others.filter_map(|report| Some(reworded(report.error.clone()?, &self.given))));
        if errors.is_empty()
            && wanted.is_empty()
            && let Some(skipped) = reports
                .iter()
                .find(|report| report.status == Status::Skipped)
        {
            errors.push(reworded(Diagnostic::new(&skipped.reason), &self.given));
        }
        errors.or_ok(()).map_err(Error::Failed)
    }

    /// Of the last run.
    pub fn check_counts(
        &self,
        table: &str,
        expectation: &str,
        wanted: Counts,
    ) -> Result<(), Error> {
        let report = self.report_of(table)?;
        let all = &report.tally.expectations;
        let Some(count) = all.iter().find(|count| same_name(&count.name, expectation)) else {
            let names = all.iter().map(|count| &count.name).join(", ");
            let hint = if all.is_empty() {
                "it judged no rows".to_owned()
            } else {
                format!("it counted {names}")
            };
            let message = format!("`{}` has no counts of `{expectation}`", report.name);
            return Err(Error::failed(Diagnostic::new(message).hint(hint)));
        };
        if (count.passed, count.failed) != (wanted.passed, wanted.failed) {
            return Err(failure(format!(
                "`{expectation}` of `{}` has {} passed and {} failed, not {} and {}",
                report.name, count.passed, count.failed, wanted.passed, wanted.failed
            )));
        }
        Ok(())
    }

    /// In any order, and only in the columns that `wanted` has.
    pub async fn check_rows(&self, dataset: &str, wanted: &Rows, base: &Path) -> Result<(), Error> {
        if self.given.iter().any(|fixture| fixture.is_of(dataset)) {
            let diagnostic = Diagnostic::new(format!("`{dataset}` is given, so it is not run"));
            return Err(Error::failed(diagnostic.hint("give rows to what it reads")));
        }
        let folder = scratch_in(self.scratch.path())?;
        let mut fixture = Fixture::new(
            &format!("the expected rows of {dataset}"),
            folder.path().to_owned(),
        );
        fixture.add(wanted, base)?;
        let compared = compare(&self.last_run()?.0, dataset, &fixture).await;
        let verdict = compared
            .map_err(|fault| fault.map(|error| reworded(error, std::slice::from_ref(&fixture))))?;
        match verdict {
            Verdict::Equal => Ok(()),
            verdict => Err(failure(format!("`{dataset}` {verdict}"))),
        }
    }
}

async fn compare(
    project: &Arc<Project>,
    dataset: &str,
    wanted: &Fixture,
) -> Result<Verdict, Fault> {
    let context = Context::of_nobody(&Resolver::new(project.clone(), Mode::Run, None))?;
    let found = context
        .read_table(&split_name(dataset), false, &[], None)
        .await?;
    if Input::any_stream_in(&found) {
        return Err(Fault::invalid(
            Diagnostic::new("a stream has no rows of its own")
                .hint("check the table that reads it"),
        ));
    }
    let wanted = context
        .read_fixture(wanted, found.schema().inner(), false)
        .await?;
    let in_both = |field: &arrow::datatypes::FieldRef| {
        let (place, _) = pipelines_lakehouse::schema::find(found.schema().fields(), field.name())?;
        columns_of(&found).into_iter().nth(place)
    };
    let found = plans::project(
        found.clone(),
        wanted.schema().fields().iter().filter_map(in_both),
    )?;
    let nobody = DatasetName::table_in("", "");
    let mut binding = Binding::new(project, &nobody, Purpose::Complete, None);
    let (wanted, found) = (binding.bind(&wanted).await?, binding.bind(&found).await?);
    compare_rows(wanted, found, &Executor::new(project, &project.spec.conf)?).await
}

/// `diagnostic` with the names of inputs in place of their scratch folders, and no repair to offer.
fn reworded(mut diagnostic: Diagnostic, fixtures: &[Fixture]) -> Diagnostic {
    for fixture in fixtures {
        let folder = format!("{}/", fixture.folder.display());
        diagnostic.message = diagnostic
            .message
            .replace(&folder, &format!("{}: ", fixture.input));
    }
    diagnostic.hint = diagnostic
        .hint
        .and_then(|hint| Some(hint.split("; or do without").next()?.to_owned()));
    diagnostic
}
