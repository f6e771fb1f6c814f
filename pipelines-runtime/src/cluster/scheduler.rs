//! `cluster scheduler`.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::routing::get;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::utils::{default_config_producer, default_session_builder};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::state::executor_manager::ExecutorManager;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use pipelines_core::Diagnostic;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::MESSAGE_BYTES;
use super::census::{Census, ROUTE, this_build};
use super::fragment::FragmentCodec;
use crate::Error;

/// An executor that has been silent for this long is given up.
const SILENT_SECONDS: u64 = 10;

/// Serves until the process ends. `on_ready` is given the address that it listens on.
pub async fn serve_as_scheduler(
    address: SocketAddr,
    on_ready: impl FnOnce(SocketAddr),
) -> Result<(), Error> {
    let failed = |error: &dyn std::fmt::Display| {
        let diagnostic = Diagnostic::new(format!("cannot serve on {address}: {error}"));
        Error::failed(diagnostic.hint("choose another address with --bind"))
    };
    let incoming = TcpIncoming::bind(address).map_err(|error| failed(&error))?;
    let address = incoming.local_addr().map_err(|error| failed(&error))?;
    let config = Arc::new(SchedulerConfig {
        external_host: "scheduler".to_owned(),
        bind_port: address.port(),
        scheduling_policy: TaskSchedulingPolicy::PushStaged,
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: SILENT_SECONDS,
        expire_dead_executor_interval_seconds: 1,
        finished_job_state_clean_up_interval_seconds: 60,
        grpc_server_max_decoding_message_size: MESSAGE_BYTES as u32,
        grpc_server_max_encoding_message_size: MESSAGE_BYTES as u32,
        override_physical_codec: Some(Arc::new(FragmentCodec::new(None))),
        ..SchedulerConfig::default()
    });
    let cluster = BallistaCluster::new_memory(
        config.scheduler_name(),
        Arc::new(default_session_builder),
        Arc::new(default_config_producer),
    );
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config).await;
    let scheduler = scheduler.map_err(|error| failed(&error))?;
    let (executors, build) = (
        scheduler.state.executor_manager.clone(),
        this_build().await?,
    );
    let service = SchedulerGrpcServer::new(scheduler)
        .max_decoding_message_size(MESSAGE_BYTES)
        .max_encoding_message_size(MESSAGE_BYTES);
    let routes = Routes::new(service)
        .into_axum_router()
        .route(ROUTE, get(move || census(executors, build)));
    on_ready(address);
    // It speaks HTTP/2 alone, which no web page can be made to do without TLS.
    let serving = Server::builder()
        .add_routes(routes.into())
        .serve_with_incoming(incoming.with_nodelay(Some(true)));
    serving.await.map_err(|error| failed(&error))
}

async fn census(executors: ExecutorManager, build: String) -> Json<Census> {
    let known = executors.get_executors_state().await.unwrap_or_default();
    let slots = known
        .into_iter()
        .map(|(executor, ..)| (executor.id, executor.specification.task_slots as usize));
    Json(Census {
        build,
        slots: slots.collect(),
    })
}
