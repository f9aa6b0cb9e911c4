//! Runs' secrets, under AES-256-GCM with a key that the database never sees.
//!
//! The tenant and the run are authenticated with them, so they cannot be moved to another row.

use std::{fmt, sync::Arc};

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    digest::{SHA256, digest},
};
use longrun_core::{
    id::{RunId, TenantId},
    invalid::Invalid,
    secrets::Secrets,
};

use crate::{Conflict, Control, ControlError, random};

const FORMAT: u8 = 1;
const SHORTEST_KEY: usize = 32;

type ReadKeys = dyn Fn() -> Result<String, String> + Send + Sync;

/// By default it has no key.
#[derive(Clone, Default)]
pub struct Vault(Option<Arc<ReadKeys>>);

impl Vault {
    /// `read` gives the keys as they are now, with spaces between. The first encrypts, and any decrypts.
    pub fn new(read: impl Fn() -> Result<String, String> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(read)))
    }

    pub fn make_key() -> Result<String, ControlError> {
        Ok(hex::encode(random::<32>()?))
    }

    /// Says what is wrong with a text of keys.
    pub fn check(keys: &str) -> Result<(), String> {
        match keys.split_whitespace().map(str::len).min() {
            Some(SHORTEST_KEY..) => Ok(()),
            _ => Err(format!(
                "must have {SHORTEST_KEY} characters or more; make one with `openssl rand -base64 32`"
            )),
        }
    }

    fn keys(&self) -> Result<Vec<LessSafeKey>, ControlError> {
        let read = self
            .0
            .as_ref()
            .ok_or_else(|| unusable("this node has no `secret_key`, which a run's secrets need"))?;
        let text = read().and_then(|text| Self::check(&text).map(|()| text)).map_err(|why| {
            tracing::error!(why, "`secret_key` cannot be used");
            unusable("`secret_key` cannot be used; the node's log says why")
        })?;
        let key = |word: &str| UnboundKey::new(&AES_256_GCM, digest(&SHA256, word.as_bytes()).as_ref()).ok();
        Ok(text.split_whitespace().filter_map(key).map(LessSafeKey::new).collect())
    }

    pub(crate) fn seal(
        &self,
        tenant: &TenantId,
        run: RunId,
        secrets: &Secrets,
    ) -> Result<Option<Vec<u8>>, ControlError> {
        if secrets.is_empty() {
            return Ok(None);
        }
        let (nonce, mut body) =
            (random::<NONCE_LEN>()?, serde_json::to_vec(secrets.expose()).unwrap_or_default());
        let seal = |key: &LessSafeKey| {
            key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), place(tenant, run), &mut body)
                .ok()
        };
        self.keys()?.first().and_then(seal).ok_or_else(|| unusable("the secrets cannot be encrypted"))?;
        Ok(Some([&[FORMAT][..], &nonce, &body].concat()))
    }

    fn open(&self, tenant: &TenantId, run: RunId, sealed: &[u8]) -> Result<Secrets, ControlError> {
        let open = |key: &LessSafeKey| {
            let (nonce, body) = sealed.strip_prefix(&[FORMAT])?.split_first_chunk()?;
            let mut body = body.to_vec();
            let plain = key
                .open_in_place(Nonce::assume_unique_for_key(*nonce), place(tenant, run), &mut body)
                .ok()?;
            Secrets::new(serde_json::from_slice(plain).ok()?).ok()
        };
        self.keys()?
            .iter()
            .find_map(open)
            .ok_or_else(|| unusable("this worker's `secret_key` does not open the run's secrets"))
    }
}

impl Control {
    /// A child has those of its root.
    pub async fn secrets(&self, tenant: &TenantId, run: RunId) -> Result<Secrets, ControlError> {
        match self.store().secrets(tenant, run).await? {
            Some((root, sealed)) => self.inner.vault.open(tenant, root, &sealed),
            None => Ok(Secrets::default()),
        }
    }

    /// A worker reads them when it takes the run up.
    pub async fn replace_secrets(
        &self,
        tenant: &TenantId,
        run: RunId,
        secrets: &Secrets,
    ) -> Result<(), ControlError> {
        if self.run(tenant, run).await?.spec.lineage.is_some() {
            return Err(Invalid::new(
                "run_id",
                "is a child, which has the secrets of its root; name that run",
            )
            .into());
        }
        match self
            .store()
            .replace_secrets(tenant, run, self.inner.vault.seal(tenant, run, secrets)?.as_deref())
            .await?
        {
            true => Ok(()),
            false => {
                Err(ControlError::conflict(Conflict::RunEnded, "the run has ended, and its secrets are gone"))
            }
        }
    }
}

fn place(tenant: &TenantId, run: RunId) -> Aad<String> {
    Aad::from(format!("{tenant} {run}"))
}

fn unusable(message: &str) -> ControlError {
    ControlError::conflict(Conflict::NoSecretKey, message)
}

impl fmt::Debug for Vault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Vault")
    }
}
