//! Brings the store's memory to the plugin that gives it to agents.

use std::sync::Arc;

use async_trait::async_trait;
use backon::Retryable;
use longrun_core::{
    memory::{Address, Changed, Content, Item, Namespace, Owner},
    prompt::Digest,
};
use longrun_engine::{
    plugin::{Failure, Host, Plugin},
    tool::{Invocation, RunInfo},
};
use longrun_harness::{MEMORIES, Memories};
use longrun_store::{Found, MemoryCall, MemorySearch, Page, Store, StoreError};

use super::patiently;

#[derive(Clone)]
pub(crate) struct StoredMemories(pub Store);

#[async_trait]
impl Plugin for StoredMemories {
    fn name(&self) -> &str {
        "stored_memories"
    }

    fn provides(&self) -> &[&str] {
        &[MEMORIES]
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        host.provide::<Box<dyn Memories>>(MEMORIES, Arc::new(Box::new(self.clone())));
        Ok(())
    }
}

#[async_trait]
impl Memories for StoredMemories {
    async fn search(
        &self,
        run: &RunInfo,
        namespace: &Namespace,
        query: &str,
        limit: usize,
    ) -> Result<Vec<Item>, Failure> {
        let search = MemorySearch { namespace: namespace.clone(), query: query.into(), ..<_>::default() };
        let (owner, page) = (owner(run), Page { after: None, size: limit });
        let search = || self.0.search_memories(&owner, &search, page);
        match search.retry(patiently()).when(StoreError::is_outage).await? {
            Found::Items(listed) => Ok(listed.items),
            Found::TooBroad => Err("the search is too broad".into()),
        }
    }

    async fn change(
        &self,
        Invocation { run, key, .. }: &Invocation,
        address: &Address,
        content: Option<&Content>,
    ) -> Result<Changed, Failure> {
        let call = MemoryCall { run: run.id, epoch: run.epoch, digest: Digest::of(key.as_bytes()) };
        let owner = owner(run);
        let change = || self.0.change_memory(call, &owner, address, content);
        Ok(change.retry(patiently()).when(StoreError::is_outage).await?)
    }
}

fn owner(run: &RunInfo) -> Owner {
    Owner { tenant: run.tenant.clone(), user: run.user.clone() }
}
