//! Memory across threads: items under a namespace and a key, each of a tenant or of one of its end users.

mod extraction;
mod filter;
pub mod words;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::{
    extraction::{conversation, conversation_query},
    filter::Filter,
};
use crate::{
    JsonObject,
    id::{TenantId, UserId},
    invalid::{Invalid, quote},
    limits,
    prompt::Digest,
    time::Timestamp,
};

/// The field of a value in which an agent keeps what it remembers.
pub const TEXT: &str = "text";

/// Whose items they are. No operation reaches those of two owners.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub tenant: TenantId,
    /// Without one, they are the tenant's own.
    pub user: Option<UserId>,
}

/// A path of labels, or the beginning or end of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Namespace(Vec<String>);

/// Where an item is, among its owner's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub namespace: Namespace,
    pub key: String,
}

/// What is put at an address.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    pub value: JsonObject,
    pub ttl: Option<Duration>,
    /// Whether a query can find it.
    pub indexed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub address: Address,
    pub value: JsonObject,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// How well it matches the query that found it.
    pub score: Option<f64>,
}

/// What came of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changed {
    Done,
    /// There was nothing to delete.
    Absent,
    /// The end user has [`limits::MEMORIES_PER_USER`] items.
    Full,
    /// The worker no longer holds the run that asked.
    LeaseLost,
}

impl Owner {
    pub fn digest(&self) -> Digest {
        Digest::of(serde_json::json!([self.tenant, self.user]).to_string().as_bytes())
    }
}

impl Namespace {
    pub fn new(field: &str, labels: Vec<String>) -> Result<Self, Invalid> {
        if labels.len() > limits::NAMESPACE_LABELS {
            let problem = format!("has {} labels; the limit is {}", labels.len(), limits::NAMESPACE_LABELS);
            return Err(Invalid::new(field, problem));
        }
        limits::check_bytes(field, labels.iter().map(String::len).sum(), limits::NAMESPACE_BYTES)?;
        for (index, label) in labels.iter().enumerate() {
            check_text(&format!("{field}[{index}]"), label)?;
        }
        Ok(Self(labels))
    }

    /// Where an agent remembers, unless it says otherwise.
    pub fn usual() -> Self {
        Self(vec!["memories".into()])
    }

    pub fn labels(&self) -> &[String] {
        &self.0
    }

    /// In both patterns, `*` stands for any one label.
    pub fn matches(&self, prefix: &Self, suffix: &Self) -> bool {
        let fits = |(pattern, label): (&String, &String)| pattern == "*" || pattern == label;
        self.0.len() >= prefix.0.len().max(suffix.0.len())
            && prefix.0.iter().zip(&self.0).all(fits)
            && suffix.0.iter().rev().zip(self.0.iter().rev()).all(fits)
    }

    /// Its first so many labels.
    #[must_use]
    pub fn cut(&self, depth: usize) -> Self {
        Self(self.0.iter().take(depth).cloned().collect())
    }

    pub(crate) fn check_whole(&self, field: &str) -> Result<(), Invalid> {
        if self.0.is_empty() { Err(Invalid::new(field, "needs at least one label")) } else { Ok(()) }
    }
}

impl TryFrom<Vec<String>> for Namespace {
    type Error = Invalid;

    fn try_from(labels: Vec<String>) -> Result<Self, Invalid> {
        Self::new("namespace", labels)
    }
}

impl Address {
    pub fn new(namespace: Namespace, key: String) -> Result<Self, Invalid> {
        namespace.check_whole("namespace")?;
        limits::check_bytes("key", key.len(), limits::MEMORY_KEY_BYTES)?;
        check_text("key", &key).map(|()| Self { namespace, key })
    }
}

impl Content {
    pub fn new(value: JsonObject) -> Result<Self, Invalid> {
        check_object("value", &value, limits::MEMORY_BYTES)?;
        Ok(Self { value, ttl: None, indexed: true })
    }
}

fn check_object(field: &str, object: &JsonObject, bytes: usize) -> Result<(), Invalid> {
    limits::check_bytes(field, limits::json_bytes(object), bytes)?;
    limits::check_depth(field, &object.clone().into(), limits::VALUE_DEPTH)
}

fn check_text(field: &str, text: &str) -> Result<(), Invalid> {
    if text.is_empty() {
        Err(Invalid::new(field, "is empty"))
    } else if text.chars().any(char::is_control) {
        Err(Invalid::new(field, format!("{} has a control character; remove it", quote(text))))
    } else {
        Ok(())
    }
}
