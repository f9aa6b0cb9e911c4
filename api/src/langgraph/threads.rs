//! Threads.

use std::sync::Arc;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use http::StatusCode;
use longrun_core::{
    id::Seq,
    invalid::Invalid,
    limits,
    run::{Status as RunStatus, StopReason},
};
use longrun_langgraph::{interrupt::Interrupt, metadata, run};
use longrun_proto::{
    v1::{self, thread_service_server::ThreadService},
    well_known,
};
use longrun_store::{ThreadOrder, ThreadPhase, ThreadRecord, ThreadSearch};
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::{
    Answer, Fields, Guest, Names, found,
    listing::{Listing, PAGE, array},
    runs, state, time,
};
use crate::{
    Api,
    convert::{read, write},
};

/// Threads of one search that are read at once.
const AT_ONCE: usize = 4;

pub(super) async fn record(guest: &Guest, id: &str) -> Result<ThreadRecord, Status> {
    guest.may(v1::GetThreadRequest { thread_id: id.into() }).await?;
    guest.api.thread(guest.tenant(), id).await
}

/// As if it had had no run.
fn outline(thread: v1::Thread) -> Value {
    let updated = time(thread.update_time);
    json!({
        "thread_id": thread.id,
        "created_at": time(thread.create_time),
        "updated_at": updated,
        "state_updated_at": updated,
        "metadata": metadata::shown(&thread.metadata),
        "status": "idle",
        "config": {},
        "context": {},
        "values": null,
        "interrupts": {},
        "ttl": thread.ttl.map(|ttl| json!({ "strategy": "delete", "ttl_minutes": ttl.seconds as f64 / 60.0 })),
    })
}

async fn describe(guest: &Guest, thread: &ThreadRecord, with_values: bool) -> Answer<Value> {
    let mut described = outline(write::thread(thread));
    if let Some(last) = runs::find(guest, thread.id.as_str(), Vec::new(), 1).await?.first() {
        // Front ends sort threads by these.
        for (key, name) in [("graph_id", last.agent.name.as_str()), ("assistant_id", run::assistant(last))] {
            described["metadata"].as_object_mut().into_iter().for_each(|all| {
                all.entry(key).or_insert(name.into());
            });
        }
        (described["config"], described["context"]) =
            (json!({ "configurable": last.spec.context }), json!(last.spec.context));
        if matches!(last.progress.status, RunStatus::Failed | RunStatus::TimedOut) {
            described["status"] = "error".into();
        }
    }
    if let Some((_, open)) = state::asking(guest, thread).await? {
        let shown = open
            .iter()
            .filter(|it| it.is_shown())
            .map(|it| (it.id.clone(), Interrupt::list(std::slice::from_ref(it))));
        (described["status"], described["interrupts"]) = ("interrupted".into(), shown.collect());
    } else if thread.head.is_some() {
        described["status"] = "busy".into();
    }
    if with_values && thread.seq > Seq(0) {
        described["values"] = state::log(guest, thread).await?.view().values();
    }
    Ok(described)
}

async fn show(guest: &Guest, id: &str) -> Answer {
    describe(guest, &record(guest, id).await?, true).await.map(Json)
}

pub(super) async fn create(guest: Guest, mut fields: Fields) -> Answer {
    let (thread_id, metadata) = (fields.text("thread_id")?, metadata::stored(fields.object("metadata")?));
    let (ttl, is_lenient) =
        (ttl(&mut fields)?, fields.choice("if_exists", &["raise", "do_nothing"])? == "do_nothing");
    fields.unsupported("supersteps", "give a thread its messages with an update of its state")?;
    fields.finish()?;
    let request =
        v1::CreateThreadRequest { thread_id: thread_id.clone(), user: String::new(), metadata, ttl };
    match guest.call(Api::create_thread, request).await {
        Err(status) if is_lenient && status.code() == Code::AlreadyExists => show(&guest, &thread_id).await,
        created => Ok(Json(outline(created?.thread.unwrap_or_default()))),
    }
}

pub(super) async fn get(guest: Guest, names: Names, mut fields: Fields) -> Answer {
    // It is always there.
    fields.choice("include", &["ttl"])?;
    fields.finish()?;
    show(&guest, &names.thread).await
}

pub(super) async fn update(
    guest: Guest,
    Names { thread: id, .. }: Names,
    mut fields: Fields,
) -> Answer<Response> {
    let (metadata, ttl) = (metadata::stored(fields.object("metadata")?), ttl(&mut fields)?);
    fields.finish()?;
    if ttl.is_some() {
        guest.call(Api::set_thread_ttl, v1::SetThreadTtlRequest { thread_id: id.clone(), ttl }).await?;
    }
    guest.call(Api::update_thread, v1::UpdateThreadRequest { thread_id: id.clone(), metadata }).await?;
    match guest.header("prefer") {
        Some("return=minimal") => Ok(StatusCode::NO_CONTENT.into_response()),
        _ => Ok(show(&guest, &id).await?.into_response()),
    }
}

pub(super) async fn delete(guest: Guest, names: Names, fields: Fields) -> Answer<StatusCode> {
    fields.finish()?;
    remove(&guest, names.thread).await.map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn prune(guest: Guest, mut fields: Fields) -> Answer {
    let (ids, mut count) = (ids(&mut fields, "thread_ids")?.unwrap_or_default(), 0);
    fields.choice("strategy", &["delete"])?;
    fields.finish()?;
    for id in ids {
        count += usize::from(found(remove(&guest, id).await.map_err(|refusal| refusal.0))?.is_some());
    }
    Ok(Json(json!({ "pruned_count": count })))
}

/// With its runs, which are cancelled first.
async fn remove(guest: &Guest, thread_id: String) -> Answer<()> {
    for run in runs::find(guest, &thread_id, runs::UNFINISHED.into(), usize::MAX).await? {
        runs::stop_run(guest, run.id.to_string(), StopReason::Cancelled.into(), true).await?;
    }
    Ok(guest.call(Api::delete_thread, v1::DeleteThreadRequest { thread_id }).await.map(drop)?)
}

pub(super) async fn copy(guest: Guest, names: Names, fields: Fields) -> Answer {
    fields.finish()?;
    let copy = guest
        .call(Api::fork_thread, v1::ForkThreadRequest { thread_id: names.thread, ..<_>::default() })
        .await?;
    show(&guest, &copy.thread.unwrap_or_default().id).await
}

pub(super) async fn join(_: Guest, fields: Fields) -> Answer {
    Err(fields
        .refuse("stream_mode", "is not supported for a thread; join a run's stream, or use /stream/events")
        .into())
}

pub(super) async fn search(guest: Guest, mut fields: Fields) -> Answer<Response> {
    let (search, listing) = (criteria(&guest, &mut fields).await?, Listing::read(&mut fields)?);
    let order = match fields
        .choice("sort_by", &["created_at", "updated_at", "state_updated_at", "thread_id", "status"])?
    {
        "created_at" => ThreadOrder::Created,
        "thread_id" => ThreadOrder::Id,
        "status" => ThreadOrder::Phase,
        _ => ThreadOrder::Updated,
    };
    let order = (order, fields.choice("sort_order", &["desc", "asc"])? == "asc");
    fields.unsupported("extract", "select `values`")?;
    fields.finish()?;
    let threads = guest
        .api
        .control
        .store()
        .search_threads(guest.tenant(), &search, order, (listing.offset, listing.limit))
        .await?;
    let shared = Arc::new((guest, listing));
    let describe = move |thread: ThreadRecord| {
        let shared = Arc::clone(&shared);
        async move {
            let (guest, listing) = &*shared;
            Ok(listing.select(describe(guest, &thread, listing.wants("values")).await?)?)
        }
    };
    array(stream::iter(threads).map(describe).buffered(AT_ONCE)).await
}

pub(super) async fn count(guest: Guest, mut fields: Fields) -> Answer {
    let search = criteria(&guest, &mut fields).await?;
    fields.finish()?;
    Ok(Json(guest.api.control.store().count_threads(guest.tenant(), &search).await?.into()))
}

async fn criteria(guest: &Guest, fields: &mut Fields) -> Answer<ThreadSearch> {
    let user = read::optional(&guest.may(v1::ListThreadsRequest::default()).await?.user)?;
    let mut metadata = metadata::stored(fields.object("metadata")?);
    limits::check_metadata(&metadata)?;
    let names_agent = |key: &String, name: &mut String| {
        ["graph_id", "assistant_id"].contains(&key.as_str()) && !name.contains('\0')
    };
    let agents = metadata.extract_if(.., names_agent).collect();
    fields.unsupported("values", "a thread's state is not indexed; search by metadata")?;
    let phase = match fields.choice("status", &["any", "idle", "busy", "interrupted", "error"])? {
        "idle" => Some(ThreadPhase::Idle),
        "busy" => Some(ThreadPhase::Busy),
        "interrupted" => Some(ThreadPhase::Asking),
        "error" => Some(ThreadPhase::Failed),
        _ => None,
    };
    Ok(ThreadSearch { user, metadata, agents, ids: ids(fields, "ids")?, phase })
}

fn ids(fields: &mut Fields, key: &str) -> Result<Option<Vec<String>>, Invalid> {
    let ids: Option<Vec<String>> = fields.take(key)?;
    if ids.as_ref().is_some_and(|ids| ids.len() > PAGE as usize) {
        return Err(fields.refuse(key, format!("has more than {PAGE}")));
    }
    let check =
        |id: &String| id.parse::<longrun_core::id::ThreadId>().map(drop).map_err(|invalid| invalid.at(key));
    ids.iter().flatten().try_for_each(check).map(|()| ids)
}

fn ttl(fields: &mut Fields) -> Result<Option<well_known::Duration>, Invalid> {
    let mut ttl = fields.inner("ttl")?;
    ttl.choice("strategy", &["delete"])?;
    let minutes = ttl.duration("ttl", 60.0)?;
    ttl.finish().map(|()| minutes.map(Into::into))
}
