//! A Slack, after its documentation: the Web API that an app calls, and the signed posts that an app is sent.
//!
//! It is stricter than Slack, which truncates, mentions and unfurls where this refuses.

mod events;
mod strict;

use std::{net::SocketAddr, sync::Arc, time::Instant};

use axum::{
    Json, Router,
    extract::Path,
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
    routing::post,
};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::events::{Signed, event, press, sign};
use crate::model::wait_until;

pub const SIGNING_SECRET: &str = "a-signing-secret-for-tests";
pub const TOKEN: &str = "xoxb-for-tests";
/// The app's own user.
pub const BOT: &str = "UBOT";

/// Stops when dropped.
pub struct Slack {
    address: SocketAddr,
    calls: watch::Sender<Vec<Call>>,
    _stop: DropGuard,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub arguments: Value,
    /// The id of the message that it made, if it made one.
    pub ts: String,
    pub answer: Answer,
    pub at: Instant,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Ok,
    /// `ok: false`, with the status 200.
    Error(&'static str),
    /// 429, with so many seconds in `Retry-After`.
    RateLimited(u64),
    /// Takes nothing, and keeps the connection open.
    Never,
}

impl Slack {
    pub async fn willing() -> Self {
        Self::start(|_, _| Answer::Ok).await
    }

    /// The script is given the arguments of each valid call, and how many calls for its conversation came before.
    pub async fn start(script: impl Fn(&Value, usize) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let address = listener.local_addr().expect("the listener's address");
        let (calls, stop) = (watch::Sender::new(Vec::<Call>::new()), CancellationToken::new());
        let (script, record, stopped) = (Arc::new(script), calls.clone(), stop.clone());
        let take = move |Path(method): Path<String>, headers: HeaderMap, body: Bytes| async move {
            let arguments: Value = serde_json::from_slice(&body).unwrap_or_default();
            let (mut answer, mut ts) = (Answer::Ok, String::new());
            record.send_modify(|all| {
                let before =
                    all.iter().filter(|call| call.arguments["channel"] == arguments["channel"]).count();
                answer = match strict::check(&method, &headers, &arguments) {
                    Ok(()) => script(&arguments, before),
                    Err(code) => Answer::Error(code),
                };
                ts = format!("1800000000.{:06}", all.len());
                all.push(Call {
                    method,
                    arguments,
                    ts: ts.clone(),
                    answer: answer.clone(),
                    at: Instant::now(),
                });
            });
            let failure = |code: &str| Json(json!({ "ok": false, "error": code }));
            match answer {
                Answer::Ok => {
                    Json(json!({ "ok": true, "ts": ts, "user": "longrun", "team": "Tests" })).into_response()
                }
                Answer::Error(code) => failure(code).into_response(),
                Answer::RateLimited(seconds) => {
                    let header = [("retry-after", seconds.to_string())];
                    (StatusCode::TOO_MANY_REQUESTS, header, failure("ratelimited")).into_response()
                }
                Answer::Never => {
                    stopped.cancelled().await;
                    StatusCode::SERVICE_UNAVAILABLE.into_response()
                }
            }
        };
        let server = axum::serve(listener, Router::new().route("/api/{method}", post(take)));
        tokio::spawn(server.with_graceful_shutdown(stop.clone().cancelled_owned()).into_future());
        Self { address, calls, _stop: stop.drop_guard() }
    }

    pub fn base_url(&self) -> String {
        format!("http://{}/api", self.address)
    }

    /// Those that it took, and those that it did not.
    pub fn calls(&self) -> Vec<Call> {
        self.calls.borrow().clone()
    }

    /// Waits until so many calls have come.
    pub async fn called(&self, count: usize) {
        wait_until(&self.calls, &format!("{count} calls to Slack"), |all| all.len() >= count).await;
    }

    /// The calls of one method that it took for a conversation.
    pub fn taken(&self, method: &str, channel: &str) -> Vec<Call> {
        self.calls().into_iter().filter(|call| call.is_taken(method, channel)).collect()
    }

    /// Waits for a message of the app's in a conversation. The first is 0.
    pub async fn message(&self, channel: &str, index: usize) -> Call {
        let posted = |all: &Vec<Call>| {
            all.iter().filter(|call| call.is_taken("chat.postMessage", channel)).count() > index
        };
        wait_until(&self.calls, &format!("message {index} in {channel}"), posted).await;
        self.taken("chat.postMessage", channel).remove(index)
    }
}

impl Call {
    /// What people read: the text of its blocks, or else its own.
    pub fn text(&self) -> String {
        let texts: Vec<_> = strict::texts(&self.arguments).filter_map(|text| text["text"].as_str()).collect();
        match texts.is_empty() {
            true => self.arguments["text"].as_str().unwrap_or_default().to_owned(),
            false => texts.join("\n"),
        }
    }

    /// The labels of its buttons.
    pub fn buttons(&self) -> Vec<&str> {
        strict::buttons(&self.arguments).filter_map(|button| button["text"]["text"].as_str()).collect()
    }

    fn is_taken(&self, method: &str, channel: &str) -> bool {
        self.answer == Answer::Ok && self.method == method && self.arguments["channel"] == channel
    }
}
