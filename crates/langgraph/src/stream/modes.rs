//! The stream of one run, by modes.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use longrun_core::{
    frame::Channel,
    invalid::{Invalid, quote},
    log::Scope,
    message::{Message, content_text},
};
use serde_json::{Value, json};

use super::narrator::{Beat, Narrator, Told, update};
use crate::{
    history,
    interrupt::Interrupt,
    message::{self, Said},
    run,
};

const VALUES: &str = "values";
const UPDATES: &str = "updates";
const MESSAGES: &str = "messages";
const TUPLES: &str = "messages-tuple";
const CUSTOM: &str = "custom";
const TASKS: &str = "tasks";
const CHECKPOINTS: &str = "checkpoints";
const TOOLS: &str = "tools";
const DEBUG: &str = "debug";
/// No mode, but written among them.
const SUBGRAPHS: &str = "subgraphs";
const NAMES: [&str; 10] =
    [VALUES, UPDATES, MESSAGES, TUPLES, CUSTOM, TASKS, CHECKPOINTS, TOOLS, DEBUG, SUBGRAPHS];

/// Shown as its names with commas between.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Modes(Vec<&'static str>);

pub struct Part {
    /// Its place among all that one item could give, whatever the modes.
    pub rank: usize,
    pub event: String,
    pub data: Value,
}

pub struct ModeWriter {
    modes: Modes,
    /// For `messages`, which repeats all the text so far: that and the reasoning.
    drafts: HashMap<String, [String; 2]>,
    /// In a stream that was resumed, the scopes whose next attempt it sees from its start.
    seen: Option<HashSet<(Vec<String>, Scope)>>,
}

/// The parts of one item.
struct Sheet<'a> {
    modes: &'a Modes,
    namespace: Vec<String>,
    rank: usize,
    parts: Vec<Part>,
}

impl Modes {
    /// None is `values`.
    pub fn new(names: &[String], subgraphs: bool) -> Result<Self, Invalid> {
        if let Some(unknown) = names.iter().find(|name| !NAMES.contains(&name.as_str())) {
            let known = NAMES[..NAMES.len() - 1].join(", ");
            return Err(Invalid::new(
                "stream_mode",
                format!("{} is not supported; choose from {known}", quote(unknown)),
            ));
        }
        let is_asked = |name: &&str| match *name {
            VALUES if names.is_empty() => true,
            SUBGRAPHS if subgraphs => true,
            name => names.iter().any(|asked| asked == name),
        };
        Ok(Self(NAMES.into_iter().filter(is_asked).collect()))
    }

    pub fn is_usual(&self) -> bool {
        self.0 == [VALUES]
    }

    pub fn has_subgraphs(&self) -> bool {
        self.has(SUBGRAPHS)
    }

    /// Whether any part repeats what the thread had before the run.
    pub fn needs_history(&self) -> bool {
        [VALUES, CHECKPOINTS, DEBUG].into_iter().any(|mode| self.has(mode))
    }

    fn has(&self, mode: &str) -> bool {
        self.0.contains(&mode)
    }
}

impl fmt::Display for Modes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(","))
    }
}

impl ModeWriter {
    pub fn new(modes: Modes, is_resumed: bool) -> Self {
        Self { modes, drafts: HashMap::new(), seen: is_resumed.then(HashSet::new) }
    }

    pub fn write(&mut self, narrator: &Narrator, all: &[Told]) -> Vec<Part> {
        let mut sheet = Sheet { modes: &self.modes, namespace: Vec::new(), rank: 0, parts: Vec::new() };
        for told in all {
            sheet.namespace = narrator.namespace_of(told);
            let about = about(narrator, told, &sheet.namespace.join("|"));
            let lane = || (narrator.namespace.clone(), told.scope.clone());
            match &told.beat {
                Beat::Token { id, channel, text } => {
                    if sheet.wants(MESSAGES) && self.seen.as_ref().is_none_or(|seen| seen.contains(&lane())) {
                        if !self.drafts.contains_key(id) {
                            sheet.add(
                                MESSAGES,
                                "messages/metadata",
                                || json!({ id: { "metadata": about() } }),
                            );
                        }
                        let draft = self.drafts.entry(id.clone()).or_default();
                        draft[usize::from(*channel == Channel::Reasoning)] += text;
                        sheet.add(MESSAGES, "messages/partial", || {
                            json!([Said::draft(id, &draft[0], &draft[1]).to_json()])
                        });
                    }
                    // Last, as it alone must not come twice.
                    sheet.add(TUPLES, MESSAGES, || Value::from(vec![token(id, *channel, text), about()]));
                    continue;
                }
                Beat::Message(said) => {
                    let is_known = self.drafts.remove(&said.id).is_some();
                    sheet.add_if(
                        !is_known,
                        MESSAGES,
                        "messages/metadata",
                        || json!({ &said.id: { "metadata": about() } }),
                    );
                    sheet.add_if(said.ending.is_some(), MESSAGES, "messages/partial", || {
                        json!([said.to_json()])
                    });
                    sheet.add(MESSAGES, "messages/complete", || json!([said.to_json()]));
                    sheet.add(TUPLES, MESSAGES, || Value::from(vec![last_chunk(said), about()]));
                    sheet.add_if(said.tool.is_some(), TOOLS, TOOLS, || tool_ending(said));
                }
                Beat::Withdrawn(id) => {
                    self.drafts.remove(id);
                    sheet.add(
                        TUPLES,
                        MESSAGES,
                        || json!([{ "type": "remove", "id": id, "content": "" }, about()]),
                    );
                    sheet.add_if(told.scope.depth() < 2, VALUES, VALUES, || narrator.view.values());
                }
                _ => sheet.add_step(narrator, told),
            }
            if let Some(seen) = &mut self.seen {
                seen.insert(lane());
            }
        }
        sheet.parts
    }

    pub fn interrupt(&self, root: &Narrator, open: &[Interrupt]) -> Vec<Part> {
        let mut sheet = Sheet { modes: &self.modes, namespace: Vec::new(), rank: 0, parts: Vec::new() };
        sheet.add(UPDATES, UPDATES, || json!({ "__interrupt__": Interrupt::list(open) }));
        sheet.add(VALUES, VALUES, || {
            let mut values = root.view.values();
            values["__interrupt__"] = Interrupt::list(open);
            values
        });
        sheet.parts
    }
}

impl Sheet<'_> {
    fn wants(&self, mode: &str) -> bool {
        self.modes.has(mode) && (self.namespace.is_empty() || self.modes.has_subgraphs())
    }

    fn add(&mut self, mode: &str, event: &str, data: impl FnOnce() -> Value) {
        self.add_if(true, mode, event, data);
    }

    fn add_if(&mut self, applies: bool, mode: &str, event: &str, data: impl FnOnce() -> Value) {
        self.rank += 1;
        if applies && self.wants(mode) {
            let event = self.namespace.iter().fold(event.to_owned(), |event, segment| event + "|" + segment);
            self.parts.push(Part { rank: self.rank, event, data: data() });
        }
    }

    /// `debug` is `tasks` and `checkpoints` in a wrapper.
    fn add_debugged(&mut self, narrator: &Narrator, (mode, kind): (&str, &str), data: impl Fn() -> Value) {
        self.add(mode, mode, &data);
        self.add(DEBUG, DEBUG, || json!({ "type": kind, "step": narrator.position(), "timestamp": narrator.at.rfc3339(), "payload": data() }));
    }

    fn add_step(&mut self, narrator: &Narrator, told: &Told) {
        let name = &told.node;
        match &told.beat {
            Beat::Values => self.add(VALUES, VALUES, || narrator.values_of(told)),
            Beat::Checkpoint => self.add_debugged(narrator, (CHECKPOINTS, "checkpoint"), || checkpoint(narrator)),
            Beat::TaskStarted(id) => {
                self.add_debugged(narrator, (TASKS, "task"), || json!({ "id": id, "name": name, "input": {}, "triggers": [] }));
            }
            Beat::TaskFinished { id, said, writes } => {
                self.add(UPDATES, UPDATES, || json!({ name: update(said, writes) }));
                let result = || json!({ "id": id, "name": name, "error": null, "interrupts": [], "result": update(said, writes) });
                if !id.is_empty() {
                    self.add_debugged(narrator, (TASKS, "task_result"), result);
                }
            }
            Beat::Call(call) => self.add(TOOLS, TOOLS, || {
                json!({ "event": "on_tool_start", "toolCallId": call.id, "name": call.name, "input": message::call(call)["args"] })
            }),
            Beat::Custom { data, .. } => self.add(CUSTOM, CUSTOM, || data.clone()),
            Beat::Lifecycle(..) | Beat::Token { .. } | Beat::Message(_) | Beat::Withdrawn(_) | Beat::Lost(_) => {}
        }
    }
}

fn about<'a>(narrator: &'a Narrator, told: &'a Told, namespace: &str) -> impl Fn() -> Value + use<'a> {
    let (run, namespace) = (&narrator.run, namespace.to_owned());
    move || {
        let mut about = json!({
            "run_id": run.id,
            "thread_id": run.thread_id,
            "graph_id": run.agent.name,
            "assistant_id": run::assistant(run),
            "langgraph_node": told.node,
            "langgraph_step": narrator.view.mark.seq,
            "langgraph_checkpoint_ns": namespace,
            "tags": [],
        });
        if let Some(call) = &narrator.cause {
            about["lc_subagent_tool_call_id"] = call.as_str().into();
        }
        about
    }
}

fn token(id: &str, channel: Channel, text: &str) -> Value {
    let (content, more) = match channel {
        Channel::Text => (text, json!({})),
        Channel::Reasoning => ("", json!({ "reasoning_content": text })),
    };
    json!({
        "type": "AIMessageChunk",
        "id": id,
        "content": content,
        "additional_kwargs": more,
        "response_metadata": {},
        "tool_calls": [],
        "tool_call_chunks": [],
    })
}

/// What a reply adds to its tokens. Any other message is whole.
fn last_chunk(said: &Said) -> Value {
    let mut chunk = said.to_json();
    let Some(reply) = said.assistant().filter(|_| said.ending.is_some()) else { return chunk };
    let calls = reply.calls.iter().enumerate().map(|(index, call)| {
        let args = match message::call(call)["args"].take() {
            Value::String(malformed) => malformed,
            args => args.to_string(),
        };
        json!({ "type": "tool_call_chunk", "index": index, "id": call.id, "name": call.name, "args": args })
    });
    (chunk["type"], chunk["content"], chunk["additional_kwargs"]) =
        ("AIMessageChunk".into(), "".into(), json!({}));
    (chunk["tool_call_chunks"], chunk["chunk_position"]) = (calls.collect(), "last".into());
    chunk
}

fn tool_ending(said: &Said) -> Value {
    let Message::Tool(result) = &*said.message else { return Value::Null };
    let (event, key) = if result.is_error { ("on_tool_error", "error") } else { ("on_tool_end", "output") };
    json!({ "event": event, "toolCallId": result.call_id, "name": said.tool, key: content_text(&result.content) })
}

fn checkpoint(Narrator { run, view, is_graph, .. }: &Narrator) -> Value {
    let config = |seq| json!({ "configurable": history::checkpoint(&run.thread_id, seq) });
    let next = match &view.fold.root.walk {
        None if view.fold.root.answered.is_some() => Vec::new(),
        // A graph has yet to choose its first nodes.
        None if *is_graph && view.fold.run.is_some() => vec!["__start__".to_owned()],
        _ => view.next(),
    };
    json!({
        "config": config(view.mark.seq),
        "parent_config": view.mark.parent.map(config),
        "metadata": history::metadata(&run.thread_id, view.mark),
        "values": view.values(),
        "next": next,
        "tasks": [],
    })
}
