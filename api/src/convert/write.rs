use longrun_core::run::{Input, RunSpec};
use longrun_proto::{json, v1};
use longrun_store::{AgentVersion, RunRecord, StoredRequest, ThreadRecord};
pub use longrun_wire::write::*;

pub fn agent(agent: &AgentVersion) -> v1::Agent {
    v1::Agent {
        name: agent.definition.name.to_string(),
        version: number(agent.version.0),
        labels: agent.labels.iter().map(ToString::to_string).collect(),
        definition_json: serde_json::to_string(&agent.definition).unwrap_or_default(),
        create_time: time(agent.created_at),
    }
}

pub fn thread(thread: &ThreadRecord) -> v1::Thread {
    v1::Thread {
        id: thread.id.to_string(),
        user: or_empty(thread.user.as_ref()),
        metadata: thread.metadata.clone(),
        status: thread.head.map_or(v1::ThreadStatus::Idle, |_| v1::ThreadStatus::Busy).into(),
        active_run_id: or_empty(thread.head),
        position: number(thread.seq.0),
        create_time: time(thread.created_at),
        update_time: time(thread.updated_at),
        ttl: thread.ttl.map(Into::into),
    }
}

pub fn count(count: usize) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

pub fn input(spec: &RunSpec) -> v1::Input {
    let kind = match &spec.input {
        Input::Messages(messages) => v1::input::Kind::Messages(v1::input::Messages {
            messages: messages.iter().map(|item| message(item)).collect(),
            ids: spec.message_ids.clone(),
        }),
        Input::Json(value) => v1::input::Kind::Json(json::to_value(value).unwrap_or_default()),
    };
    v1::Input { kind: Some(kind) }
}

pub fn run(run: &RunRecord, requests: &[StoredRequest]) -> v1::Run {
    let outcome = run.outcome.as_ref();
    v1::Run {
        id: run.id.to_string(),
        thread_id: run.thread_id.to_string(),
        agent: run.agent.name.to_string(),
        agent_version: number(run.agent.version.0),
        status: status(run.progress.status).into(),
        stop_reason: outcome
            .map_or(v1::StopReason::Unspecified, |outcome| stop_reason(outcome.stop.reason))
            .into(),
        stop_detail: or_empty(outcome.map(|outcome| &outcome.stop.detail)),
        rolled_back: outcome.is_some_and(|outcome| outcome.stop.rollback),
        output: or_empty(outcome.map(|outcome| &outcome.output)),
        usage: outcome.map(|outcome| usage(outcome.usage)),
        steps: outcome.map_or(0, |outcome| outcome.steps),
        input: Some(input(&run.spec)),
        context: object(&run.spec.context),
        overrides: object(&run.spec.overrides),
        user: or_empty(run.user.as_ref()),
        metadata: run.metadata.clone(),
        requests: requests.iter().map(|stored| request(Some(stored.run), &stored.open.request)).collect(),
        create_time: time(run.created_at),
        start_time: run.started_at.and_then(time),
        end_time: run.ended_at.and_then(time),
        parent_run_id: or_empty(run.spec.lineage.map(|lineage| lineage.parent)),
        extraction: run.spec.extraction,
        queue: or_empty(run.spec.queue.as_ref()),
        priority: run.spec.priority,
        holdup: None,
        files: run.spec.files.iter().map(longrun_wire::file::attachment).collect(),
        retry_of_run_id: or_empty(run.spec.retry.map(|retry| retry.of)),
        trace_id: or_empty(run.spec.trace.as_ref().map(|context| context.trace.simple())),
    }
}
