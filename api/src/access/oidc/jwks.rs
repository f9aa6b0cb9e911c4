//! An issuer's public keys, followed as they rotate.

use std::{sync::Arc, time::Duration};

use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::RwLock;
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};
use tonic::Status;
use url::Url;

use crate::error::issuer_unavailable;

/// However many tokens name unknown keys, the issuer is asked no more often than this.
const PAUSE: Duration = Duration::from_secs(1);
/// For how long after a refresh was due the old keys serve, while the issuer is away.
const OUTAGE: Duration = Duration::from_secs(3600);
const TIMEOUT: Duration = Duration::from_secs(5);
const DOCUMENT_BYTES: usize = 1 << 20;

pub(super) struct Jwks {
    issuer: String,
    url: Option<String>,
    refresh: Duration,
    set: RwLock<Option<Arc<KeySet>>>,
    /// Held during a fetch. It says when the last one ended.
    fetching: Mutex<Option<Instant>>,
}

struct KeySet {
    fetched: Instant,
    keys: Vec<(Option<String>, DecodingKey)>,
}

pub(super) fn check_url(text: &str) -> Result<Url, String> {
    let is_safe = |url: &Url| {
        url.scheme() == "https" || (url.scheme() == "http" && longrun_core::hosts::is_loopback(url))
    };
    Url::parse(text)
        .ok()
        .filter(is_safe)
        .ok_or_else(|| "must be an https:// URL, or http:// on loopback".into())
}

impl Jwks {
    pub fn new(issuer: String, url: Option<String>, refresh: Duration) -> Self {
        Self { issuer, url, refresh, set: RwLock::default(), fetching: Mutex::default() }
    }

    /// Those that may have signed a token with this header.
    pub async fn keys_for(&self, header: &Header) -> Result<Vec<DecodingKey>, Status> {
        let (arrived, known) = (Instant::now(), self.matching(header));
        match known {
            Some((keys, age)) if !keys.is_empty() && age < self.refresh => return Ok(keys),
            // One call refreshes, and the others go on with what there is.
            Some((keys, _)) if !keys.is_empty() => {
                if let Ok(mut last) = self.fetching.try_lock()
                    && last.is_none_or(|last| last.elapsed() >= PAUSE)
                {
                    self.renew(&mut last).await;
                }
            }
            _ => {
                let mut last = self.fetching.lock().await;
                if last.is_none_or(|last| last < arrived) {
                    tokio::time::sleep_until(last.map_or(arrived, |last| last + PAUSE)).await;
                    self.renew(&mut last).await;
                }
            }
        }
        self.matching(header).map(|(keys, _)| keys).ok_or_else(issuer_unavailable)
    }

    fn matching(&self, header: &Header) -> Option<(Vec<DecodingKey>, Duration)> {
        let set = self.set.read().clone().filter(|set| set.fetched.elapsed() < self.refresh + OUTAGE)?;
        let fits = |(id, key): &&(_, DecodingKey)| {
            (header.kid.is_none() || *id == header.kid) && key.family().algorithms().contains(&header.alg)
        };
        Some((set.keys.iter().filter(fits).map(|(_, key)| key.clone()).collect(), set.fetched.elapsed()))
    }

    async fn renew(&self, last: &mut Option<Instant>) {
        // Before too, since a caller that leaves takes the fetch with it.
        *last = Some(Instant::now());
        match self.fetch().await {
            Ok(set) => *self.set.write() = Some(Arc::new(set)),
            Err(why) => tracing::warn!(issuer = self.issuer, why, "the issuer's keys cannot be fetched"),
        }
        *last = Some(Instant::now());
    }

    async fn fetch(&self) -> Result<KeySet, String> {
        let url = match &self.url {
            Some(url) => url.clone(),
            None => {
                let found =
                    get(&format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/')))
                        .await?;
                if found["issuer"] != *self.issuer {
                    return Err(format!("its discovery document names the issuer {}", found["issuer"]));
                }
                found["jwks_uri"].as_str().ok_or("its discovery document has no `jwks_uri`")?.to_owned()
            }
        };
        let document = get(&url).await?;
        // A set may have keys of kinds that are unknown here. A shared secret is no proof if it is published.
        let read = |written: &Value| {
            let jwk: Jwk = serde_json::from_value(written.clone()).ok()?;
            let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
            matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature))
                .then_some((jwk.common.key_id, key))
        };
        let keys =
            document["keys"].as_array().ok_or("its key set has no `keys`")?.iter().filter_map(read).collect();
        Ok(KeySet { fetched: Instant::now(), keys })
    }
}

async fn get(url: &str) -> Result<Value, String> {
    let (url, describe) =
        (check_url(url).map_err(|why| format!("{url} {why}"))?, |error: reqwest::Error| format!("{error:?}"));
    let builder = reqwest::Client::builder().timeout(TIMEOUT);
    let builder = match url.scheme() {
        "https" => builder.https_only(true),
        _ => builder.tls_certs_only([]).redirect(reqwest::redirect::Policy::none()),
    };
    let response = builder
        .build()
        .map_err(describe)?
        .get(url)
        .send()
        .await
        .and_then(reqwest::Response::error_for_status);
    let (mut response, mut body) = (response.map_err(describe)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        body.extend(chunk);
        if body.len() > DOCUMENT_BYTES {
            return Err(format!("its answer is over {DOCUMENT_BYTES} bytes"));
        }
    }
    serde_json::from_slice(&body).map_err(|error| format!("its answer is not JSON: {error}"))
}
