//! Going back without editing: branches, the note about what cannot be undone, and forks.

use std::{collections::HashMap, fmt::Write, sync::Arc};

use super::{Entry, Event, Scope, Source};
use crate::{
    id::{Seq, ThreadId},
    message::{Message, Part, ToolCall, content_text, excerpt},
    request::{Answer, Request, RequestKind},
    time::Timestamp,
};

const NOTE_OPENING: &str = "[Longrun] This conversation was rewound. The tool calls below were made in the \
    part that was removed, and their effects were not undone. Do not repeat them unless asked to.";

/// How much of a call's arguments or result a note repeats.
const NOTE_CHARS: usize = 500;

/// The positions that lead to the end of a log: all but those that a rewind passed over.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Branch {
    /// The positions strictly between each pair were left. Latest first.
    left: Vec<(Seq, Seq)>,
}

impl Branch {
    /// `entries` may leave out anything but rewinds.
    pub fn of(entries: &[Entry]) -> Self {
        let mut left = Vec::<(Seq, Seq)>::new();
        for entry in entries.iter().rev() {
            if let Event::Rewound { to } = entry.event
                && left.last().is_none_or(|(target, _)| entry.seq <= *target)
            {
                left.push((to, entry.seq));
            }
        }
        Self { left }
    }

    pub fn contains(&self, seq: Seq) -> bool {
        let nearest = self.left.get(self.left.partition_point(|(target, _)| *target >= seq));
        nearest.is_none_or(|(_, rewind)| seq >= *rewind)
    }
}

/// The entries on the branch that leads to the last one.
pub(super) fn live(entries: &[Entry]) -> impl Iterator<Item = &Entry> {
    let branch = Branch::of(entries);
    entries.iter().filter(move |entry| branch.contains(entry.seq))
}

/// The events that make a thread continue from `to`. `later` is all of its log after `to`.
pub fn rewind(to: Seq, later: &[Entry]) -> Vec<Event> {
    [Event::Rewound { to }].into_iter().chain(effects_note(later)).collect()
}

/// Whether any call among these entries may have changed the world.
pub fn has_effects(entries: &[Entry]) -> bool {
    effects_note(entries).is_some()
}

/// The messages that reached a run from outside in this last part of it. None if another run begins there.
pub fn told(entries: &[Entry]) -> Vec<Event> {
    let events = entries.iter().filter(|entry| entry.scope.is_root()).map(|entry| &entry.event);
    if events.clone().any(|event| matches!(event, Event::RunStarted { .. })) {
        return Vec::new();
    }
    let is_told = |event: &&Event| {
        matches!(
            event,
            Event::MessageAdded { source: Source::Steering | Source::FollowUp | Source::Context, .. }
        )
    };
    events.filter(is_told).cloned().collect()
}

/// The log of a new thread that continues from position `at` of `log`.
pub fn fork(thread: &ThreadId, log: &[Entry], at: Seq, now: Timestamp) -> Vec<Entry> {
    let (earlier, later) = log.split_at(log.partition_point(|entry| entry.seq <= at));
    let copied = live(earlier).filter(|entry| !matches!(entry.event, Event::Rewound { .. }));
    let added = [Event::Forked { thread: thread.clone(), at }].into_iter().chain(effects_note(later));
    let added = added.map(|event| Entry { seq: at, at: now, scope: Scope::ROOT, event });
    (1..).zip(copied.cloned().chain(added)).map(|(seq, entry)| Entry { seq: Seq(seq), ..entry }).collect()
}

/// Tells the model of the calls in `later` that changed the world.
///
/// Every rewind leaves such a note, so a branch knows of all calls up to its own position, and only
/// later ones need telling, whichever branch they were on.
fn effects_note(later: &[Entry]) -> Option<Event> {
    struct Effect<'a> {
        call: &'a ToolCall,
        arguments: &'a str,
        outcome: String,
    }
    let mut effects = Vec::<Effect>::new();
    // The ids of calls are unique only within a scope.
    let mut asked = HashMap::<(&Scope, &str), (&ToolCall, Option<usize>)>::new();
    let (mut approvals, mut edits) = (HashMap::new(), HashMap::new());
    for Entry { scope, event, .. } in later {
        let calls = match event {
            Event::ModelReplied(reply) => &reply.message.calls[..],
            Event::CallPlanned(call) => std::slice::from_ref(call),
            _ => &[],
        };
        for call in calls {
            asked.insert((scope, &call.id), (call, None));
            edits.remove(&(scope, &call.id));
        }
        match event {
            Event::RequestOpened(Request { kind: RequestKind::Approval, id, call_id, .. }) => {
                approvals.insert(id, call_id);
            }
            Event::RequestAnswered { request, answer: Answer::Approve { arguments: Some(edited) } } => {
                edits.extend(approvals.get(request).map(|call_id| ((scope, *call_id), edited)));
            }
            Event::ToolStarted { call_id, idempotent: false, .. }
            | Event::RequestOpened(Request {
                kind: RequestKind::ClientTool | RequestKind::Child,
                call_id,
                ..
            }) => {
                if let Some((call, place @ None)) = asked.get_mut(&(scope, call_id.as_str())) {
                    *place = Some(effects.len());
                    // Not those that were sent, which include the ones bound and hidden from the model.
                    let arguments = edits.get(&(scope, call_id)).copied().unwrap_or(&call.arguments);
                    let outcome = "Its outcome is unknown.".to_owned();
                    effects.push(Effect { call, arguments, outcome });
                }
            }
            Event::ToolFinished(result) => {
                if let Some((_, Some(place))) = asked.get(&(scope, result.call_id.as_str()))
                    && let Some(effect) = effects.get_mut(*place)
                {
                    let kind = if result.is_error { "Error" } else { "Result" };
                    effect.outcome =
                        format!("{kind}: {}", excerpt(&content_text(&result.content), NOTE_CHARS));
                }
            }
            _ => {}
        }
    }
    let mut text: String = [NOTE_OPENING].into_iter().chain(inherited_notes(later)).collect();
    for Effect { call, arguments, outcome } in effects {
        let _ = write!(text, "\n- {}({}) {outcome}", call.name, excerpt(arguments, NOTE_CHARS));
    }
    let note =
        |text| Event::MessageAdded { source: Source::Note, message: Arc::new(Message::user(text)), id: None };
    (text != NOTE_OPENING).then(|| note(text))
}

/// The lists of the notes that came with a fork. Their calls stayed behind in the other thread's log.
fn inherited_notes(later: &[Entry]) -> impl Iterator<Item = &str> {
    let forked = later.iter().rposition(|entry| matches!(entry.event, Event::Forked { .. }));
    later.iter().take(forked.map_or(0, |index| index + 2)).filter_map(|entry| {
        let Event::MessageAdded { source: Source::Note, message, .. } = &entry.event else { return None };
        let Message::User(parts) = &**message else { return None };
        let [Part::Text(text)] = &parts[..] else { return None };
        text.strip_prefix(NOTE_OPENING)
    })
}
