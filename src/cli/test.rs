//! `test`.

use std::path::Path;

use pipelines_core::{Diagnostic, Diagnostics, TestCase, TestStep, read_tests};
use pipelines_runtime::{Error, Project, Sandbox};

use super::Exit;
use super::output::{counted, note, print};

pub async fn test(project: &Project, filter: &str) -> Result<Exit, Error> {
    project.check_declarations()?;
    let mut cases = read_tests(project.spec()).map_err(Error::invalid)?;
    cases.retain(|case| case.name.contains(filter) || case.location.file.contains(filter));
    if cases.is_empty() {
        let diagnostic = Diagnostic::new(match filter {
            "" => "the project has no tests".to_owned(),
            _ => format!("no test has `{filter}` in its name"),
        });
        return Err(Error::invalid(diagnostic.hint(
            "tests are the .yml files in tests/; `pipelines init` writes one to copy",
        )));
    }
    let mut failed = 0;
    for case in &cases {
        let errors = run_case(project, case)
            .await
            .err()
            .map(|error| error.diagnostics().clone())
            .unwrap_or_default();
        print(format!(
            "{} {}",
            if errors.is_empty() {
                "ok    "
            } else {
                "FAILED"
            },
            case.name
        ))?;
        for error in errors.iter() {
            note(format!(
                "{}\n",
                error
                    .clone()
                    .at(&case.location)
                    .render(&project.spec().root)
            ));
        }
        failed += usize::from(!errors.is_empty());
    }
    note(format!(
        "{} passed, and {failed} failed.",
        counted((cases.len() - failed) as u64, "test")
    ));
    Ok(if failed == 0 {
        Exit::Success
    } else {
        Exit::Failed
    })
}

async fn run_case(project: &Project, case: &TestCase) -> Result<(), Error> {
    let steps: Vec<_> = case.first_step.and_later_ones().collect();
    let targets: Vec<_> = steps
        .iter()
        .flat_map(|step| step.subjects())
        .map(String::as_str)
        .collect();
    let mut sandbox = Sandbox::new(project.spec().clone())?;
    for (step, number) in steps.iter().zip(1..) {
        if let Err(error) = run_step(&mut sandbox, step, &targets, &case.folder).await {
            let in_run = |error: &Diagnostic| match steps.len() {
                1 => error.clone(),
                _ => error.clone().about(format!("run {number}")),
            };
            let mut errors = Diagnostics::default();
            errors.extend(error.diagnostics().iter().map(in_run));
            return Err(Error::Failed(errors));
        }
    }
    Ok(())
}

async fn run_step(
    sandbox: &mut Sandbox,
    step: &TestStep,
    targets: &[&str],
    folder: &Path,
) -> Result<(), Error> {
    for (key, value) in &step.configuration {
        sandbox.spec.conf.set(key, value).map_err(Error::invalid)?;
    }
    for (input, rows) in &step.given {
        sandbox.give(input, rows, folder)?;
    }
    sandbox.run(targets).await?;
    let failures = step
        .fails
        .iter()
        .map(|(table, words)| (table.as_str(), words.as_str()));
    sandbox.check_failures(&Vec::from_iter(failures))?;
    let mut checks = Vec::new();
    for (dataset, rows) in &step.expect {
        checks.push(sandbox.check_rows(dataset, rows, folder).await);
    }
    for (table, all) in &step.counts {
        checks.extend(
            all.iter()
                .map(|(name, counts)| sandbox.check_counts(table, name, *counts)),
        );
    }
    let mut errors = Diagnostics::default();
    for error in checks.into_iter().filter_map(Result::err) {
        errors.extend(error.diagnostics().iter().cloned());
    }
    errors.or_ok(()).map_err(Error::Failed)
}
