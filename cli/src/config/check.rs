//! Refuses settings that cannot work. No message quotes an address, since it may hold a password.

use longrun_api::OidcSettings;
use longrun_core::{
    id::{TenantId, UserId},
    invalid::Invalid,
    limits,
    tenancy::Tenants,
};
use url::Url;

use super::Config;
use crate::{Result, client};

type Rule = (&'static str, fn(&str) -> bool, &'static str);

const RULES: [Rule; 6] = [
    (
        "database_url",
        is_database,
        "write postgres://USER:PASSWORD@HOST[:PORT]/DATABASE with the password percent-encoded, or sqlite:PATH",
    ),
    (
        "redis_url",
        |url| has_scheme(url, &["redis", "rediss", "redis+unix", "unix"]),
        "write redis://[USER:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS",
    ),
    (
        "amqp_url",
        |url| has_scheme(url, &["amqp", "amqps"]),
        "write amqp://[USER:PASSWORD@]HOST[:PORT][/VHOST], or amqps:// for TLS",
    ),
    ("blob_url", is_object_store, "write file:///ABSOLUTE/PATH or s3://BUCKET[/PREFIX]"),
    ("listen", is_socket, "write HOST:PORT, such as 127.0.0.1:7470, or 0.0.0.0:7470 for every interface"),
    ("server", |url| client::origin(url).is_some(), "write http://HOST:PORT or https://HOST[:PORT]"),
];

impl Config {
    pub(crate) fn check(&self) -> Result<()> {
        self.check_keys().map_err(|invalid| self.blame(invalid))
    }

    fn check_client(&self) -> Result<(), Invalid> {
        self.tenant.as_deref().map(str::parse::<TenantId>).transpose()?;
        self.as_user
            .as_deref()
            .map(str::parse::<UserId>)
            .transpose()
            .map_err(|invalid| invalid.at("as_user"))?;
        if self.client_cert_file.is_some() != self.client_key_file.is_some() {
            return Err(Invalid::new(
                "client_cert_file",
                "goes with `client_key_file`; give both or neither",
            ));
        }
        Ok(())
    }

    fn check_keys(&self) -> Result<(), Invalid> {
        for (key, value) in self.addresses() {
            if let Some((_, holds, remedy)) = RULES.iter().find(|(name, ..)| *name == key)
                && value.is_some_and(|value| !holds(&value))
            {
                return Err(Invalid::new(key, format!("is malformed; {remedy}")));
            }
        }
        if let Some(name) = self.extensions.keys().find(|name| self.mcp.contains_key(*name)) {
            return Err(Invalid::new(
                format!("extensions.{name}"),
                "is also the name of an MCP server; rename one",
            ));
        }
        for (name, facts) in &self.models {
            let refuse = |key: &str, problem: String| Invalid::new(format!("models.{name}{key}"), problem);
            if !name.contains('/') {
                return Err(refuse("", "names no provider; write `provider/model`".into()));
            }
            if facts.window.is_some_and(|window| !(256..=100_000_000).contains(&window)) {
                return Err(refuse(".window", "must be between 256 and 100000000".into()));
            }
            facts.price.map_or(Ok(()), |price| price.check()).map_err(|problem| refuse(".price", problem))?;
        }
        let servers = self.mcp.keys().map(|name| ("mcp", name));
        for (section, name) in servers.chain(self.extensions.keys().map(|name| ("extensions", name))) {
            let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
            if !plain || !(1..=limits::NAME_BYTES).contains(&name.len()) {
                let problem = "no agent could name this server; use letters, digits, `-` and `_`";
                return Err(Invalid::new(format!("{section}.{name}"), problem));
            }
        }
        self.bus.stream_ttl.map_or(Ok(()), |ttl| limits::check_duration("bus.stream_ttl", ttl))?;
        self.api.check()?;
        self.oidc.as_ref().map_or(Ok(()), OidcSettings::check)?;
        self.check_secret_key()?;
        self.check_client()?;
        Tenants::new(&self.tenants)?;
        limits::check_duration("scheduler.stop_grace", self.scheduler.stop_grace)?;
        if self.database.max_connections == 0 {
            return Err(Invalid::new("database.max_connections", "must be at least 1"));
        }
        if self.deliveries.exchange.is_some() && self.amqp_url.is_none() {
            return Err(Invalid::new("deliveries.exchange", "needs RabbitMQ; set `amqp_url`"));
        }
        self.deliveries.audience()?;
        self.channels.check()?;
        self.retention.check()?;
        self.sandbox.check()?;
        self.web_fetch.rules()?;
        self.worker.check()
    }
}

fn has_scheme(url: &str, schemes: &[&str]) -> bool {
    Url::parse(url).is_ok_and(|url| schemes.contains(&url.scheme()))
}

fn is_database(text: &str) -> bool {
    if let Some(path) = text.strip_prefix("sqlite:") {
        return !path.is_empty();
    }
    // After a bare `/`, `?` or `#`, part of a password would be read as the address, and be shown.
    let misread =
        |url: &Url| url.username().is_empty() && url.query().is_none_or(|query| !query.contains('='));
    Url::parse(text).is_ok_and(|url| {
        matches!(url.scheme(), "postgres" | "postgresql")
            && !url.path().contains('@')
            && url.fragment().is_none()
            && !(misread(&url) && text.contains('@'))
    })
}

fn is_object_store(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| match url.scheme() {
        "file" => url.to_file_path().is_ok(),
        scheme => scheme == "s3" && url.has_host(),
    })
}

fn is_socket(text: &str) -> bool {
    let parts = text.rsplit_once(':');
    parts.is_some_and(|(host, port)| !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok())
}
