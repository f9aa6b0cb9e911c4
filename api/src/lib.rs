//! The `longrun.v1` services, over gRPC and gRPC-Web; and over plain HTTP, files, the console and LangGraph's routes.
//!
//! Internal: this crate has no stable API.
//!
//! A node holds no state that matters, so any node serves any call. Protobuf types go no further in:
//! `convert` and `longrun-wire` turn them into `core`'s and back, and `control` and `store` do the work. A handler
//! gets its tenant only from `Api::open`, which applies the rule for the request's type.
//!
//! A task is as large as its largest future, for all its life. So what is rare or large is awaited through `Box::pin`.

// Some helpers of the services are for the HTTP routes alone.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

mod access;
mod agents;
mod archives;
#[cfg(feature = "server")]
mod channels;
mod convert;
mod deliveries;
mod error;
mod files;
mod follow;
mod holdup;
mod keys;
#[cfg(feature = "server")]
mod langgraph;
mod memory;
mod operations;
mod paging;
mod retention;
mod runs;
mod schedules;
#[cfg(feature = "server")]
mod server;
mod settings;
mod skills;
mod threads;
mod usage;

use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use longrun_control::{Control, Objects, Spool};
use longrun_core::{limits, prompt::ModelRequest};
use longrun_proto::v1::{
    access_service_server::AccessServiceServer, agent_service_server::AgentServiceServer,
    delivery_service_server::DeliveryServiceServer, file_service_server::FileServiceServer,
    memory_service_server::MemoryServiceServer, operations_service_server::OperationsServiceServer,
    retention_service_server::RetentionServiceServer, run_service_server::RunServiceServer,
    schedule_service_server::ScheduleServiceServer, skill_service_server::SkillServiceServer,
    thread_service_server::ThreadServiceServer, usage_service_server::UsageServiceServer,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::service::Routes;

use self::{access::Authenticator, follow::Poller};
pub use self::{
    access::{Door, OidcSettings, TENANT_HEADER, USER_HEADER},
    settings::{ApiSettings, TlsSettings},
};
#[cfg(feature = "server")]
pub use self::{
    channels::channel_routes,
    server::{Tls, probes, serve},
};

type RenderBody = dyn Fn(&ModelRequest) -> Option<String> + Send + Sync;

/// Implements every service. Clones share one node's state.
#[derive(Clone)]
pub struct Api {
    control: Control,
    objects: Objects,
    authenticator: Arc<Authenticator>,
    cors_origins: Arc<[String]>,
    max_upload: u64,
    spool: Spool,
    poller: Arc<Poller>,
    render_body: Arc<RenderBody>,
    draining: CancellationToken,
    tasks: TaskTracker,
}

impl Api {
    /// `render_body` gives the HTTP body that a request's provider makes of it.
    pub fn new(
        control: Control,
        objects: Objects,
        settings: ApiSettings,
        oidc: Option<OidcSettings>,
        render_body: impl Fn(&ModelRequest) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        let api = Self {
            authenticator: Arc::new(Authenticator::new(control.store().clone(), oidc)),
            cors_origins: settings.cors_origins.into(),
            max_upload: settings.max_upload.0,
            spool: Spool::new(settings.upload_space.0),
            poller: Arc::new(Poller::new(control.clone(), settings.watch_poll)),
            control,
            objects,
            render_body: Arc::new(render_body),
            draining: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        let node = api.clone();
        api.tasks.spawn(async move { node.draining.run_until_cancelled(node.poller.run()).await });
        api
    }

    /// For a client in this process.
    pub fn in_process(&self) -> axum::Router {
        let guard = from_fn_with_state((Arc::new(self.clone()), Door::InProcess), access::guard);
        self.services().into_axum_router().layer(guard)
    }

    fn services(&self) -> Routes {
        let limit = limits::REQUEST_BYTES;
        Routes::default()
            .add_service(AccessServiceServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(UsageServiceServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(AgentServiceServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(SkillServiceServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(ThreadServiceServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(FileServiceServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(ScheduleServiceServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(DeliveryServiceServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(MemoryServiceServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(RetentionServiceServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(OperationsServiceServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(RunServiceServer::new(self.clone()).max_decoding_message_size(limit))
    }

    /// Whether calls need a key or a token. Once they do, they always will.
    pub async fn asks_for_login(&self) -> Result<bool, longrun_store::StoreError> {
        self.authenticator.is_required().await
    }

    /// Ends streams and waits with `UNAVAILABLE`, so that their clients resume on another node.
    pub fn drain(&self) {
        self.draining.cancel();
    }

    /// Drains, and waits for this node's own tasks.
    pub async fn close(&self) {
        self.drain();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
