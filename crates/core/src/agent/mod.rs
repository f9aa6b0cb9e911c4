//! Agents: the definition that a user writes, and its checked form.

mod definition;
mod extend;
mod guardrails;
pub mod plugins;
mod reference;
mod sandbox;
mod setup;
mod tools;

use std::collections::BTreeSet;

pub use self::{
    definition::Definition,
    extend::extend,
    guardrails::{Action, Guard, Guardrails},
    plugins::{Abilities, Plugins, Profile},
    reference::{AgentRef, Pinned, Selector},
    sandbox::{Preset, Sandbox},
    setup::Setup,
    tools::{Approval, ClientTool, OnUnknownOutcome, ToolEntry, ToolName, model_name},
};
use crate::{
    JsonObject,
    formula::{Template, Variables, Vocabulary},
    graph::Graph,
    id::UserId,
    invalid::{Invalid, quote},
    limits,
    run::{Input, RunSpec},
    schema::Schema,
    secrets::Secrets,
};

/// The key of a run's metadata that names the variant by which its agent was asked for.
pub const VARIANT: &str = "longrun.variant";

/// A definition that has passed every check, with its formulas and schemas compiled.
#[derive(Debug)]
pub struct Agent {
    pub definition: Definition,
    pub role: Role,
    /// Those that it lists, and those of its sandbox's preset.
    pub tools: Vec<ToolEntry>,
    pub abilities: Abilities,
    pub graph: Option<Graph>,
    pub guard: Option<Guard>,
    pub output_schema: Option<Schema>,
    input_schema: Option<Schema>,
    instructions: Template,
}

/// What an agent is for. All but the first are made from nodes of a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It has a model that chooses, or a graph.
    Speaker,
    /// It makes one call to its one tool.
    Tool,
    /// The same, to a node that an extension offers.
    Node,
}

impl Agent {
    pub fn new(definition: Definition) -> Result<Self, Invalid> {
        limits::check_bytes("definition", limits::json_bytes(&definition), limits::AGENT_BYTES)?;
        if definition.model.is_empty() && definition.graph.is_none() && definition.variant_of.is_none() {
            return Err(Invalid::new("model", "is missing; add it"));
        }
        if let Some(plugins::Switch::On(plugins::Memory { extract: true, model: None, .. })) =
            definition.plugins.memory
            && definition.model.is_empty()
        {
            return Err(Invalid::new(
                "plugins.memory.model",
                "is missing, and the graph has no model; add one",
            ));
        }
        Self::compile(definition, Role::Speaker, &Vocabulary::of_run(), 0)
    }

    pub fn from_json(json: &[u8]) -> Result<Self, Invalid> {
        limits::check_bytes("definition", json.len(), limits::AGENT_BYTES)?;
        Self::new(
            serde_json::from_slice(json).map_err(|error| Invalid::new("definition", error.to_string()))?,
        )
    }

    /// `depth` counts the nodes that it lies in.
    pub(crate) fn compile(
        definition: Definition,
        role: Role,
        vocabulary: &Vocabulary<'_>,
        depth: usize,
    ) -> Result<Self, Invalid> {
        definition.check()?;
        let mut abilities = definition.plugins.resolve(definition.profile);
        abilities.check()?;
        abilities.subagents.take_if(|_| definition.subagents.is_empty());
        abilities.evolution.take_if(|_| !definition.dynamic_graph_enabled);
        let guard = abilities.guardrails.as_ref().map(Guard::compile).transpose()?;
        if definition.graph.is_some() {
            // The rest are for its nodes.
            abilities =
                Abilities { title: abilities.title, memory: abilities.memory, ..Abilities::default() };
        }
        let schema = |key, schema: &Option<_>| {
            schema.as_ref().map(Schema::compile).transpose().map_err(|problem| Invalid::new(key, problem))
        };
        Ok(Self {
            instructions: Template::compile(&definition.instructions, vocabulary)
                .map_err(|problem| Invalid::new("instructions", problem))?,
            input_schema: schema("input_schema", &definition.input_schema)?,
            output_schema: schema("output_schema", &definition.output_schema)?,
            graph: definition
                .graph
                .as_ref()
                .map(|graph| Graph::compile(graph, &definition, depth))
                .transpose()?,
            tools: definition
                .sandbox
                .equip(&definition.tools, role == Role::Speaker && definition.graph.is_none()),
            guard,
            abilities,
            role,
            definition,
        })
    }

    /// This agent and those that its graph declares inline, each with the path of its node.
    pub fn parts(&self) -> Vec<(String, &Self)> {
        let mut parts = vec![(String::new(), self)];
        for (name, node) in self.graph.iter().flat_map(|graph| &graph.nodes) {
            let inner = node.member().ok().into_iter().flat_map(|agent| agent.parts());
            parts.extend(inner.map(|(path, agent)| (format!("graph.nodes.{name}.{path}"), agent)));
        }
        parts
    }

    /// The applied agents that it names, as subagents or in nodes.
    pub fn references(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for (_, part) in self.parts() {
            names.extend(part.definition.subagents.iter().map(String::as_str));
            names.extend(
                part.graph
                    .iter()
                    .flat_map(|graph| graph.nodes.values())
                    .filter_map(|node| node.member().err()),
            );
        }
        names
    }

    /// The skills that it or any of its nodes lists, as they are written.
    pub fn skills(&self) -> BTreeSet<&str> {
        self.parts().into_iter().flat_map(|(_, part)| &part.definition.skills).map(String::as_str).collect()
    }

    /// Refuses a run that this agent could not start.
    pub fn check_run(&self, spec: &RunSpec, user: Option<&UserId>) -> Result<(), Invalid> {
        match (&self.input_schema, &spec.input) {
            (Some(schema), Input::Json(value)) => {
                schema.check(value).map_err(|problem| Invalid::new("input.json", problem))?;
            }
            (Some(_), Input::Messages(messages)) if !messages.is_empty() => {
                return Err(Invalid::new("input", "this agent has an input_schema; give its input as JSON"));
            }
            _ => {}
        }
        if spec.compact && !self.compacts_on_request() {
            return Err(Invalid::new(
                "compact",
                "this agent is a graph, or has compaction switched off; name another",
            ));
        }
        spec.breakpoints.check(self.graph.as_ref())?;
        if spec.writes.contains_key(crate::state::MESSAGES) {
            return Err(Invalid::new("writes.messages", "belongs in `input`"));
        }
        for (field, value) in &spec.writes {
            self.definition
                .state
                .write(field, value.clone())
                .map_err(|problem| Invalid::new("writes", problem))?;
        }
        let overridable = &self.definition.overridable;
        if let Some(name) = spec.overrides.keys().find(|name| !overridable.contains(name)) {
            let problem = format!("{} is not in the agent's `overridable` list {overridable:?}", quote(name));
            return Err(Invalid::new("overrides", problem));
        }
        self.check_bindings(&spec.context, user)?;
        self.setup(&spec.overrides, || Variables::of_run(&spec.context, user)).map(drop)
    }

    pub fn check_bindings(&self, context: &JsonObject, user: Option<&UserId>) -> Result<(), Invalid> {
        for tool in self.parts().into_iter().flat_map(|(_, part)| &part.definition.tools) {
            if let Some((argument, path, _)) = tool.bound_values(context, user).find(|it| it.2.is_none()) {
                return Err(unbound(path, argument, tool));
            }
        }
        Ok(())
    }

    /// Refuses a run that lacks a secret which this agent binds.
    pub fn check_secrets(&self, secrets: &Secrets) -> Result<(), Invalid> {
        for tool in self.parts().into_iter().flat_map(|(_, part)| &part.definition.tools) {
            if let Some((argument, name)) = tool.bound_secrets().find(|it| secrets.get(it.1).is_none()) {
                return Err(unbound(&format!("secrets.{name}"), argument, tool));
            }
        }
        Ok(())
    }

    pub fn uses_sandbox(&self) -> bool {
        self.role != Role::Node && self.tools.iter().any(Sandbox::provides)
    }

    /// Even a profile that does not compact by itself does so when asked.
    pub fn compacts_on_request(&self) -> bool {
        self.graph.is_none() && self.definition.plugins.compaction != Some(plugins::Switch::Off)
    }
}

fn unbound(path: &str, argument: &str, tool: &ToolEntry) -> Invalid {
    Invalid::new(path, format!("is missing; the agent binds `{argument}` of {} to it", tool.name))
}
