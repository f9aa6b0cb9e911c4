//! Memory across threads: tools that remember, search and forget, and a rail that recalls as a run starts.

mod recall;
mod tools;

use std::sync::Arc;

use async_trait::async_trait;
use longrun_core::{
    agent::Role,
    memory::{Address, Changed, Content, Item, Namespace, TEXT},
};
use longrun_engine::{
    Program,
    kit::Kit,
    plugin::{Failure, Host, Plugin},
    tool::{Invocation, RunInfo, Tool},
};
use serde_json::{Value, json};

use self::{recall::Recaller, tools::MemoryTool};
use crate::transcript::shorten;

/// The service, a `Box<dyn Memories>`.
pub const MEMORIES: &str = "memories";
/// Of one item, as a model is shown it.
const SHOWN_BYTES: usize = 8000;

/// The items of a run's end user, or of its tenant if it has none.
#[async_trait]
pub trait Memories: Send + Sync {
    /// The best matches in exactly this namespace, or for a blank query the latest items.
    async fn search(
        &self,
        run: &RunInfo,
        namespace: &Namespace,
        query: &str,
        limit: usize,
    ) -> Result<Vec<Item>, Failure>;

    /// Puts an item, or without content deletes it: once for each call, and only while this worker holds the run.
    async fn change(
        &self,
        call: &Invocation,
        address: &Address,
        content: Option<&Content>,
    ) -> Result<Changed, Failure>;
}

/// The plugin. It needs the service [`MEMORIES`].
pub struct Remembering;

#[async_trait]
impl Plugin for Remembering {
    fn name(&self) -> &str {
        "memory"
    }

    fn needs(&self) -> &[&str] {
        &[MEMORIES]
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        let memories = host.service::<Box<dyn Memories>>(MEMORIES)?;
        // For an agent that lists one and says nothing of the plugin. An embedder's tool of that name stays.
        for tool in MemoryTool::all(&Shelf { memories: Arc::clone(&memories), namespace: Namespace::usual() })
        {
            if !host.catalog.tools.contains_key(&tool.spec().name) {
                host.tool(tool);
            }
        }
        host.catalog.add_ability(move |kit: &mut Kit, _: &Program| {
            let agent = Arc::clone(&kit.agent);
            let Some(settings) = &agent.abilities.memory else { return Ok(()) };
            let shelf = Shelf { memories: Arc::clone(&memories), namespace: settings.namespace.clone() };
            for tool in MemoryTool::all(&shelf) {
                let is_listed = agent.definition.tools.iter().any(|entry| entry.name == tool.spec().name);
                if is_listed || (settings.tools && agent.role == Role::Speaker) {
                    kit.add_tool(tool);
                }
            }
            if settings.recall + settings.recent > 0 {
                kit.add_rail(Recaller { shelf, matching: settings.recall, recent: settings.recent });
            }
            Ok(())
        });
        Ok(())
    }
}

/// One namespace of the memory.
#[derive(Clone)]
struct Shelf {
    memories: Arc<Box<dyn Memories>>,
    namespace: Namespace,
}

impl Shelf {
    async fn search(&self, run: &RunInfo, query: &str, limit: usize) -> Result<Vec<Item>, Failure> {
        let query = shorten(query, longrun_core::limits::MEMORY_QUERY_BYTES);
        if limit == 0 {
            Ok(Vec::new())
        } else {
            self.memories.search(run, &self.namespace, &query, limit).await
        }
    }
}

/// The sentence of an item that holds nothing else.
fn sentence(item: &Item) -> Option<&str> {
    item.value.get(TEXT).and_then(Value::as_str).filter(|_| item.value.len() == 1)
}

/// One line of JSON, so that nothing in an item can pass for the text around it.
fn line(item: &Item) -> String {
    let text = sentence(item).map_or_else(|| json!(item.value).to_string(), str::to_owned);
    let day = format!("{:.10}", item.updated_at.rfc3339());
    json!({ "key": item.address.key, "updated": day, "text": shorten(&text, SHOWN_BYTES) }).to_string()
}
