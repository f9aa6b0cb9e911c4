//! Runs in the background, and finding and stopping any.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header::CONTENT_LOCATION};
use longrun_control::{ControlError, Resource};
use longrun_core::{
    invalid::Invalid,
    run::{Status, Stop, StopReason},
};
use longrun_langgraph::run;
use longrun_proto::v1::{self, run_service_server::RunService};
use longrun_store::{Page, RunFilter, RunRecord};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{
    Answer, Fields, Guest, Names, assistants,
    fields::Body,
    listing::{Listing, PAGE, scan},
    start::Start,
    threads,
};
use crate::{Api, convert::read, error::OrStatus, follow::Until};

const BATCH: usize = 100;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
pub(super) const UNFINISHED: [Status; 3] = [Status::Queued, Status::Running, Status::Waiting];

pub(super) fn path(run: &RunRecord) -> String {
    format!("/threads/{}/runs/{}", utf8_percent_encode(run.thread_id.as_str(), ESCAPED), run.id)
}

pub(super) async fn record(guest: &Guest, names: &Names) -> Answer<RunRecord> {
    guest.may(v1::GetRunRequest { run_id: names.run.clone() }).await?;
    let run = guest.api.control.run(guest.tenant(), names.run.parse()?).await?;
    may_see_thread(guest, &run).await?;
    match names.thread.is_empty() || names.thread == run.thread_id.as_str() {
        true => Ok(run),
        false => Err(ControlError::not_found(Resource::Run, run.id).into()),
    }
}

/// A run's values are those of its whole thread, which an end user may share with others.
pub(super) async fn may_see_thread(guest: &Guest, run: &RunRecord) -> Answer<()> {
    Ok(guest.may(v1::GetThreadRequest { thread_id: run.thread_id.to_string() }).await.map(drop)?)
}

async fn describe(guest: &Guest, run: &RunRecord) -> Answer<Value> {
    let is_asking = run.progress.status == Status::Waiting
        && guest.api.describe(guest.tenant(), run).await?.needs_answer();
    Ok(run::describe(run, is_asking))
}

pub(super) async fn create(guest: Guest, names: Names, fields: Fields) -> Answer<Response> {
    let (run, mut tether) = Start::read(&guest, &names.thread, fields, false).await?.launch(&guest).await?;
    tether.release();
    Ok(([(CONTENT_LOCATION, path(&run))], Json(describe(&guest, &run).await?)).into_response())
}

/// All are read before any starts.
pub(super) async fn batch(mut guest: Guest, Body(body): Body) -> Answer {
    let (Value::Array(asked), mut starts) = (body, Vec::new()) else {
        return Err(Invalid::new("body", "must be a list of runs").into());
    };
    if asked.len() > BATCH || guest.headers.remove("idempotency-key").is_some() {
        return Err(Invalid::new(
            "body",
            format!("a batch has at most {BATCH} runs, and no idempotency key"),
        )
        .into());
    }
    for (index, asked) in asked.into_iter().enumerate() {
        let mut fields = Fields::of(&format!("[{index}]"), asked)?;
        let start = Start::read(&guest, &fields.text("thread_id")?, fields, false).await?;
        assistants::executed(&guest, start.assistant()).await?;
        starts.push(start);
    }
    let mut runs = Vec::new();
    for start in starts {
        let (run, mut tether) = start.launch(&guest).await?;
        tether.release();
        runs.push(describe(&guest, &run).await?);
    }
    Ok(Json(runs.into()))
}

pub(super) async fn get(guest: Guest, names: Names, fields: Fields) -> Answer {
    fields.finish()?;
    describe(&guest, &record(&guest, &names).await?).await.map(Json)
}

pub(super) async fn list(guest: Guest, names: Names, mut fields: Fields) -> Answer<Response> {
    let listing = Listing::read(&mut fields)?;
    let wanted = fields
        .choice("status", &["all", "pending", "running", "error", "success", "timeout", "interrupted"])?;
    fields.finish()?;
    threads::record(&guest, &names.thread).await?;
    let is_wanted = |status: &Status| {
        wanted != "all" && [true, false].iter().any(|asks| run::status(*status, *asks) == wanted)
    };
    let statuses = Vec::from_iter(Status::ALL.into_iter().filter(is_wanted));
    let mut runs = Vec::new();
    // One of them may turn out to wait for something else than was asked.
    for run in find(&guest, &names.thread, statuses, listing.needs() + 1).await? {
        runs.extend(
            Some(describe(&guest, &run).await?).filter(|run| wanted == "all" || run["status"] == wanted),
        );
    }
    listing.page(runs)
}

/// Newest first, on one thread or on any.
pub(super) async fn find(
    guest: &Guest,
    thread: &str,
    statuses: Vec<Status>,
    enough: usize,
) -> Answer<Vec<RunRecord>> {
    let user = guest.may(v1::ListRunsRequest::default()).await?.user;
    let filter = &RunFilter {
        thread: read::optional(thread)?,
        user: read::optional(&user)?,
        statuses,
        ..<_>::default()
    };
    let page = |token: String| async move {
        let page = Page { after: token.parse().ok(), size: enough.min(PAGE as usize) };
        let listed = guest.api.control.store().list_runs(guest.tenant(), filter, page).await?;
        let next = listed.items.last().filter(|_| listed.more).map(|run| run.key.to_string());
        Ok((listed.items, next.unwrap_or_default()))
    };
    scan(enough, page).await
}

pub(super) async fn cancel(guest: Guest, names: Names, mut fields: Fields) -> Answer<StatusCode> {
    let (rollback, waits) = (is_rollback(&mut fields)?, fields.flag("wait")?.unwrap_or(false));
    let stop = Stop {
        rollback,
        ..Stop::new(StopReason::Cancelled, longrun_core::message::excerpt(&fields.text("reason")?, 1000))
    };
    fields.finish()?;
    stop_run(&guest, record(&guest, &names).await?.id.to_string(), stop, waits).await?;
    Ok(if waits { StatusCode::NO_CONTENT } else { StatusCode::ACCEPTED })
}

pub(super) async fn cancel_many(guest: Guest, mut fields: Fields) -> Answer<StatusCode> {
    let (rollback, thread, ids) =
        (is_rollback(&mut fields)?, fields.text("thread_id")?, fields.list("run_ids")?);
    let is_chosen = fields.has("status") || !ids.is_empty();
    let statuses = match fields.choice("status", &["all", "pending", "running"])? {
        _ if !is_chosen => {
            return Err(Invalid::new("run_ids", "is required, unless `status` is given").into());
        }
        "pending" => vec![Status::Queued],
        "running" => vec![Status::Running],
        _ => UNFINISHED.into(),
    };
    fields.finish()?;
    let runs = find(&guest, &thread, statuses, usize::MAX).await?.into_iter().map(|run| run.id.to_string());
    for run in runs.filter(|run| ids.is_empty() || ids.contains(run)) {
        stop_run(&guest, run, Stop { rollback, ..StopReason::Cancelled.into() }, false).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn stop_run(guest: &Guest, run_id: String, stop: Stop, waits: bool) -> Answer<()> {
    let request = v1::CancelRunRequest { run_id, rollback: stop.rollback };
    let cancel = |_, request: tonic::Request<v1::CancelRunRequest>| async move {
        let (tenant, request) = guest.api.open(request).await?;
        let id = request.run_id.parse().or_status()?;
        guest.api.control.stop(&tenant, id, stop).await.or_status()?;
        if waits {
            guest.api.wait(&tenant, id, Until::Ended).await?;
        }
        Ok(tonic::Response::new(()))
    };
    Ok(guest.call(cancel, request).await?)
}

pub(super) async fn delete(guest: Guest, names: Names, fields: Fields) -> Answer<StatusCode> {
    fields.finish()?;
    guest
        .call(Api::delete_run, v1::DeleteRunRequest { run_id: record(&guest, &names).await?.id.to_string() })
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

fn is_rollback(fields: &mut Fields) -> Result<bool, Invalid> {
    Ok(fields.choice("action", &["interrupt", "rollback"])? == "rollback")
}
