//! Every limit on the size of input, and the checks that apply them. `docs/limits.md` lists them.

use std::{collections::BTreeMap, io, time::Duration};

use serde::Serialize;
use serde_json::Value;

use crate::invalid::{Invalid, quote};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// A thread id, an end user or an idempotency key.
pub const ID_BYTES: usize = 256;
/// The name of an agent, label, queue or tenant, and of a tool as the model sees it.
pub const NAME_BYTES: usize = 64;
/// One message from a user or a model, images included.
pub const MESSAGE_BYTES: usize = 16 * MIB;
/// One result of a tool, images included.
pub const TOOL_RESULT_BYTES: usize = 16 * MIB;
/// One gRPC request.
pub const REQUEST_BYTES: usize = 32 * MIB;
/// Messages in the input of one run.
pub const INPUT_MESSAGES: usize = 10_000;
/// Tool calls in one reply of a model.
pub const CALLS_PER_STEP: usize = 512;
/// An agent's definition as JSON, and its instructions once rendered.
pub const AGENT_BYTES: usize = 2 * MIB;
/// Names, numbers and operators in one tag of a template.
pub const TEMPLATE_TAG_TOKENS: usize = 500;
/// `elif`s in one template.
pub const TEMPLATE_ELIFS: usize = 200;
/// Brackets and operators in all the tags of a template that give a value a name.
pub const TEMPLATE_NESTINGS: usize = 200;
/// A run's context, or one update of a thread's state, as JSON.
pub const CONTEXT_BYTES: usize = MIB;
/// What one write gives a field, or one node returns, as JSON.
pub const WRITE_BYTES: usize = 4 * MIB;
/// A state once writes are merged into it, as JSON.
pub const STATE_BYTES: usize = 16 * MIB;
/// Fields that one agent declares.
pub const STATE_FIELDS: usize = 256;
/// The largest integer that a protobuf `Struct` holds exactly.
pub const EXACT_INTEGER: u64 = 1 << 53;
/// Nodes and edges of one graph.
pub const GRAPH_NODES: usize = 256;
pub const GRAPH_EDGES: usize = 1024;
/// Maps and subgraphs inside one another.
pub const GRAPH_DEPTH: usize = 8;
/// Items of one map, and how many of them run at once.
pub const MAP_ITEMS: usize = 10_000;
pub const MAP_CONCURRENCY: usize = 64;
/// Nodes and items that one run starts.
pub const NODES_PER_RUN: u32 = 100_000;
/// Agents that one run refers to, directly or not.
pub const REFERENCES: usize = 128;
/// Skills that one run has, and that one upload holds.
pub const SKILLS: usize = 128;
/// The files of one skill, and their size together.
pub const SKILL_FILES: usize = 1000;
pub const SKILL_BYTES: usize = 16 * MIB;
/// Its `SKILL.md`, and in that the `description` or the `allowed-tools`.
pub const SKILL_TEXT_BYTES: usize = 256 * KIB;
pub const SKILL_FIELD_BYTES: usize = 4 * KIB;
/// A path in an upload of skills.
pub const SKILL_PATH_BYTES: usize = KIB;
/// The skills of one upload together, unpacked, and its entries with those that are left out.
pub const SKILLS_BYTES: usize = 64 * MIB;
pub const SKILLS_ENTRIES: usize = 20_000;
/// Rules in one agent's guardrails.
pub const GUARDRAILS: usize = 256;
/// One CEL expression: its length, its nesting, its macros such as `map`, and their nesting.
pub const EXPRESSION_BYTES: usize = 4 * KIB;
pub const EXPRESSION_DEPTH: u16 = 24;
pub const EXPRESSION_LOOPS: usize = 8;
pub const EXPRESSION_NESTED_LOOPS: usize = 2;
/// The bytes that one evaluation may copy or go through.
pub const EXPRESSION_WORK: usize = 256 * MIB;
/// The data of one custom event, or what a rail remembers, as JSON.
pub const CUSTOM_EVENT_BYTES: usize = 64 * KIB;
/// Custom events from one try of a call.
pub const CUSTOM_EVENTS_PER_CALL: usize = 1000;
/// Entries in the metadata of a thread or run.
pub const METADATA_ENTRIES: usize = 128;
/// Keys and values of that metadata together.
pub const METADATA_BYTES: usize = 64 * KIB;
/// Levels in JSON that travels as a protobuf `Struct`. A level there is three messages deep, and
/// protobuf decoders stop at 100.
pub const VALUE_DEPTH: usize = 30;
/// Levels in JSON that travels as text: definitions, schemas and providers' opaque fields.
pub const DOCUMENT_DEPTH: usize = 100;
/// Letters in one run's inbox, at which it takes no more messages.
pub const INBOX_LETTERS: usize = 1000;
/// Their stored size, at which it takes no more either. One commit may have to hold them all, and
/// neither database stores a value over 1 GB.
pub const INBOX_BYTES: usize = 64 * MIB;
/// The size at which it takes no more answers. A cancel or an expiry always gets in.
pub const INBOX_BYTES_FOR_ANSWERS: usize = 4 * INBOX_BYTES;
/// How far above or below the usual a run's priority may be.
pub const PRIORITY: i32 = 100;
/// In force for one tenant, or for all. Every worker reads them with each renewal.
pub const PAUSES: usize = 100;
pub const PAUSE_REASON_BYTES: usize = 1024;
/// The secrets of one run, and their names and values together.
pub const SECRETS: usize = 32;
pub const SECRETS_BYTES: usize = 32 * 1024;
/// A shorter value could not be struck from a tool's output without striking other text too.
pub const SHORTEST_SECRET: usize = 8;
/// A schedule's definition as JSON.
pub const SCHEDULE_BYTES: usize = MIB;
pub const CRON_BYTES: usize = 512;
/// Occurrences of one schedule that wait their turn, its unfinished runs, and the times of one backfill or preview.
pub const OCCURRENCES: usize = 1000;
/// Follow-ups of one thread that are still to come.
pub const FOLLOW_UPS: usize = 20;
/// A path among a thread's files or a link's target, and one part of it.
pub const PATH_BYTES: usize = KIB;
pub const FILE_NAME_BYTES: usize = 255;
/// Files, links and folders of one thread, whatever its profile allows.
pub const FILES: usize = 200_000;
/// Uploads that one run starts with.
pub const ATTACHMENTS: usize = 100;
/// A shell command. Linux takes no argument over 128 KiB.
pub const COMMAND_BYTES: usize = 100 * KIB;
/// The ignore patterns of one agent.
pub const IGNORE_BYTES: usize = 8 * KIB;
/// The value of one item of memory as JSON, and its key.
pub const MEMORY_BYTES: usize = 256 * KIB;
pub const MEMORY_KEY_BYTES: usize = 512;
/// The labels of a namespace, and their bytes together.
pub const NAMESPACE_LABELS: usize = 16;
pub const NAMESPACE_BYTES: usize = KIB;
/// Items of one end user.
pub const MEMORIES_PER_USER: usize = 10_000;
/// The distinct words that count, of an item and of a query. Postgres indexes at most 1 MB of one row.
pub const MEMORY_WORDS: usize = 5000;
pub const MEMORY_QUERY_WORDS: usize = 256;
/// A search of memory: its query, its filter as JSON, and the items that the filter is tried on.
pub const MEMORY_QUERY_BYTES: usize = 64 * KIB;
pub const MEMORY_FILTER_BYTES: usize = 16 * KIB;
pub const MEMORIES_FILTERED: usize = 20_000;
/// What one call of `remember` saves, and the items that one search or recall shows a model.
pub const REMEMBERED_CHARACTERS: usize = 2000;
pub const RECALLED: usize = 50;
/// A user's URL.
pub const URL_BYTES: usize = 2 * KIB;
/// An exported thread, with its children and objects, as JSON.
pub const ARCHIVE_BYTES: usize = 512 * MIB;
/// Any timeout, delay or sleep.
pub const DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// The caller's own labels on a thread or run.
pub type Metadata = BTreeMap<String, String>;

pub fn check_bytes(field: &str, bytes: usize, limit: usize) -> Result<(), Invalid> {
    if bytes > limit {
        return Err(Invalid::new(field, format!("is {bytes} bytes; the limit is {limit}")));
    }
    Ok(())
}

pub fn check_duration(field: &str, duration: Duration) -> Result<(), Invalid> {
    if duration.is_zero() || duration > DURATION {
        return Err(Invalid::new(field, "must be longer than zero and at most ten years"));
    }
    Ok(())
}

/// For an interval or a time to live.
pub fn check_period(field: &str, period: Duration) -> Result<(), Invalid> {
    if period < Duration::from_secs(1) || period > DURATION {
        return Err(Invalid::new(field, "must be at least one second and at most ten years"));
    }
    Ok(())
}

pub fn check_metadata(metadata: &Metadata) -> Result<(), Invalid> {
    if metadata.len() > METADATA_ENTRIES {
        let problem = format!("has {} entries; the limit is {METADATA_ENTRIES}", metadata.len());
        return Err(Invalid::new("metadata", problem));
    }
    check_bytes("metadata", metadata.iter().map(|(k, v)| k.len() + v.len()).sum(), METADATA_BYTES)
}

/// Parses JSON, and refuses an integer that would be rounded because it does not fit 64 bits.
pub fn parse_exactly(json: &str) -> Result<Value, String> {
    let value = serde_json::from_str(json).map_err(|error| format!("not JSON ({error})"))?;
    let (mut in_string, mut escaped) = (false, false);
    let mut numbers = json.split(|c: char| {
        (in_string, escaped) = (in_string != (c == '"' && !escaped), c == '\\' && !escaped);
        in_string || !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    });
    let fits = |number: &str| number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
    match numbers.find(|number| number.len() > 19 && !number.contains(['.', 'e', 'E']) && !fits(number)) {
        Some(number) => Err(format!("the integer {} would be rounded; write it as a string", quote(number))),
        None => Ok(value),
    }
}

/// Refuses JSON that could be stored but not read back: too deep, or with a key that serde_json reserves.
pub fn check_depth(field: &str, value: &Value, limit: usize) -> Result<(), Invalid> {
    check_below(value, 0, limit).map_err(|problem| Invalid::new(field, problem))
}

/// Refuses a value that could not be a field of a protobuf `Struct` inside an event, or is over `bytes`.
pub fn check_value(value: &Value, bytes: usize) -> Result<(), String> {
    fn inexact(value: &Value) -> Option<&Value> {
        match value {
            Value::Number(number) => {
                number.as_i128().filter(|it| it.unsigned_abs() > EXACT_INTEGER.into()).map(|_| value)
            }
            Value::Array(items) => items.iter().find_map(inexact),
            Value::Object(fields) => fields.values().find_map(inexact),
            _ => None,
        }
    }
    let fits = check_below(value, 2, VALUE_DEPTH);
    let fits = fits.and_then(|()| check_bytes("", json_bytes(value), bytes).map_err(|large| large.problem));
    fits.map_err(|problem| format!("the value {problem}"))?;
    inexact(value)
        .map_or(Ok(()), |number| Err(format!("the integer {number} would be rounded; write it as a string")))
}

/// The same for a value that lies `depth` levels down.
pub(crate) fn check_below(value: &Value, depth: usize, limit: usize) -> Result<(), String> {
    match value {
        Value::Array(_) | Value::Object(_) if depth >= limit => {
            Err(format!("is nested more than {limit} levels deep"))
        }
        Value::Array(items) => items.iter().try_for_each(|item| check_below(item, depth + 1, limit)),
        Value::Object(fields) => fields.iter().try_for_each(|(key, item)| {
            if key.starts_with("$serde_json::private::") {
                return Err(format!("has the reserved key {}; rename it", quote(key)));
            }
            check_below(item, depth + 1, limit)
        }),
        _ => Ok(()),
    }
}

/// The length of `value` as JSON, found without building the text.
pub fn json_bytes(value: &impl Serialize) -> usize {
    struct Count(usize);
    impl io::Write for Count {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut count = Count(0);
    serde_json::to_writer(&mut count, value).map_or(usize::MAX, |()| count.0)
}
