//! The `longrun.v1` services, over gRPC and gRPC-Web; and over plain HTTP, files, the console and LangGraph's routes.
//!
//! Internal: this crate has no stable API.
//!
//! A node holds no state that matters, so any node serves any call. Protobuf types stop here:
//! `convert` turns them into `core`'s and back, and `control` and `store` do the work.

mod access;
mod agents;
mod archives;
mod channels;
mod console;
mod convert;
mod deliveries;
mod error;
mod files;
mod follow;
mod holdup;
mod keys;
mod langgraph;
mod memory;
mod operations;
mod paging;
mod retention;
mod runs;
mod schedules;
mod server;
mod skills;
mod threads;
mod tls;
mod usage;

use std::{sync::Arc, time::Duration};

use bytesize::ByteSize;
use longrun_control::{Control, Objects, Spool};
use longrun_core::{invalid::Invalid, limits, prompt::ModelRequest};
use longrun_proto::v1::{
    access_service_server::AccessServiceServer, agent_service_server::AgentServiceServer,
    delivery_service_server::DeliveryServiceServer, file_service_server::FileServiceServer,
    memory_service_server::MemoryServiceServer, operations_service_server::OperationsServiceServer,
    retention_service_server::RetentionServiceServer, run_service_server::RunServiceServer,
    schedule_service_server::ScheduleServiceServer, skill_service_server::SkillServiceServer,
    thread_service_server::ThreadServiceServer, usage_service_server::UsageServiceServer,
};
use serde::Deserialize;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::{server::NamedService, service::Routes};
use tonic_health::{ServingStatus, server::HealthReporter};

use self::{access::Authenticator, follow::Poller};
pub use self::{
    access::{Door, OidcSettings, TENANT_HEADER, USER_HEADER},
    channels::channel_routes,
    server::{probes, serve},
    tls::{Tls, TlsSettings},
};

/// The `api` section of the configuration.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApiSettings {
    /// How often the database is asked about watched runs, in case Redis lost word of them.
    #[serde(with = "humantime_serde")]
    pub watch_poll: Duration,
    /// The origins whose web pages may call the API.
    pub cors_origins: Vec<String>,
    /// Of one file.
    pub max_upload: ByteSize,
    /// For all the uploads under way at one node, which wait on its disk.
    pub upload_space: ByteSize,
}

impl ApiSettings {
    pub fn check(&self) -> Result<(), Invalid> {
        limits::check_duration("api.watch_poll", self.watch_poll)?;
        if self.upload_space < self.max_upload {
            return Err(Invalid::new(
                "api.upload_space",
                format!("is {}, and must be at least `api.max_upload`", self.upload_space),
            ));
        }
        self.cors_origins.iter().enumerate().try_for_each(|(index, origin)| {
            access::check_origin(origin)
                .map_err(|why| Invalid::new(format!("api.cors_origins[{index}]"), why))
        })
    }
}

impl Default for ApiSettings {
    fn default() -> Self {
        Self {
            watch_poll: Duration::from_millis(500),
            cors_origins: Vec::new(),
            max_upload: ByteSize::mib(512),
            upload_space: ByteSize::gib(4),
        }
    }
}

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
    health: HealthReporter,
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
            health: HealthReporter::new(),
            draining: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        let node = api.clone();
        api.tasks.spawn(async move {
            node.report(ServingStatus::Serving).await;
            node.draining.run_until_cancelled(node.poller.run()).await;
            node.report(ServingStatus::NotServing).await;
        });
        api
    }

    pub fn router(&self, door: Door) -> axum::Router {
        let limit = limits::REQUEST_BYTES;
        let health = tonic_health::server::HealthService::from_health_reporter(self.health.clone());
        let mut routes = Routes::new(tonic_health::pb::health_server::HealthServer::new(health))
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
            .add_service(RunServiceServer::new(self.clone()).max_decoding_message_size(limit));
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(longrun_proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
        };
        match (reflection().build_v1(), reflection().build_v1alpha()) {
            (Ok(v1), Ok(v1alpha)) => routes = routes.add_service(v1).add_service(v1alpha),
            (Err(error), _) | (_, Err(error)) => tracing::error!(%error, "reflection is not served"),
        }
        let guard = axum::middleware::from_fn_with_state((Arc::new(self.clone()), door), access::guard);
        let grpc = routes.into_axum_router().layer(guard.clone()).layer(tonic_web::GrpcWebLayer::new());
        let plain =
            files::http::routes(self.clone()).merge(langgraph::routes(self.clone())).route_layer(guard);
        let router = grpc.merge(plain).merge(langgraph::open_routes()).merge(console::routes());
        access::cors(&self.cors_origins).into_iter().fold(router, axum::Router::layer)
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

    async fn report(&self, status: ServingStatus) {
        let services = [
            AgentServiceServer::<Self>::NAME,
            SkillServiceServer::<Self>::NAME,
            ThreadServiceServer::<Self>::NAME,
            RunServiceServer::<Self>::NAME,
            FileServiceServer::<Self>::NAME,
            ScheduleServiceServer::<Self>::NAME,
            DeliveryServiceServer::<Self>::NAME,
            RetentionServiceServer::<Self>::NAME,
            MemoryServiceServer::<Self>::NAME,
            AccessServiceServer::<Self>::NAME,
            UsageServiceServer::<Self>::NAME,
            OperationsServiceServer::<Self>::NAME,
        ];
        for service in services.into_iter().chain([""]) {
            self.health.set_service_status(service, status).await;
        }
    }
}
