//! The plugins that bring this process's providers and tools to the kernel.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use longrun_core::budget::ModelFacts;
use longrun_engine::plugin::{Failure, Host, Plugin};
use longrun_models::Providers;
use longrun_tools::{Extension, McpServer, WebFetch};
use parking_lot::RwLock;

pub(super) struct Models {
    /// Changed once, when the first worker has asked a server what `default` means.
    pub providers: Arc<RwLock<Providers>>,
    pub facts: BTreeMap<String, ModelFacts>,
}

pub(super) struct Tools {
    pub web: Arc<WebFetch>,
    pub servers: BTreeMap<String, Arc<McpServer>>,
    pub extensions: BTreeMap<String, Arc<Extension>>,
}

/// What was given to the builder one by one.
pub(super) struct Own(pub Vec<Box<Registration>>);

pub(super) type Registration = dyn Fn(&mut Host) + Send + Sync;

#[async_trait]
impl Plugin for Models {
    fn name(&self) -> &str {
        "models"
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        let providers = Arc::clone(&self.providers);
        host.catalog.set_models(move |name| providers.read().resolve(name));
        host.catalog.facts.clone_from(&self.facts);
        Ok(())
    }
}

#[async_trait]
impl Plugin for Tools {
    fn name(&self) -> &str {
        "tools"
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        longrun_tools::builtins().into_iter().for_each(|tool| host.catalog.add_tool(tool));
        host.catalog.add_tool(self.web.clone());
        self.servers.iter().for_each(|(name, server)| host.catalog.add_server(name, server.clone()));
        self.extensions.iter().for_each(|(name, extension)| host.catalog.add_server(name, extension.clone()));
        Ok(())
    }

    async fn dispose(&self) {
        futures::future::join_all(self.servers.values().map(|server| server.shutdown())).await;
        futures::future::join_all(self.extensions.values().map(|extension| extension.shutdown())).await;
    }
}

#[async_trait]
impl Plugin for Own {
    fn name(&self) -> &str {
        "builder"
    }

    /// So that its tools replace the built-in ones.
    fn needs(&self) -> &[&str] {
        &["tools", "storage"]
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        self.0.iter().for_each(|register| register(host));
        Ok(())
    }
}
