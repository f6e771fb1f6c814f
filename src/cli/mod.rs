//! The command line. Data goes to stdout, and progress and errors to stderr.

mod args;
mod cluster;
mod delete;
mod graph;
mod handover;
mod init;
mod inspect;
mod output;
mod progress;
mod rows;
mod run;
mod summary;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Parser;
use pipelines_core::{Diagnostic, RefreshRequest, Spec};
use pipelines_runtime::spark_sql::AsOf;
use pipelines_runtime::{Error, Project, panic};
use serde_json::json;

use self::args::{Cli, Command};
use self::output::{counted, note, print};
use self::progress::Progress;

/// Plans and expressions are walked recursively. Only the pages that are touched are ever used.
const STACK_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Binary {
    Installed,
    Project,
}

#[derive(Clone, Copy)]
enum Exit {
    Success = 0,
    Failed = 1,
    Invalid = 2,
}

pub fn main(binary: Binary) -> ! {
    let cli = Cli::parse();
    panic::install_hook();
    let wants_json = cli.command.run_args().is_some_and(|run| run.json);
    let (mut root, mut run_id) = (PathBuf::new(), None);
    let result = match &cli.command {
        Command::Init { name, rust } => init::create_project(name, *rust).map(|()| Exit::Success),
        Command::Cluster(_) => serve(cli, binary),
        _ => find_spec(&cli).map_err(Error::invalid).and_then(|file| {
            root = file.parent().map(Path::to_owned).unwrap_or_default();
            let project = open_project(&cli, &file, binary)?;
            run_id = Some(project.run_id().to_owned());
            on_all_cores(async move {
                project.check_cluster().await?;
                let exit = execute(cli.command, project.clone()).await;
                project.leave_cluster().await;
                exit
            })
        }),
    };
    let exit = result.unwrap_or_else(|error| report_error(&error, &root, run_id, wants_json));
    output::exit(exit as i32)
}

/// A cluster needs no project, but in a Rust project's folder it must have that project's functions.
fn serve(cli: Cli, binary: Binary) -> Result<Exit, Error> {
    if let Ok(file) = find_spec(&cli) {
        hand_over(&cli, file.parent().unwrap_or(&file), binary)?;
    }
    // Ballista starts the threads that run tasks, and has no setting for their stacks.
    // SAFETY: no other thread has been started.
    unsafe { std::env::set_var("RUST_MIN_STACK", STACK_BYTES.to_string()) };
    let Command::Cluster(role) = cli.command else {
        unreachable!("only `cluster` serves")
    };
    on_all_cores(async move {
        cluster::serve(role, cli.memory_limit)
            .await
            .map(|()| Exit::Success)
    })
}

fn hand_over(cli: &Cli, root: &Path, binary: Binary) -> Result<(), Error> {
    if binary == Binary::Installed && root.join("Cargo.toml").is_file() {
        match handover::build_and_run(root, cli.profile.as_deref())? {}
    }
    Ok(())
}

fn find_spec(cli: &Cli) -> Result<PathBuf, Diagnostic> {
    let absolute = |path: &Path| {
        std::path::absolute(path)
            .map_err(|error| Diagnostic::new(format!("{}: {error}", path.display())))
    };
    match (
        &cli.spec,
        cli.command.run_args().and_then(|run| run.folder.as_ref()),
    ) {
        (Some(file), _) => absolute(file),
        (None, Some(folder)) => Spec::file_in(&absolute(folder)?)?.ok_or_else(|| {
            Diagnostic::new(format!("no pipeline.yml in {}", folder.display()))
                .hint("name a project's folder, or a spec file with --spec")
        }),
        (None, None) => Spec::find(&absolute(Path::new("."))?),
    }
}

fn open_project(cli: &Cli, spec_file: &Path, binary: Binary) -> Result<Arc<Project>, Error> {
    let mut spec = Spec::load(spec_file).map_err(Error::invalid)?;
    hand_over(cli, &spec.root, binary)?;
    for (key, value) in &cli.conf {
        spec.conf.set(key, value).map_err(Error::invalid)?;
    }
    if let Command::DryRun { offline: true, .. } = cli.command {
        // A dry run writes nothing, so this folder never comes to be.
        let nowhere =
            std::env::temp_dir().join(format!("pipelines-offline-{}", std::process::id()));
        (spec.storage, spec.rest_catalog) = (nowhere.display().to_string(), None);
    }
    let project = match cli.remote.as_ref().filter(|_| cli.command.uses_cluster()) {
        Some(url) => cluster::load(spec, url)?,
        None => Project::load(spec)?,
    };
    cli.memory_limit
        .inspect(|bytes| project.limit_memory(*bytes));
    Ok(project)
}

fn on_all_cores(
    work: impl Future<Output = Result<Exit, Error>> + Send + 'static,
) -> Result<Exit, Error> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build();
    let runtime = runtime.map_err(|error| {
        Error::failed(Diagnostic::new(format!("cannot start threads: {error}")))
    })?;
    let result = runtime.block_on(runtime.spawn(work));
    // An interrupted scan may still be reading, and nothing depends on it.
    runtime.shutdown_background();
    result.unwrap_or_else(|error| Err(Error::failed(panic::describe(&*error.into_panic()))))
}

async fn execute(command: Command, project: Arc<Project>) -> Result<Exit, Error> {
    let (progress, everything) = (
        Progress::new(&project.spec().root),
        RefreshRequest::default(),
    );
    project.observe(Arc::new(move |event| progress.show(event)));
    match command {
        Command::Init { .. } | Command::Cluster(_) => unreachable!("it opens no project"),
        Command::Run {
            run,
            allow,
            repairs,
            continuous,
        } => {
            project.repair(repairs.into());
            return run::run(&project, &run, allow.options(), continuous).await;
        }
        Command::Delete {
            table,
            condition,
            downstream,
            dry_run,
        } => delete::delete(&project, &table, &condition, downstream, dry_run).await?,
        Command::DryRun { run, .. } => run::dry_run(&project, &run).await?,
        Command::Graph { format } => print(graph::render(
            &project.validate(&everything).await?.outline(),
            format,
        ))?,
        Command::Query { sql, format } => {
            rows::print_rows(project.query(&sql).await?, format).await?
        }
        Command::Plan { run, allow } => inspect::plan(
            &project
                .validate(&run.request())
                .await?
                .plan(&allow.options())
                .await,
            run.json,
        )?,
        Command::Verify { json } => {
            return inspect::verify(&project.validate(&everything).await?.verify().await?, json);
        }
        Command::History { table, json } => {
            inspect::history(&project.history(&table).await?, json)?
        }
        Command::Restore {
            table,
            version,
            timestamp,
        } => {
            let at_time = timestamp.map(|time| {
                AsOf::Timestamp(format!(
                    "'{}'",
                    time.replace('\\', "\\\\").replace('\'', "\\'")
                ))
            });
            inspect::restored(
                &project
                    .restore(&table, version.map(AsOf::Version).or(at_time))
                    .await?,
            );
        }
        Command::Maintain {
            purge: true, json, ..
        } => inspect::maintained(&project.purge().await?, json)?,
        Command::Maintain {
            table,
            older_than,
            retain_last,
            json,
            ..
        } => {
            inspect::maintained(
                &project
                    .maintain(table.as_deref(), older_than, retain_last.map(usize::from))
                    .await?,
                json,
            )?;
        }
        Command::Drop {
            table,
            allow_data_loss,
        } => note(format!(
            "Dropped {}",
            project.drop_table(&table, allow_data_loss).await?
        )),
    }
    Ok(Exit::Success)
}

fn report_error(error: &Error, root: &Path, run_id: Option<String>, wants_json: bool) -> Exit {
    let diagnostics = error.diagnostics();
    diagnostics
        .iter()
        .for_each(|diagnostic| note(format!("{}\n", diagnostic.render(root))));
    if diagnostics.iter().len() > 1 {
        note(format!(
            "Found {}.",
            counted(diagnostics.iter().len() as u64, "error")
        ));
    }
    if wants_json {
        let describe = |error: &Diagnostic| {
            let at = error.location.as_ref();
            json!({"message": error.message, "file": at.map(|at| &*at.file), "line": at.map(|at| at.line), "column": at.map(|at| at.column), "hint": error.hint})
        };
        let errors: Vec<_> = diagnostics.iter().map(describe).collect();
        print(json!({"run_id": run_id, "status": "failed", "datasets": [], "errors": errors})).ok();
    }
    match error {
        Error::Invalid(_) => Exit::Invalid,
        Error::Failed(_) => Exit::Failed,
    }
}
