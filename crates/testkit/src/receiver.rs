//! A receiver of webhooks. It records each post, and checks signatures with the scheme's own library.

use std::{net::SocketAddr, sync::Arc, time::Instant};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
    response::{AppendHeaders, IntoResponse},
};
use bytes::Bytes;
use serde_json::Value;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::model::wait_until;

/// A secret for an operator's webhook.
pub const SECRET: &str = "whsec_YSBzZWNyZXQgdGhhdCBvbmx5IHRlc3RzIGV2ZXIgdXNl";

/// Takes posts on any path, and stops when dropped.
pub struct Receiver {
    address: SocketAddr,
    posts: watch::Sender<Vec<Arc<Post>>>,
    _stop: DropGuard,
}

#[derive(Debug)]
pub struct Post {
    /// With its query.
    pub path: String,
    pub headers: HeaderMap,
    pub raw: Bytes,
    pub body: Value,
    pub at: Instant,
}

#[derive(Clone, Debug)]
pub enum Answer {
    Status(u16),
    WithHeader(u16, &'static str, String),
    /// Keeps the connection open, and says nothing.
    Never,
}

impl Receiver {
    /// One that answers 204 to everything.
    pub async fn willing() -> Self {
        Self::start(|_, _| Answer::Status(204)).await
    }

    /// The script is given each post, and how many came before it.
    pub async fn start(script: impl Fn(&Post, usize) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let address = listener.local_addr().expect("the listener's address");
        let (posts, stop) = (watch::Sender::new(Vec::new()), CancellationToken::new());
        let (script, record, stopped) = (Arc::new(script), posts.clone(), stop.clone());
        let take = move |uri: Uri, headers, raw: Bytes| async move {
            let body = serde_json::from_slice(&raw).unwrap_or_default();
            let (post, mut index) =
                (Arc::new(Post { path: uri.to_string(), headers, raw, body, at: Instant::now() }), 0);
            record.send_modify(|all| {
                index = all.len();
                all.push(Arc::clone(&post));
            });
            let (status, header) = match script(&post, index) {
                Answer::Status(status) => (status, None),
                Answer::WithHeader(status, name, value) => (status, Some((name, value))),
                Answer::Never => {
                    stopped.cancelled().await;
                    (503, None)
                }
            };
            (StatusCode::from_u16(status).expect("a status"), AppendHeaders(header)).into_response()
        };
        let server = axum::serve(listener, Router::new().fallback(take));
        let serving = server.with_graceful_shutdown(stop.clone().cancelled_owned());
        tokio::spawn(serving.into_future());
        Self { address, posts, _stop: stop.drop_guard() }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}/hook", self.address)
    }

    pub fn posts(&self) -> Vec<Arc<Post>> {
        self.posts.borrow().clone()
    }

    /// Waits for a post. The first is 0.
    pub async fn post(&self, index: usize) -> Arc<Post> {
        wait_until(&self.posts, &format!("webhook {index}"), |all| all.len() > index).await;
        Arc::clone(&self.posts.borrow()[index])
    }
}

/// The `webhook-signature` of a post to Longrun, by the scheme's own library.
pub fn signature(secret: &str, id: &str, time: i64, body: &str) -> String {
    let signer = standardwebhooks::Webhook::new(secret).expect("a secret");
    signer.sign(id, time, body.as_bytes()).expect("a signature")
}

impl Post {
    pub fn id(&self) -> &str {
        self.headers.get("webhook-id").and_then(|id| id.to_str().ok()).unwrap_or_default()
    }

    /// Ask soon: the library refuses a post that is five minutes old.
    pub fn is_signed_by(&self, secret: &str) -> bool {
        standardwebhooks::Webhook::new(secret).expect("a secret").verify(&self.raw, &self.headers).is_ok()
    }
}
