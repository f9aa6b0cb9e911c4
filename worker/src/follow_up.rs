//! `schedule_follow_up`: an agent has itself called again on its thread, with no run waiting meanwhile.

use std::sync::Arc;

use async_trait::async_trait;
use longrun_control::{Control, ControlError};
use longrun_core::{
    JsonObject,
    invalid::Invalid,
    limits,
    message::Message,
    prompt::{Digest, ToolSpec},
    run::{Input, RunSpec},
    schedule::{CONTEXT_KEY, Definition, Missed, Overlap, Rule, Template, Timing},
    time::Timestamp,
};
use longrun_engine::tool::{Invocation, Tool, ToolError, ToolOutput};
use serde_json::{Value, json};

const DESCRIPTION: &str = "Has you called again later in this conversation, once, with a prompt that you write now. \
    Give either `after` or `at`.";

pub struct FollowUp {
    control: Control,
    spec: ToolSpec,
}

impl FollowUp {
    pub fn new(control: Control) -> Self {
        let properties = json!({
            "prompt": { "type": "string", "minLength": 1, "description": "What to do then." },
            "after": { "type": "string", "description": "A duration, such as 30m, 2h or 3d." },
            "at": { "type": "string", "description": "A time with its offset, such as 2030-01-31T09:00:00+01:00." },
        });
        let parameters = json!({ "type": "object", "properties": properties, "required": ["prompt"] });
        Self { control, spec: ToolSpec::new("schedule_follow_up", DESCRIPTION, parameters) }
    }

    async fn schedule(&self, call: &Invocation) -> Result<String, ControlError> {
        let (control, tenant) = (&self.control, &call.run.tenant);
        // The key names it, so a repeat of the call finds the one that it made.
        let name = format!("follow-up-{}", Digest::of(call.key.as_bytes()).0.simple()).parse()?;
        let schedule = match control.store().schedule(tenant, &name).await? {
            Some(made) => made,
            None => {
                control.create_follow_up(tenant, &name, self.definition(call).await?, call.run.id).await?
            }
        };
        let due = match schedule.definition.as_ref().map(|definition| &definition.timing.rule) {
            Ok(Rule::At(due)) => due.rfc3339(),
            _ => "another time, as someone has changed it".into(),
        };
        Ok(format!("The follow-up {name} is scheduled for {due}."))
    }

    async fn definition(
        &self,
        Invocation { run, arguments, .. }: &Invocation,
    ) -> Result<Definition, ControlError> {
        if run.parent.is_some() {
            return Err(Invalid::new(
                "prompt",
                "a subagent has no later; say in your answer what should follow",
            )
            .into());
        }
        let (record, agent) = (
            self.control.run(&run.tenant, run.id).await?,
            self.control.agent(&run.tenant, &run.agent).await?,
        );
        let prompt = text(arguments, "prompt").unwrap_or_default();
        let input = match agent.definition.input_schema {
            Some(_) => Input::Json(
                limits::parse_exactly(prompt).map_err(|why| Invalid::new("prompt", format!("is {why}")))?,
            ),
            None => Input::Messages(vec![Arc::new(Message::user(prompt))]),
        };
        let RunSpec {
            mut context, overrides, timeout, webhook, reply_to, queue, priority, concurrency, ..
        } = (*record.spec).clone();
        context.shift_remove(CONTEXT_KEY);
        Ok(Definition {
            timing: Timing::new(Rule::At(due(arguments, self.control.store().now().await?)?)),
            overlap: Overlap::Allow,
            missed: Missed::Once,
            window: None,
            run: Template {
                agent: run.agent.to_string(),
                thread: Some(record.thread_id),
                user: record.user,
                metadata: record.metadata,
                spec: Arc::new(RunSpec {
                    context,
                    overrides,
                    timeout,
                    webhook,
                    reply_to,
                    queue,
                    priority,
                    concurrency,
                    ..RunSpec::new(input)
                }),
            },
        })
    }
}

#[async_trait]
impl Tool for FollowUp {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn idempotent(&self) -> bool {
        true
    }

    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
        match self.schedule(&call).await {
            Ok(text) => Ok(ToolOutput::text(text)),
            Err(ControlError::Store(_)) => {
                Err(ToolError::UnknownOutcome("the database did not answer".into()))
            }
            Err(refusal) => Ok(ToolOutput::error(format!("Nothing was scheduled: {refusal}."))),
        }
    }
}

/// Models fill optional arguments with empty text.
fn text<'a>(arguments: &'a JsonObject, name: &str) -> Option<&'a str> {
    arguments.get(name).and_then(Value::as_str).map(str::trim).filter(|text| !text.is_empty())
}

fn due(arguments: &JsonObject, now: Timestamp) -> Result<Timestamp, Invalid> {
    let (field, due) = match (text(arguments, "after"), text(arguments, "at")) {
        (Some(after), None) => ("after", humantime::parse_duration(after).ok().map(|after| now.plus(after))),
        (None, Some(at)) => ("at", at.parse().ok().map(|at: jiff::Timestamp| Timestamp(at.as_millisecond()))),
        _ => return Err(Invalid::new("after", "give exactly one of `after` and `at`")),
    };
    let due = due.ok_or_else(|| Invalid::new(field, "is not written as in the tool's example"))?;
    let out_of_range =
        |_| Invalid::new(field, format!("must lie 1 s to ten years ahead; it is now {}", now.rfc3339()));
    limits::check_period(field, due.since(now)).map(|()| due).map_err(out_of_range)
}
