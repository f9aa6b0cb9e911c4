//! The workload over LangGraph's HTTP protocol, the same for Longrun and for any other server of it.

use std::{
    net::IpAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::{Context, anyhow, bail, ensure};
use futures::StreamExt;
use reqwest::{Response, Url, redirect::Policy};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use sse_stream::SseByteStream;
use tokio::time::Instant;

use super::{
    client::{Delivered, RUN_TIMEOUT, prompt, within},
    model::ANSWER,
};

/// Where a server listens: always on this machine, since the load is all that it can take.
#[derive(Clone, Debug)]
pub struct Loopback(String);

impl Loopback {
    /// A name is refused, even `localhost`: it could resolve to anything.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let is_loopback =
            |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        Url::parse(text)
            .ok()
            .filter(|url| url.scheme() == "http" && url.host_str().is_some_and(is_loopback))
            .map(|url| Self(url.as_str().trim_end_matches('/').to_owned()))
            .ok_or("it must be `http://` and a loopback address, such as http://127.0.0.1:2026")
    }
}

/// An HTTP/1.1 connection for each run in flight, kept alive. Runs take the servers in turn.
#[derive(Clone)]
pub struct LangGraph {
    http: reqwest::Client,
    servers: Arc<[Loopback]>,
    next: Arc<AtomicUsize>,
    assistant: Arc<str>,
}

impl LangGraph {
    pub fn new(servers: &[Loopback], assistant: &str) -> anyhow::Result<Self> {
        ensure!(!servers.is_empty(), "there is no server to send runs to");
        // A proxy or a redirect could lead off this machine.
        let http =
            reqwest::Client::builder().no_proxy().redirect(Policy::none()).tls_certs_only([]).build()?;
        Ok(Self { http, servers: servers.into(), next: Arc::default(), assistant: assistant.into() })
    }

    /// One whole run, after `turns` others on its thread. The first creates the thread.
    pub async fn run(&self, thread: String, turns: u32) -> anyhow::Result<Delivered> {
        let server = &self.servers[self.next.fetch_add(1, Relaxed) % self.servers.len()].0;
        let run = json!({
            "assistant_id": &*self.assistant,
            "input": {"messages": [{"role": "user", "content": prompt()}]},
            "stream_mode": ["messages-tuple"],
            "durability": "sync",
        });
        within(RUN_TIMEOUT, async {
            if turns == 0 {
                let created = self.post(format!("{server}/threads"), json!({"thread_id": thread})).await?;
                // Only a body that was read out frees its connection.
                created.bytes().await.map_err(reqwest::Error::without_url)?;
            }
            follow(self.post(format!("{server}/threads/{thread}/runs/stream"), run).await?).await
        })
        .await
    }

    /// Errors leave out the URL, whose thread would make each a reason of its own.
    async fn post(&self, url: String, body: Value) -> anyhow::Result<Response> {
        let response = self.http.post(url).json(&body).send().await.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        if !status.is_success() {
            let detail = response.text().await.unwrap_or_default();
            bail!("{status}: {detail}");
        }
        Ok(response)
    }
}

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    content: Value,
}

/// Reads a stream to its end, which is the run's.
async fn follow(response: Response) -> anyhow::Result<Delivered> {
    let mut events = pin!(SseByteStream::new(response.bytes_stream()));
    let (mut text, mut first_token) = (String::with_capacity(ANSWER.len()), None);
    while let Some(event) = events.next().await {
        let event = event.map_err(|error| anyhow!("the stream broke: {error}"))?;
        let data = event.data.as_deref().unwrap_or_default();
        match event.event.as_deref() {
            Some("error") => bail!("the run failed: {data}"),
            Some("messages") => {
                let (message, _): (Message, IgnoredAny) = serde_json::from_str(data)
                    .context("a `messages` event is no message with its metadata")?;
                match (message.kind.as_str(), message.content.as_str()) {
                    ("AIMessageChunk" | "ai", Some(more)) if !more.is_empty() => {
                        first_token.get_or_insert_with(Instant::now);
                        text.push_str(more);
                    }
                    ("remove", _) => text.clear(),
                    _ => {}
                }
            }
            _ => {}
        }
    }
    match first_token {
        Some(first_token) if text == *ANSWER => Ok(Delivered { first_token, end: Instant::now() }),
        _ => bail!("wrong answer"),
    }
}

#[cfg(test)]
mod tests {
    use super::Loopback;

    #[test]
    fn only_loopback_addresses_are_accepted() {
        for url in ["http://127.0.0.1:2026", "http://127.0.0.2:2026/api", "http://[::1]:2026"] {
            assert_eq!(Loopback::parse(&format!("{url}/")).unwrap().0, url);
        }
        for url in [
            "http://192.0.2.1:2026",
            "http://0.0.0.0:2026",
            "http://localhost:2026",
            "http://127.0.0.1.example",
            "http://127.0.0.1@host.example",
            "https://127.0.0.1:2026",
            "127.0.0.1:2026",
        ] {
            assert!(Loopback::parse(url).is_err(), "{url}");
        }
    }
}
