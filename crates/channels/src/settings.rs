//! The `channels` section of the configuration.

use std::{collections::BTreeMap, path::Path, time::Duration};

use longrun_core::{
    id::{AgentName, TenantId},
    invalid::{Invalid, quote},
};
use longrun_egress::webhook::{Key, read_url};
use longrun_secrets::Source;
use serde::Deserialize;

use crate::{Channel, Channels, Service, channel::ANYONE};
#[cfg(feature = "services")]
use crate::{slack::Slack, webhook::Webhook};

const SLACK_API: &str = "https://slack.com/api";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct ChannelSettings(BTreeMap<String, Entry>);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    kind: Kind,
    #[serde(default)]
    tenant: TenantId,
    agent: String,
    /// Signs what the service sends.
    secret: Source,
    token: Option<Source>,
    base_url: Option<String>,
    url: Option<Source>,
    #[serde(default)]
    allow: Vec<String>,
    #[serde(default)]
    approvers: Vec<String>,
    #[serde(default)]
    groups: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Slack,
    Webhook,
}

impl ChannelSettings {
    /// A variable or a file need only be there where it is used.
    pub fn check(&self) -> Result<(), Invalid> {
        self.open(Duration::ZERO).map(drop)
    }

    /// `timeout` is for each call to a service. Nothing is read or dialled yet.
    pub fn open(&self, timeout: Duration) -> Result<Channels, Invalid> {
        let mut channels = Channels::default();
        for (name, entry) in &self.0 {
            let at = format!("channels.{name}");
            name.parse::<AgentName>().map_err(|invalid| invalid.at(&at))?;
            channels
                .0
                .insert(name.clone(), entry.open(name, timeout).map_err(|invalid| invalid.within(&at))?);
        }
        Ok(channels)
    }

    pub fn anchor_paths(&mut self, folder: &Path) {
        for Entry { secret, token, url, .. } in self.0.values_mut() {
            for source in [Some(secret), token.as_mut(), url.as_mut()].into_iter().flatten() {
                if let Source::File { path, .. } = source {
                    *path = folder.join(&path);
                }
            }
        }
    }
}

impl Entry {
    fn open(&self, name: &str, timeout: Duration) -> Result<Channel, Invalid> {
        self.check_people()?;
        let groups_of = |person: &String| -> Vec<String> {
            self.groups
                .iter()
                .filter(|(_, all)| all.contains(person))
                .map(|(group, _)| group.clone())
                .collect()
        };
        Ok(Channel {
            name: name.to_owned(),
            tenant: self.tenant.clone(),
            agent: self.agent.parse()?,
            service: self.service(timeout)?,
            allow: self.allow.clone(),
            approvers: self.approvers.iter().map(|person| (person.clone(), groups_of(person))).collect(),
        })
    }

    fn check_people(&self) -> Result<(), Invalid> {
        if self.allow.is_empty() {
            return Err(Invalid::new("allow", "names nobody; list the senders' ids, or \"*\" for all"));
        }
        if self.approvers.iter().any(|person| person == ANYONE) {
            return Err(Invalid::new("approvers", "takes no \"*\"; list each approver's id"));
        }
        for (group, members) in &self.groups {
            if let Some(person) = members.iter().find(|person| !self.approvers.contains(person)) {
                let problem = format!("has {}, who is not in `approvers`", quote(person));
                return Err(Invalid::new(format!("groups.{group}"), problem));
            }
        }
        Ok(())
    }

    #[cfg(not(feature = "services"))]
    fn service(&self, _: Duration) -> Result<Box<dyn Service>, Invalid> {
        Err(Invalid::new("kind", "needs the Cargo feature `channels`, which this program was built without"))
    }
}

#[cfg(feature = "services")]
impl Entry {
    fn service(&self, timeout: Duration) -> Result<Box<dyn Service>, Invalid> {
        match self.kind {
            Kind::Slack => self.slack(timeout),
            Kind::Webhook => self.webhook(timeout),
        }
    }

    fn slack(&self, timeout: Duration) -> Result<Box<dyn Service>, Invalid> {
        if self.url.is_some() {
            return Err(Invalid::new("url", "is for the kind `webhook`; Slack's API is at `base_url`"));
        }
        if matches!(&self.secret, Source::Literal(secret) if secret.trim().is_empty()) {
            return Err(Invalid::new("secret", "is empty; give the app's signing secret"));
        }
        let missing =
            || Invalid::new("token", "is missing; give the app's bot token, which starts with `xoxb-`");
        let token = self.token.clone().ok_or_else(missing)?;
        let base = read_url(self.base_url.as_deref().unwrap_or(SLACK_API))
            .map_err(|problem| Invalid::new("base_url", problem))?;
        Ok(Box::new(Slack::new(self.secret.clone(), token, base, timeout)))
    }

    fn webhook(&self, timeout: Duration) -> Result<Box<dyn Service>, Invalid> {
        let foreign = [("token", self.token.is_some()), ("base_url", self.base_url.is_some())];
        if let Some((key, _)) = foreign.into_iter().find(|(_, is_given)| *is_given) {
            return Err(Invalid::new(key, "is for the kind `slack`"));
        }
        let url = self.url.clone().ok_or_else(|| Invalid::new("url", "is missing; say where answers go"))?;
        if let Source::Literal(url) = &url {
            read_url(url).map_err(|problem| Invalid::new("url", problem))?;
        }
        if let Source::Literal(secret) = &self.secret {
            Key::all(secret).map_err(|problem| Invalid::new("secret", problem))?;
        }
        Ok(Box::new(Webhook::new(self.secret.clone(), url, timeout)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn blamed(changes: Value) -> Option<String> {
        let mut entry = json!({ "kind": "slack", "agent": "a", "secret": "s", "token": "t", "allow": ["*"] });
        entry.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let settings: ChannelSettings = serde_json::from_value(json!({ "c": entry })).unwrap();
        settings.check().err().map(|invalid| invalid.field)
    }

    #[test]
    fn a_mistake_is_blamed_on_its_key() {
        assert_eq!(blamed(json!({})), None);
        for (changes, key) in [
            (json!({ "agent": "no such" }), "agent"),
            (json!({ "allow": [] }), "allow"),
            (json!({ "approvers": ["*"] }), "approvers"),
            (json!({ "groups": { "finance": ["U1"] } }), "groups.finance"),
            (json!({ "secret": "" }), "secret"),
            (json!({ "token": null }), "token"),
            (json!({ "base_url": "slack.com" }), "base_url"),
            (json!({ "url": "https://example.com" }), "url"),
            (json!({ "kind": "webhook" }), "token"),
            (json!({ "kind": "webhook", "token": null }), "url"),
            (json!({ "kind": "webhook", "token": null, "url": "https://example.com" }), "secret"),
        ] {
            assert_eq!(blamed(changes), Some(format!("channels.c.{key}")));
        }
    }
}
