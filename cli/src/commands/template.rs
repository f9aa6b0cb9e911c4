//! The flags that say what a run is, whether it starts now or by a schedule.

use std::time::Duration;

use clap::Args;
use longrun_proto::{
    v1::{Concurrency, CreateRunRequest, Input, Message, Part, input},
    well_known::{Struct, Value},
};

use super::{Outcome, values};

#[derive(Args)]
pub(super) struct Template {
    /// Continue this thread, or create it [default: a new one]
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    thread: Option<String>,
    /// The end user that the run works for
    #[arg(long)]
    user: Option<String>,
    /// Data for the agent's instructions and bound arguments: an object, or @FILE
    #[arg(long, value_name = "JSON", value_parser = values::json_object)]
    context: Option<Struct>,
    /// Input for an agent with an input_schema, in place of TEXT: JSON, or @FILE
    #[arg(long, value_name = "JSON", value_parser = values::json_value, conflicts_with_all = ["text", "image"])]
    input: Option<Value>,
    /// Override what the agent lists as overridable, such as temperature=0; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::setting)]
    set: Vec<(String, Value)>,
    /// A label of your own, to filter by; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    metadata: Vec<(String, String)>,
    /// Attach an image, from a file or a URL; may be repeated
    #[arg(long, value_name = "FILE", value_parser = values::image)]
    image: Vec<Part>,
    /// End the run as timed out after this long, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// Wait for approval before this node of the graph, or `model`, `tools` or `*`; may be repeated
    #[arg(long, value_name = "NODE")]
    pause_before: Vec<String>,
    /// The same after a node
    #[arg(long, value_name = "NODE")]
    pause_after: Vec<String>,
    /// Lower the agent's max_steps, or its graph's step_limit
    #[arg(long, value_name = "N")]
    step_limit: Option<u32>,
    /// Write fields of the thread's state through their reducers, with the input: an object, or @FILE
    #[arg(long, value_name = "JSON", value_parser = values::json_object)]
    write: Option<Struct>,
    /// Tell this URL when the run ends or waits for a person
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    /// Delete the thread once it has been idle for this long, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    thread_ttl: Option<Duration>,
    /// The pool of workers that executes it [default: the agent's, or `default`]
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// From -100 to 100. Among the tenant's runs, the highest is claimed first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Share a limit on running runs with all that have this key
    #[arg(long, value_name = "KEY")]
    concurrency_key: Option<String>,
    /// That limit [default: 1]
    #[arg(long, value_name = "N", requires = "concurrency_key", value_parser = clap::value_parser!(u32).range(1..))]
    concurrency_limit: Option<u32>,
}

impl Template {
    /// `base`, with what the flags and the argument `text` say.
    pub fn over(self, text: Option<String>, mut base: CreateRunRequest) -> Outcome<CreateRunRequest> {
        let input = match (self.input, text.map(values::text).transpose()?) {
            (Some(json), _) => Some(input::Kind::Json(json)),
            (None, text) if self.image.is_empty() => text.map(input::Kind::Text),
            (None, text) => {
                let content = text.map(Part::text).into_iter().chain(self.image).collect();
                Some(input::Kind::Messages(input::Messages {
                    ids: Vec::new(),
                    messages: vec![Message { content, ..Message::user("") }],
                }))
            }
        };
        if !self.set.is_empty() {
            base.overrides.get_or_insert_default().fields.extend(self.set);
        }
        base.metadata.extend(self.metadata);
        let either = |given: Vec<String>, base| if given.is_empty() { base } else { given };
        Ok(CreateRunRequest {
            pause_before: either(self.pause_before, base.pause_before),
            pause_after: either(self.pause_after, base.pause_after),
            step_limit: self.step_limit.or(base.step_limit),
            writes: self.write.or(base.writes),
            input: input.map(|kind| Input { kind: Some(kind) }).or(base.input),
            thread_id: self.thread.unwrap_or(base.thread_id),
            user: self.user.unwrap_or(base.user),
            context: self.context.or(base.context),
            timeout: self.timeout.map(Into::into).or(base.timeout),
            webhook: self.webhook.unwrap_or(base.webhook),
            thread_ttl: self.thread_ttl.map(Into::into).or(base.thread_ttl),
            queue: self.queue.unwrap_or(base.queue),
            priority: self.priority.unwrap_or(base.priority),
            concurrency: self
                .concurrency_key
                .map(|key| Concurrency { key, limit: self.concurrency_limit.unwrap_or(1) })
                .or(base.concurrency),
            ..base
        })
    }
}
