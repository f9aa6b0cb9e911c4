//! Keys and tokens.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{HeaderMap, header::AUTHORIZATION};
use longrun_control::hash_of_key;
use longrun_core::{
    access::{Caller, Identity},
    time::Timestamp,
};
use longrun_store::{KeyRecord, Store, StoreError};
use quick_cache::sync::Cache;
use tokio::{sync::Mutex, time::Instant};
use tonic::Status;

use super::oidc::{Oidc, OidcSettings};
use crate::error::{OrStatus, unauthenticated};

/// For how long a node goes by what it has read of keys. Making the first and revoking any wait as long before
/// they return, and so are then in force on every node.
pub(crate) const TRUST_FOR: Duration = Duration::from_millis(500);

pub(crate) struct Authenticator {
    store: Store,
    oidc: Option<Oidc>,
    is_required: AtomicBool,
    has_keys: Recent<bool>,
    keys: Cache<[u8; 32], Arc<Recent<Option<KeyRecord>>>>,
}

/// A value that one caller reads for all, and when that read began.
struct Recent<T>(Mutex<Option<(Instant, T)>>);

impl Authenticator {
    pub fn new(store: Store, oidc: Option<OidcSettings>) -> Self {
        Self {
            store,
            is_required: oidc.is_some().into(),
            oidc: oidc.map(Oidc::new),
            has_keys: Recent::new(),
            keys: Cache::new(8192),
        }
    }

    pub async fn is_required(&self) -> Result<bool, StoreError> {
        if self.is_required.load(Ordering::Relaxed) {
            return Ok(true);
        }
        let has_keys = self.has_keys.get(self.store.has_keys()).await?;
        Ok(self.is_required.fetch_or(has_keys, Ordering::Relaxed) || has_keys)
    }

    pub async fn verify(&self, headers: &HeaderMap) -> Result<Caller, Status> {
        let token = token(headers)?;
        match (hash_of_key(token.trim()), &self.oidc) {
            (Some(hash), _) => self.key(hash).await,
            (None, Some(oidc)) => Box::pin(oidc.verify(token.trim())).await,
            (None, None) => Err(unauthenticated("this is not a key of Longrun's, which starts with `lr_`")),
        }
    }

    async fn key(&self, hash: [u8; 32]) -> Result<Caller, Status> {
        let Ok(recent) = self.keys.get_or_insert_with(&hash, || Ok::<_, Infallible>(Arc::new(Recent::new())));
        match recent.get(self.store.key_by_hash(&hash)).await.or_status()? {
            None => Err(unauthenticated("this key is unknown")),
            Some(KeyRecord { revoked_at: Some(_), .. }) => Err(unauthenticated("this key has been revoked")),
            Some(KeyRecord { expires_at: Some(at), .. }) if at <= Timestamp::now() => {
                Err(unauthenticated(format!("this key expired at {}", at.rfc3339())))
            }
            Some(KeyRecord { id, name, tenant, role, user, .. }) => {
                Ok(Caller { identity: Identity::Key { id, name }, tenant, role, user })
            }
        }
    }
}

/// LangGraph's clients send a key of their own accord if their environment has one, so `authorization` comes first.
fn token(headers: &HeaderMap) -> Result<&str, Status> {
    let Some(header) = headers.get(AUTHORIZATION) else {
        let missing = "this server needs a key or a token; give it as LONGRUN_TOKEN, `authorization: Bearer …` or `x-api-key`";
        return headers
            .get("x-api-key")
            .and_then(|key| key.to_str().ok())
            .ok_or_else(|| unauthenticated(missing));
    };
    match header.to_str().ok().and_then(|text| text.trim().split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token),
        _ => {
            Err(unauthenticated("the `authorization` header must be `Bearer`, a space, and a key or a token"))
        }
    }
}

impl<T: Clone> Recent<T> {
    fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Age is judged as of the call's arrival, so those who wait behind a slow read can use it. And none waits for
    /// long, or an outage would have them fail one after another.
    async fn get(&self, read: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        let arrived = Instant::now();
        let Ok(mut recent) = tokio::time::timeout(TRUST_FOR, self.0.lock()).await else {
            return Box::pin(read).await;
        };
        if let Some((_, value)) = recent.as_ref().filter(|(at, _)| arrived.duration_since(*at) < TRUST_FOR) {
            return Ok(value.clone());
        }
        let began = Instant::now();
        Ok(recent.insert((began, Box::pin(read).await?)).1.clone())
    }
}
