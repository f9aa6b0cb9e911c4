//! The options that a run and a cron share.

use longrun_core::{
    JsonObject,
    agent::VARIANT,
    breakpoints::MODEL,
    id::Seq,
    invalid::{Invalid, quote},
    state::{MESSAGES, is_built_in},
};
use longrun_langgraph::{
    history,
    input::{self, Given},
    metadata, run,
    stream::Modes,
};
use longrun_proto::{json, v1};
use serde_json::Value;

use super::{Answer, Fields, Guest, assistants, fields::to_struct};
use crate::convert::write;

/// A `config` and a `context`.
#[derive(Default)]
pub(super) struct Config {
    pub context: Option<JsonObject>,
    pub step_limit: Option<u32>,
    pub checkpoint: Option<Seq>,
    /// What only labels a run.
    pub labels: JsonObject,
}

impl Config {
    pub fn read(fields: &mut Fields) -> Result<Self, Invalid> {
        let mut config = fields.inner("config")?;
        let has_context = config.has("configurable") || fields.has("context");
        let mut context = config.object("configurable")?;
        let place = ["thread_id", "checkpoint_ns", "checkpoint_id"]
            .into_iter()
            .filter_map(|key| context.shift_remove_entry(key));
        let checkpoint = history::position("config.configurable", &place.collect())?;
        context.extend(fields.object("context")?);
        let mut labels = config.object("metadata")?;
        labels.extend(
            ["tags", "run_name"]
                .map(|key| (key.to_owned(), config.value(key)))
                .into_iter()
                .filter(|it| !it.1.is_null()),
        );
        let step_limit = config.count("recursion_limit")?;
        config.finish().map(|()| Self {
            context: has_context.then_some(context),
            step_limit,
            checkpoint,
            labels,
        })
    }
}

/// Lays the options that are given over a request. Returns the checkpoint that `config` names, if any.
pub(super) fn apply(fields: &mut Fields, request: &mut v1::CreateRunRequest) -> Result<Option<Seq>, Invalid> {
    let has_config = fields.has("config");
    let Config { context, step_limit, checkpoint, mut labels } = Config::read(fields)?;
    if let Some(context) = context {
        request.context = to_struct("context", &context)?;
    }
    if has_config {
        request.step_limit = step_limit;
    }
    labels.extend(fields.object("metadata")?);
    if let Some(key) = labels.keys().find(|key| key.starts_with(metadata::OWN) || *key == VARIANT) {
        return Err(fields.refuse("metadata", format!("{} is reserved", quote(key))));
    }
    request.metadata.extend(metadata::stored(labels));
    for (key, nodes) in
        [("interrupt_before", &mut request.pause_before), ("interrupt_after", &mut request.pause_after)]
    {
        if fields.has(key) {
            *nodes = fields.list(key)?;
        }
    }
    if let Some(url) = fields.take("webhook")? {
        request.webhook = url;
        request.metadata.insert(run::WEBHOOK.into(), String::new());
    }
    // Every step is committed before the next, which is all that any of these can ask.
    fields.choice("durability", &["sync", "async", "exit"])?;
    fields.flag("checkpoint_during")?;
    for key in ["feedback_keys", "langsmith_tracer"] {
        fields.unsupported(key, "traces go to OpenTelemetry")?;
    }
    Ok(checkpoint)
}

pub(super) fn modes(fields: &mut Fields) -> Result<Modes, Invalid> {
    fields.unsupported("namespace", "ask for subgraphs, and choose among their events by name")?;
    Modes::new(&fields.list("stream_mode")?, fields.flag("stream_subgraphs")?.unwrap_or(false))
}

/// Has a join stream these unless it asks for others.
pub(super) fn remember(modes: &Modes, request: &mut v1::CreateRunRequest) {
    request.metadata.extend((!modes.is_usual()).then(|| (run::STREAM.to_owned(), modes.to_string())));
}

/// LangGraph's prebuilt agents have two names for the node that calls the model.
pub(super) async fn name_nodes(guest: &Guest, request: &mut v1::CreateRunRequest) -> Answer<()> {
    let is_named = request.pause_before.iter().chain(&request.pause_after).any(|name| name == "agent");
    if is_named && assistants::executed(guest, &request.agent).await?.graph.is_none() {
        let names = request.pause_before.iter_mut().chain(&mut request.pause_after);
        names.filter(|name| *name == "agent").for_each(|name| MODEL.clone_into(name));
    }
    Ok(())
}

/// Returns the messages of an input, for [`set_messages`]. Any other key is written to the state.
pub(super) async fn apply_input(
    guest: &Guest,
    input: Value,
    request: &mut v1::CreateRunRequest,
) -> Answer<Vec<Given>> {
    let mut writes = match input {
        Value::Null => return Ok(Vec::new()),
        Value::Object(fields) if fields.contains_key(MESSAGES) => fields,
        // A graph reads it as `input`, and finds in its state the fields that it declares.
        other => {
            let (agent, value) = (assistants::executed(guest, &request.agent).await?, json::to_value(&other));
            let value = value.map_err(|error| Invalid::new("input", error.to_string()))?;
            let is_declared = |name: &str| agent.state.reducer(name).is_some() && !is_built_in(name);
            let declared = other.as_object().into_iter().flatten().filter(|(name, _)| is_declared(name));
            request.writes =
                to_struct("input", &declared.map(|(name, value)| (name.clone(), value.clone())).collect())?;
            let kind = other
                .as_str()
                .map_or(v1::input::Kind::Json(value), |text| v1::input::Kind::Text(text.into()));
            request.input = Some(v1::Input { kind: Some(kind) });
            return Ok(Vec::new());
        }
    };
    let given = input::messages("input.messages", &writes.shift_remove(MESSAGES).unwrap_or_default())?;
    request.writes = to_struct("input", &writes)?;
    Ok(given)
}

pub(super) fn set_messages(given: Vec<Given>, request: &mut v1::CreateRunRequest) {
    let (mut ids, messages): (Vec<_>, Vec<_>) =
        given.into_iter().map(|(id, it)| (id, write::owned_message(it))).unzip();
    if ids.iter().all(String::is_empty) {
        ids.clear();
    }
    if !messages.is_empty() {
        request.input =
            Some(v1::Input { kind: Some(v1::input::Kind::Messages(v1::input::Messages { messages, ids })) });
    }
}
