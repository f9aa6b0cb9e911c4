//! Compiled agents, cached. A version never changes, so only what a name selects can go stale.

use std::{collections::BTreeMap, sync::Arc};

use longrun_core::{
    agent::{Agent, AgentRef, Pinned},
    id::{TenantId, Version},
    invalid::Invalid,
    limits,
};
use longrun_store::StoreError;
use quick_cache::sync::Cache;

use crate::{Control, ControlError, Resource};

const CACHED: usize = 1024;

pub(crate) struct Agents {
    compiled: Cache<(TenantId, Pinned), Arc<Agent>>,
    /// Guesses, which admission checks inside its transaction.
    selected: Cache<(TenantId, AgentRef), Pinned>,
}

impl Agents {
    pub fn new() -> Self {
        Self { compiled: Cache::new(CACHED), selected: Cache::new(CACHED) }
    }
}

impl Control {
    pub async fn agent(&self, tenant: &TenantId, agent: &Pinned) -> Result<Arc<Agent>, StoreError> {
        let compile = async { Ok(Arc::new(Agent::new(self.store().definition(tenant, agent).await?)?)) };
        self.inner
            .agents
            .compiled
            .get_or_insert_async(&(tenant.clone(), agent.clone()), Box::pin(compile))
            .await
    }

    /// The agent that a variant stands for at present.
    pub(crate) async fn base_of(
        &self,
        tenant: &TenantId,
        variant: &Agent,
    ) -> Result<(Pinned, Arc<Agent>), ControlError> {
        let name = variant.definition.variant_of.as_deref().unwrap_or_default();
        let pinned = self.select_version(tenant, &name.parse()?).await?;
        let base = self.agent(tenant, &pinned).await?;
        match base.definition.variant_of {
            Some(_) => {
                Err(Invalid::new("agent", format!("is a variant of `{name}`, which is one itself")).into())
            }
            None => Ok((pinned, base)),
        }
    }

    /// Pins every agent that `agent` refers to, directly or not.
    pub(crate) async fn pin_references(
        &self,
        tenant: &TenantId,
        agent: &Arc<Agent>,
    ) -> Result<BTreeMap<String, Version>, ControlError> {
        let (mut pins, mut unread) = (BTreeMap::new(), vec![Arc::clone(agent)]);
        while let Some(agent) = unread.pop() {
            for name in agent.references() {
                if pins.contains_key(name) {
                    continue;
                }
                if pins.len() >= limits::REFERENCES {
                    return Err(Invalid::new(
                        "agent",
                        format!("refers to more than {} agents", limits::REFERENCES),
                    )
                    .into());
                }
                let Some(pinned) = self.store().resolve_agent(tenant, &name.parse()?).await? else {
                    let problem = format!(
                        "`{}` refers to `{name}`, which is not applied; apply that too",
                        agent.definition.name
                    );
                    return Err(Invalid::new("agent", problem).into());
                };
                let referred = self.agent(tenant, &pinned).await?;
                if referred.definition.variant_of.is_some() {
                    return Err(Invalid::new(
                        "agent",
                        format!("`{name}` is a variant, which no agent can refer to"),
                    )
                    .into());
                }
                let refuse = |why| ControlError::not_granted(format!("in the agent `{name}`, {why}"));
                self.tenants().of(tenant).check_agent(&referred).map_err(refuse)?;
                unread.push(referred);
                pins.insert(name.to_owned(), pinned.version);
            }
        }
        Ok(pins)
    }

    /// The version that a reference selected when this node last looked.
    pub(crate) fn guess_version(&self, tenant: &TenantId, agent: &AgentRef) -> Option<Pinned> {
        self.inner.agents.selected.get(&(tenant.clone(), agent.clone()))
    }

    pub(crate) async fn select_version(
        &self,
        tenant: &TenantId,
        agent: &AgentRef,
    ) -> Result<Pinned, ControlError> {
        let pinned = self.store().resolve_agent(tenant, agent).await?;
        let pinned = pinned.ok_or_else(|| ControlError::not_found(Resource::Agent, agent))?;
        self.inner.agents.selected.insert((tenant.clone(), agent.clone()), pinned.clone());
        Ok(pinned)
    }
}
