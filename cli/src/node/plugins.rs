//! The plugins that bring this process's providers, tools and stores to the kernel.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use longrun_blobs::{BlobError, Handle, Page};
use longrun_control::{Control, ControlError, Objects};
use longrun_core::budget::ModelFacts;
use longrun_engine::{
    plugin::{Failure, Host, Plugin},
    tool::RunInfo,
};
use longrun_harness::{BLOBS, Outputs, SEQUENCES, Sequence, Sequences};
use longrun_models::Providers;
use longrun_store::{Store, StoreError, ThreadKey};
use longrun_tools::{Extension, McpServer, WebFetch};
use longrun_worker::{FollowUp, StoredFiles};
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

pub(super) struct Storage {
    pub control: Control,
    pub objects: Objects,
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
impl Plugin for Storage {
    fn name(&self) -> &str {
        "storage"
    }

    fn provides(&self) -> &[&str] {
        &[BLOBS, SEQUENCES]
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        let outputs = StoredOutputs(self.objects.clone(), self.control.store().clone());
        let outputs = self.objects.blobs().ok().map(|_| Arc::new(outputs) as _);
        host.provide::<Option<Arc<dyn Outputs>>>(BLOBS, Arc::new(outputs));
        host.catalog.files =
            self.objects.blobs().ok().map(|_| Arc::new(StoredFiles(self.objects.clone())) as _);
        host.tool(FollowUp::new(self.control.clone()));
        host.provide::<Box<dyn Sequences>>(
            SEQUENCES,
            Arc::new(Box::new(StoredSequences(self.control.store().clone()))),
        );
        Ok(())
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

struct StoredOutputs(Objects, Store);

impl StoredOutputs {
    /// An end user's run reaches what their threads hold. Its own thread or an ancestor's may be a shared one.
    async fn reaches(&self, run: &RunInfo, hash: &str) -> Result<bool, StoreError> {
        let (Some(user), store) = (&run.user, &self.1) else { return Ok(true) };
        let (mut thread, mut parent) = (ThreadKey(run.thread_key), run.parent);
        while !store.thread_holds(thread, hash).await? {
            let above = match parent {
                Some(parent) => store.run(&run.tenant, parent).await?,
                None => None,
            };
            let Some(above) = above else { return store.user_holds(&run.tenant, user, hash).await };
            (thread, parent) = (above.thread, above.spec.lineage.map(|lineage| lineage.parent));
        }
        Ok(true)
    }
}

#[async_trait]
impl Outputs for StoredOutputs {
    async fn put(&self, run: &RunInfo, text: String) -> Result<Handle, BlobError> {
        self.0
            .put(&run.tenant, &run.thread, text.into())
            .await
            .map_err(|error| BlobError::Failed(error.to_string()))
    }

    async fn read(&self, run: &RunInfo, handle: &Handle, offset: u64, bytes: u64) -> Result<Page, BlobError> {
        if !self
            .reaches(run, &handle.to_string())
            .await
            .map_err(|error| BlobError::Failed(error.to_string()))?
        {
            return Err(BlobError::NotFound);
        }
        self.0.read_text(&run.tenant, handle, offset, bytes).await.map_err(|error| match error {
            ControlError::NotFound { .. } => BlobError::NotFound,
            error => BlobError::Failed(error.to_string()),
        })
    }
}

struct StoredSequences(Store);

#[async_trait]
impl Sequences for StoredSequences {
    async fn count(&self, run: &RunInfo, steps: &[String], succeeded: bool) -> Result<(), Failure> {
        Ok(self.0.count_sequence(&run.tenant, &run.agent.name, steps, succeeded).await?)
    }

    async fn list(&self, run: &RunInfo) -> Result<Vec<Sequence>, Failure> {
        let stored = self.0.sequences(&run.tenant, &run.agent.name).await?.into_iter();
        Ok(stored
            .map(|it| Sequence { steps: it.steps, succeeded: it.succeeded, failed: it.failed })
            .collect())
    }
}
