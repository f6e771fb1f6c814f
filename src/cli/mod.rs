//! The command line. Data goes to stdout, and progress and errors to stderr.

mod args;
mod cluster;
mod delete;
mod errors;
mod graph;
mod handover;
mod help;
mod init;
mod inspect;
mod output;
mod progress;
mod report;
mod rows;
mod run;
mod summary;
mod test;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::FromArgMatches;
use pipelines_core::{Diagnostic, RefreshRequest, Spec};
use pipelines_runtime::spark_sql::AsOf;
use pipelines_runtime::{Error, Project, panic};

use self::args::{Cli, Command};
use self::errors::Audience;
use self::output::{note, print};
use self::progress::Progress;
use crate::threads::{STACK_BYTES, on_all_cores};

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
    let cli =
        Cli::from_arg_matches(&help::command().get_matches()).unwrap_or_else(|error| error.exit());
    panic::install_hook();
    let mut audience = Audience::of(&cli.command);
    let result = match &cli.command {
        Command::Init { name, rust } => init::create_project(name, *rust).map(|()| Exit::Success),
        Command::Completions { shell } => {
            output::write_out(&help::completions(*shell)).map(|_| Exit::Success)
        }
        Command::Cluster(_) => serve(cli, binary),
        _ => find_spec(&cli).map_err(Error::invalid).and_then(|file| {
            audience.root = file.parent().map(Path::to_owned).unwrap_or_default();
            let project = open_project(&cli, &file, binary)?;
            audience.run_id = Some(project.run_id().to_owned());
            on_all_cores(async move {
                project.check_cluster().await?;
                let exit = execute(cli.command, project.clone()).await;
                project.leave_cluster().await;
                exit
            })
        }),
    };
    let exit = result.unwrap_or_else(|error| audience.tell(&error));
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
    let mut spec = Spec::load(
        spec_file,
        cli.env.as_deref().filter(|name| !name.is_empty()),
    )
    .map_err(Error::invalid)?;
    hand_over(cli, &spec.root, binary)?;
    for (key, value) in &cli.conf {
        spec.conf.set(key, value).map_err(Error::invalid)?;
    }
    if matches!(
        cli.command,
        Command::DryRun { offline: true, .. } | Command::Test { .. }
    ) {
        // Neither writes to the warehouse, so this folder never comes to be.
        spec.store_in(
            &std::env::temp_dir().join(format!("pipelines-offline-{}", std::process::id())),
        );
    }
    let project = match cli.remote.as_ref().filter(|_| cli.command.uses_cluster()) {
        Some(url) => cluster::load(spec, url)?,
        None => Project::load(spec)?,
    };
    cli.memory_limit
        .inspect(|bytes| project.limit_memory(*bytes));
    Ok(project)
}

async fn execute(command: Command, project: Arc<Project>) -> Result<Exit, Error> {
    let (progress, everything) = (
        Progress::new(&project.spec().root),
        RefreshRequest::default(),
    );
    project.observe(Arc::new(move |event| progress.show(event)));
    match command {
        Command::Init { .. } | Command::Completions { .. } | Command::Cluster(_) => {
            unreachable!("it opens no project")
        }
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
        Command::Test { filter } => return test::test(&project, &filter.unwrap_or_default()).await,
        Command::Report { out, runs } => report::write(&project, &out, runs.into()).await?,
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
