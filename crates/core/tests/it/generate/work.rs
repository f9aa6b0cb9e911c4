//! What the scopes of a run do: replies and calls, compaction, writes, and super-steps inside one another.

use std::sync::Arc;

use longrun_core::{
    files::{Cause, FilesChanged, Item, Manifest},
    id::RunId,
    log::{Event, Finished, Phase, Reply, Scope, Source, Strand, Walk},
    message::{Assistant, Message, ToolCall, ToolResult, Usage},
    request::{Answer, Request, RequestKind},
    run::{Outcome, StopReason},
    state::{Reducer, Write},
};
use serde_json::json;

use super::{Thread, prompt};
use crate::reference;

impl Thread {
    /// Takes one scope a little further.
    pub(super) fn work(&mut self, kind: u8, choice: usize, text: String) {
        let fold = self.fold().clone();
        let can_move = |(scope, strand): &(&Scope, &Strand)| {
            let is_waited_for = |node: &Scope| fold.nodes.get(node).is_some_and(|it| it.finished.is_none());
            let nodes = open_nodes(scope, strand);
            let waits =
                nodes.iter().any(is_waited_for) && nodes.iter().all(|node| fold.nodes.contains_key(node));
            !scope.is_aside() && strand.finished.is_none() && !waits
        };
        let scopes: Vec<_> = fold.strands().filter(can_move).collect();
        let (scope, strand) = scopes[choice / 7 % scopes.len()];
        let nodes = open_nodes(scope, strand);
        if let Some(node) = nodes.iter().rfind(|node| !fold.nodes.contains_key(node)) {
            self.push_in(node, Event::NodeStarted { history: choice.is_multiple_of(2), fields: None });
            return self.brief(node, Source::Input, text);
        }
        match kind {
            _ if !nodes.is_empty() => {
                self.push_in(scope, Event::SuperStepEnded);
                let (id, message) = (
                    (!kind.is_multiple_of(3)).then(|| (kind % 2).to_string()),
                    Arc::new(Message::user(text)),
                );
                self.push_in(scope, Event::MessageWritten { id, message });
            }
            _ if strand.step.is_some() => self.advance_call(scope, kind, choice, text),
            4 => self.push_in(scope, Event::ModelFailed { attempt: Default::default(), error: text }),
            5 => {
                let aside = scope.aside(&self.log.len().to_string());
                self.brief(&aside, Source::Note, text.clone());
                self.reply(&aside, 4, text);
            }
            6 => {
                let (key, value) = ((choice % 2).to_string(), text.as_str().into());
                self.push_in(scope, Event::Remembered { key, value });
                self.push_in(scope, files_changed(choice, &text));
                self.push_in(scope, Event::StateWritten(writes(choice, text)));
            }
            7 | 8 => self.compact(scope, choice % (strand.messages.len() + 1), text),
            9 if !scope.is_root() => self.push_in(scope, Event::CallPlanned(self.call(0))),
            9..=11 if scope.depth() < 2 => {
                let step = strand.walk.as_ref().map_or(1, |walk| walk.step + 1);
                // One name is the start of the other.
                let nodes = ["a", "ab"][..1 + choice % 2].iter().map(|name| name.to_string()).collect();
                self.push_in(scope, Event::SuperStepStarted(Walk { step, nodes, ..Walk::default() }));
            }
            12 if scope.is_root() => self.end(StopReason::Completed.into()),
            10..=17 if !scope.is_root() => {
                let finished = Finished { writes: writes(choice, text), ..Finished::default() };
                self.push_in(scope, Event::NodeFinished(Arc::new(finished)));
            }
            _ => self.reply(scope, choice, text),
        }
    }

    fn brief(&mut self, scope: &Scope, source: Source, text: String) {
        self.push_in(scope, prompt(&text));
        self.push_in(scope, Event::MessageAdded { source, message: Arc::new(Message::user(text)), id: None });
    }

    fn call(&self, number: usize) -> ToolCall {
        let id = format!("call_{}_{number}", self.log.len());
        ToolCall { id: id.clone(), name: "tool".into(), arguments: id }
    }

    fn reply(&mut self, scope: &Scope, choice: usize, text: String) {
        let calls = (0..choice % 4).map(|number| self.call(number)).collect();
        let text = if choice.is_multiple_of(5) { String::new() } else { text };
        let (message, usage) =
            (Assistant { text, calls, ..Assistant::default() }, Usage { input: 1, ..Usage::default() });
        self.push_in(scope, Event::ModelReplied(Reply { message, usage, ..Reply::default() }));
    }

    /// Cuts anywhere, even between a call and its result. Like a good summary, this one names every effect.
    fn compact(&mut self, scope: &Scope, replaced: usize, mut summary: String) {
        let older = &self.fold().strand(scope).messages[..replaced];
        let effects = reference::effects(&self.log).into_iter().map(|(_, call)| call);
        summary.extend(effects.filter(|call| reference::tells_of(older, call)));
        self.push_in(scope, Event::Compacted { replaced, summary });
    }

    fn advance_call(&mut self, scope: &Scope, kind: u8, choice: usize, text: String) {
        let open: Vec<_> =
            self.fold().strand(scope).calls().iter().filter(|call| !call.is_finished()).collect();
        let call = open[choice % open.len()].clone();
        let call_id = call.asked.id;
        let event = match (call.phase, kind) {
            (Phase::Waiting(Request { id, child: Some(child), .. }), _) => {
                self.push(Event::delegation(child, json!({ "status": "succeeded" })));
                let outcome = Outcome {
                    files: None,
                    stop: StopReason::Completed.into(),
                    output: text,
                    usage: Usage::default(),
                    steps: 1,
                };
                Event::RequestAnswered { request: id, answer: Answer::Returned(outcome.into()) }
            }
            (Phase::Waiting(request), _) => Event::RequestAnswered {
                request: request.id,
                answer: Answer::Approve { arguments: Some(call_id) },
            },
            (Phase::Asked, 4..=7) => {
                let child = (kind > 5).then(|| RunId(uuid::Uuid::from_u128(self.log.len() as u128)));
                Event::RequestOpened(Request {
                    id: self.fold().seq.plus(1),
                    kind: match kind {
                        4 => RequestKind::Approval,
                        5 => RequestKind::ClientTool,
                        _ => RequestKind::Child,
                    },
                    call_id,
                    tool: "tool".into(),
                    arguments: text,
                    deadline: None,
                    scope: scope.clone(),
                    child,
                    reason: String::new(),
                    approvers: Vec::new(),
                })
            }
            (Phase::Asked, 8..=14) | (_, 4) => {
                Event::ToolStarted { call_id, arguments: None, idempotent: kind > 12 }
            }
            _ => Event::ToolFinished(ToolResult::text(&call_id, text)),
        };
        let child = if let Event::RequestOpened(request) = &event { request.child } else { None };
        self.push_in(scope, event);
        if let Some(child) = child {
            self.push(Event::delegation(child, json!({ "status": "running" })));
        }
    }
}

/// The nodes of a scope's super-step, until that is merged.
fn open_nodes(scope: &Scope, strand: &Strand) -> Vec<Scope> {
    let open = strand.walk.iter().filter(|walk| !walk.merged);
    open.flat_map(|walk| walk.nodes.iter().map(|name| scope.node(name, walk.step))).collect()
}

fn writes(choice: usize, text: String) -> Vec<Write> {
    let all = [
        ("list", Reducer::Append, json!(text)),
        ("sum", Reducer::Sum, json!(choice)),
        ("title", Reducer::Replace, json!(text)),
    ];
    let write = |(field, reducer, value): (&str, _, _)| Write { field: field.into(), reducer, value };
    all.into_iter().take(1 + choice % 3).map(write).collect()
}

fn files_changed(choice: usize, text: &str) -> Event {
    let link = (!choice.is_multiple_of(4)).then(|| Item::Link { target: text.into() });
    let changes = [(format!("/workspace/{}", choice % 3).parse().unwrap(), link)].into();
    let to = Manifest { changes, ..Manifest::default() };
    Event::FilesChanged(Arc::new(FilesChanged { cause: Cause::Upload, to }))
}
