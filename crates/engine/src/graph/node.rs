//! One node, from its start to the commit of its writes. Every stage of it can be entered again.

use std::sync::Arc;

use futures::future::BoxFuture;
use longrun_core::{
    JsonObject,
    agent::{Agent, Role, ToolName, model_name},
    formula::{Expression, Variables},
    graph::{Member, Node, NodeKind, OnError, Work},
    limits,
    log::{Event, Finished, Scope, Source},
    message::{Message, ToolCall, content_text, excerpt},
    run::{Stop, StopReason},
    state::{self, MESSAGES, Write},
};
use serde_json::{Value, json};

use super::{failed, to_text};
use crate::{Execution, Exit, run::misconfigured};

/// What a map remembers, so that its items are the same after a crash.
const ITEMS: &str = "items";
/// The id of the one call that a node makes.
const CALL: &str = "call";
/// The key of the pause that follows a node.
const AFTER: &str = "after";

/// A node's result or the error of its call, and the writes that were made inside it.
type Done = (Result<Value, String>, Vec<Write>);

impl<'a> Execution<'a> {
    /// `self` is the graph that the node belongs to, even for an item of a map.
    pub(super) fn run_node<'f>(
        &'f self,
        name: &'f str,
        node: &'f Node,
        scope: &'f Scope,
        rivals: &'f [Arc<[Scope]>],
        variables: Variables,
    ) -> BoxFuture<'f, Result<(), Exit>> {
        Box::pin(async move {
            self.check().await?;
            let mut inner = Execution { rivals: rivals.to_vec(), ..self.enter(node, scope, &variables)? };
            if node.pause_before {
                inner.pause("before", name, "before this node", json!({}))?;
            }
            let (outcome, written) = match &node.work {
                Work::Map { over, each, concurrency } => {
                    self.map(name, (over, each, *concurrency), &inner, &variables).await?
                }
                Work::Agent { .. } => self.speak(&mut inner).await?,
                Work::Call { .. } | Work::Ask { .. } => self.call(&mut inner, &node.work, &variables).await?,
            };
            let finished = self
                .finish(node, scope, outcome, written, variables)
                .map_err(|problem| failed(scope, problem))?;
            if node.pause_after {
                let writes = shown(&finished.writes).into();
                inner.pause(AFTER, name, "after this node, before its writes are merged", writes)?;
            }
            inner.stage(Event::NodeFinished(Arc::new(finished)));
            Ok(self.run.writer.commit().await?)
        })
    }

    /// Its own rivals, and then those among `nodes`, which are about to run together.
    pub(super) fn rivals_with<'n>(
        &self,
        nodes: impl Iterator<Item = (&'n Scope, &'n Node)>,
    ) -> Vec<Arc<[Scope]>> {
        let here = nodes.filter(|(_, node)| self.may_delegate(node)).map(|(scope, _)| scope.clone());
        self.rivals.iter().cloned().chain([here.collect()]).collect()
    }

    fn may_delegate(&self, node: &Node) -> bool {
        match &node.work {
            // A named graph is not looked into, since it may name this one.
            Work::Agent { agent: Member::Named(name), .. } => {
                let named = self.run.program.reference(name);
                named.is_ok_and(|(_, agent)| agent.abilities.subagents.is_some() || agent.graph.is_some())
            }
            Work::Agent { agent: Member::Inline(agent), .. } => {
                let mut nodes = agent.graph.iter().flat_map(|graph| graph.nodes.values());
                agent.abilities.subagents.is_some() || nodes.any(|node| self.may_delegate(node))
            }
            Work::Map { each, .. } => self.may_delegate(each),
            Work::Call { .. } | Work::Ask { .. } => false,
        }
    }

    /// Starts the node's scope, unless it has been.
    fn enter(&self, node: &Node, scope: &Scope, variables: &Variables) -> Result<Execution<'a>, Exit> {
        let (agent, history) = match &node.work {
            Work::Agent { agent: Member::Named(name), history, .. } => {
                (&self.run.program.reference(name).map_err(misconfigured)?.1, *history)
            }
            Work::Agent { agent: Member::Inline(agent), history, .. } => (agent, *history),
            Work::Call { agent, .. } | Work::Ask { agent, .. } => (agent, agent.role == Role::Node),
            Work::Map { .. } => (&self.kit.agent, true),
        };
        // Steering must not change writes that a person has been shown.
        let is_shown = self.fold().strand(scope).turn.pauses.contains_key(AFTER);
        let inner = Execution {
            variables: Some(variables.clone()),
            hears: self.hears && history && !is_shown,
            ..Execution::new(self.run, scope.clone(), agent)
        };
        let fold = self.fold();
        if fold.nodes.contains_key(scope) {
            return Ok(inner);
        }
        if self.is_winding_down() {
            return Err(Exit::HandOver);
        }
        if fold.run.as_ref().is_some_and(|run| run.nodes >= limits::NODES_PER_RUN)
            || scope.depth() > 2 * limits::GRAPH_DEPTH
        {
            let (nodes, depth) = (limits::NODES_PER_RUN, 2 * limits::GRAPH_DEPTH);
            return Err(Stop::new(
                StopReason::StepLimit,
                format!("a run starts at most {nodes} nodes, nested {depth} deep"),
            )
            .into());
        }
        drop(fold);
        agent.check_bindings(&self.run.info.context, self.run.info.user.as_ref()).map_err(misconfigured)?;
        let events =
            self.opening(node, agent, history, variables).map_err(|problem| failed(scope, problem))?;
        events.into_iter().for_each(|event| inner.stage(event));
        Ok(inner)
    }

    fn opening(
        &self,
        node: &Node,
        agent: &Agent,
        history: bool,
        variables: &Variables,
    ) -> Result<Vec<Event>, String> {
        let Work::Agent { input, arguments, .. } = &node.work else {
            return Ok(vec![Event::NodeStarted { history, fields: None }]);
        };
        // A subgraph shares the fields that both declare.
        let (own, outer) = (&agent.definition.state, &self.agent().definition.state);
        let shared =
            own.all().filter(|(name, _)| outer.reducer(name).is_some()).map(|(name, _)| name.to_owned());
        let shared = shared.filter(|name| self.look(|strand| strand.state.contains_key(name)));
        let mut events =
            vec![Event::NodeStarted { history, fields: agent.graph.is_some().then(|| shared.collect()) }];
        if agent.graph.is_none() {
            let mut defaults = self.look(|strand| own.missing_defaults(&strand.state));
            defaults.retain(|field, _| outer.reducer(field).is_none());
            events.extend((!defaults.is_empty()).then_some(Event::StateUpdated(defaults)));
        }
        if !arguments.is_empty() {
            let values = arguments.evaluate(variables)?;
            for (field, value) in &values {
                own.reducer(field)
                    .filter(|_| field != MESSAGES)
                    .ok_or_else(|| format!("its state has no field `{field}`"))?;
                limits::check_value(value, limits::WRITE_BYTES)?;
            }
            events.push(Event::StateUpdated(values));
        }
        if let Some(template) = input {
            let text = template
                .render(|| variables.clone())
                .map_err(|why| format!("its `input` failed: {why}"))?
                .text;
            if text.is_empty() {
                return Err("its `input` is empty".into());
            }
            events.push(Event::MessageAdded {
                source: Source::Input,
                message: Arc::new(Message::user(&*text)),
                id: None,
            });
        }
        Ok(events)
    }

    async fn speak(&self, inner: &mut Execution<'a>) -> Result<Done, Exit> {
        let driven = async {
            inner.equip().await?;
            inner.settle_pauses()?;
            inner.fire_missed().await?;
            inner.drive().await
        };
        match driven.await {
            Ok(_) => Ok((Ok(inner.result()?), inner.look(|strand| strand.written.clone()))),
            Err(Exit::Stop(stop)) if inner.agent().graph.is_none() && self.run.writer.stop().is_none() => {
                Err(Stop { detail: format!("in the node {}: {}", inner.scope, stop.detail), ..stop }.into())
            }
            Err(exit) => Err(exit),
        }
    }

    async fn call(
        &self,
        inner: &mut Execution<'a>,
        work: &Work,
        variables: &Variables,
    ) -> Result<Done, Exit> {
        if inner.look(|strand| strand.turn.returned.is_none()) {
            inner.equip().await?;
            let toolbox = inner.toolbox().await?;
            if inner.look(|strand| strand.step.is_none()) {
                let arguments = arguments_of(work, variables).map_err(|problem| inner.failed(problem))?;
                let name = match inner.agent().definition.tools.first().map(|entry| entry.selects()) {
                    Some(ToolName::One { server, tool }) => model_name(server, tool),
                    Some(ToolName::Local(name)) => name.to_owned(),
                    _ => String::new(),
                };
                inner.stage(Event::CallPlanned(ToolCall {
                    id: CALL.into(),
                    name,
                    arguments: arguments.to_string(),
                }));
            }
            inner.make_calls(&toolbox).await?;
        }
        let (returned, written) =
            inner.look(|strand| (strand.turn.returned.clone().unwrap_or_default(), strand.written.clone()));
        let text = content_text(&returned.content);
        let outcome = match (work, &inner.agent().output_schema) {
            _ if returned.is_error => Err(text),
            (_, Some(schema)) => schema.read(&text),
            (Work::Ask { .. }, None) => Ok(text.into()),
            _ => Ok(limits::parse_exactly(&text).unwrap_or(text.into())),
        };
        Ok((outcome, written))
    }

    async fn map(
        &self,
        name: &str,
        (over, each, concurrency): (&Expression, &Node, usize),
        inner: &Execution<'a>,
        variables: &Variables,
    ) -> Result<Done, Exit> {
        if inner.look(|strand| !strand.turn.memory.contains_key(ITEMS)) {
            inner.remember(ITEMS, items_of(over, variables).map_err(|problem| inner.failed(problem))?);
        }
        let Some(Value::Array(items)) = inner.recall(ITEMS) else { return Ok((Ok(json!([])), Vec::new())) };
        let scopes: Vec<_> = (0..items.len()).map(|index| inner.scope.item(index)).collect();
        let rivals = inner.rivals_with(scopes.iter().map(|scope| (scope, each)));
        let start = |index: usize| {
            let variables = variables.clone().with("item", items[index].clone()).with("index", index.into());
            self.run_node(name, each, &scopes[index], &rivals, variables)
        };
        self.together(&scopes, concurrency, start).await?;

        let finished = self.finished(&scopes);
        let conflicts = |finished: &Arc<Finished>| {
            let writes = finished
                .writes
                .iter()
                .filter(|write| matches!(write.reducer, state::Reducer::Replace | state::Reducer::Sandbox));
            Arc::new(Finished { result: Value::Null, writes: writes.cloned().collect() })
        };
        self.check_merge(&scopes, &finished.iter().map(conflicts).collect::<Vec<_>>())?;
        let results = finished.iter().map(|item| item.result.clone()).collect();
        Ok((Ok(results), state::condense(finished.iter().flat_map(|item| item.writes.clone()))))
    }

    /// Turns what a node did into writes to this graph's state.
    fn finish(
        &self,
        node: &Node,
        scope: &Scope,
        outcome: Result<Value, String>,
        written: Vec<Write>,
        variables: Variables,
    ) -> Result<Finished, String> {
        let (result, error) = match (outcome, node.on_error) {
            (Ok(result), _) => (result, None),
            (Err(error), OnError::Continue) => (Value::Null, Some(error)),
            (Err(error), OnError::Fail) => return Err(excerpt(&error, 2000)),
        };
        let (fields, is_item) = (&self.agent().definition.state, scope.parent() != self.scope);
        let mut writes = Vec::new();
        for Write { field, value, .. } in written {
            match (&node.work, fields.reducer(&field)) {
                (Work::Agent { .. }, known) if known.is_none() || state::is_private(&field) => {}
                (_, None) => {
                    return Err(format!(
                        "it wrote `{field}`, which the state lacks; declare it under `state`"
                    ));
                }
                _ => writes.push(fields.write(&field, value)?),
            }
        }
        if let Some(field) = node.output.as_ref().filter(|_| error.is_none()) {
            writes.push(
                fields
                    .write(field, if field == MESSAGES { spoken(node, &result) } else { result.clone() })?,
            );
        }
        let speaks = matches!(node.work, Work::Agent { .. } | Work::Ask { .. });
        if speaks && !is_item && node.output.is_none() && node.writes.is_empty() {
            writes.push(fields.write(MESSAGES, spoken(node, &result))?);
        }
        let kept = if is_item { result.clone() } else { Value::Null };
        limits::check_value(&kept, limits::WRITE_BYTES)?;
        for (field, value) in
            node.writes.evaluate(&variables.with("result", result).with("error", error.into()))?
        {
            writes.push(fields.write(&field, value)?);
        }
        Ok(Finished { result: kept, writes })
    }
}

/// Writes as a person reads them: by field, and several to one field as what they come to together.
fn shown(writes: &[Write]) -> JsonObject {
    let mut fields = JsonObject::new();
    for Write { field, reducer, value } in writes {
        if fields.contains_key(field) {
            continue;
        }
        let all: Vec<_> = writes.iter().filter(|write| write.field == *field).collect();
        let mut together = value.clone();
        if all.len() > 1 {
            let reducer = if field == MESSAGES { state::Reducer::Append } else { *reducer };
            together = Value::Null;
            all.iter().for_each(|write| reducer.reduce(&mut together, &write.value));
        }
        fields.insert(field.clone(), together);
    }
    fields
}

/// A result as a write to `messages`.
fn spoken(node: &Node, result: &Value) -> Value {
    if result.is_null() || *result == "" {
        return json!([]);
    }
    json!({ "role": if node.kind == NodeKind::Human { "user" } else { "assistant" }, "content": to_text(result.clone()) })
}

fn arguments_of(work: &Work, variables: &Variables) -> Result<Value, String> {
    let arguments = match work {
        Work::Call { arguments, .. } => arguments.evaluate(variables)?.into(),
        Work::Ask { question, options, .. } => {
            let question = question
                .render(|| variables.clone())
                .map_err(|why| format!("its `question` failed: {why}"))?
                .text;
            if options.is_empty() {
                json!({ "question": question })
            } else {
                json!({ "question": question, "options": options })
            }
        }
        Work::Agent { .. } | Work::Map { .. } => Value::Null,
    };
    limits::check_value(&arguments, limits::MESSAGE_BYTES).map(|()| arguments)
}

fn items_of(over: &Expression, variables: &Variables) -> Result<Value, String> {
    let items = over.evaluate(variables).map_err(|problem| format!("its `over` failed: {problem}"))?;
    match items.as_array().map(Vec::len) {
        None => Err("its `over` must give a list".into()),
        Some(count) if count > limits::MAP_ITEMS => {
            Err(format!("it has {count} items; the limit is {}", limits::MAP_ITEMS))
        }
        Some(_) => limits::check_value(&items, limits::STATE_BYTES).map(|()| items),
    }
}
