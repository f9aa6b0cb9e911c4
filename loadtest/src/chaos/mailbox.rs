//! An unreliable receiver of the operator's webhook and of runs' own, and the outbox that feeds it.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, ensure};
use fastrand::Rng;
use longrun_proto::v1::{self, DeliveryStatus, delivery_service_client::DeliveryServiceClient};
use longrun_testkit::receiver::{Answer, Receiver, SECRET};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    api::{Api, RETRY_PAUSE, describe},
    history::{OPERATOR, Post},
};

/// More than the receiver's failures and the faults together can use up.
const RETRIES: usize = 40;

pub struct Mailbox {
    receiver: Receiver,
    /// What signs for runs' own webhooks.
    tenants_secret: Arc<OnceLock<String>>,
    posts: Arc<Mutex<Vec<Post>>>,
}

impl Mailbox {
    pub async fn start(seed: u64) -> Self {
        let (tenants_secret, posts) = (Arc::<OnceLock<String>>::default(), Arc::<Mutex<Vec<_>>>::default());
        let (secret, record) = (Arc::clone(&tenants_secret), Arc::clone(&posts));
        let receiver = Receiver::start(move |post, index| {
            let answer = match Rng::with_seed(seed ^ index as u64).u8(..100) {
                0..2 => Answer::Never,
                2..4 => Answer::WithHeader(429, "retry-after", "1".into()),
                4..15 => Answer::Status(500),
                _ => Answer::Status(204),
            };
            let secret = if post.path == OPERATOR { Some(SECRET) } else { secret.get().map(String::as_str) };
            let post = Post {
                path: post.path.clone(),
                id: post.id().into(),
                body: String::from_utf8_lossy(&post.raw).into_owned(),
                // Now, because a signature expires.
                is_signed: secret.is_some_and(|secret| post.is_signed_by(secret)),
                was_taken: matches!(answer, Answer::Status(204)),
            };
            record.lock().push(post);
            answer
        });
        Self { receiver: receiver.await, tenants_secret, posts }
    }

    /// That of the webhook of one submission or schedule.
    pub fn path(owner: &str) -> String {
        format!("/own/{owner}")
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.receiver.address())
    }

    /// The `deliveries` section of every node.
    pub fn settings(&self) -> Value {
        json!({
            "webhooks": { "operator": { "url": self.url(OPERATOR), "secret": SECRET } },
            "exchange": "chaos",
            "allow_hosts": ["127.0.0.1"],
            "allow_networks": ["127.0.0.1/32"],
            "retry_delays": vec!["200ms"; RETRIES],
            "timeout": "1s",
        })
    }

    pub async fn learn_secret(&self, api: &Api) -> anyhow::Result<()> {
        let get = async |channel| {
            DeliveryServiceClient::new(channel).get_signing_secret(v1::GetSigningSecretRequest {}).await
        };
        let reply =
            timeout(Duration::from_secs(60), api.call(0, get)).await.context("no API node answers")?;
        let reply = reply.result.map_err(|status| anyhow!("no signing secret: {}", describe(&status)))?;
        self.tenants_secret.get_or_init(|| reply.into_inner().secret);
        Ok(())
    }

    pub fn into_posts(self) -> Vec<Post> {
        std::mem::take(&mut self.posts.lock())
    }
}

/// Waits until no delivery is pending.
pub async fn drain(api: &Api, patience: Duration) -> anyhow::Result<()> {
    let (mut fewest, mut moved) = (usize::MAX, Instant::now());
    loop {
        let pending = timeout(patience, deliveries(api, DeliveryStatus::Pending)).await;
        let pending = pending.context("the deliveries were not listed in time")??;
        let Some(one) = pending.first() else { return Ok(()) };
        if pending.len() < fewest {
            (fewest, moved) = (pending.len(), Instant::now());
        }
        ensure!(moved.elapsed() < patience, "{} deliveries stay pending, such as {one:?}", pending.len());
        sleep(RETRY_PAUSE).await;
    }
}

pub async fn deliveries(api: &Api, status: DeliveryStatus) -> anyhow::Result<Vec<v1::Delivery>> {
    let mut request = v1::ListDeliveriesRequest { status: status.into(), page_size: 1000, ..<_>::default() };
    let mut all = Vec::new();
    loop {
        let list = async |channel| DeliveryServiceClient::new(channel).list_deliveries(request.clone()).await;
        let page = api.call(0, list).await.result;
        let page = page.map_err(|status| anyhow!("deliveries cannot be listed: {}", describe(&status)))?;
        let page = page.into_inner();
        all.extend(page.deliveries);
        if page.next_page_token.is_empty() {
            return Ok(all);
        }
        request.page_token = page.next_page_token;
    }
}
