use std::{collections::HashSet, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AgentRef, Plugins, Profile, Sandbox, ToolEntry};
use crate::{
    JsonObject,
    access::Approver,
    budget::Budget,
    graph::GraphDefinition,
    id::{AgentName, QueueName},
    invalid::{Invalid, quote},
    is_default, limits,
    prompt::Parameters,
    run::check_object,
    state::Fields,
};

/// An agent file. It refers to the operator's providers and servers by name only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub name: AgentName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// For clients. Longrun does nothing with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: JsonObject,
    /// The agent that its runs execute. It is then no more than a name for that one with another `context`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub variant_of: Option<String>,
    /// For the keys that a run's own context lacks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: JsonObject,
    /// `provider/model`, or `default`. Only a graph may leave it out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: String,
    /// A template over `context` and `user`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub instructions: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: Vec<ToolEntry>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sandbox: Sandbox,
    /// The applied agents that the tool `task` may start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subagents: Vec<String>,
    /// The applied skills that it may load: `name`, `name@3` or `*`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skills: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub profile: Profile,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plugins: Plugins,
    /// Rails of extensions: `extension.rail` or `extension.*`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rails: Vec<String>,
    /// Switches the evolution rail on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dynamic_graph_enabled: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: Parameters,
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra_body: JsonObject,
    /// What a run may override: `model`, `max_steps`, a parameter, or `extra_body.FIELD`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overridable: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub input_schema: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_schema: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Fields,
    #[serde(default, skip_serializing_if = "is_default")]
    pub graph: Option<GraphDefinition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub budget: Budget,
    /// Model calls that one run may complete.
    #[serde(default = "default_max_steps")]
    pub max_steps: u32,
    /// Further attempts at one model call after a failure that may pass.
    #[serde(default = "default_model_retries")]
    pub model_retries: u32,
    /// The deadline of a run that sets none, counted from when it may start.
    #[serde(default, skip_serializing_if = "is_default", with = "humantime_serde")]
    pub timeout: Option<Duration>,
    /// Who may approve its calls and pauses. By default any runner but the run's end user.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approvers: Vec<Approver>,
    /// With `false`, no end user may start it themselves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub end_users: Option<bool>,
    /// The pool of workers that its runs go to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue: Option<QueueName>,
    /// How many of its runs may be running at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_running: Option<u32>,
}

fn default_max_steps() -> u32 {
    100
}

fn default_model_retries() -> u32 {
    8
}

/// Body fields that come from the log. Replacing one would send what the log does not say.
const RESERVED_BODY_FIELDS: [&str; 5] = ["model", "messages", "system", "tools", "stream"];

impl Definition {
    /// One that sets nothing but its name.
    pub fn new(name: AgentName) -> Self {
        Self {
            name,
            description: String::new(),
            metadata: JsonObject::new(),
            variant_of: None,
            context: JsonObject::new(),
            model: String::new(),
            instructions: String::new(),
            tools: Vec::new(),
            sandbox: Sandbox::default(),
            subagents: Vec::new(),
            skills: Vec::new(),
            profile: Profile::default(),
            plugins: Plugins::default(),
            rails: Vec::new(),
            dynamic_graph_enabled: false,
            parameters: Parameters::default(),
            extra_body: JsonObject::new(),
            overridable: Vec::new(),
            input_schema: None,
            output_schema: None,
            state: Fields::default(),
            graph: None,
            budget: Budget::default(),
            max_steps: default_max_steps(),
            model_retries: default_model_retries(),
            timeout: None,
            approvers: Vec::new(),
            end_users: None,
            queue: None,
            max_running: None,
        }
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        if !self.model.is_empty() {
            check_model(&self.model).map_err(|problem| Invalid::new("model", problem))?;
        }
        check_object("metadata", &self.metadata)?;
        check_object("context", &self.context)?;
        self.check_variant()?;
        self.state.check()?;
        self.budget.check()?;
        self.sandbox.check(&self.tools)?;
        self.check_names()?;
        crate::skill::check_listed(&self.skills)?;
        if self.graph.is_some() {
            let for_nodes = [
                ("instructions", !self.instructions.is_empty()),
                ("tools", !self.tools.is_empty()),
                ("subagents", !self.subagents.is_empty()),
                ("skills", !self.skills.is_empty()),
                ("dynamic_graph_enabled", self.dynamic_graph_enabled),
            ];
            if let Some((key, _)) = for_nodes.into_iter().find(|(_, set)| *set) {
                return Err(Invalid::new(key, "does not apply to a graph; give it to the agent of a node"));
            }
        }
        self.parameters.check("parameters")?;
        if self.max_running == Some(0) {
            return Err(Invalid::new("max_running", "must be at least 1"));
        }
        if self.max_steps == 0 {
            return Err(Invalid::new("max_steps", "must be at least 1"));
        }
        self.timeout.map_or(Ok(()), |timeout| limits::check_duration("timeout", timeout))?;
        for (name, value) in &self.extra_body {
            let field = format!("extra_body.{name}");
            check_body_field(name).map_err(|problem| Invalid::new(&field, problem))?;
            limits::check_depth(&field, value, limits::DOCUMENT_DEPTH)?;
        }
        for (index, name) in self.overridable.iter().enumerate() {
            check_overridable(name)
                .map_err(|problem| Invalid::new(format!("overridable[{index}]"), problem))?;
        }
        let mut names = HashSet::new();
        for (index, tool) in self.tools.iter().enumerate() {
            let field = format!("tools[{index}]");
            tool.check(&field)?;
            if !names.insert(&tool.name) {
                return Err(Invalid::new(
                    field,
                    format!("{} is listed twice; keep one entry", quote(&tool.name)),
                ));
            }
        }
        Ok(())
    }

    fn check_variant(&self) -> Result<(), Invalid> {
        let Some(base) = &self.variant_of else { return Ok(()) };
        if base.parse::<AgentRef>().map_err(|invalid| invalid.at("variant_of"))?.name == self.name {
            return Err(Invalid::new("variant_of", "names the variant itself; give it another name"));
        }
        let Self { name, description, metadata, variant_of, context, end_users, .. } = self.clone();
        match *self == (Self { description, metadata, variant_of, context, end_users, ..Self::new(name) }) {
            true => Ok(()),
            false => Err(Invalid::new(
                "variant_of",
                "goes only with `name`, `description`, `metadata`, `context` and `end_users`; to change more, use `extends`",
            )),
        }
    }

    fn check_names(&self) -> Result<(), Invalid> {
        let mut names = HashSet::new();
        for (index, subagent) in self.subagents.iter().enumerate() {
            let field = format!("subagents[{index}]");
            if !names.insert(subagent.parse::<AgentRef>().map_err(|invalid| invalid.at(&field))?.name) {
                return Err(Invalid::new(
                    field,
                    format!("{} is listed twice; keep one entry", quote(subagent)),
                ));
            }
        }
        for (index, rail) in self.rails.iter().enumerate() {
            if rail.split_once('.').is_none_or(|(extension, name)| extension.is_empty() || name.is_empty()) {
                let problem =
                    format!("{} is not a rail; write `extension.rail` or `extension.*`", quote(rail));
                return Err(Invalid::new(format!("rails[{index}]"), problem));
            }
        }
        Ok(())
    }
}

pub(super) fn check_model(name: &str) -> Result<(), String> {
    match name.split_once('/') {
        Some((provider, model)) if !provider.is_empty() && !model.is_empty() => Ok(()),
        None if name == "default" => Ok(()),
        _ => Err(format!("{} names no provider; write `provider/model`, or `default`", quote(name))),
    }
}

fn check_body_field(name: &str) -> Result<(), String> {
    if RESERVED_BODY_FIELDS.contains(&name) {
        return Err(format!("Longrun sets `{name}` itself; remove it"));
    }
    Ok(())
}

fn check_overridable(name: &str) -> Result<(), String> {
    match name.strip_prefix("extra_body.") {
        Some(field) => check_body_field(field),
        None if matches!(name, "model" | "max_steps") || Parameters::NAMES.contains(&name) => Ok(()),
        None => Err(format!(
            "{} cannot be overridden; choose from model, max_steps, {} and extra_body.FIELD",
            quote(name),
            Parameters::NAMES.join(", ")
        )),
    }
}
