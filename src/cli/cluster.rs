//! `cluster scheduler`, `cluster executor`, and opening a project for `--remote`.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZero;
use std::sync::Arc;

use clap::Subcommand;
use pipelines_core::Spec;
use pipelines_runtime::{Error, Project};

#[derive(Subcommand)]
pub enum Role {
    /// Hands a run's tasks out to the executors
    Scheduler {
        /// Whoever can reach this address can read and write all that the executors can
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:50050")]
        bind: SocketAddr,
    },
    /// Reads, computes and writes for a scheduler, and waits for it if need be
    Executor {
        /// The scheduler to take tasks from
        #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:50050")]
        scheduler: String,
        /// An address of this machine that the scheduler, the other executors and the run can reach
        #[arg(long, value_name = "IP", default_value = "127.0.0.1", value_parser = one_address)]
        bind: IpAddr,
        /// The port for rows [default: a free one]
        #[arg(long, value_name = "PORT")]
        data_port: Option<u16>,
        /// The port for tasks [default: a free one]
        #[arg(long, value_name = "PORT")]
        task_port: Option<u16>,
        /// How many tasks to run at once [default: one for each core]
        #[arg(long, value_name = "COUNT")]
        slots: Option<NonZero<u16>>,
    },
}

fn one_address(text: &str) -> Result<IpAddr, &'static str> {
    let address = text
        .parse()
        .ok()
        .filter(|address: &IpAddr| !address.is_unspecified());
    address.ok_or(
        "name one address of this machine, such as 10.0.0.5, since the others are told to use it",
    )
}

#[cfg(feature = "cluster")]
pub fn load(spec: Spec, url: &str) -> Result<Arc<Project>, Error> {
    Project::load_for_cluster(spec, url)
}

#[cfg(feature = "cluster")]
pub async fn serve(role: Role, memory_limit: Option<usize>) -> Result<(), Error> {
    use pipelines_runtime::cluster::{ExecutorOptions, serve_as_executor, serve_as_scheduler};

    use super::output::note;
    match role {
        Role::Scheduler { bind } => {
            serve_as_scheduler(bind, |address| {
                note(format!("Scheduler on http://{address}"))
            })
            .await
        }
        Role::Executor {
            scheduler,
            bind,
            data_port,
            task_port,
            slots,
        } => {
            let options = ExecutorOptions {
                scheduler,
                host: bind,
                ports: [data_port, task_port].map(Option::unwrap_or_default),
                slots: slots.map(|slots| slots.get().into()),
                memory_limit,
            };
            serve_as_executor(options, note).await
        }
    }
}

#[cfg(not(feature = "cluster"))]
pub fn load(_: Spec, _: &str) -> Result<Arc<Project>, Error> {
    Err(left_out())
}

#[cfg(not(feature = "cluster"))]
pub async fn serve(_: Role, _: Option<usize>) -> Result<(), Error> {
    Err(left_out())
}

#[cfg(not(feature = "cluster"))]
fn left_out() -> Error {
    let diagnostic = pipelines_core::Diagnostic::new("this binary was built without Ballista");
    Error::invalid(diagnostic.hint("in Cargo.toml, give `pipelines` the feature \"cluster\""))
}
