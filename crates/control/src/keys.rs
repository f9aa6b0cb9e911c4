//! Making API keys.

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use longrun_core::{
    access::Role,
    id::{TenantId, UserId},
    invalid::Invalid,
    secrets::is_name,
    time::Timestamp,
};
use longrun_store::KeyRecord;

use crate::{Control, ControlError, random};

/// By which a key is told from a token, and found by scanners for leaked secrets.
const PREFIX: &str = "lr_";

#[derive(Clone, Debug)]
pub struct NewKey {
    pub name: String,
    pub role: Role,
    pub user: Option<UserId>,
    pub expires_at: Option<Timestamp>,
}

/// `None` for what is no key. A key has 256 random bits, so a quick hash guards it as well as a slow one.
pub fn hash_of_key(text: &str) -> Option<[u8; 32]> {
    text.starts_with(PREFIX).then(|| digest(&SHA256, text.as_bytes()).as_ref().try_into().ok()).flatten()
}

impl Control {
    /// Returns the key itself too, which cannot be had again.
    pub async fn create_key(
        &self,
        tenant: &TenantId,
        new: NewKey,
    ) -> Result<(KeyRecord, String), ControlError> {
        let (NewKey { name, role, user, expires_at }, now) = (new, Timestamp::now());
        if !name.is_empty() && !is_name(&name) {
            return Err(Invalid::new("name", "must be up to 64 letters, digits, `-` and `_`").into());
        }
        if user.is_some() && role > Role::Runner {
            return Err(Invalid::new("role", "an end user's key is a viewer or a runner").into());
        }
        if expires_at.is_some_and(|at| at <= now || at.rfc3339().is_empty()) {
            return Err(Invalid::new("expire_time", "must be in the future, and before the year 9999").into());
        }
        let id = hex::encode(random::<6>()?);
        let secret = format!("{PREFIX}{id}_{}", BASE64_URL_SAFE_NO_PAD.encode(random::<32>()?));
        let key = KeyRecord {
            id,
            tenant: tenant.clone(),
            name,
            role,
            user,
            created_at: now,
            expires_at,
            revoked_at: None,
        };
        self.store().create_key(&key, digest(&SHA256, secret.as_bytes()).as_ref()).await?;
        Ok((key, secret))
    }
}
