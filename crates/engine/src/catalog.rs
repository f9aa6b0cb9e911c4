//! What the plugins of a worker have to offer the agents that it runs.

use std::{collections::BTreeMap, sync::Arc};

use longrun_core::{budget::ModelFacts, log::Entry};

use crate::{
    files::FileStore,
    kit::Ability,
    model::Model,
    rail::Rail,
    tool::{RunInfo, Tool, ToolServer},
};

type ResolveModel = dyn Fn(&str) -> Result<(String, Arc<dyn Model>), String> + Send + Sync;

/// Is shown each commit of the runs that this process executes, after it has landed. It must not block.
pub type Observer = dyn Fn(&RunInfo, &[Entry]) + Send + Sync;

/// Models, tools, nodes and rails, by the names that agent files use.
#[derive(Default)]
pub struct Catalog {
    resolver: Option<Box<ResolveModel>>,
    providers: BTreeMap<String, Arc<dyn Model>>,
    /// By `provider/model`.
    pub facts: BTreeMap<String, ModelFacts>,
    pub tools: BTreeMap<String, Arc<dyn Tool>>,
    pub nodes: BTreeMap<String, Arc<dyn Tool>>,
    pub servers: BTreeMap<String, Arc<dyn ToolServer>>,
    pub files: Option<Arc<dyn FileStore>>,
    pub(crate) rails: Vec<Arc<dyn Rail>>,
    pub(crate) abilities: Vec<Arc<dyn Ability>>,
    pub(crate) observers: Vec<Arc<Observer>>,
}

impl Catalog {
    /// The tools that wait in the log and not in a call, and so belong to the engine.
    pub const WAITING_TOOLS: [&str; 2] = ["ask_user", "sleep"];

    /// `resolve` turns an agent's `model` into a full `provider/model` and that provider.
    pub fn set_models(
        &mut self,
        resolve: impl Fn(&str) -> Result<(String, Arc<dyn Model>), String> + Send + Sync + 'static,
    ) {
        self.resolver = Some(Box::new(resolve));
    }

    /// Takes the place of any provider of that name.
    pub fn add_provider(&mut self, name: &str, model: Arc<dyn Model>) {
        self.providers.insert(name.to_owned(), model);
    }

    pub fn resolve_model(&self, name: &str) -> Result<(String, Arc<dyn Model>), String> {
        match (name.split_once('/').and_then(|(provider, _)| self.providers.get(provider)), &self.resolver) {
            (Some(model), _) => Ok((name.to_owned(), Arc::clone(model))),
            (None, Some(resolve)) => resolve(name),
            (None, None) => Err(format!("no plugin provides the model `{name}`")),
        }
    }

    /// Replaces any tool of the same name.
    pub fn add_tool(&mut self, tool: Arc<dyn Tool>) {
        self.tools.insert(tool.spec().name.clone(), tool);
    }

    pub fn add_node(&mut self, node: Arc<dyn Tool>) {
        self.nodes.insert(node.spec().name.clone(), node);
    }

    pub fn add_server(&mut self, name: impl Into<String>, server: Arc<dyn ToolServer>) {
        self.servers.insert(name.into(), server);
    }

    /// For every agent.
    pub fn add_rail(&mut self, rail: Arc<dyn Rail>) {
        self.rails.push(rail);
    }

    /// Abilities are mounted on each agent in the order in which they were added.
    pub fn add_ability(&mut self, ability: impl Ability + 'static) {
        self.abilities.push(Arc::new(ability));
    }

    pub fn add_observer(&mut self, observer: Arc<Observer>) {
        self.observers.push(observer);
    }
}
