//! Stands in for all that a run could reach, and notes its calls.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use longrun_core::{
    JsonObject,
    agent::{Sandbox, ToolEntry, ToolName},
    prompt::ToolSpec,
};
use longrun_engine::{
    model::Model,
    plugin::{Failure, Host, Plugin},
    rail::{Decision, Moment, Point, Rail, Subject},
    tool::{Invocation, Tool, ToolError, ToolOutput, ToolServer},
};
use serde_json::{Value, json};

use super::{desk::Desk, script::Call};
use crate::AgentFile;

pub struct Stubs {
    pub desk: Arc<Desk>,
    pub agents: Vec<AgentFile>,
    /// In the place of every model.
    pub model: Option<Arc<dyn Model>>,
}

#[async_trait]
impl Plugin for Stubs {
    fn name(&self) -> &str {
        "stubs"
    }

    /// So that it replaces what they bring.
    fn needs(&self) -> &[&str] {
        &["models", "tools"]
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        if let Some(model) = self.model.clone() {
            host.catalog.set_models(move |name| {
                Ok((if name.contains('/') { name } else { "test/default" }.to_owned(), Arc::clone(&model)))
            });
        }
        host.catalog.servers.clear();
        for (name, server) in self.servers() {
            host.catalog.add_server(name, Arc::new(server));
        }
        host.rail(Witness(Arc::clone(&self.desk)));
        Ok(())
    }
}

impl Stubs {
    /// Each server that an agent names, with the tools that an agent or a stub names.
    fn servers(&self) -> BTreeMap<&str, Server> {
        let parts = self.agents.iter().flat_map(|file| file.agent.parts());
        let definitions: Vec<_> = parts.map(|(_, part)| &part.definition).collect();
        let entries: Vec<_> = definitions.iter().flat_map(|definition| &definition.tools).collect();
        let mut servers = BTreeMap::<&str, Server>::new();
        for name in entries.iter().map(|entry| &entry.name).chain(self.desk.stubs.keys()) {
            let Some((server, tool)) = name.split_once('.') else { continue };
            let tools = &mut servers.entry(server).or_default().tools;
            if tool != "*" && tools.iter().all(|known| known.spec().name != tool) {
                let stub = self.desk.stubs.get(name).cloned().unwrap_or_default();
                let spec = ToolSpec::new(
                    tool,
                    stub.description.unwrap_or_default(),
                    stub.parameters.unwrap_or_else(|| any_arguments(&entries, server, tool)),
                );
                tools.push(Arc::new(Stubbed { spec, name: name.clone(), desk: Arc::clone(&self.desk) }));
            }
        }
        for rail in definitions.iter().flat_map(|definition| &definition.rails) {
            let server = rail.split('.').next().unwrap_or_default();
            servers.entry(server).or_default().rails.push(Arc::new(Absent(rail.clone())));
        }
        servers
    }
}

/// It names the bound ones, because only a declared argument can be bound.
fn any_arguments(entries: &[&ToolEntry], server: &str, tool: &str) -> Value {
    let selecting = [ToolName::One { server, tool }, ToolName::All { server }];
    let bound =
        entries.iter().filter(|entry| selecting.contains(&entry.selects())).flat_map(|it| it.bind.keys());
    json!({ "type": "object", "properties": bound.map(|name| (name.clone(), json!({}))).collect::<JsonObject>() })
}

#[derive(Default)]
struct Server {
    tools: Vec<Arc<dyn Tool>>,
    rails: Vec<Arc<dyn Rail>>,
}

#[async_trait]
impl ToolServer for Server {
    async fn tools(&self) -> Result<Arc<[Arc<dyn Tool>]>, String> {
        Ok(self.tools.as_slice().into())
    }

    async fn nodes(&self) -> Result<Arc<[Arc<dyn Tool>]>, String> {
        self.tools().await
    }

    async fn rails(&self) -> Result<Arc<[Arc<dyn Rail>]>, String> {
        Ok(self.rails.as_slice().into())
    }
}

struct Stubbed {
    spec: ToolSpec,
    /// With its server's.
    name: String,
    desk: Arc<Desk>,
}

#[async_trait]
impl Tool for Stubbed {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, _: Invocation) -> Result<ToolOutput, ToolError> {
        Ok(self.desk.serve(&self.name).map_or_else(ToolOutput::error, ToolOutput::text))
    }
}

/// Notes each call that approvals and guardrails have let through, and answers for the built-in tools.
struct Witness(Arc<Desk>);

#[async_trait]
impl Rail for Witness {
    fn name(&self) -> &str {
        "stub"
    }

    fn points(&self) -> &[Point] {
        &[Point::BeforeToolCall]
    }

    fn priority(&self) -> i32 {
        i32::MIN
    }

    async fn on(&self, moment: &Moment<'_>) -> Result<Decision, Failure> {
        let Subject::Call(call, arguments) = moment.subject else { return Ok(Decision::Proceed) };
        let tool = moment.tool_name(call);
        self.0.calls.lock().push(Call { tool: tool.clone(), arguments: arguments.clone() });
        let reaches_out = tool == "web_fetch" || Sandbox::TOOLS.contains(&tool.as_str());
        if !tool.contains('.') && (reaches_out || self.0.stubs.contains_key(&tool)) {
            return Ok(self.0.serve(&tool).map_or_else(Decision::Deny, Decision::Skip));
        }
        Ok(Decision::Proceed)
    }
}

/// An extension's rail, which decides nothing here.
struct Absent(String);

#[async_trait]
impl Rail for Absent {
    fn name(&self) -> &str {
        &self.0
    }

    fn points(&self) -> &[Point] {
        &[]
    }

    async fn on(&self, _: &Moment<'_>) -> Result<Decision, Failure> {
        Ok(Decision::Proceed)
    }
}
