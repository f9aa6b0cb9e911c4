//! `longrun sandbox`: the local sandbox, for workers that show the token.

use std::sync::Arc;

use futures::{
    FutureExt, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use longrun_core::{files::Handle, invalid::Invalid};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming, service::Routes};

use crate::{
    Sandbox, SandboxSettings, Session,
    local::Local,
    wire::{
        MESSAGE_BYTES, Order, Report, order,
        sandbox_service_server::{SandboxService, SandboxServiceServer},
    },
};

#[derive(Clone)]
pub struct Server {
    settings: Arc<SandboxSettings>,
    local: Local,
    draining: CancellationToken,
}

impl Server {
    /// Once `draining`, it takes no more calls.
    pub fn new(settings: &SandboxSettings, draining: CancellationToken) -> Result<Self, Invalid> {
        settings.read_token()?;
        let settings = Arc::new(settings.clone());
        Ok(Self { local: Local::new(Arc::clone(&settings)), settings, draining })
    }

    pub fn router(&self) -> axum::Router {
        Routes::new(SandboxServiceServer::new(self.clone()).max_decoding_message_size(MESSAGE_BYTES))
            .into_axum_router()
    }

    /// Says why commands cannot be run under some profile, if they cannot.
    pub async fn check(&self) -> Result<(), String> {
        self.local.check_profiles().await
    }

    /// Returns when no call is under way.
    pub async fn idle(&self) {
        self.local.idle().await;
    }

    pub async fn close(&self) {
        self.local.close().await;
    }

    fn admit<T>(&self, request: &Request<T>) -> Result<(), Status> {
        let token = self.settings.read_token().map_err(|invalid| {
            tracing::error!(%invalid, "no worker can be let in");
            Status::unavailable("this sandbox cannot read its token")
        })?;
        let shown = request.metadata().get("authorization").map(|value| Handle::of(value.as_bytes()));
        // By their hashes, so that the time taken says nothing of the token.
        if shown != Some(Handle::of(format!("Bearer {token}").as_bytes())) {
            return Err(Status::unauthenticated("the token is not this sandbox's"));
        }
        if self.draining.is_cancelled() {
            Err(Status::unavailable("this sandbox is shutting down"))
        } else {
            Ok(())
        }
    }
}

#[tonic::async_trait]
impl SandboxService for Server {
    type PerformStream = BoxStream<'static, Result<Report, Status>>;

    async fn perform(
        &self,
        request: Request<Streaming<Order>>,
    ) -> Result<Response<Self::PerformStream>, Status> {
        self.admit(&request)?;
        let (local, mut incoming) = (self.local.clone(), request.into_inner());
        let begin = async move {
            let Some(Order { kind: Some(order::Kind::Job(job)) }) = incoming.message().await? else {
                return Err(Status::invalid_argument("the first order must be a job"));
            };
            let opened = local.open(job).await;
            let Session { orders, reports } =
                opened.map_err(|error| Status::unavailable(error.to_string()))?;
            // Polled with the reports, so that it ends with them.
            let relay = async move {
                while let Ok(Some(order)) = incoming.message().await
                    && orders.send(order).await.is_ok()
                {}
            };
            let relay = relay.into_stream().filter_map(|()| std::future::ready(None));
            Ok(stream::select(reports.map_err(Status::internal), relay))
        };
        Ok(Response::new(stream::once(begin).try_flatten().boxed()))
    }
}
