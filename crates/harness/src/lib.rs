//! The plugins around the loop, which profiles are made of.
//!
//! Internal: this crate has no stable API.
//!
//! - Each plugin looks at an agent's settings and mounts rails, tools or a driver on it, or nothing.
//! - None keeps anything in memory between two moments: what it must know later, it has the log remember.
//! - Any point may fire again after a crash, so each decides the same way twice, or sees that it has.

mod budget;
mod compaction;
mod evolution;
mod fallback;
mod guardrails;
mod large_output;
mod loop_detection;
mod memory;
mod output_schema;
mod skills;
mod subagents;
mod task_loop;
mod title;
mod todos;
mod tool_search;
mod transcript;

use std::sync::Arc;

use async_trait::async_trait;
use longrun_core::{JsonObject, prompt::ToolSpec};
use longrun_engine::{
    Program,
    kit::Kit,
    plugin::{Failure, Host, Plugin},
    rail::{Decision, Moment, Rewrite, Subject},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub use self::{
    evolution::{SEQUENCES, Sequence, Sequences},
    large_output::{BLOBS, Outputs},
    memory::{MEMORIES, Memories, Remembering},
    skills::{SkillFiles, Skills},
};

/// The tools that these plugins add, which an agent may list to give them a policy.
pub const TOOLS: [&str; 5] =
    [skills::TOOL, subagents::TOOL, todos::TOOL, tool_search::TOOL, large_output::TOOL];

/// Users' rails are at 0. These come before them if they shape a request, and after them if they must see
/// what the others have made of it.
mod priority {
    pub const MODEL: i32 = 200;
    pub const PROMPT: i32 = 100;
    pub const LIMITS: i32 = -100;
    pub const LAST: i32 = -200;
}

type Mount = fn(&mut Kit, &Program) -> Result<(), String>;

/// A plugin that needs no service.
struct Plain(&'static str, &'static [&'static str], Mount);

#[async_trait]
impl Plugin for Plain {
    fn name(&self) -> &str {
        self.0
    }

    fn needs(&self) -> &[&str] {
        self.1
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        host.catalog.add_ability(self.2);
        Ok(())
    }
}

/// They need the services [`BLOBS`] and [`SEQUENCES`].
pub fn plugins() -> Vec<Arc<dyn Plugin>> {
    let plain = [
        Plain("task_loop", &["react"], task_loop::mount),
        Plain("todos", &[], todos::mount),
        Plain("subagents", &[], subagents::mount),
        Plain("compaction", &[], compaction::mount),
        Plain("tool_search", &[], tool_search::mount),
        Plain("loop_detection", &[], loop_detection::mount),
        Plain("budget", &[], budget::mount),
        Plain("fallback", &[], fallback::mount),
        Plain("title", &[], title::mount),
        Plain("guardrails", &[], guardrails::mount),
        Plain("output_schema", &[], output_schema::mount),
    ];
    let served: [Arc<dyn Plugin>; 2] = [Arc::new(large_output::LargeOutputs), Arc::new(evolution::Evolving)];
    plain.into_iter().map(|plugin| Arc::new(plugin) as _).chain(served).collect()
}

/// The start of a `Rail` that waits for nothing but the model.
macro_rules! mounted {
    ($name:literal, $priority:expr, $($point:ident),+) => {
        fn name(&self) -> &str {
            $name
        }

        fn points(&self) -> &[longrun_engine::rail::Point] {
            &[$(longrun_engine::rail::Point::$point),+]
        }

        fn priority(&self) -> i32 {
            $priority
        }

        fn waits(&self) -> bool {
            false
        }
    };
}
use mounted;

fn recall<T: DeserializeOwned + Default>(moment: &Moment<'_>) -> T {
    T::deserialize(moment.memory).unwrap_or_default()
}

fn remember(memory: &impl Serialize) -> Decision {
    Decision::Remember(json!(memory))
}

fn field(name: &str, value: Value) -> JsonObject {
    JsonObject::from_iter([(name.to_owned(), value)])
}

/// Adds a paragraph to the instructions of the coming request, if one is coming.
fn instruct(moment: &Moment<'_>, more: &str) -> Decision {
    let Subject::Request(upcoming) = moment.subject else { return Decision::Proceed };
    Decision::Rewrite(Rewrite::Instructions(
        format!("{}\n\n{more}", upcoming.instructions).trim_start().to_owned(),
    ))
}

fn spec(name: &str, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let parameters = json!({ "type": "object", "properties": properties, "required": required });
    ToolSpec::new(name, description, parameters)
}
