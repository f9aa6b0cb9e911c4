//! An agent with what the plugins give it: its driver, its rails, and tools besides those that it lists.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use longrun_core::{
    JsonObject,
    agent::{Agent, Pinned},
    budget::Budget,
    id::Version,
    log::RunProgress,
    prompt::ToolSpec,
    run::{RunSpec, Stop},
    skill::Skill,
};
use parking_lot::Mutex;

use crate::{
    Execution, Exit,
    catalog::Catalog,
    files::Amount,
    mount::Mount,
    rail::Rail,
    tool::{RunInfo, Tool},
    toolbox::{Executor, Toolbox},
};

/// A plugin's part in each agent. It looks at the agent's settings, and adds to its kit or does not.
pub trait Ability: Send + Sync {
    /// An error fails the agent's runs as misconfigured.
    fn mount(&self, kit: &mut Kit, program: &Program) -> Result<(), String>;
}

impl<F: Fn(&mut Kit, &Program) -> Result<(), String> + Send + Sync> Ability for F {
    fn mount(&self, kit: &mut Kit, program: &Program) -> Result<(), String> {
        self(kit, program)
    }
}

/// Takes an agent from wherever its log stands to its answer. It may be called again at any time.
#[async_trait]
pub trait Driver: Send + Sync {
    /// Returns how it succeeded.
    async fn drive(&self, execution: &Execution<'_>) -> Result<Stop, Exit>;
}

/// Carries out calls as child runs.
pub trait Delegate: Send + Sync {
    /// How many calls of one step may have a child at a time.
    fn at_once(&self) -> usize;

    /// Whether a child begins with the thread's files, and hands its changes back.
    fn shares_files(&self) -> bool;

    /// An error is what the model reads instead.
    fn plan(&self, delegation: Delegation<'_>) -> Result<Child, String>;
}

pub struct Delegation<'a> {
    pub arguments: &'a JsonObject,
    pub run: &'a RunInfo,
    pub spec: &'a RunSpec,
    pub progress: &'a RunProgress,
    /// Into how many equal shares the budget goes: the unfinished calls to this tool in the step, this one
    /// included, times the nodes and items that may be making such calls too.
    pub shares: usize,
    /// The budgets of the run's children that have not ended.
    pub granted: &'a [Budget],
}

pub struct Child {
    pub agent: Pinned,
    pub spec: RunSpec,
    /// What `delegations` says of it besides its status.
    pub entry: JsonObject,
}

pub struct Kit {
    pub agent: Arc<Agent>,
    pub driver: Option<Arc<dyn Driver>>,
    /// For the sandbox, whose ability is mounted after those that add to these.
    pub mounts: Vec<Arc<dyn Mount>>,
    /// On the thread's files, if the agent has a sandbox.
    pub quota: Option<Amount>,
    pub(crate) rails: Vec<Arc<dyn Rail>>,
    pub(crate) tools: Vec<(ToolSpec, Executor)>,
    pub(crate) problem: Option<String>,
    /// The one that was last built, which the agent's runs share.
    pub(crate) toolbox: Mutex<Option<Arc<Toolbox>>>,
}

/// An agent and all that it refers to, at the versions that its runs are pinned to.
pub struct Program {
    pub agent: Arc<Agent>,
    /// Under the keys of [`RunSpec::skills`].
    pub skills: BTreeMap<String, (Version, Arc<Skill>)>,
    references: BTreeMap<String, (Pinned, Arc<Agent>)>,
    /// By the address of their agent, which they keep alive.
    kits: Mutex<HashMap<usize, Arc<Kit>>>,
}

impl Kit {
    pub fn add_rail(&mut self, rail: impl Rail + 'static) {
        self.rails.push(Arc::new(rail));
    }

    /// The agent may list the tool too, to give it a policy.
    pub fn add_tool(&mut self, tool: impl Tool + 'static) {
        self.tools.push((tool.spec().clone(), Executor::Tool(Arc::new(tool))));
    }

    pub fn add_delegate(&mut self, spec: ToolSpec, delegate: impl Delegate + 'static) {
        self.tools.push((spec, Executor::Child(Arc::new(delegate))));
    }
}

impl Program {
    pub fn new(agent: Arc<Agent>, references: BTreeMap<String, (Pinned, Arc<Agent>)>) -> Self {
        Self { agent, skills: BTreeMap::new(), references, kits: Mutex::default() }
    }

    pub fn reference(&self, name: &str) -> Result<&(Pinned, Arc<Agent>), String> {
        self.references.get(name).ok_or_else(|| format!("the run is pinned to no agent `{name}`"))
    }

    pub(crate) fn kit(&self, agent: &Arc<Agent>, catalog: &Catalog) -> Arc<Kit> {
        let mount = || {
            let mut kit = Kit {
                agent: Arc::clone(agent),
                driver: None,
                mounts: Vec::new(),
                quota: None,
                rails: catalog.rails.clone(),
                tools: Vec::new(),
                problem: None,
                toolbox: Mutex::default(),
            };
            kit.problem =
                catalog.abilities.iter().try_for_each(|ability| ability.mount(&mut kit, self)).err();
            Arc::new(kit)
        };
        Arc::clone(self.kits.lock().entry(Arc::as_ptr(agent).addr()).or_insert_with(mount))
    }
}
