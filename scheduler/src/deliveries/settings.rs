use std::{collections::BTreeMap, path::Path, time::Duration};

use humantime_serde::Serde;
use longrun_core::{
    delivery::{Audience, Receiver},
    hosts::HostRules,
    id::AgentName,
    invalid::Invalid,
    limits,
};
use longrun_egress::webhook::{Key, read_url};
use longrun_secrets::Source;
use serde::Deserialize;

/// The `deliveries` section of the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeliverySettings {
    /// Told of every run.
    pub(super) webhooks: BTreeMap<String, Webhook>,
    /// A topic exchange that is told of every run.
    pub exchange: Option<String>,
    /// Where a run's own webhook may lead.
    allow_hosts: Vec<String>,
    allow_networks: Vec<String>,
    /// The pause before each further attempt.
    retry_delays: Vec<Serde<Duration>>,
    #[serde(with = "humantime_serde")]
    pub(super) timeout: Duration,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Webhook {
    pub url: Source,
    /// Several, with spaces between, all sign.
    pub secret: Source,
}

impl Default for DeliverySettings {
    fn default() -> Self {
        let seconds = [5, 30, 300, 1800, 2 * 3600, 5 * 3600, 10 * 3600, 14 * 3600, 20 * 3600, 24 * 3600];
        Self {
            webhooks: BTreeMap::new(),
            exchange: None,
            allow_hosts: Vec::new(),
            allow_networks: Vec::new(),
            retry_delays: seconds.map(|seconds| Duration::from_secs(seconds).into()).into(),
            timeout: Duration::from_secs(15),
        }
    }
}

impl DeliverySettings {
    /// Checks the section, and says who is told of a run.
    pub fn audience(&self) -> Result<Audience, Invalid> {
        self.check().map_err(|invalid| invalid.within("deliveries"))?;
        let named = self.webhooks.keys().cloned().map(Receiver::Webhook);
        let standing = named.chain(self.exchange.as_ref().map(|_| Receiver::Exchange)).collect();
        Ok(Audience { standing, hosts: self.hosts().map_err(|invalid| invalid.within("deliveries"))? })
    }

    pub fn anchor_paths(&mut self, folder: &Path) {
        for source in self.webhooks.values_mut().flat_map(|webhook| [&mut webhook.url, &mut webhook.secret]) {
            if let Source::File { path, .. } = source {
                *path = folder.join(&path);
            }
        }
    }

    pub(super) fn hosts(&self) -> Result<HostRules, Invalid> {
        HostRules::new(&self.allow_hosts, &self.allow_networks)
    }

    /// The pause after so many attempts, unless that was the last.
    pub(super) fn pause(&self, attempts: i64) -> Option<Duration> {
        self.retry_delays.get(usize::try_from(attempts - 1).ok()?).map(|pause| **pause)
    }

    fn check(&self) -> Result<(), Invalid> {
        limits::check_duration("timeout", self.timeout)?;
        self.retry_delays.iter().try_for_each(|pause| limits::check_duration("retry_delays", **pause))?;
        let plain = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
        if self
            .exchange
            .as_ref()
            .is_some_and(|name| !plain(name) || !(1..=127).contains(&name.len()) || name.starts_with("amq."))
        {
            return Err(Invalid::new(
                "exchange",
                "must be 1 to 127 letters, digits, `-`, `_`, `.` and `:`, and not start with `amq.`",
            ));
        }
        for (name, Webhook { url, secret }) in &self.webhooks {
            let at = format!("webhooks.{name}");
            name.parse::<AgentName>().map_err(|invalid| invalid.at(&at))?;
            // A variable or a file need only be there where a scheduler runs.
            if let Source::Literal(url) = url {
                read_url(url).map_err(|problem| Invalid::new(format!("{at}.url"), problem))?;
            }
            if let Source::Literal(secret) = secret {
                Key::all(secret).map_err(|problem| Invalid::new(format!("{at}.secret"), problem))?;
            }
        }
        Ok(())
    }
}
