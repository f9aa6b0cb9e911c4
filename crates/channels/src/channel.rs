//! One entry of `channels`: its service, its people, and the names that it gives things.

use std::collections::BTreeMap;

use longrun_core::{
    access::{Caller, Identity, Role},
    agent::AgentRef,
    id::{IdempotencyKey, TenantId, ThreadId, UserId},
    invalid::Invalid,
};

use crate::Service;

/// In `allow`, whoever the service lets write.
pub(crate) const ANYONE: &str = "*";

#[derive(Default)]
pub struct Channels(pub(crate) BTreeMap<String, Channel>);

pub struct Channel {
    pub name: String,
    pub tenant: TenantId,
    pub agent: AgentRef,
    pub service: Box<dyn Service>,
    pub(crate) allow: Vec<String>,
    /// Each with their groups.
    pub(crate) approvers: BTreeMap<String, Vec<String>>,
}

impl Channels {
    pub fn get(&self, name: &str) -> Option<&Channel> {
        self.0.get(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Channel> {
        self.0.values()
    }
}

impl Channel {
    pub fn user(&self, sender: &str) -> Result<UserId, Invalid> {
        format!("{}:{sender}", self.name).parse()
    }

    pub fn thread(&self, conversation: &str) -> Result<ThreadId, Invalid> {
        format!("{}:{conversation}", self.name).parse()
    }

    pub fn key(&self, message: &str) -> Result<IdempotencyKey, Invalid> {
        format!("channel:{}:{message}", self.name).parse()
    }

    pub fn allows(&self, sender: &str) -> bool {
        self.allow.iter().any(|allowed| allowed == ANYONE || allowed == sender)
    }

    /// The login as which someone answers a request of this end user's run, if they have a say at all. The request's
    /// `approvers` are then applied to it as to any other.
    pub fn caller(&self, sender: &str, end_user: Option<&UserId>) -> Option<Caller> {
        let subject = self.user(sender).ok()?;
        let (user, groups) = match end_user == Some(&subject) {
            true => (Some(self.allows(sender).then(|| subject.clone())?), Vec::new()),
            false => (None, self.approvers.get(sender)?.clone()),
        };
        let identity = Identity::Token { subject, groups };
        Some(Caller { identity, tenant: self.tenant.clone(), role: Role::Runner, user })
    }
}
