use std::sync::Arc;

use longrun_core::{
    JsonObject,
    agent::{OnUnknownOutcome, ToolEntry},
    limits,
    prompt::ToolSpec,
    schema::Schema,
};
use serde_json::{Value, json};

use crate::{
    catalog::Catalog,
    kit::{Delegate, Kit},
    tool::{RunInfo, Tool},
};

/// A tool as one agent offers it to its model.
pub(crate) struct Offered {
    /// Without the bound arguments.
    pub spec: ToolSpec,
    pub policy: ToolEntry,
    pub executor: Executor,
    /// The tool's own schema with the bound arguments optional, which a person's edit must meet.
    pub editable: Value,
    before_binding: Schema,
    after_binding: Option<Schema>,
}

/// Who carries out a call.
#[derive(Clone)]
pub(crate) enum Executor {
    Tool(Arc<dyn Tool>),
    Client,
    Person,
    Clock,
    Child(Arc<dyn Delegate>),
}

impl Executor {
    pub fn uses_files(&self) -> bool {
        match self {
            Self::Tool(tool) => tool.uses_files(),
            Self::Child(delegate) => delegate.shares_files(),
            Self::Client | Self::Person | Self::Clock => false,
        }
    }
}

impl Offered {
    pub fn new(mut spec: ToolSpec, mut policy: ToolEntry, executor: Executor) -> Result<Self, String> {
        policy.bind.retain(|argument, _| takes(&spec, argument));
        if !matches!(executor, Executor::Tool(_)) && policy.bound_secrets().next().is_some() {
            return Err(format!(
                "{} cannot be given a secret, because its arguments are logged",
                policy.name
            ));
        }
        let compile = |schema| {
            Schema::compile(schema).map_err(|problem| format!("the schema of {} {problem}", policy.name))
        };
        let after_binding = (!policy.bind.is_empty()).then(|| compile(&spec.parameters)).transpose()?;
        let mut editable = spec.parameters.clone();
        if let Some(required) = editable.get_mut("required").and_then(Value::as_array_mut) {
            required.retain(|name| name.as_str().is_none_or(|name| !policy.bind.contains_key(name)));
        }
        let before_binding = compile(&editable)?;
        spec.parameters = editable.clone();
        if let Some(properties) = spec.parameters.get_mut("properties").and_then(Value::as_object_mut) {
            properties.retain(|name, _| !policy.bind.contains_key(name));
        }
        Ok(Self { spec, policy, executor, editable, before_binding, after_binding })
    }

    /// Reads arguments as a model or person wrote them, dropping any value for a bound one.
    fn unbound(&self, written: &str) -> Result<JsonObject, String> {
        // Several servers send nothing at all for a call without arguments.
        let written = if written.trim().is_empty() { "{}" } else { written };
        let mut value = limits::parse_exactly(written)?;
        let not_an_object = || "they must be a JSON object".to_owned();
        value
            .as_object_mut()
            .ok_or_else(not_an_object)?
            .retain(|name, _| !self.policy.bind.contains_key(name));
        self.before_binding.check(&value)?;
        value.as_object_mut().map(std::mem::take).ok_or_else(not_an_object)
    }

    /// A person is shown the bound arguments and may send them back, but the model reads the edit.
    pub fn hide_bound(&self, edited: &mut String) {
        if !self.policy.bind.is_empty() {
            let mut arguments: JsonObject = serde_json::from_str(edited).unwrap_or_default();
            arguments.retain(|name, _| !self.policy.bind.contains_key(name));
            *edited = Value::Object(arguments).to_string();
        }
    }

    /// The arguments to send, but for secrets. An error is shown to the model, so it never holds a bound value.
    pub fn arguments(&self, written: &str, run: &RunInfo) -> Result<JsonObject, String> {
        let mut arguments = self.unbound(written)?;
        let Some(schema) = &self.after_binding else { return Ok(arguments) };
        for (name, _, value) in self.policy.bound_values(&run.context, run.user.as_ref()) {
            arguments.insert(name.to_owned(), value.unwrap_or_default());
        }
        let mut sent = arguments.clone();
        let source = if self.add_secrets(&mut sent, run) { "context or secrets" } else { "context" };
        let hidden = |_| {
            format!(
                "a value from the run's {source} does not fit this tool, which other arguments will not mend"
            )
        };
        schema.check(&Value::Object(sent)).map_err(hidden)?;
        Ok(arguments)
    }

    /// Says whether there were any. From here the arguments may go to the tool, and nowhere else.
    pub fn add_secrets(&self, arguments: &mut JsonObject, run: &RunInfo) -> bool {
        let mut secrets = self.policy.bound_secrets().peekable();
        let any = secrets.peek().is_some();
        arguments.extend(secrets.map(|(argument, name)| (argument.to_owned(), run.secrets.get(name).into())));
        any
    }

    /// A `planned` call has no model to report to.
    pub fn on_unknown_outcome(&self, planned: bool) -> OnUnknownOutcome {
        let default = match &self.executor {
            Executor::Tool(tool) if tool.idempotent() => OnUnknownOutcome::Retry,
            _ if planned => OnUnknownOutcome::Ask,
            _ => OnUnknownOutcome::Report,
        };
        self.policy.on_unknown_outcome.unwrap_or(default)
    }
}

pub(super) fn takes(spec: &ToolSpec, argument: &str) -> bool {
    spec.parameters.get("properties").is_some_and(|properties| properties.get(argument).is_some())
}

/// A tool that belongs to no server.
pub(super) fn local(
    name: &str,
    entry: &ToolEntry,
    kit: &Kit,
    catalog: &Catalog,
) -> Option<(ToolSpec, Executor)> {
    let spec = |description: &str, parameters| ToolSpec::new(name, description, parameters);
    let object =
        |properties, required| json!({ "type": "object", "properties": properties, "required": [required] });
    if let Some(client) = &entry.client {
        return Some((spec(&client.description, client.parameters.clone()), Executor::Client));
    }
    if let Some(own) = kit.tools.iter().find(|(spec, _)| spec.name == name) {
        return Some(own.clone());
    }
    if let Some(tool) = catalog.tools.get(name) {
        return Some((tool.spec().clone(), Executor::Tool(Arc::clone(tool))));
    }
    match name {
        "ask_user" => {
            let properties = json!({
                "question": { "type": "string", "minLength": 1 },
                "options": { "type": "array", "items": { "type": "string" }, "description": "Answers to suggest." },
            });
            Some((
                spec("Asks the user a question and waits for the answer.", object(properties, "question")),
                Executor::Person,
            ))
        }
        "sleep" => {
            let seconds = json!({ "seconds": { "type": "number", "minimum": 0, "maximum": limits::DURATION.as_secs() } });
            Some((
                spec("Waits for a time, which may be long, and then goes on.", object(seconds, "seconds")),
                Executor::Clock,
            ))
        }
        _ => None,
    }
}
