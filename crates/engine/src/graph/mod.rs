//! The graph runner: super-steps of nodes that run together, and whose writes merge in a fixed order.

mod node;
mod together;

use std::sync::Arc;

use async_trait::async_trait;
use longrun_core::{
    formula::Variables,
    graph::Graph,
    limits,
    log::{Event, Finished, Scope, Walk},
    run::{Stop, StopReason},
    state,
};
use serde_json::Value;

use crate::{
    Execution, Exit, Program,
    kit::{Driver, Kit},
    plugin::{Failure, Host, Plugin},
    run::misconfigured,
};

/// The plugin that drives every agent with a graph.
pub struct Graphs;

#[async_trait]
impl Plugin for Graphs {
    fn name(&self) -> &str {
        "graphs"
    }

    fn needs(&self) -> &[&str] {
        &["react"]
    }

    async fn start(&self, host: &mut Host) -> Result<(), Failure> {
        host.catalog.add_ability(|kit: &mut Kit, _: &Program| {
            if kit.agent.graph.is_some() {
                kit.driver = Some(Arc::new(Self));
            }
            Ok(())
        });
        Ok(())
    }
}

#[async_trait]
impl Driver for Graphs {
    async fn drive(&self, execution: &Execution<'_>) -> Result<Stop, Exit> {
        let graph =
            execution.agent().graph.as_ref().ok_or_else(|| misconfigured("the agent has no graph"))?;
        loop {
            execution.check().await?;
            match execution.look(|strand| (strand.turn.concluded, strand.walk.clone())) {
                (true, _) => return Ok(StopReason::Completed.into()),
                (_, Some(walk)) if !walk.merged => execution.super_step(graph, &walk).await?,
                (_, walk) => {
                    execution.read_messages().await?;
                    execution.route(graph, walk.as_ref())?;
                }
            }
        }
    }
}

impl Execution<'_> {
    /// Stages the super-step that follows `walk`, or the graph's end.
    fn route(&self, graph: &Graph, walk: Option<&Walk>) -> Result<(), Exit> {
        if let Some(name) =
            walk.iter().flat_map(|walk| &walk.nodes).find(|name| !graph.nodes.contains_key(*name))
        {
            return Err(misconfigured(format!(
                "the checkpoint follows the node `{name}`, which this graph lacks"
            ))
            .into());
        }
        if walk.is_none() {
            self.stage_defaults();
        }
        let next = graph.next(walk, &self.graph_variables()).map_err(|problem| self.failed(problem))?;
        let step = walk.map_or(0, |walk| walk.step);
        if next.nodes.is_empty() {
            return Ok(self.conclude(graph)?);
        }
        if step >= self.step_limit(graph.step_limit) {
            let detail = format!(
                "the graph was still going after {step} super-steps; raise `step_limit` if it needs more"
            );
            return Err(Stop::new(StopReason::StepLimit, detail).into());
        }
        self.stage(Event::SuperStepStarted(Walk {
            step: step + 1,
            nodes: next.nodes.clone(),
            arrived: next.arrived,
            merged: false,
        }));
        self.breakpoint(step + 1, walk.map_or(&[][..], |walk| &walk.nodes), &next.nodes)
    }

    async fn super_step(&self, graph: &Graph, walk: &Walk) -> Result<(), Exit> {
        let nodes: Vec<_> = graph.nodes.iter().filter(|(name, _)| walk.nodes.contains(name)).collect();
        let scopes: Vec<_> = nodes.iter().map(|(name, _)| self.scope.node(name, walk.step)).collect();
        let variables = self.graph_variables();
        let rivals = self.rivals_with(scopes.iter().zip(nodes.iter().map(|(_, node)| *node)));
        let start = |index: usize| {
            self.run_node(nodes[index].0, nodes[index].1, &scopes[index], &rivals, variables.clone())
        };
        self.together(&scopes, usize::MAX, start).await?;
        drop(variables);

        let finished = self.finished(&scopes);
        self.check_merge(&scopes, &finished)?;
        self.stage(Event::SuperStepEnded);
        self.write_messages(finished.iter().flat_map(|finished| &finished.writes));
        Ok(())
    }

    fn finished(&self, scopes: &[Scope]) -> Vec<Arc<Finished>> {
        let fold = self.fold();
        scopes.iter().map(|scope| fold.strand(scope).finished.clone().unwrap_or_default()).collect()
    }

    fn check_merge(&self, scopes: &[Scope], finished: &[Arc<Finished>]) -> Result<(), Stop> {
        let writers = scopes.iter().zip(finished).map(|(scope, finished)| (&*scope.0, &finished.writes[..]));
        let merged = self.look(|strand| state::check_merge(&strand.state, writers));
        merged.map_err(|problem| Stop::new(StopReason::StateConflict, problem))
    }

    fn conclude(&self, graph: &Graph) -> Result<(), Stop> {
        let said = self.look(|strand| strand.turn.output.clone());
        let mut output = if graph.output.is_some() { to_text(self.result()?) } else { said.clone() };
        if let Some(schema) = &self.agent().output_schema {
            let invalid = |problem| {
                Stop::new(StopReason::InvalidOutput, format!("the output breaks its schema: {problem}"))
            };
            output = schema.read(&output).map_err(invalid)?.to_string();
        }
        self.stage(Event::Concluded { text: if output == said { String::new() } else { output } });
        Ok(())
    }

    /// What an agent that has answered gives the node that it works for.
    fn result(&self) -> Result<Value, Stop> {
        let (agent, said) = (self.agent(), self.look(|strand| strand.turn.output.clone()));
        let result =
            match (agent.graph.as_ref().and_then(|graph| graph.output.as_ref()), &agent.output_schema) {
                (Some(output), _) => output
                    .evaluate(&self.graph_variables())
                    .map_err(|why| format!("its `output` failed: {why}")),
                (None, Some(schema)) => {
                    schema.read(&said).map_err(|why| format!("its output breaks its schema: {why}"))
                }
                (None, None) => Ok(said.into()),
            };
        let result =
            result.and_then(|value| limits::check_value(&value, limits::MESSAGE_BYTES).map(|()| value));
        result.map_err(|problem| self.failed(problem))
    }

    /// What the formulas of this graph may read, as it stands.
    fn graph_variables(&self) -> Variables {
        let (agent, info) = (Arc::clone(&self.kit.agent), &self.run.info);
        let (state, messages, named, request) = self
            .look(|it| (Arc::clone(&it.state), it.messages.clone(), it.named.clone(), it.request.clone()));
        let takes_json = agent.definition.input_schema.is_some();
        let input = move || {
            let text = request.map(|message| message.text()).unwrap_or_default();
            let json = serde_json::from_str::<Value>(&text).ok();
            json.filter(|json| takes_json || json.is_object() || json.is_array()).unwrap_or(text.into())
        };
        Variables::of_run(&info.context, info.user.as_ref())
            .with_lazy("state", move || agent.definition.state.view(&state))
            .with_lazy("messages", move || state::read_messages(&messages, &named))
            .with_lazy("input", input)
    }

    fn failed(&self, problem: String) -> Stop {
        failed(&self.scope, problem)
    }
}

fn failed(scope: &Scope, problem: String) -> Stop {
    let detail = if scope.is_root() {
        format!("the graph failed: {problem}")
    } else {
        format!("the node {scope} failed: {problem}")
    };
    Stop::new(StopReason::NodeFailed, detail)
}

fn to_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        value => value.to_string(),
    }
}
