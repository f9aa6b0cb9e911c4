//! A thread's state and its history.

use axum::{Json, response::Response};
use futures::{StreamExt, stream};
use longrun_core::{
    breakpoints::{MODEL, TOOLS},
    id::Seq,
    invalid::{Invalid, quote},
    message::{Message, Part},
    run::Status,
    state::MESSAGES,
};
use longrun_langgraph::{
    View,
    history::{self, History, Present},
    input,
    interrupt::Interrupt,
    metadata,
};
use longrun_proto::v1::{self, thread_service_server::ThreadService};
use longrun_store::{RunRecord, ThreadRecord};
use serde_json::{Value, json};

use super::{
    Answer, Fields, Guest, Names,
    fields::to_struct,
    listing::{Listing, array, select},
    runs, threads,
};
use crate::{
    Api,
    convert::{read, write},
};

pub(super) async fn log(guest: &Guest, thread: &ThreadRecord) -> Answer<History> {
    Ok(History::new(thread.id.clone(), guest.api.control.whole_log(thread).await?))
}

/// The thread's run and its interrupts, if it waits for a person or a client.
pub(super) async fn asking(
    guest: &Guest,
    thread: &ThreadRecord,
) -> Answer<Option<(RunRecord, Vec<Interrupt>)>> {
    let (Some(head), control) = (thread.head, &guest.api.control) else { return Ok(None) };
    let run = control.run(guest.tenant(), head).await?;
    if run.progress.status != Status::Waiting {
        return Ok(None);
    }
    let open = Interrupt::all(control.store().requests_of(guest.tenant(), head).await?);
    Ok((!open.is_empty()).then_some((run, open)))
}

async fn present(guest: &Guest, thread: &ThreadRecord) -> Answer<Present> {
    let interrupts = asking(guest, thread).await?.map(|(_, open)| open).unwrap_or_default();
    Ok(Present { is_busy: thread.head.is_some(), interrupts })
}

pub(super) async fn get(guest: Guest, names: Names, mut fields: Fields) -> Answer {
    let named = Some(names.checkpoint)
        .filter(|id| !id.is_empty())
        .map_or_else(|| fields.value("checkpoint"), Value::from);
    let (at, selected) = (history::position("checkpoint", &named)?, fields.list("select")?);
    fields.unsupported("subgraphs", "a subgraph has no checkpoints of its own")?;
    fields.finish()?;
    let thread = threads::record(&guest, &names.thread).await?;
    let log = log(&guest, &thread).await?;
    let state = match at.filter(|seq| *seq != log.view().checkpoint()) {
        None => log.state(&present(&guest, &thread).await?),
        Some(seq) => {
            log.state_at(log.find(seq).ok_or_else(|| Invalid::new("checkpoint", "is not of this thread"))?)
        }
    };
    Ok(Json(select(state, &selected)?))
}

pub(super) async fn history(guest: Guest, names: Names, mut fields: Fields) -> Answer<Response> {
    let (listing, wanted) = (Listing::read(&mut fields)?, fields.object("metadata")?);
    let before = history::position("before", &fields.value("before"))?;
    let only = history::position("checkpoint", &fields.value("checkpoint"))?;
    fields.finish()?;
    let thread = threads::record(&guest, &names.thread).await?;
    let (log, present) = (log(&guest, &thread).await?, present(&guest, &thread).await?);
    let (head, latest) = (log.view().checkpoint(), listing.select(log.state(&present))?);
    let marks = log.checkpoints().into_iter().rev().filter(|mark| {
        before.is_none_or(|before| mark.seq < before)
            && only.is_none_or(|only| mark.seq == only)
            && metadata::contains(&history::metadata(&log.thread, *mark), &wanted)
    });
    let marks = Vec::from_iter(marks.skip(listing.offset).take(listing.limit));
    let state = move |mark: history::Mark| {
        Ok(if mark.seq == head { latest.clone() } else { listing.select(log.state_at(mark))? })
    };
    array(stream::iter(marks).map(state)).await
}

pub(super) async fn update(guest: Guest, names: Names, mut fields: Fields) -> Answer {
    let (mut writes, node) = (fields.object("values")?, fields.text("as_node")?);
    let named = history::position("checkpoint", &fields.value("checkpoint"))?;
    let from = named.or(history::position("checkpoint_id", &fields.value("checkpoint_id"))?);
    fields.finish()?;
    let thread = threads::record(&guest, &names.thread).await?;
    check_node(&guest, &thread, &node).await?;
    let log = log(&guest, &thread).await?;
    if from > Some(thread.seq) {
        return Err(Invalid::new("checkpoint", "is not of this thread").into());
    }
    // The latest checkpoint of a graph that was cut off lies inside its run.
    let unfinished = || log.continuation(thread.seq).ok().filter(|seq| *seq < thread.seq);
    let back = from.and_then(|seq| log.restart_at(seq).or_else(unfinished));
    if let Some(messages) = writes.get_mut(MESSAGES) {
        *messages = written(messages, &log.view_at(back.unwrap_or(thread.seq)))?;
    }
    let (writes, checkpoint) = (to_struct("values", &writes)?, back.map(|seq| write::number(seq.0)));
    let request = v1::UpdateThreadStateRequest { thread_id: names.thread, values: None, writes, checkpoint };
    let end: Seq = read::position(guest.call(Api::update_thread_state, request).await?.position);
    let checkpoint = history::checkpoint(&thread.id, end);
    Ok(Json(
        json!({ "checkpoint": checkpoint, "configurable": checkpoint, "checkpoint_id": history::id(end) }),
    ))
}

pub(super) async fn patch(_: Guest, fields: Fields) -> Answer {
    Err(fields
        .refuse("metadata", "is not supported for a checkpoint, which never changes; update the thread's")
        .into())
}

/// What an agent that is no graph does next follows from its messages, whichever of its nodes wrote them.
async fn check_node(guest: &Guest, thread: &ThreadRecord, node: &str) -> Answer<()> {
    if ["", "__start__", "__input__"].contains(&node) {
        return Ok(());
    }
    let is_graph = match runs::find(guest, thread.id.as_str(), Vec::new(), 1).await?.first() {
        Some(last) => guest.api.control.agent(guest.tenant(), &last.agent).await?.graph.is_some(),
        None => false,
    };
    match !is_graph && [MODEL, TOOLS, "agent"].contains(&node) {
        true => Ok(()),
        false => Err(Invalid::new(
            "as_node",
            "is not supported: an update does not choose the next nodes; name a checkpoint",
        )
        .into()),
    }
}

/// Messages as a write takes them.
fn written(messages: &Value, view: &View) -> Result<Value, Invalid> {
    let refuse = |problem: String| Invalid::new("values.messages", problem);
    let write = |(id, message): input::Given| {
        let role = match &message {
            Message::User(parts) if parts.iter().all(|part| matches!(part, Part::Text(_))) => "user",
            Message::Assistant(said) if said.calls.is_empty() => "assistant",
            Message::System(_) => "system",
            _ => {
                return Err(refuse(
                    "an update takes no image, tool call or result; give those as a run's input".into(),
                ));
            }
        };
        if !view.takes_write(&id) {
            return Err(refuse(format!(
                "{} cannot be replaced; go on from the checkpoint before it",
                quote(&id)
            )));
        }
        Ok(json!({ "role": role, "content": message.text(), "id": Some(id).filter(|id| !id.is_empty()) }))
    };
    input::messages("values.messages", messages)?.into_iter().map(write).collect()
}
