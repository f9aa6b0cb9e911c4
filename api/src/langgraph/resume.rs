//! Answers to the run that waits.

use longrun_control::{Conflict, ControlError};
use longrun_core::{
    id::{RunId, Seq},
    invalid::Invalid,
    request::Answer as Decision,
};
use longrun_langgraph::{
    interrupt::{self, Interrupt},
    run,
};
use longrun_proto::v1::{self, run_service_server::RunService};
use longrun_store::{Idempotency, RunRecord, Spent};
use serde_json::Value;

use super::{Answer, Fields, Guest, state, threads};
use crate::{
    Api,
    convert::{event, read},
};

#[derive(Default)]
pub(super) struct Command {
    pub resume: Option<Value>,
    /// Whether the keys of `resume` are ids, whatever they look like.
    is_by_id: bool,
    /// Whether the input came as `command.update`.
    pub is_update: bool,
}

pub(super) struct Resume {
    run: RunRecord,
    open: Vec<Interrupt>,
    command: Command,
}

impl Command {
    /// With the input.
    pub fn read(fields: &mut Fields) -> Result<(Self, Value), Invalid> {
        // A value that answers nothing is always refused.
        fields.flag("strict_resume")?;
        let (mut command, mut input) = (fields.inner("command")?, fields.value("input"));
        let is_by_id = command.flag("keyed_by_interrupt_id")?.unwrap_or(false);
        let resume = Some(command.value("resume")).filter(|value| !value.is_null());
        command.unsupported("goto", "only a graph's edges choose its next nodes")?;
        let is_update = input.is_null() && resume.is_none() && command.has("update");
        if is_update {
            input = command.value("update");
        } else if resume.is_some() {
            command.unsupported("update", KEEPS_STATE)?;
            if input.as_object().is_some_and(|fields| fields.is_empty()) {
                input = Value::Null;
            }
            if !input.is_null() {
                return Err(Invalid::new("input", "cannot go with `command.resume`"));
            }
        }
        command.finish().map(|()| (Self { resume, is_by_id, is_update }, input))
    }
}

pub(super) const KEEPS_STATE: &str =
    "a run that waits keeps its state; edit the call in your decision, or cancel the run";

impl Resume {
    pub fn new(
        request: &v1::CreateRunRequest,
        run: RunRecord,
        open: Vec<Interrupt>,
        command: Command,
    ) -> Result<Self, Invalid> {
        check_unchanged(request, &run).map(|()| Self { run, open, command })
    }

    /// Gives the answers, and returns the run with its cursor from before them.
    pub async fn give(&self, guest: &Guest, once: Option<&Idempotency>) -> Answer<(RunId, String)> {
        let (control, Command { resume, is_by_id, .. }) = (&guest.api.control, &self.command);
        // A repeated result, under the id of its call, must not pass for the answer to what is open now.
        let view =
            state::log(guest, &threads::record(guest, self.run.thread_id.as_str()).await?).await?.view();
        let calls = view.call_ids();
        let answers = interrupt::resume(&self.open, resume.as_ref(), |key| *is_by_id || calls.contains(key))?;
        for (stored, answer) in &answers {
            // One that will be refused goes first, so that the audit has it and no other is taken.
            if let Err(ControlError::Conflict { kind: Conflict::Forbidden, .. }) =
                control.check_answer(&guest.caller, stored.run, &stored.open, answer).await
            {
                give(guest, stored.run, stored.open.request.id, answer.clone()).await?;
            }
        }
        let cursor = guest.api.cursor_now(guest.tenant(), self.run.id).await?;
        // First, since to be asked again is safe, and to answer the next interrupt unseen is not.
        if let Some(once) = once
            && control.store().spend_on(guest.tenant(), once, self.run.user.as_ref(), self.run.id).await?
                == Spent::Before
        {
            return Err(ControlError::conflict(Conflict::KeyReused, "the Idempotency-Key is in use").into());
        }
        for (stored, answer) in answers {
            give(guest, stored.run, stored.open.request.id, answer).await?;
        }
        Ok((self.run.id, cursor))
    }
}

async fn give(guest: &Guest, run: RunId, request: Seq, answer: Decision) -> Answer<()> {
    let (run_id, request_id, answer) = (run.to_string(), request.to_string(), Some(event::answer(answer)));
    Ok(guest
        .call(Api::answer_request, v1::AnswerRequestRequest { run_id, request_id, answer })
        .await
        .map(drop)?)
}

/// A resumed run is the same run, so it may be told its options again but no others.
fn check_unchanged(request: &v1::CreateRunRequest, run: &RunRecord) -> Result<(), Invalid> {
    let (spec, context) = (&run.spec, read::object("context", request.context.clone())?);
    let mut labels =
        request.metadata.iter().filter(|(key, _)| !key.starts_with(longrun_langgraph::metadata::OWN));
    let assistant = request.agent.split('@').next().unwrap_or_default();
    let changes = [
        ("assistant_id", ![run::assistant(run), run.agent.name.as_str()].contains(&assistant)),
        ("context", context.iter().any(|(key, value)| spec.context.get(key) != Some(value))),
        ("metadata", labels.any(|(key, value)| run.metadata.get(key) != Some(value))),
        ("config.recursion_limit", request.step_limit.is_some() && request.step_limit != spec.step_limit),
        (
            "interrupt_before",
            !request.pause_before.is_empty() && request.pause_before != spec.breakpoints.before,
        ),
        ("interrupt_after", !request.pause_after.is_empty() && request.pause_after != spec.breakpoints.after),
        ("webhook", !request.webhook.is_empty() && Some(&request.webhook) != spec.webhook.as_ref()),
        ("input", request.writes.as_ref().is_some_and(|writes| !writes.fields.is_empty())),
        ("after_seconds", request.start_time.is_some()),
    ];
    let problem = "differs from that of the interrupted run, which goes on as it began";
    changes
        .into_iter()
        .find(|(_, differs)| *differs)
        .map_or(Ok(()), |(field, _)| Err(Invalid::new(field, problem)))
}

pub(super) fn nothing_waits() -> ControlError {
    ControlError::conflict(
        Conflict::RequestNotOpen,
        "command.resume: no interrupt is open at this checkpoint",
    )
}
