//! The workload as a client sees it: submit a run, follow its stream, and judge what came.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use futures::{Stream, StreamExt, TryStreamExt};
use longrun_proto::v1::{
    self, agent_service_client::AgentServiceClient, delta, run_service_client::RunServiceClient,
    run_update::Kind, schedule_service_client::ScheduleServiceClient,
    thread_service_client::ThreadServiceClient,
};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use tonic::{
    Status,
    transport::{Channel, ClientTlsConfig, Endpoint},
};

use super::model::ANSWER;
use crate::login::{Line, Login};

pub const AGENT: &str = "agent3";
pub const RUN_TIMEOUT: Duration = Duration::from_secs(90);

/// A few HTTP/2 connections to one API node, used in turn.
#[derive(Clone)]
pub struct Client {
    channels: Arc<[Channel]>,
    next: Arc<AtomicUsize>,
    login: Login,
    /// The `max_running` of the agents that it applies.
    agent_limit: Option<u32>,
}

/// When a run that delivered the exact answer showed its first token, and when it ended.
pub struct Delivered {
    pub first_token: Instant,
    pub end: Instant,
}

pub trait Updates: Stream<Item = Result<Option<v1::RunUpdate>, Status>> + Unpin + Send {}
impl<S: Stream<Item = Result<Option<v1::RunUpdate>, Status>> + Unpin + Send> Updates for S {}

impl Client {
    pub async fn connect(url: &str, connections: u16) -> anyhow::Result<Self> {
        let mut endpoint =
            Endpoint::from_shared(url.to_owned()).context("the server's address is not a URL")?;
        if endpoint.uri().scheme_str() == Some("https") {
            endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
        }
        let endpoint = endpoint.connect_timeout(Duration::from_secs(10));
        let channels = futures::future::try_join_all((0..connections).map(|_| endpoint.connect())).await;
        let channels = channels.with_context(|| format!("cannot connect to {url}"))?;
        Ok(Self {
            channels: channels.into(),
            next: Arc::default(),
            login: Login::default(),
            agent_limit: None,
        })
    }

    /// Makes the cluster's first key, and sends it from now on.
    pub async fn guarded(self, agent_limit: u32) -> anyhow::Result<Self> {
        Ok(Self {
            login: Login::create(self.channels[0].clone()).await?,
            agent_limit: Some(agent_limit),
            ..self
        })
    }

    pub fn for_tenant(&self, tenant: &'static str) -> Self {
        Self { login: self.login.for_tenant(tenant), ..self.clone() }
    }

    fn channel(&self) -> Line {
        self.login.on(&self.channels[self.next.fetch_add(1, Relaxed) % self.channels.len()])
    }

    pub fn runs(&self) -> RunServiceClient<Line> {
        RunServiceClient::new(self.channel())
    }

    pub fn threads(&self) -> ThreadServiceClient<Line> {
        ThreadServiceClient::new(self.channel())
    }

    pub fn schedules(&self) -> ScheduleServiceClient<Line> {
        ScheduleServiceClient::new(self.channel())
    }

    pub async fn apply(&self, name: &str, provider: &str, tool: Value) -> anyhow::Result<()> {
        self.define(json!({"name": name, "model": format!("{provider}/mock"), "tools": [tool]})).await
    }

    pub async fn define(&self, mut definition: Value) -> anyhow::Result<()> {
        if let Some(limit) = self.agent_limit {
            definition["max_running"] = limit.into();
        }
        let request = v1::ApplyAgentRequest { definition_json: definition.to_string() };
        let applied = AgentServiceClient::new(self.channel()).apply_agent(request).await;
        applied
            .map(drop)
            .map_err(refusal)
            .with_context(|| format!("cannot apply the agent {}", definition["name"]))
    }

    /// Admits a run on a new thread, without watching it, and returns its id.
    pub async fn admit(&self, agent: &str) -> Result<String, Status> {
        let mut runs = self.runs();
        let admitted = timeout(RUN_TIMEOUT, runs.create_run(request(agent, new_id()))).await;
        let admitted = admitted.map_err(|_| Status::deadline_exceeded("no reply to CreateRun"))??;
        admitted.into_inner().run.map(|run| run.id).ok_or_else(|| Status::internal("the reply has no run"))
    }

    pub async fn submit(&self, thread: String) -> anyhow::Result<impl Updates + use<>> {
        let request =
            v1::CreateAndWatchRunRequest { run: Some(request(AGENT, thread)), ..Default::default() };
        let stream = self.runs().create_and_watch_run(request).await.map_err(refusal)?;
        Ok(stream.into_inner().map_ok(|item| item.update))
    }

    pub async fn watch(&self, run_id: String) -> anyhow::Result<impl Updates + use<>> {
        let request = v1::WatchRunRequest { run_id, ..Default::default() };
        let stream = self.runs().watch_run(request).await.map_err(refusal)?;
        Ok(stream.into_inner().map_ok(|item| item.update))
    }

    /// One whole run.
    pub async fn run(&self, thread: String) -> anyhow::Result<Delivered> {
        within(RUN_TIMEOUT, async { follow(self.submit(thread).await?, |_| {}).await }).await
    }
}

/// Reads a stream to its end. `on_text` is told how many bytes of the answer have come.
pub async fn follow(mut updates: impl Updates, mut on_text: impl FnMut(usize)) -> anyhow::Result<Delivered> {
    let (mut text, mut first_token, mut position) = (String::with_capacity(ANSWER.len()), None, None);
    let run = loop {
        let update = updates.next().await.context("the stream closed before the run ended")?;
        match update.map_err(refusal)?.and_then(|update| update.kind) {
            Some(Kind::Delta(v1::Delta { kind: Some(delta::Kind::Text(more)), .. })) => {
                first_token.get_or_insert_with(Instant::now);
                text.push_str(&more);
                on_text(text.len());
            }
            Some(Kind::Retraction(_)) => text.clear(),
            Some(Kind::Event(event)) => {
                let follows = position.replace(event.position).is_none_or(|last| last + 1 == event.position);
                ensure!(follows, "the events have a gap or a duplicate");
            }
            Some(Kind::Ended(run)) => break run,
            _ => {}
        }
    };
    let end = Instant::now();
    // A stream that is dropped unfinished is reset, which is work that the server need not be given.
    ensure!(updates.next().await.is_none(), "the stream went on after the run ended");
    if run.status() != v1::RunStatus::Succeeded {
        bail!("{}: {}", run.stop_reason().as_str_name(), run.stop_detail);
    }
    match first_token {
        Some(first_token) if text == *ANSWER && run.output == *ANSWER => Ok(Delivered { first_token, end }),
        _ => bail!("wrong answer"),
    }
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(anyhow!("not done in {limit:?}")))
}

pub fn refusal(status: Status) -> anyhow::Error {
    anyhow!("{:?}: {}", status.code(), status.message())
}

/// Random, so that new threads land all over their index.
pub fn new_id() -> String {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid().to_string()
}

/// The mock ignores the tag. It makes each message distinct, and as long as other systems are given.
pub fn prompt() -> String {
    format!("[run={} delay=0] Call the echo tool twice, then answer.", new_id())
}

pub fn request(agent: &str, thread_id: String) -> v1::CreateRunRequest {
    v1::CreateRunRequest { thread_id, ..v1::CreateRunRequest::new(agent, prompt()) }
}
