//! The arguments of the calls that show something in Slack.

use longrun_core::request::{Request, RequestKind};
use serde_json::{Value, json};

use super::{
    markup::{escape, from_markdown, plain_json},
    split::split,
};
use crate::{News, Outgoing, Receipt, Ticket};

pub(super) const APPROVE: &str = "longrun_approve";
pub(super) const DENY: &str = "longrun_deny";

/// In characters: what Slack advises for a message, and what it allows in a section.
const MESSAGE: usize = 4000;
const SECTION: usize = 3000;
/// The most that is shown of a tool's name.
const NAME: usize = 300;
/// The most messages for one answer.
const PARTS: usize = 20;
/// The most sections for a request. It is one message, so that its buttons cannot be taken for another's, and Slack
/// refuses one whose blocks have over about 13,000 characters in all.
const SECTIONS: usize = 3;
/// More than `PARTS` messages can hold.
const READ_BYTES: usize = 512 * 1024;

pub(super) fn write(Outgoing { address, run, news }: &Outgoing<'_>) -> Vec<Value> {
    let mut messages: Vec<Value> = match news {
        News::Reply(text) => {
            let (mut parts, is_whole) = pieces(&from_markdown(start_of(text)), MESSAGE, PARTS);
            if !is_whole || text.len() > READ_BYTES {
                parts.push(format!("_The rest is too long for Slack. It is in the run {run}._"));
            } else if parts.is_empty() {
                parts.push("_The agent has finished, and said nothing._".into());
            }
            parts.into_iter().map(|text| json!({ "text": text })).collect()
        }
        News::Failure(text) => vec![json!({ "text": format!("{text} (Run {run})") })],
        News::Question { ticket, text, options } => vec![question(*ticket, text, options)],
        News::Decision { ticket, request } => vec![decision(*ticket, request)],
    };
    let (channel, thread) =
        address.split_once(':').map_or((*address, None), |(channel, ts)| (channel, Some(ts)));
    for message in &mut messages {
        message["channel"] = json!(channel);
        if let Some(thread) = thread {
            message["thread_ts"] = json!(thread);
        }
        // An unfurl would have Slack fetch a URL that the model chose, with whatever it put there.
        for option in ["link_names", "unfurl_links", "unfurl_media"] {
            message[option] = json!(false);
        }
    }
    messages
}

/// The method and the arguments that tell someone what became of their message or press, if that needs telling.
pub(super) fn acknowledgement(origin: &Value, receipt: &Receipt) -> Option<(&'static str, Value)> {
    let text = match receipt {
        Receipt::Ignored | Receipt::Repeat | Receipt::Started(_) | Receipt::Answered(_) => return None,
        Receipt::Approved => return Some(("chat.update", decided(origin, "Approved")?)),
        Receipt::Denied => return Some(("chat.update", decided(origin, "Declined")?)),
        Receipt::Held(_) => "The agent will read this once its open request is settled.".to_owned(),
        Receipt::Closed => "This request is already settled.".to_owned(),
        Receipt::Refused(refusal) => split(&refusal.to_string(), SECTION).next()?,
    };
    let mut aside =
        json!({ "channel": origin["channel"], "user": origin["user"], "text": text, "link_names": false });
    if let Some(thread) = origin["thread_ts"].as_str() {
        aside["thread_ts"] = json!(thread);
    }
    Some(("chat.postEphemeral", aside))
}

fn question(ticket: Ticket, text: &str, options: &[String]) -> Value {
    let text = options.iter().fold(text.to_owned(), |text, option| text + "\n• " + option);
    let (sections, is_whole) = pieces(&from_markdown(start_of(&text)), SECTION, SECTIONS);
    let mut blocks: Vec<_> = sections.iter().map(|text| section(text)).collect();
    blocks.push(note(if is_whole {
        "Reply here to answer."
    } else {
        "The question goes on. Reply here to answer."
    }));
    blocks.push(json!({ "type": "actions", "elements": [button("Skip", DENY, ticket)] }));
    json!({ "text": "The agent has a question.", "blocks": blocks })
}

fn decision(ticket: Ticket, request: &Request) -> Value {
    let tool = split(&request.tool.replace('`', ""), NAME).next().unwrap_or_default();
    let title = match request.kind {
        RequestKind::Pause => "The agent has paused. May it go on?".to_owned(),
        RequestKind::UnknownOutcome => format!("A call of `{tool}` may have taken effect. Make it again?"),
        RequestKind::ClientTool => {
            format!("The agent waits for a client to call `{tool}`, which Slack cannot do.")
        }
        _ => format!("May the agent call `{tool}`?"),
    };
    let mut blocks = vec![section(&title)];
    blocks.extend(split(start_of(&request.reason), SECTION / 3).next().map(|reason| section(&reason)));
    let (arguments, is_whole) = match request.arguments.trim() {
        "" | "{}" | "null" => (Vec::new(), true),
        arguments => pieces(&format!("```\n{}\n```", plain_json(start_of(arguments))), SECTION, SECTIONS),
    };
    blocks.extend(arguments.iter().map(|text| section(text)));

    let mut buttons = vec![button("Deny", DENY, ticket)];
    // Nobody is asked to approve what they cannot read.
    if !is_whole || request.arguments.len() > READ_BYTES {
        let Ticket { asker, request, .. } = ticket;
        blocks.push(note(&format!(
            "The arguments are too long to approve here. It is request {request} of run {asker}."
        )));
    } else if request.kind.needs_approver() {
        buttons.insert(0, button("Approve", APPROVE, ticket));
    }
    blocks.push(json!({ "type": "actions", "elements": buttons }));
    json!({ "text": title, "blocks": blocks })
}

/// The message whose button was pressed, with who pressed it in place of the buttons.
fn decided(origin: &Value, verdict: &str) -> Option<Value> {
    let text = format!("{verdict} by <@{}>.", escape(origin["user"].as_str()?));
    let kept = origin["blocks"].as_array()?.iter().filter(|block| block["type"] == "section");
    let mut blocks: Vec<_> = kept.cloned().collect();
    blocks.push(note(&text));
    Some(json!({ "channel": origin["channel"], "ts": origin["ts"], "text": text, "blocks": blocks }))
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(READ_BYTES)]
}

/// The first pieces of a text, and whether they are all.
fn pieces(text: &str, limit: usize, most: usize) -> (Vec<String>, bool) {
    let mut all = split(text, limit);
    let first = all.by_ref().take(most).collect();
    (first, all.next().is_none())
}

/// Without `verbatim`, Slack would turn a bare `@here` into a mention.
fn mrkdwn(text: &str) -> Value {
    json!({ "type": "mrkdwn", "text": text, "verbatim": true })
}

fn section(text: &str) -> Value {
    json!({ "type": "section", "text": mrkdwn(text) })
}

fn note(text: &str) -> Value {
    json!({ "type": "context", "elements": [mrkdwn(text)] })
}

fn button(label: &str, action: &str, ticket: Ticket) -> Value {
    let label = json!({ "type": "plain_text", "text": label });
    json!({ "type": "button", "text": label, "action_id": action, "value": ticket.to_string() })
}
