//! HTTP requests to addresses that users or models choose, and signed webhooks.
//!
//! Internal: this crate has no stable API.
//!
//! - A connection is given only those of a name's addresses that the rules allow, so there is no second lookup to fool.
//! - No redirect is followed, and under rules no proxy is used, since it would do its own lookup.

pub mod webhook;

use std::{
    error::Error,
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use longrun_core::hosts::HostRules;
use reqwest::{
    Client,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use url::Url;

pub struct Egress {
    rules: Option<Arc<HostRules>>,
    timeout: Duration,
    /// For plain HTTP and for TLS, so that only the second needs the system's certificates.
    clients: [OnceLock<Result<Client, Unanswered>>; 2],
}

/// Its text is shown to users, so it has no URL.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("its host has no public address; the operator lists others under `allow_networks`")]
    Barred,
    #[error("TLS cannot be set up; install the system's CA certificates or set SSL_CERT_FILE")]
    NoTls,
    #[error("no answer came within {0:?}")]
    Silent(Duration),
    #[error("it cannot be reached: {0}")]
    Unreachable(String),
}

struct Guard(Arc<HostRules>);

impl Egress {
    pub fn new(rules: Option<HostRules>, timeout: Duration) -> Self {
        Self { rules: rules.map(Arc::new), timeout, clients: <_>::default() }
    }

    /// An address in a URL is not looked up, so [`HostRules::check`] must have passed the URL.
    pub fn client_for(&self, url: &Url) -> Result<Client, Unanswered> {
        let tls = url.scheme() == "https";
        self.clients[usize::from(tls)].get_or_init(|| self.build(tls)).clone()
    }

    pub fn explain(&self, error: &reqwest::Error) -> Unanswered {
        let cause = longrun_core::root_cause(error);
        match cause.downcast_ref::<Unanswered>() {
            Some(barred) => barred.clone(),
            None if error.is_timeout() => Unanswered::Silent(self.timeout),
            None if error.source().is_none() => Unanswered::Unreachable("the request failed".into()),
            None => Unanswered::Unreachable(cause.to_string()),
        }
    }

    fn build(&self, tls: bool) -> Result<Client, Unanswered> {
        let mut builder = Client::builder()
            .user_agent(concat!("longrun/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .pool_idle_timeout(Duration::from_secs(20))
            .timeout(self.timeout);
        if !tls {
            builder = builder.tls_certs_only([]);
        }
        if let Some(rules) = &self.rules {
            builder = builder.no_proxy().dns_resolver(Guard(Arc::clone(rules)));
        }
        builder.build().map_err(|_| Unanswered::NoTls)
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let rules = Arc::clone(&self.0);
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<SocketAddr> = found.filter(|address| rules.may_dial(address.ip())).collect();
            match allowed.is_empty() {
                true => Err(Unanswered::Barred.into()),
                false => Ok(Box::new(allowed.into_iter()) as Addrs),
            }
        })
    }
}
