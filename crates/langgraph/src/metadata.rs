//! Clients' metadata is JSON, and Longrun's is text.

use longrun_core::{JsonObject, agent::VARIANT, limits::Metadata};
use serde_json::Value;

/// Starts the text of a value that is no string.
const JSON: &str = "json:";
/// Starts the keys under which options are kept that Longrun has no field for.
pub const OWN: &str = "langgraph.";

pub fn stored(metadata: JsonObject) -> Metadata {
    let text = |value| match value {
        Value::String(text) if !text.starts_with(JSON) => text,
        value => format!("{JSON}{value}"),
    };
    metadata.into_iter().map(|(key, value)| (key, text(value))).collect()
}

pub fn shown(metadata: &Metadata) -> JsonObject {
    let value = |text: &str| {
        text.strip_prefix(JSON).and_then(|json| serde_json::from_str(json).ok()).unwrap_or(text.into())
    };
    let entries = metadata.iter().filter(|(key, _)| !key.starts_with(OWN) && *key != VARIANT);
    entries.map(|(key, text)| (key.clone(), value(text))).collect()
}

pub fn contains(metadata: &Value, wanted: &JsonObject) -> bool {
    wanted.iter().all(|(key, value)| metadata.get(key) == Some(value))
}
