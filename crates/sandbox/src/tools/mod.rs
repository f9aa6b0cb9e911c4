//! The plugin that gives an agent those of the sandbox's tools that it lists.

mod call;
mod present;
mod specs;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use longrun_core::{
    agent::{self, Agent},
    checkup::Finding,
    graph::{Member, Node, Work},
    invalid::Invalid,
};
use longrun_engine::{
    Program,
    files::{FileStore, NO_STORE},
    kit::Kit,
    plugin::{Failure, Host, Plugin},
};
use serde_json::json;

use self::{
    call::{Bench, SandboxTool},
    present::PresentFiles,
};
use crate::{
    Sandbox, SandboxSettings,
    local::Local,
    remote::Remote,
    settings::Profile,
    wire::{Items, Job, order, report},
};

const TRIAL: Duration = Duration::from_secs(20);

/// Every sandbox that the settings name. None is started or dialled before its first call.
#[derive(Clone)]
pub struct Sandboxes {
    settings: Arc<SandboxSettings>,
    local: Local,
    pools: BTreeMap<String, Arc<Remote>>,
}

impl Sandboxes {
    pub fn new(settings: &SandboxSettings) -> Result<Self, Invalid> {
        let settings = Arc::new(settings.clone());
        let urls = settings.url.iter().chain(settings.profiles.values().flat_map(|profile| &profile.url));
        let pools = urls.map(|url| Ok((url.clone(), Arc::new(Remote::new(url, Arc::clone(&settings))?))));
        Ok(Self {
            pools: pools.collect::<Result<_, Invalid>>()?,
            local: Local::new(Arc::clone(&settings)),
            settings,
        })
    }

    /// Runs a command under a profile, just as an agent would.
    pub async fn examine(&self, name: &str) -> Finding {
        let Ok(profile) = self.settings.profile(name) else {
            return Finding::bad("there is no such profile", "");
        };
        let pool = self.settings.pool_of(&profile);
        let job = Job {
            copy: format!("doctor:{name}"),
            profile: name.to_owned(),
            sealed: profile.is_sealed(),
            tool: "bash".into(),
            arguments_json: json!({ "command": "true" }).to_string(),
            timeout_ms: TRIAL.as_millis() as u64,
            ..Job::default()
        };
        let trial = async {
            let mut session = self.sandbox(&profile).open(job).await.map_err(|error| error.to_string())?;
            loop {
                match session.receive().await.map_err(|error| error.to_string())? {
                    report::Kind::Outcome(outcome) if outcome.is_error => return Err(outcome.text),
                    report::Kind::Outcome(_) => return Ok(()),
                    _ => drop(session.send(order::Kind::Tree(Items::default())).await),
                }
            }
        };
        let found = match (trial.await, pool) {
            (Err(problem), Some(_)) => {
                Finding::bad(problem, "check `sandbox.url`, the token, and that `longrun sandbox` runs there")
            }
            // Nobody has asked for a sandbox, and most agents need none.
            (Err(problem), None) if self.settings.profiles.is_empty() => {
                Finding::doubtful(problem, "agents with a shell or files need one; see docs/sandbox.md")
            }
            (Err(problem), None) => Finding::bad(problem, "see docs/sandbox.md"),
            (Ok(()), _) if profile.unconfined => {
                Finding::doubtful("commands run with no boundary", "remove `unconfined`")
            }
            (Ok(()), _) if profile.network => Finding::good("confined, with the network"),
            (Ok(()), _) => Finding::good("confined, with no network"),
        };
        found.at(pool.unwrap_or("in this process"))
    }

    fn sandbox(&self, profile: &Profile) -> Arc<dyn Sandbox> {
        match self.settings.pool_of(profile).and_then(|url| self.pools.get(url)) {
            Some(pool) => Arc::clone(pool) as _,
            None => Arc::new(self.local.clone()),
        }
    }

    fn mount(
        &self,
        kit: &mut Kit,
        program: &Program,
        store: Option<&Arc<dyn FileStore>>,
    ) -> Result<(), String> {
        let agent = Arc::clone(&kit.agent);
        let used = profile_used(&agent, program).and_then(|name| self.settings.profile(name).ok());
        kit.quota = used.map(|profile| profile.quota());
        if !agent.uses_sandbox() {
            return Ok(());
        }
        let (asked, store) = (&agent.definition.sandbox, store.ok_or(NO_STORE)?);
        let profile = self.settings.profile(asked.profile())?;
        let bench = Arc::new(Bench {
            sandbox: self.sandbox(&profile),
            store: Arc::clone(store),
            asked: asked.clone(),
            is_sealed: profile.is_sealed(),
            mounts: kit.mounts.clone(),
        });
        for entry in agent.tools.iter().filter(|entry| agent::Sandbox::provides(entry)) {
            let spec = specs::of(&entry.name, asked, &profile);
            match entry.name.as_str() {
                present::TOOL => kit.add_tool(PresentFiles { spec, store: Arc::clone(store) }),
                _ => kit.add_tool(SandboxTool { spec, bench: Arc::clone(&bench) }),
            }
        }
        Ok(())
    }
}

/// For a graph, that of its first node with a sandbox.
fn profile_used<'a>(agent: &'a Agent, program: &'a Program) -> Option<&'a str> {
    fn of_node<'a>(node: &'a Node, program: &'a Program) -> Option<&'a str> {
        match &node.work {
            Work::Agent { agent: Member::Inline(agent), .. } | Work::Call { agent, .. } => {
                profile_used(agent, program)
            }
            // A named graph is not looked into, since it may name this one.
            Work::Agent { agent: Member::Named(name), .. } => {
                let (_, named) = program.reference(name).ok()?;
                named.graph.is_none().then(|| profile_used(named, program))?
            }
            Work::Map { each, .. } => of_node(each, program),
            Work::Ask { .. } => None,
        }
    }
    match &agent.graph {
        Some(graph) => graph.nodes.values().find_map(|node| of_node(node, program)),
        None => agent.uses_sandbox().then(|| agent.definition.sandbox.profile()),
    }
}

#[async_trait]
impl Plugin for Sandboxes {
    fn name(&self) -> &str {
        "sandbox"
    }

    /// For the file store, and what is to be mounted.
    fn needs(&self) -> &[&str] {
        &["storage", "skills"]
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        let (sandboxes, store) = (self.clone(), host.catalog.files.clone());
        host.catalog.add_ability(move |kit: &mut Kit, program: &Program| {
            sandboxes.mount(kit, program, store.as_ref())
        });
        Ok(())
    }

    async fn dispose(&self) {
        self.local.close().await;
    }
}
