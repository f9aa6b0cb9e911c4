//! The `graph` of an agent file.

use std::{cell::Cell, fmt, time::Duration};

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::{
    agent::{OnUnknownOutcome, Plugins, Profile, ToolEntry},
    formula::Source,
    is_default, limits,
    prompt::Parameters,
    state::Fields,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GraphDefinition {
    pub nodes: IndexMap<String, NodeDefinition>,
    pub edges: Vec<EdgeDefinition>,
    /// Super-steps in one run.
    #[serde(default = "default_step_limit")]
    pub step_limit: u32,
    /// By default the last thing that a node said.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: Option<Source>,
}

fn default_step_limit() -> u32 {
    100
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EdgeDefinition {
    /// Several make a join, which waits for all of them.
    pub from: Names,
    pub to: Names,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Option<Source>,
    /// Taken if no edge with a `when` from the same place is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub otherwise: bool,
}

/// One name, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Names(pub Vec<String>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeKind {
    Agent,
    Model,
    Tool,
    Human,
    Map,
    Subgraph,
    Extension,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    Fail,
    Continue,
}

macro_rules! node_keys {
    ($($(#[$attribute:meta])* $key:ident: $type:ty,)*) => {
        /// Every key of every kind. [`NodeKind::keys`] says which go together.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct NodeDefinition {
            pub kind: NodeKind,
            $($(#[$attribute])* #[serde(default, skip_serializing_if = "is_default")] pub $key: $type,)*
        }

        impl NodeDefinition {
            /// The keys that it sets.
            pub(super) fn keys(&self) -> impl Iterator<Item = &'static str> {
                let keys = [$((stringify!($key).trim_start_matches("r#"), !is_default(&self.$key)),)*];
                keys.into_iter().filter(|(_, set)| *set).map(|(key, _)| key)
            }
        }
    };
}

node_keys! {
    agent: Option<String>,
    model: Option<String>,
    instructions: String,
    parameters: Option<Parameters>,
    tools: Vec<ToolEntry>,
    subagents: Vec<String>,
    skills: Vec<String>,
    profile: Option<Profile>,
    plugins: Plugins,
    max_steps: Option<u32>,
    input: Option<String>,
    history: Option<bool>,
    output_schema: Option<Value>,
    state: Fields,
    #[serde(deserialize_with = "nested")]
    graph: Option<Box<GraphDefinition>>,
    tool: Option<ToolEntry>,
    r#use: Option<String>,
    arguments: IndexMap<String, Source>,
    #[serde(with = "humantime_serde")]
    timeout: Option<Duration>,
    on_unknown_outcome: Option<OnUnknownOutcome>,
    question: Option<String>,
    options: Vec<String>,
    #[serde(with = "humantime_serde")]
    answer_within: Option<Duration>,
    over: Option<Source>,
    #[serde(deserialize_with = "nested")]
    each: Option<Box<NodeDefinition>>,
    concurrency: Option<usize>,
    on_error: Option<OnError>,
    output: Option<String>,
    writes: IndexMap<String, Source>,
    pause_before: bool,
    pause_after: bool,
}

/// Reading a node takes so much stack that the readers' own limits on nesting come too late. What is only
/// a little too deep is left for the compiler to refuse, which can name its place.
fn nested<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
    let depth = DEPTH.get();
    if depth > 2 * limits::GRAPH_DEPTH {
        return Err(de::Error::custom(format!(
            "maps and subgraphs nest at most {} deep",
            limits::GRAPH_DEPTH
        )));
    }
    DEPTH.set(depth + 1);
    let inner = T::deserialize(deserializer);
    DEPTH.set(depth);
    inner
}

impl NodeKind {
    pub(super) const COMMON_KEYS: [&str; 4] = ["output", "writes", "pause_before", "pause_after"];

    /// The keys that it takes besides the common ones. `named` is for one that refers to an applied agent.
    pub(super) fn keys(self, named: bool) -> &'static [&'static str] {
        match self {
            Self::Agent if named => &["agent", "input", "history"],
            Self::Subgraph if named => &["agent", "input", "history", "arguments"],
            Self::Agent => &[
                "agent",
                "model",
                "instructions",
                "parameters",
                "tools",
                "subagents",
                "skills",
                "profile",
                "plugins",
                "max_steps",
                "input",
                "history",
                "output_schema",
            ],
            Self::Model => &["model", "instructions", "parameters", "input", "history", "output_schema"],
            Self::Subgraph => &["agent", "graph", "state", "input", "history", "arguments"],
            Self::Tool => &["tool", "arguments", "on_error"],
            Self::Extension => &["use", "arguments", "timeout", "on_unknown_outcome", "on_error"],
            Self::Human => &["question", "options", "answer_within", "output_schema", "on_error"],
            Self::Map => &["over", "each", "concurrency"],
        }
    }
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMany;

        impl<'de> de::Visitor<'de> for OneOrMany {
            type Value = Names;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a node's name, or a list of names")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Names, E> {
                Ok(Names(vec![name.to_owned()]))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, names: A) -> Result<Names, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(names)).map(Names)
            }
        }

        deserializer.deserialize_any(OneOrMany)
    }
}
