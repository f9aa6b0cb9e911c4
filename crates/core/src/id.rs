//! Identifiers and counters, each its own type so that a mix-up fails to compile.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    invalid::{Invalid, quote},
    limits,
    skill::check_name as check_skill_name,
};

macro_rules! uuid_id {
    ($(#[$doc:meta])* $name:ident, $field:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub Uuid);

        impl $name {
            /// A fresh id. Ids sort by time of creation, which keeps indexes on them compact.
            pub fn generate() -> Self {
                Self(Uuid::now_v7())
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                let bad = |_| Invalid::new($field, format!("{} is not a UUID", quote(text)));
                text.parse().map(Self).map_err(bad)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident, $field:literal, $check:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                $check(text).map_err(|problem| Invalid::new($field, problem))?;
                Ok(Self(text.into()))
            }
        }

        impl TryFrom<String> for $name {
            type Error = Invalid;

            fn try_from(text: String) -> Result<Self, Invalid> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

macro_rules! counter {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

uuid_id!(
    /// One execution of an agent on a thread.
    RunId, "run_id"
);
uuid_id!(
    /// One lease of one worker. A worker that loses its lease comes back under a new id.
    WorkerId, "worker_id"
);
text_id!(
    /// The owner of every stored row.
    TenantId, "tenant", check_name
);
text_id!(
    /// The caller's name for a conversation, unique within a tenant.
    ThreadId, "thread_id", check_key
);
text_id!(
    /// One of a tenant's end users.
    UserId, "user", check_key
);
text_id!(
    /// The caller's name for one admission, so that a repeat finds the same run.
    IdempotencyKey, "idempotency_key", check_key
);
text_id!(
    /// The name of an agent, unique within a tenant.
    AgentName, "name", check_name
);
text_id!(
    /// A movable name for one version of an agent, such as `prod`.
    Label, "label", check_label
);
text_id!(
    /// The name of a schedule, unique within a tenant.
    ScheduleName, "name", check_name
);
text_id!(
    /// The caller's name for runs of which only so many may run at once.
    ConcurrencyKey, "concurrency.key", check_key
);
text_id!(
    /// The name of a skill, unique within a tenant.
    SkillName, "name", check_skill_name
);
text_id!(
    /// A pool of workers.
    QueueName, "queue", check_name
);
counter!(
    /// A position in a thread's log. The first event is 1, and 0 is the empty log.
    Seq
);
counter!(
    /// Rises whenever a run enters or leaves `running`, and so fences its earlier owners.
    Epoch
);
counter!(
    /// One setting of a brake. Pausing the same thing again after a resume makes another.
    BrakeKey
);
counter!(
    /// A version of an agent, counted from 1.
    Version
);
counter!(
    /// How many letters a run's inbox has ever received, and so the number of the latest.
    LetterNo
);

impl Default for TenantId {
    fn default() -> Self {
        Self("default".into())
    }
}

impl Default for QueueName {
    fn default() -> Self {
        Self("default".into())
    }
}

impl ThreadId {
    /// An id for a thread that the caller did not name.
    pub fn generate() -> Self {
        Self(Uuid::now_v7().to_string().into())
    }
}

impl ScheduleName {
    /// A name for a schedule that the caller did not name.
    pub fn generate() -> Self {
        Self(Uuid::now_v7().to_string().into())
    }
}

impl Seq {
    /// The position after `events` more events.
    #[must_use]
    pub fn plus(self, events: usize) -> Self {
        Self(self.0.saturating_add(i64::try_from(events).unwrap_or(i64::MAX)))
    }
}

/// One try of a model call: the epoch of the worker that made it, and a count within that epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Attempt(pub Epoch, pub u32);

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

fn check_key(text: &str) -> Result<(), String> {
    if text.is_empty() || text.len() > limits::ID_BYTES {
        Err(format!("must be 1 to {} bytes long, not {}", limits::ID_BYTES, text.len()))
    } else if text.chars().any(char::is_control) {
        Err(format!("{} has a control character; remove it", quote(text)))
    } else {
        Ok(())
    }
}

fn check_name(text: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if (1..=limits::NAME_BYTES).contains(&text.len()) && text.chars().all(allowed) && !text.starts_with('-') {
        return Ok(());
    }
    Err(format!(
        "{} is not a name; use 1 to {} letters, digits, `-` and `_`",
        quote(text),
        limits::NAME_BYTES
    ))
}

fn check_label(text: &str) -> Result<(), String> {
    check_name(text)?;
    if text == "latest" || text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(format!("{} already names a version; choose a word such as `prod`", quote(text)));
    }
    Ok(())
}
