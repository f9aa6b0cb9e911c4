//! The thread protocol: events on channels.
//!
//! Its clients replay a run whenever they reconnect, and drop the events whose ids they know. So an id says what an event
//! is about, and never how it came. Text too is cut by what it says, as a replay has it in other pieces than the model's.

use std::collections::HashMap;

use longrun_core::{
    frame::Channel,
    id::Seq,
    invalid::{Invalid, quote},
    message::{Message, content_text},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::narrator::{Beat, Narrator, Told, update};
use crate::{
    history,
    interrupt::Interrupt,
    message::{self, Said},
};

const CHANNELS: [&str; 9] =
    ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"];
/// An event's `seq` is a position of the thread's log, shifted so far, and a count of the events since.
const COUNT_BITS: u32 = 20;
/// Where a word is cut, in a script without spaces above all.
const WORD_BYTES: usize = 12;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    channels: Vec<String>,
    namespaces: Option<Vec<Vec<String>>>,
    depth: Option<usize>,
    since: Option<u64>,
}

pub struct EventWriter {
    filter: Filter,
    seq: u64,
    /// The blocks of each message that is being written.
    drafts: HashMap<String, Vec<Block>>,
    is_interrupted: bool,
    events: Vec<Value>,
}

struct Block {
    channel: Channel,
    text: String,
    /// The rest is a word that may go on.
    sent: usize,
}

/// Where an event happens.
struct Place<'a> {
    narrator: &'a Narrator,
    namespace: Vec<String>,
    node: Option<&'a str>,
}

impl Filter {
    pub fn check(&self) -> Result<(), Invalid> {
        // Each event is held against all of them.
        if self.channels.len() + self.namespaces.as_ref().map_or(0, Vec::len) > 1000 {
            return Err(Invalid::new("channels", "and `namespaces` may have 1000 entries between them"));
        }
        match self
            .channels
            .iter()
            .find(|name| !CHANNELS.contains(&name.as_str()) && !name.starts_with("custom:"))
        {
            Some(name) => Err(Invalid::new(
                "channels",
                format!("{} is not one of {}", quote(name), CHANNELS.join(", ")),
            )),
            None => Ok(()),
        }
    }

    /// The position that a replay must reach back to.
    pub fn since(&self) -> Option<Seq> {
        self.since.map(|seq| Seq((seq >> COUNT_BITS) as i64))
    }

    /// Whether it is the stream that the clients keep open beside any other, to learn when a run ends.
    pub fn awaits_an_end(&self) -> bool {
        self.since.is_none() && self.channels == ["lifecycle", "input"]
    }

    fn passes(&self, channel: &str, namespace: &[String]) -> bool {
        let is_wanted =
            |name: &String| name == channel || (name == "custom" && channel.starts_with("custom:"));
        let matches =
            |(wanted, found): (&String, &String)| found == wanted || found.split(':').next() == Some(wanted);
        let lies_in = |prefix: &Vec<String>| {
            let below = namespace.len().checked_sub(prefix.len());
            below.is_some_and(|below| below <= self.depth.unwrap_or(below))
                && prefix.iter().zip(namespace).all(matches)
        };
        self.channels.iter().any(is_wanted)
            && self.namespaces.as_ref().is_none_or(|all| all.is_empty() || all.iter().any(lies_in))
    }
}

impl EventWriter {
    pub fn new(filter: Filter) -> Self {
        Self { filter, seq: 0, drafts: HashMap::new(), is_interrupted: false, events: Vec::new() }
    }

    /// What has been written since the last call.
    pub fn take(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.events)
    }

    /// `narrator` is the root or a descendant.
    pub fn write(&mut self, root: &Narrator, narrator: &Narrator, all: &[Told]) {
        self.seq = self.seq.max((root.position().0 as u64) << COUNT_BITS);
        // A descendant's answer resumes no more than that descendant.
        if !all.is_empty() && std::mem::take(&mut self.is_interrupted) && narrator.cause.is_some() {
            self.lifecycle(root, &format!("running:{}", self.seq), "running", None);
        }
        for told in all {
            let place = Place { narrator, namespace: narrator.namespace_of(told), node: Some(&told.node) };
            let key = |what: &str| format!("{}:{}:{what}", narrator.run.id, narrator.position());
            match &told.beat {
                Beat::Lifecycle(event, error) => self.add(&place, "lifecycle", &key(event), || {
                    lifecycle(narrator, event, error.as_deref(), told.scope.is_root())
                }),
                Beat::Token { id, channel, text } => self.token(&place, id, *channel, text),
                Beat::Message(said) => self.message(&place, said),
                // A replay has no retractions, and its client may have seen the reply before its connection broke.
                Beat::Withdrawn(id) | Beat::Lost(id) => self.withdraw(&place, id),
                Beat::Call(call) => self.add(&place, "tools", &key("started"), || {
                    json!({ "event": "tool-started", "tool_call_id": call.id, "tool_name": call.name, "input": message::call(call)["args"] })
                }),
                Beat::TaskStarted(id) => self.add(&place, "tasks", id, || json!({ "id": id, "name": told.node })),
                Beat::TaskFinished { id, said, writes } => {
                    self.add(&place, "updates", &key("updates"), || json!({ "node": told.node, "values": update(said, writes) }));
                    if !id.is_empty() {
                        self.add(&place, "tasks", &key("result"), || json!({ "id": id, "name": told.node, "result": update(said, writes) }));
                    }
                }
                Beat::Values => self.add(&place, "values", &key("values"), || narrator.values_of(told)),
                Beat::Checkpoint => self.add(&place, "checkpoints", &key("checkpoint"), || {
                    let mark = narrator.view.mark;
                    json!({ "id": history::id(mark.seq), "parent_id": mark.parent.map(history::id), "step": mark.seq, "source": mark.source })
                }),
                Beat::Custom { name, data } => {
                    self.add(&place, &format!("custom:{name}"), &key("custom"), || json!({ "name": name, "payload": data }));
                }
            }
        }
    }

    pub fn interrupt(&mut self, root: &Narrator, open: &[Interrupt]) {
        let place = Place { narrator: root, namespace: Vec::new(), node: None };
        for interrupt in open.iter().filter(|it| it.is_shown()) {
            let key = format!("{}:{}", interrupt.id, root.position());
            self.add(
                &place,
                "input",
                &key,
                // The JavaScript client reads the one, and the Python client the other.
                || json!({ "interrupt_id": interrupt.id, "payload": interrupt.value(), "value": interrupt.value() }),
            );
        }
        let ids = Vec::from_iter(open.iter().map(|it| it.id.as_str())).concat();
        self.lifecycle(root, &format!("{}:{ids}", root.position()), "interrupted", None);
        self.is_interrupted = true;
    }

    /// An event of the root's that no entry stands for.
    pub fn lifecycle(&mut self, root: &Narrator, key: &str, event: &str, error: Option<&str>) {
        let place = Place { narrator: root, namespace: Vec::new(), node: None };
        self.add(&place, "lifecycle", &format!("{}:{key}", root.run.id), || {
            lifecycle(root, event, error, true)
        });
    }

    fn add(&mut self, place: &Place<'_>, channel: &str, id: &str, data: impl FnOnce() -> Value) {
        self.seq += 1;
        if self.filter.since >= Some(self.seq) || !self.filter.passes(channel, &place.namespace) {
            return;
        }
        let method =
            if channel == "input" { "input.requested" } else { channel.split(':').next().unwrap_or(channel) };
        let mut params = json!({ "namespace": place.namespace, "timestamp": place.narrator.at });
        if let Some(node) = place.node.filter(|_| matches!(channel, "messages" | "tools")) {
            params["node"] = node.into();
        }
        params["data"] = data();
        let mut event = json!({ "type": "event", "event_id": id, "seq": self.seq, "method": method });
        event["params"] = params;
        self.events.push(event);
    }

    fn say(
        &mut self,
        place: &Place<'_>,
        id: &str,
        event: &str,
        key: impl std::fmt::Display,
        mut data: Value,
    ) {
        data["event"] = event.into();
        self.add(place, "messages", &format!("{id}:{event}:{key}"), || data);
    }

    fn draft(&mut self, place: &Place<'_>, id: &str) -> Vec<Block> {
        self.drafts.remove(id).unwrap_or_else(|| {
            self.say(place, id, "message-start", "", json!({ "role": "ai", "id": id }));
            Vec::new()
        })
    }

    fn token(&mut self, place: &Place<'_>, id: &str, channel: Channel, text: &str) {
        let mut blocks = self.draft(place, id);
        if blocks.last().is_none_or(|last| last.channel != channel) {
            self.finish_block(place, id, &mut blocks);
            let start = json!({ "index": blocks.len(), "content": content(channel, "") });
            self.say(place, id, "content-block-start", blocks.len(), start);
            blocks.push(Block { channel, text: String::new(), sent: 0 });
        }
        if let [before @ .., last] = &mut blocks[..] {
            last.text += text;
            while let Some(bytes) = word(&last.text[last.sent..]) {
                self.delta(place, id, before.len(), last, bytes);
            }
        }
        self.drafts.insert(id.to_owned(), blocks);
    }

    fn delta(&mut self, place: &Place<'_>, id: &str, index: usize, block: &mut Block, bytes: usize) {
        let (kind, text) = (name(block.channel), &block.text[block.sent..][..bytes]);
        let delta = json!({ "index": index, "delta": { "type": format!("{kind}-delta"), kind: text } });
        self.say(place, id, "content-block-delta", format_args!("{index}:{}", block.sent), delta);
        block.sent += bytes;
    }

    fn finish_block(&mut self, place: &Place<'_>, id: &str, blocks: &mut [Block]) {
        let [before @ .., last] = blocks else { return };
        let (index, rest) = (before.len(), last.text.len() - last.sent);
        if rest > 0 {
            self.delta(place, id, index, last, rest);
        }
        let finish = json!({ "index": index, "content": content(last.channel, &last.text) });
        self.say(place, id, "content-block-finish", index, finish);
    }

    fn message(&mut self, place: &Place<'_>, said: &Said) {
        let id = &said.id;
        let reply = match &*said.message {
            Message::Assistant(reply) => reply,
            Message::Tool(result) => {
                return self.add(place, "tools", id, || match result.is_error {
                    true => json!({ "event": "tool-error", "tool_call_id": result.call_id, "message": content_text(&result.content) }),
                    false => json!({ "event": "tool-finished", "tool_call_id": result.call_id, "output": said.to_json()["content"] }),
                });
            }
            Message::System(_) | Message::User(_) => return,
        };
        if said.ending.is_none() {
            self.token(place, id, Channel::Text, &reply.text);
        }
        let mut blocks = self.draft(place, id);
        self.finish_block(place, id, &mut blocks);
        for (index, call) in (blocks.len()..).zip(&reply.calls) {
            let chunk = json!({ "type": "tool_call_chunk", "id": call.id, "name": call.name, "args": "" });
            self.say(place, id, "content-block-start", index, json!({ "index": index, "content": chunk }));
            self.say(
                place,
                id,
                "content-block-finish",
                index,
                json!({ "index": index, "content": message::call(call) }),
            );
        }
        let usage = said.ending.map(|(_, usage)| ("usage", message::usage(usage)));
        self.say(place, id, "message-finish", "", usage.into_iter().collect());
    }

    /// A client drops a streamed message only once it has been in the values, and then is not.
    fn withdraw(&mut self, place: &Place<'_>, id: &str) {
        self.drafts.remove(id);
        self.say(
            place,
            id,
            "error",
            "",
            json!({ "code": "abandoned", "message": "this attempt was abandoned" }),
        );
        let (narrator, view) = (place.narrator, &place.narrator.view);
        let own = Place { narrator, namespace: narrator.namespace.clone(), node: None };
        self.add(&own, "values", &format!("{id}:held"), || view.values_with(Some(&Said::draft(id, "", ""))));
        self.add(&own, "values", &format!("{id}:dropped"), || view.values());
    }
}

fn lifecycle(narrator: &Narrator, event: &str, error: Option<&str>, is_own: bool) -> Value {
    let mut data = json!({ "event": event, "graph_name": narrator.run.agent.name });
    if let Some(call) = narrator.cause.as_ref().filter(|_| is_own && event == "started") {
        data["cause"] = json!({ "type": "toolCall", "tool_call_id": call });
    }
    if let Some(error) = error {
        data["error"] = error.into();
    }
    data
}

fn name(channel: Channel) -> &'static str {
    match channel {
        Channel::Text => "text",
        Channel::Reasoning => "reasoning",
    }
}

fn content(channel: Channel, text: &str) -> Value {
    let kind = name(channel);
    json!({ "type": kind, kind: text })
}

/// The length of the first word with the space before it and the character that ends it, once no more text can change that.
fn word(text: &str) -> Option<usize> {
    let start = text.len() - text.trim_start().len();
    let mut ends = text.char_indices().map(|(at, letter)| (at + letter.len_utf8(), letter));
    ends.find(|(end, letter)| *end >= WORD_BYTES || (*end > start && !letter.is_alphanumeric()))
        .map(|(end, _)| end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_alike_however_it_arrives() {
        let words = ["So ", "far,", "\n\nincomprehe", "nsible.", "            ", "今天天气", "很好。"];
        let text = words.concat() + " And";
        for size in 1..=text.chars().count() {
            let (mut unsent, mut cut) = (String::new(), Vec::new());
            for piece in Vec::from_iter(text.chars()).chunks(size) {
                unsent.extend(piece);
                while let Some(bytes) = word(&unsent) {
                    cut.push(String::from_iter(unsent.drain(..bytes)));
                }
            }
            assert_eq!(cut, words);
            assert_eq!(unsent, " And");
        }
    }
}
