//! The thread protocol's commands. One that is refused has an error for its answer, and the status 200.

use axum::Json;
use longrun_core::invalid::{Invalid, quote};
use longrun_langgraph::{history, input};
use longrun_proto::v1::{self, run_service_server::RunService, thread_service_server::ThreadService};
use serde_json::{Value, json};
use tonic::Code;

use super::{Answer, Fields, Guest, Names, Refusal, runs, start::Start, state, threads};
use crate::{Api, convert::write};

pub(super) async fn command(guest: Guest, names: Names, mut fields: Fields) -> Answer {
    let (id, method, params) =
        (fields.value("id"), fields.required::<String>("method")?, fields.inner("params")?);
    let refuse = |error, message: &str| {
        Ok(Json(json!({ "type": "error", "id": id, "error": error, "message": message })))
    };
    let (guest, thread) = (&guest, names.thread.as_str());
    let result = match method.as_str() {
        "run.start" => start(guest, thread, params).await,
        "input.respond" => respond(guest, thread, params).await,
        "input.inject" => inject(guest, thread, params).await,
        "state.get" => get_state(guest, thread, params).await,
        "state.listCheckpoints" => checkpoints(guest, thread, params).await,
        "state.fork" => fork(guest, thread, params).await,
        _ if method == "agent.getTree" || method.starts_with("subscription.") => {
            return refuse(
                "not_supported",
                &format!("{} is not supported; subscribe at /stream/events", quote(&method)),
            );
        }
        _ => return refuse("unknown_command", &format!("{} is no command", quote(&method))),
    };
    let status = match result {
        Ok(result) => return Ok(Json(json!({ "type": "success", "id": id, "result": result }))),
        Err(Refusal(status)) => status,
    };
    match status.code() {
        Code::FailedPrecondition if method == "input.respond" => {
            refuse("no_such_interrupt", status.message())
        }
        Code::InvalidArgument | Code::FailedPrecondition | Code::NotFound | Code::AlreadyExists => {
            refuse("invalid_argument", status.message())
        }
        Code::PermissionDenied => refuse("permission_denied", status.message()),
        // The client's own retries are for these.
        _ => Err(status.into()),
    }
}

async fn start(guest: &Guest, thread: &str, mut params: Fields) -> Answer<Value> {
    params.set("if_not_exists", "create");
    // A command has no connection that a run could be tied to.
    params.choice("on_disconnect", &["continue"])?;
    let (run, _) = Start::read(guest, thread, params, true).await?.launch(guest).await?;
    Ok(json!({ "run_id": run.id, "thread_id": run.thread_id }))
}

async fn respond(guest: &Guest, thread: &str, mut params: Fields) -> Answer<Value> {
    let mut resume = serde_json::Map::new();
    let mut read = |entry: &mut Fields| {
        // An interrupt's id is the only one on its thread, whatever its namespace.
        entry.value("namespace");
        resume.insert(entry.required("interrupt_id")?, entry.value("response"));
        Ok::<_, Invalid>(())
    };
    match params.take::<Vec<Value>>("responses")? {
        Some(entries) => {
            entries.into_iter().try_for_each(|entry| read(&mut Fields::of("params.responses", entry)?))?
        }
        None => read(&mut params)?,
    }
    let command = json!({ "resume": resume, "keyed_by_interrupt_id": true, "update": params.value("update"), "goto": params.value("goto") });
    params.set("command", command);
    start(guest, thread, with_last_assistant(guest, thread, params).await?).await
}

async fn inject(guest: &Guest, thread: &str, mut params: Fields) -> Answer<Value> {
    params.unsupported("namespace", "only the agent itself takes messages")?;
    let message = input::messages("params.message", &params.value("message"))?
        .pop()
        .map(|(_, it)| write::owned_message(it));
    params.finish()?;
    match threads::record(guest, thread).await?.head {
        Some(run) => drop(
            guest
                .call(
                    Api::steer_run,
                    v1::SteerRunRequest { run_id: run.to_string(), message, follow_up: false },
                )
                .await?,
        ),
        None => drop(
            guest
                .call(Api::inject_context, v1::InjectContextRequest { thread_id: thread.into(), message })
                .await?,
        ),
    }
    Ok(json!({}))
}

async fn get_state(guest: &Guest, thread: &str, mut params: Fields) -> Answer<Value> {
    params.unsupported("namespace", "a subgraph has no checkpoints of its own")?;
    let keys = params.list("keys")?;
    params.finish()?;
    let view = state::log(guest, &threads::record(guest, thread).await?).await?.view();
    let mut values = view.values();
    values
        .as_object_mut()
        .into_iter()
        .for_each(|values| values.retain(|key, _| keys.is_empty() || keys.contains(key)));
    Ok(json!({ "values": values, "checkpoint": { "id": history::id(view.checkpoint()) } }))
}

async fn checkpoints(guest: &Guest, thread: &str, mut params: Fields) -> Answer<Value> {
    params.unsupported("namespace", "a subgraph has no checkpoints of its own")?;
    let (limit, before) =
        (params.count("limit")?.unwrap_or(10), history::position("params.before", &params.value("before"))?);
    params.finish()?;
    let log = state::log(guest, &threads::record(guest, thread).await?).await?;
    let marks =
        log.checkpoints().into_iter().rev().filter(|mark| before.is_none_or(|before| mark.seq < before));
    let summary = |mark: history::Mark| json!({ "id": history::id(mark.seq), "timestamp": mark.at.rfc3339(), "step": mark.seq, "metadata": history::metadata(&log.thread, mark) });
    Ok(json!({ "checkpoints": Vec::from_iter(marks.take(limit as usize).map(summary)) }))
}

async fn fork(guest: &Guest, thread: &str, params: Fields) -> Answer<Value> {
    if !params.has("checkpoint_id") {
        return Err(params.refuse("checkpoint_id", "is required").into());
    }
    start(guest, thread, with_last_assistant(guest, thread, params).await?).await
}

async fn with_last_assistant(guest: &Guest, thread: &str, mut params: Fields) -> Answer<Fields> {
    let last = runs::find(guest, thread, Vec::new(), 1).await?;
    let last = last.first().ok_or_else(|| Invalid::new("thread_id", "has had no run to go on from"))?;
    params.set("assistant_id", longrun_langgraph::run::assistant(last));
    Ok(params)
}
