//! The providers, tools and rails that this process has for its runs.

use std::{collections::BTreeMap, env, sync::Arc};

use longrun_blobs::Blobs;
use longrun_bus::Limits;
use longrun_control::{Control, Objects};
use longrun_core::{invalid::Invalid, prompt::ModelRequest};
use longrun_engine::{
    Graphs, React,
    catalog::Catalog,
    plugin::{Kernel, Plugin},
};
use longrun_models::Providers;
use longrun_sandbox::Sandboxes;
use longrun_tools::{Extension, McpServer, WebFetch};
use parking_lot::RwLock;
use tokio::sync::OnceCell;

use super::{
    builder::Brought,
    plugins::{Models, Own, Tools},
    storage::{Storage, memory::StoredMemories, skills},
};
use crate::{Config, Error, Result};

/// All that can be found wrong before the database is opened.
pub(super) struct Checked {
    providers: Arc<RwLock<Providers>>,
    blobs: Option<Arc<Blobs>>,
    plugins: Vec<Arc<dyn Plugin>>,
}

pub(super) struct Parts {
    pub kernel: Kernel,
    pub objects: Objects,
    providers: Arc<RwLock<Providers>>,
    discovered: OnceCell<()>,
}

pub(crate) fn configured_providers(config: &Config) -> Result<Providers> {
    Providers::new(&config.providers, |name| env::var(name).ok()).map_err(|invalid| config.blame(invalid))
}

pub(super) fn sandboxes(config: &Config) -> Result<Sandboxes> {
    Sandboxes::new(&config.sandbox).map_err(|invalid| config.blame(invalid))
}

pub(super) fn provider_limits(config: &Config) -> BTreeMap<String, Limits> {
    let limits = config.providers.iter().map(|(name, provider)| {
        let limits = Limits {
            concurrency: provider.limits.concurrency.unwrap_or(0),
            requests_per_minute: provider.limits.requests_per_minute.unwrap_or(0),
            tokens_per_minute: provider.limits.tokens_per_minute.unwrap_or(0),
        };
        (name.clone(), limits)
    });
    limits.collect()
}

impl Checked {
    pub fn new(config: &Config, brought: Brought, default_model: Option<String>) -> Result<Self> {
        let mut providers = configured_providers(config)?;
        brought.providers.into_iter().for_each(|(name, model)| providers.insert(name, model));
        if let Some(name) = default_model {
            providers
                .set_default(&name)
                .map_err(|problem| Error::Usage(format!("default_model: {problem}")))?;
        } else if let Some(name) = &config.default_model {
            providers
                .set_default(name)
                .map_err(|problem| config.blame(Invalid::new("default_model", problem)))?;
        }
        let providers = Arc::new(RwLock::new(providers));

        let web = Arc::new(WebFetch::new(config.web_fetch.rules().map_err(|invalid| config.blame(invalid))?));
        let mut tools = Tools { web, servers: BTreeMap::new(), extensions: BTreeMap::new() };
        for (name, settings) in &config.mcp {
            let server = McpServer::new(name, settings.clone()).map_err(|invalid| config.blame(invalid))?;
            tools.servers.insert(name.clone(), Arc::new(server));
        }
        for (name, settings) in &config.extensions {
            let extension =
                Extension::new(name, settings.clone()).map_err(|invalid| config.blame(invalid))?;
            tools.extensions.insert(name.clone(), Arc::new(extension));
        }
        let models = Models { providers: Arc::clone(&providers), facts: config.models.clone() };
        let mut plugins: Vec<Arc<dyn Plugin>> =
            vec![Arc::new(models), Arc::new(tools), Arc::new(React), Arc::new(Graphs)];
        plugins.extend(longrun_harness::plugins());
        plugins.push(Arc::new(longrun_harness::Remembering));
        plugins.push(Arc::new(sandboxes(config)?));
        plugins.push(Arc::new(Own(brought.registrations)));
        plugins.extend(brought.plugins);
        Ok(Self { providers, blobs: blobs(config)?.map(Arc::new), plugins })
    }

    pub async fn start(self, control: &Control) -> Result<Parts> {
        let Self { providers, blobs, mut plugins } = self;
        plugins.push(Arc::new(StoredMemories(control.store().clone())));
        plugins.push(skills::plugin(control.store()));
        let objects = Objects::new(control.store().clone(), blobs);
        plugins.push(Arc::new(Storage { control: control.clone(), objects: objects.clone() }));
        Ok(Parts { kernel: Kernel::start(plugins).await?, objects, providers, discovered: OnceCell::new() })
    }
}

/// Workers on Postgres share no folder unless they are told of one.
pub(super) fn blobs(config: &Config) -> Result<Option<Blobs>> {
    match (&config.blob_url, config.database_url.as_deref().map(|url| url.strip_prefix("sqlite:"))) {
        (Some(url), _) => {
            Blobs::from_url(url).map(Some).map_err(|problem| config.blame(Invalid::new("blob_url", problem)))
        }
        (None, None) => Ok(Some(Blobs::folder(config.data_dir().join("blobs")))),
        (None, Some(Some(file))) => {
            Ok(Some(Blobs::folder(format!("{}-blobs", file.strip_prefix("//").unwrap_or(file)))))
        }
        (None, Some(None)) => Ok(None),
    }
}

impl Parts {
    /// For a worker. The first may ask a model server what it serves.
    pub async fn catalog(&self) -> Arc<Catalog> {
        let discover = async || {
            let mut providers = self.providers.read().clone();
            providers.discover_default().await;
            *self.providers.write() = providers;
        };
        self.discovered.get_or_init(discover).await;
        Arc::clone(&self.kernel.catalog)
    }

    pub fn body(&self, request: &ModelRequest) -> Option<String> {
        String::from_utf8(self.providers.read().body(request).ok()?).ok()
    }
}
