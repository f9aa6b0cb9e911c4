//! Pinning a run's skills, and the pinned versions, cached.

use std::{collections::BTreeMap, sync::Arc};

use longrun_core::{
    agent::{Agent, AgentRef, Pinned},
    id::{SkillName, TenantId, Version},
    invalid::Invalid,
    limits,
    skill::{ALL, Skill, SkillPins, SkillRef},
};
use longrun_store::StoreError;
use quick_cache::sync::Cache;

use crate::{Control, ControlError};

const CACHED: usize = 1024;

pub(crate) struct Skills(Cache<(TenantId, SkillName, Version), Arc<Skill>>);

impl Skills {
    pub fn new() -> Self {
        Self(Cache::new(CACHED))
    }
}

impl Control {
    /// The skills that a run is pinned to, under the same keys.
    pub async fn pinned_skills(
        &self,
        tenant: &TenantId,
        pins: &SkillPins,
    ) -> Result<BTreeMap<String, (Version, Arc<Skill>)>, StoreError> {
        let mut skills = BTreeMap::new();
        for (reference, version) in pins {
            let key = (tenant.clone(), reference.parse::<SkillRef>()?.name, *version);
            let load = async { self.store().pinned_skill(tenant, &key.1, *version).await.map(Arc::new) };
            let skill = self.inner.skills.0.get_or_insert_async(&key, Box::pin(load)).await?;
            skills.insert(reference.clone(), (*version, skill));
        }
        Ok(skills)
    }

    /// Pins the skills of an agent, of its nodes, and of the agents in `references`.
    pub(crate) async fn pin_skills(
        &self,
        tenant: &TenantId,
        agent: &Arc<Agent>,
        references: &BTreeMap<String, Version>,
    ) -> Result<SkillPins, ControlError> {
        let mut agents = vec![Arc::clone(agent)];
        for (reference, version) in references {
            let pinned = Pinned { name: reference.parse::<AgentRef>()?.name, version: *version };
            agents.push(self.agent(tenant, &pinned).await?);
        }
        let mut pins = SkillPins::new();
        if agents.iter().any(|agent| agent.skills().contains(ALL)) {
            let all = self.store().latest_skills(tenant, limits::SKILLS + 1).await?;
            pins.extend(all.into_iter().map(|(name, version)| (name.to_string(), version)));
        }
        for agent in &agents {
            let name = &agent.definition.name;
            for entry in agent.skills() {
                if entry != ALL {
                    let skill = entry.parse::<SkillRef>()?;
                    if pins.contains_key(&skill.to_string()) {
                        continue;
                    }
                    let Some(version) = self.store().resolve_skill(tenant, &skill).await? else {
                        let problem =
                            format!("`{name}` has the skill `{skill}`, which is not applied; apply that too");
                        return Err(Invalid::new("agent", problem).into());
                    };
                    pins.insert(skill.to_string(), version);
                }
                if pins.len() > limits::SKILLS {
                    let problem =
                        format!("`{name}` gives the run more than {} skills; name fewer", limits::SKILLS);
                    return Err(Invalid::new("agent", problem).into());
                }
            }
        }
        Ok(pins)
    }
}
