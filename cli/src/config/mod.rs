//! `longrun.yaml`, and the variables that beat it.

mod check;
mod scratch;
mod secret_key;

use std::{
    collections::BTreeMap,
    env, fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use longrun_api::{ApiSettings, OidcSettings, TlsSettings};
use longrun_bus::BusSettings;
use longrun_channels::ChannelSettings;
use longrun_control::ControlSettings;
use longrun_core::{budget::ModelFacts, invalid::Invalid, tenancy::Policy};
use longrun_models::ProviderSettings;
use longrun_sandbox::SandboxSettings;
use longrun_scheduler::{DeliverySettings, RetentionSettings, SchedulerSettings};
use longrun_secrets::Source;
use longrun_store::StoreSettings;
use longrun_tools::{ExtensionSettings, McpSettings, WebFetchSettings};
use longrun_worker::WorkerSettings;
use serde::Deserialize;

use crate::{Error, FileError, Result, files::Document};

const USUAL_FILES: [&str; 3] = ["longrun.yaml", "longrun.yml", "longrun.json"];

/// The operator's settings. The fields are the keys that are also variables; sections such as
/// `providers`, `mcp` and `worker` come from [`Config::read`] or [`Config::parse`].
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Where embedded data is kept. By default `./.longrun`.
    pub data_dir: Option<PathBuf>,
    /// `postgres://…` or `sqlite:PATH`. By default SQLite in the data directory.
    pub database_url: Option<String>,
    /// Redis, for live events between processes.
    pub redis_url: Option<String>,
    /// RabbitMQ, for waking workers.
    pub amqp_url: Option<String>,
    /// The object store: `file://…` or `s3://…`.
    pub blob_url: Option<String>,
    /// `HOST:PORT`, where the role commands listen.
    pub listen: Option<String>,
    /// The API that client commands use.
    pub server: Option<String>,
    /// A bearer token for that API.
    pub token: Option<String>,
    /// The tenant that client commands concern. By default that of the token, or `default`.
    pub tenant: Option<String>,
    /// The end user that client commands act for.
    pub as_user: Option<String>,
    /// PEM certificates that client commands trust, beside the system's.
    pub ca_file: Option<PathBuf>,
    /// The PEM certificate that client commands show.
    pub client_cert_file: Option<PathBuf>,
    /// Its private key.
    pub client_key_file: Option<PathBuf>,
    /// Lets the API listen beyond loopback although no key exists.
    pub allow_anonymous: bool,
    /// The `provider/model` that `model: default` means.
    pub default_model: Option<String>,
    pub(crate) providers: BTreeMap<String, ProviderSettings>,
    pub(crate) mcp: BTreeMap<String, McpSettings>,
    pub(crate) extensions: BTreeMap<String, ExtensionSettings>,
    pub(crate) models: BTreeMap<String, ModelFacts>,
    pub(crate) tenants: BTreeMap<String, Policy>,
    pub(crate) oidc: Option<OidcSettings>,
    pub(crate) tls: Option<TlsSettings>,
    secret_key: Option<Source>,
    pub(crate) database: StoreSettings,
    bus: BusSection,
    pub(crate) control: ControlSettings,
    pub(crate) api: ApiSettings,
    pub(crate) worker: WorkerSettings,
    pub(crate) scheduler: SchedulerSettings,
    pub(crate) deliveries: DeliverySettings,
    pub(crate) channels: ChannelSettings,
    pub(crate) retention: RetentionSettings,
    pub(crate) sandbox: SandboxSettings,
    pub(crate) web_fetch: WebFetchSettings,
    #[serde(skip)]
    document: Option<Document>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct BusSection {
    namespace: Option<String>,
    #[serde(with = "humantime_serde")]
    stream_ttl: Option<Duration>,
    ca_file: Option<PathBuf>,
}

impl Config {
    /// What the command line uses: `LONGRUN_CONFIG` or `./longrun.yaml`, under the `LONGRUN_*` variables.
    pub fn from_env() -> Result<Self> {
        Self::layered(None)
    }

    /// Reads a YAML or JSON file, and no variable. Relative paths in it start at its folder.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let mut config = Self::from_document(Document::read(path)?)?;
        let absolute =
            std::path::absolute(path).map_err(|error| FileError::new(path, None, error.to_string()))?;
        config.anchor_paths(absolute.parent().unwrap_or(&absolute));
        Ok(config)
    }

    /// Reads the text of such a file.
    pub fn parse(text: &str) -> Result<Self, FileError> {
        Self::from_document(Document::new("<config>", text))
    }

    pub(crate) fn layered(file: Option<PathBuf>) -> Result<Self> {
        let file = file.or(variable("LONGRUN_CONFIG")?.map(PathBuf::from));
        let mut config = match file.map_or_else(usual_file, |file| Ok(Some(file)))? {
            Some(file) => Self::read(file)?,
            None => Self::default(),
        };
        config.data_dir = variable("LONGRUN_DATA_DIR")?.map(PathBuf::from).or(config.data_dir);
        for (name, value) in [
            ("LONGRUN_DATABASE_URL", &mut config.database_url),
            ("LONGRUN_REDIS_URL", &mut config.redis_url),
            ("LONGRUN_AMQP_URL", &mut config.amqp_url),
            ("LONGRUN_BLOB_URL", &mut config.blob_url),
            ("LONGRUN_LISTEN", &mut config.listen),
            ("LONGRUN_SERVER", &mut config.server),
            ("LONGRUN_TOKEN", &mut config.token),
            ("LONGRUN_TENANT", &mut config.tenant),
            ("LONGRUN_AS_USER", &mut config.as_user),
            ("LONGRUN_DEFAULT_MODEL", &mut config.default_model),
            ("LONGRUN_SANDBOX_URL", &mut config.sandbox.url),
        ] {
            *value = variable(name)?.or(value.take());
        }
        for (name, value) in [
            ("LONGRUN_CA_FILE", &mut config.ca_file),
            ("LONGRUN_CLIENT_CERT_FILE", &mut config.client_cert_file),
            ("LONGRUN_CLIENT_KEY_FILE", &mut config.client_key_file),
        ] {
            *value = variable(name)?.map(PathBuf::from).or(value.take());
        }
        // A script that has lost its user's name must not go on with all the rights of its key.
        if env::var_os("LONGRUN_AS_USER").is_some() && variable("LONGRUN_AS_USER")?.is_none() {
            return Err(Error::Usage("LONGRUN_AS_USER is empty; name an end user, or unset it".into()));
        }
        config.secret_key = variable("LONGRUN_SECRET_KEY")?.map(Source::Literal).or(config.secret_key);
        config.sandbox.token =
            variable("LONGRUN_SANDBOX_TOKEN")?.map(Source::Literal).or(config.sandbox.token);
        if let Some(queue) = variable("LONGRUN_QUEUE")? {
            config.worker.queue = queue
                .parse()
                .map_err(|invalid: Invalid| Error::Usage(format!("LONGRUN_QUEUE: {}", invalid.problem)))?;
        }
        if let Some(text) = variable("LONGRUN_ALLOW_ANONYMOUS")? {
            config.allow_anonymous = match text.to_lowercase().as_str() {
                "true" | "1" => true,
                "false" | "0" => false,
                _ => return Err(Error::Usage("LONGRUN_ALLOW_ANONYMOUS must be true or false".into())),
            };
        }
        Ok(config)
    }

    pub(crate) fn data_dir(&self) -> &Path {
        self.data_dir.as_deref().unwrap_or(Path::new(".longrun"))
    }

    pub(crate) fn bus(&self) -> BusSettings {
        let usual = BusSettings::default();
        BusSettings {
            redis_url: self.redis_url.clone(),
            amqp_url: self.amqp_url.clone(),
            namespace: self.bus.namespace.clone().unwrap_or(usual.namespace),
            stream_ttl: self.bus.stream_ttl.unwrap_or(usual.stream_ttl),
            ca_file: self.bus.ca_file.clone(),
        }
    }

    /// Points at the line of a key, or at its flag and variable when the value is not the file's.
    pub(crate) fn blame(&self, invalid: Invalid) -> Error {
        let written = self.document.as_ref().and_then(|document| document.parse::<Self>().ok().flatten());
        let written = written.unwrap_or_default();
        let value = |config: &Self| config.addresses().into_iter().find(|(key, _)| *key == invalid.field);
        match &self.document {
            Some(document) if value(self) == value(&written) => document.blame(invalid).into(),
            _ if value(self).is_none() => Error::Usage(invalid.to_string()),
            _ if invalid.field == "sandbox.url" => {
                Error::Usage(format!("LONGRUN_SANDBOX_URL: {}", invalid.problem))
            }
            _ => {
                let (flag, name) = (invalid.field.replace('_', "-"), invalid.field.to_uppercase());
                Error::Usage(format!("--{flag} or LONGRUN_{name}: {}", invalid.problem))
            }
        }
    }

    fn addresses(&self) -> [(&'static str, Option<String>); 10] {
        [
            ("tenant", self.tenant.clone()),
            ("as_user", self.as_user.clone()),
            ("database_url", self.database_url.clone()),
            ("redis_url", self.redis_url.clone()),
            ("amqp_url", self.amqp_url.clone()),
            ("blob_url", self.blob_url.clone()),
            ("listen", self.listen.clone()),
            ("server", self.server.clone()),
            ("default_model", self.default_model.clone()),
            ("sandbox.url", self.sandbox.url.clone()),
        ]
    }

    fn from_document(document: Document) -> Result<Self, FileError> {
        let config: Self = document.parse()?.unwrap_or_default();
        Ok(Self { document: Some(document), ..config })
    }

    fn anchor_paths(&mut self, folder: &Path) {
        let mut paths: Vec<_> = self.data_dir.iter_mut().chain(&mut self.bus.ca_file).collect();
        paths.extend(
            [&mut self.ca_file, &mut self.client_cert_file, &mut self.client_key_file].into_iter().flatten(),
        );
        if let Some(tls) = &mut self.tls {
            paths.extend([&mut tls.cert_file, &mut tls.key_file].into_iter().chain(&mut tls.client_ca_file));
        }
        if let Some(Source::File { path, .. }) = &mut self.secret_key {
            paths.push(path);
        }
        for server in self.mcp.values_mut() {
            if let Some(program) = server.command.as_mut().and_then(|command| command.first_mut()) {
                // So that its arguments, too, mean the same wherever Longrun is started.
                server.cwd.get_or_insert_default();
                if program.contains('/') {
                    *program = folder.join(&program).to_string_lossy().into_owned();
                }
            }
            paths.extend(&mut server.cwd);
            for source in server.headers.values_mut().chain(server.env.values_mut()) {
                if let Source::File { path, .. } = source {
                    paths.push(path);
                }
            }
        }
        paths.into_iter().for_each(|path| *path = folder.join(&path));
        self.deliveries.anchor_paths(folder);
        self.channels.anchor_paths(folder);
        self.sandbox.anchor_paths(folder);
        self.providers.values_mut().for_each(|provider| provider.anchor_paths(folder));
        self.extensions.values_mut().for_each(|extension| extension.anchor_paths(folder));
        if let Some(path) = self.database_url.as_deref().and_then(|url| url.strip_prefix("sqlite:")) {
            let path = folder.join(path.strip_prefix("//").unwrap_or(path));
            self.database_url = Some(format!("sqlite:{}", path.display()));
        }
    }
}

/// Leaves out addresses and the token, which may be secret.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("file", &self.document).finish_non_exhaustive()
    }
}

/// An empty variable counts as unset, which is how Compose and Helm leave one out.
fn variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Ok(value) => Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty())),
        Err(env::VarError::NotPresent) => Ok(None),
        Err(env::VarError::NotUnicode(_)) => Err(Error::Usage(format!("{name} is not UTF-8 text"))),
    }
}

fn usual_file() -> Result<Option<PathBuf>> {
    match USUAL_FILES.into_iter().filter(|name| Path::new(name).exists()).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [name] => Ok(Some(name.into())),
        [one, other, ..] => {
            Err(Error::Usage(format!("both {one} and {other} are here; remove one, or choose with --config")))
        }
    }
}
