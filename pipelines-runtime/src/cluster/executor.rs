//! `cluster executor`.

use std::fs::Permissions;
use std::net::{IpAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::metrics::ExecutorMetricCollectionPolicy;
use datafusion::common::utils::get_available_parallelism;
use pipelines_core::Diagnostic;

use super::MESSAGE_BYTES;
use super::census::{Scheduler, this_build};
use super::fragment::FragmentCodec;
use super::task::Host;
use crate::Error;
use crate::error::{Fault, FaultKind};
use crate::memory::Memory;

pub struct ExecutorOptions {
    pub scheduler: String,
    /// The address that it listens on, and that the others reach it by.
    pub host: IpAddr,
    /// For rows and for tasks. 0 is any that is free.
    pub ports: [u16; 2],
    /// How many tasks it runs at once, if not one for each core.
    pub slots: Option<usize>,
    pub memory_limit: Option<usize>,
}

/// Serves until it is told to stop, by a signal or its scheduler. `say` is told how it is getting on.
pub async fn serve_as_executor(
    options: ExecutorOptions,
    say: impl Fn(String),
) -> Result<(), Error> {
    let (scheduler, host) = (Scheduler::at(&options.scheduler)?, options.host);
    let failed = |error: &dyn std::fmt::Display| {
        Error::failed(Diagnostic::new(format!("cannot serve on {host}: {error}")))
    };
    let mut has_waited = false;
    while let Err(fault) = scheduler.census().await {
        if fault.kind != FaultKind::Passing {
            return Err(fault.into());
        }
        if !std::mem::replace(&mut has_waited, true) {
            say(format!("Waiting for {scheduler}."));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let (memory, slots) = (
        Memory::of_this_machine(),
        options.slots.unwrap_or_else(get_available_parallelism),
    );
    options
        .memory_limit
        .inspect(|bytes| memory.set_limit(*bytes));
    let tasks = Host {
        build: this_build().await?,
        memory,
        brokers: Arc::default(),
        slots,
    };
    let mut folder = tempfile::Builder::new();
    let folder = folder
        .prefix("pipelines-shuffle-")
        .permissions(Permissions::from_mode(0o700));
    let folder = folder.tempdir().map_err(|error| failed(&error))?;
    let [port, grpc_port] = free_ports(host, options.ports).map_err(|error| failed(&error))?;
    let (name, endpoint) = (
        if host.is_ipv6() {
            format!("[{host}]")
        } else {
            host.to_string()
        },
        scheduler.endpoint.clone(),
    );
    let config = ExecutorProcessConfig {
        bind_host: name.clone(),
        external_host: Some(name),
        port,
        grpc_port,
        concurrent_tasks: slots,
        task_scheduling_policy: TaskSchedulingPolicy::PushStaged,
        work_dir: Some(folder.path().display().to_string()),
        // For the rows of jobs whose scheduler was lost.
        job_data_clean_up_interval_seconds: 3600,
        job_data_ttl_seconds: 24 * 3600,
        grpc_max_decoding_message_size: MESSAGE_BYTES as u32,
        grpc_max_encoding_message_size: MESSAGE_BYTES as u32,
        executor_heartbeat_interval_seconds: 1,
        metric_collection_policy: ExecutorMetricCollectionPolicy::Off,
        override_physical_codec: Some(Arc::new(FragmentCodec::new(Some(tasks.into())))),
        // Whatever a scheduler calls itself, it is reached as the user said.
        override_create_grpc_client_endpoint: Some(Arc::new(move |_| Ok(endpoint.clone()))),
        ..ExecutorProcessConfig::default()
    };
    say(format!(
        "Executor on {host}, ports {port} and {grpc_port}, for {scheduler}."
    ));
    tokio::select! {
        ended = start_executor_process(config.into()) => ended.map_err(|error| failed(&error)),
        fault = until_other_build(&scheduler) => Err(fault.into()),
    }
}

fn free_ports(host: IpAddr, wanted: [u16; 2]) -> std::io::Result<[u16; 2]> {
    let [first, second] = wanted.map(|port| TcpListener::bind((host, port)));
    let listeners = [first?, second?];
    Ok([
        listeners[0].local_addr()?.port(),
        listeners[1].local_addr()?.port(),
    ])
}

/// A scheduler may be started again from a new binary.
async fn until_other_build(scheduler: &Scheduler) -> Fault {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        match scheduler.census().await {
            Err(fault) if fault.kind != FaultKind::Passing => return fault,
            _ => {}
        }
    }
}
