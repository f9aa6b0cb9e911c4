//! How any run ends, whoever ends it, so that its thread is left valid for a strict provider.

use std::sync::Arc;

use super::{Call, Entry, Event, Fold, Phase, Scope, Source, rewind};
use crate::{
    files::HandBack,
    id::{RunId, Seq},
    inbox::Inbox,
    message::{Part, ToolResult, Usage},
    request::{Answer, Request, RequestKind},
    run::{Outcome, Status, Stop},
    time::Timestamp,
};

/// The last entries of a run and its outcome.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub entries: Vec<Entry>,
    pub outcome: Outcome,
}

/// Closes the open calls of `run`, logs the messages that still wait in its inbox, and ends it.
///
/// `own` is the run's part of the log, which only a rollback needs.
pub fn end(run: RunId, fold: &Fold, inbox: &Inbox, stop: Stop, own: &[Entry], now: Timestamp) -> Ending {
    let progress = fold.progress(run);
    let mut entries = Vec::new();
    let mut add = |scope: &Scope, event| {
        entries.push(Entry { seq: fold.seq.plus(entries.len() + 1), at: now, scope: scope.clone(), event });
    };
    match own.first().filter(|_| stop.rollback) {
        Some(first) => {
            // Context was addressed to the thread, not to this run.
            let context = |entry: &&Entry| {
                entry.scope.is_root()
                    && matches!(entry.event, Event::MessageAdded { source: Source::Context, .. })
            };
            let context = own.iter().filter(context).map(|entry| entry.event.clone());
            rewind(Seq(first.seq.0 - 1), own)
                .into_iter()
                .chain(context)
                .for_each(|event| add(&Scope::ROOT, event));
        }
        None => {
            for (scope, call) in fold.open_calls() {
                if let Some(Request { id, child: Some(child), .. }) = call.request() {
                    let returned = returned(*id, inbox);
                    if let Some(outcome) = returned {
                        add(
                            scope,
                            Event::RequestAnswered {
                                request: *id,
                                answer: Answer::Returned(outcome.clone().into()),
                            },
                        );
                    }
                    let status = returned.map_or(Status::Cancelled, |outcome| outcome.stop.reason.status());
                    add(
                        &Scope::ROOT,
                        Event::delegation(*child, serde_json::json!({ "status": status.as_str() })),
                    );
                }
                add(scope, call.finish(close_call(call, inbox)));
            }
        }
    }
    let keeps_all = progress.is_some() && !stop.rollback;
    for (_, source, message) in
        inbox.messages().filter(|(_, source, _)| keeps_all || *source == Source::Context)
    {
        add(&Scope::ROOT, Event::MessageAdded { source, message: Arc::clone(message), id: None });
    }
    if progress.is_some() {
        add(&Scope::ROOT, Event::RunEnded { run, stop: stop.clone() });
    }
    let mut usage = progress.map_or(Usage::default(), |run| run.usage);
    let children = fold.open_calls().filter_map(|(_, call)| returned(call.request()?.id, inbox));
    children.for_each(|child| usage += child.usage);
    let given =
        progress.and_then(|run| run.given.clone()).filter(|given| given.revision != fold.files.revision);
    let files = given.filter(|_| stop.reason.status() == Status::Succeeded);
    Ending {
        entries,
        outcome: Outcome {
            output: if keeps_all { fold.root.turn.output.clone() } else { String::new() },
            usage,
            steps: progress.map_or(0, |run| run.steps),
            files: files.map(|given| HandBack { given, left: Arc::clone(&fold.files) }),
            stop,
        },
    }
}

/// The outcome of a child that has ended, and that its parent has yet to read.
fn returned(request: Seq, inbox: &Inbox) -> Option<&Outcome> {
    match inbox.answer(request)? {
        (_, Answer::Returned(outcome)) => Some(outcome),
        _ => None,
    }
}

fn close_call(call: &Call, inbox: &Inbox) -> ToolResult {
    let (kind, answer) = match &call.phase {
        Phase::Waiting(request) => (Some(request.kind), inbox.answer(request.id).map(|(_, answer)| answer)),
        Phase::Answered(kind, answer) => (Some(*kind), Some(answer)),
        Phase::Asked | Phase::Started | Phase::Finished(_) => (None, None),
    };
    let call_id = &call.asked.id;
    match answer.and_then(|answer| answer.result(call_id)) {
        Some(mut result) => {
            if matches!(answer, Some(Answer::Returned(child)) if child.files.is_some()) {
                let told = "[The subagent's files were not taken: the run was stopped.]";
                result.content.push(Part::Text(told.into()));
            }
            result
        }
        None if call.tries > 0 || matches!(kind, Some(RequestKind::ClientTool | RequestKind::Child)) => {
            ToolResult::error(
                call_id,
                "The run was stopped during this call. It may or may not have taken effect.",
            )
        }
        None => ToolResult::error(call_id, "The run was stopped before this call was made."),
    }
}
