//! `longrun schema`: JSON Schemas of the two file formats, for editors. A test holds them to the parsers.

use std::io;

use clap::ValueEnum;
use serde_json::{Value, json};

use super::{DONE, Outcome, Output};
use crate::files::Document;

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    /// An agent file
    Agent,
    /// longrun.yaml
    Config,
}

impl Format {
    pub fn execute(self, out: Output) -> Outcome {
        out.document(&self.text()?)?;
        DONE
    }

    pub fn text(self) -> Outcome<String> {
        let source = match self {
            Self::Agent => Document::new("<agent schema>", include_str!("agent.yaml")),
            Self::Config => Document::new("<config schema>", include_str!("config.yaml")),
        };
        let mut schema: Value = source.parse()?.unwrap_or_default();
        complete(&mut schema);
        Ok(serde_json::to_string_pretty(&schema).map_err(io::Error::other)? + "\n")
    }
}

/// Adds what holds throughout: an unknown key is a mistake, and a key may be left without a value.
fn complete(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    for (keyword, implied) in
        [("properties", "object"), ("additionalProperties", "object"), ("items", "array")]
    {
        if schema.contains_key(keyword) {
            schema.entry("type").or_insert(implied.into());
        }
    }
    if schema.contains_key("properties") {
        schema.insert("additionalProperties".into(), false.into());
    }
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("type", Value::Array(types)) => types.push("null".into()),
            ("type", one) => *one = json!([one.take(), "null"]),
            ("enum", Value::Array(values)) => values.push(Value::Null),
            ("properties" | "$defs", Value::Object(inner)) => inner.values_mut().for_each(complete),
            ("anyOf", Value::Array(inner)) => inner.iter_mut().for_each(complete),
            ("items" | "additionalProperties", inner) => complete(inner),
            _ => {}
        }
    }
}
