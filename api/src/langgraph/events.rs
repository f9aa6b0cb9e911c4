//! The thread protocol's stream: the latest run from its start, and then every later one.

use std::time::Duration;

use async_stream::try_stream;
use axum::response::Response;
use futures::TryStreamExt;
use longrun_core::{
    frame::Frame,
    id::{RunId, Seq, ThreadId},
    invalid::Invalid,
    prompt::Digest,
    time::Timestamp,
};
use longrun_langgraph::{
    history,
    stream::{EventWriter, Filter},
};
use longrun_proto::v1::RunStatus;
use longrun_store::ThreadRecord;
use tonic::Status;

use super::{
    Answer, Guest, Names,
    fields::Body,
    found, sse, state,
    teller::{Heard, Teller},
    threads,
};
use crate::{error::draining, follow::Watched};

/// How soon a run is noticed that the bus does not tell of.
const POLL: Duration = Duration::from_secs(1);
/// How long the Python client may take to open a stream.
const OPENING: Duration = Duration::from_secs(5);

/// Tells a thread's streams to look for a new run.
pub(super) fn announce(guest: &Guest, thread: &ThreadId) {
    guest.api.control.bus().broadcast(topic(guest, thread.as_str()), Frame::Changed.encode());
}

/// The bus knows only runs.
fn topic(guest: &Guest, thread: &str) -> RunId {
    RunId(Digest::of(format!("{} {thread}", guest.tenant()).as_bytes()).0)
}

pub(super) async fn events(guest: Guest, names: Names, Body(body): Body) -> Answer<Response> {
    let filter: Filter =
        serde_json::from_value(body).map_err(|error| Invalid::new("body", error.to_string()))?;
    filter.check()?;
    let mut news = guest.api.control.bus().subscribe(topic(&guest, &names.thread)).await;
    let thread = found(threads::record(&guest, &names.thread).await)?;
    let mut next = match &thread {
        Some(thread) => first_run(&guest, thread, filter.since()).await?,
        None => None,
    };
    // The Python client takes the first end that it hears for that of its own run, and may listen before or after it starts
    // that. So an end is replayed only if it is recent, and no new run follows at once.
    let mut ended =
        next.take_if(|_| filter.awaits_an_end() && thread.as_ref().is_some_and(|it| it.head.is_none()));
    if let Some(id) = ended {
        let run = guest.api.control.store().run(guest.tenant(), id).await?;
        ended = ended.filter(|_| {
            run.and_then(|run| run.ended_at).is_some_and(|at| at.plus(OPENING) > Timestamp::now())
        });
    }
    let mut after = thread.map(|thread| thread.seq).unwrap_or_default();
    let mut writer = EventWriter::new(filter);
    let pieces = try_stream! {
        yield b": open\n\n".to_vec();
        loop {
            let Some(id) = next.take() else {
                let heard = tokio::time::timeout(POLL, news.next());
                guest.api.draining.run_until_cancelled(heard).await.ok_or_else(draining).map(drop)?;
                next = next_run(&guest, &names.thread, after).await.map_err(|refusal| refusal.0)?.or(ended.take());
                continue;
            };
            guest.check_login_again().await?;
            // A fork's log names the runs of its source, and a run may have been deleted.
            let watched = found(guest.api.watch(guest.tenant().clone(), id, "").await)?;
            let Some(Watched { run, mut updates, .. }) = watched.filter(|it| it.run.thread_id.as_str() == names.thread) else {
                after = found(threads::record(&guest, &names.thread).await)?.map_or(after, |thread| thread.seq);
                continue;
            };
            let mut teller = Teller::new(guest.clone(), run, Seq(0), (true, true)).await.map_err(|refusal| refusal.0)?;
            loop {
                let (update, _) = updates.try_next().await?.ok_or_else(|| Status::internal("the stream has no end"))?;
                let heard = teller.hear(update).await.map_err(|refusal| refusal.0)?;
                match &heard {
                    Heard::Told(of, _, told) => writer.write(&teller.root, teller.narrator(*of), told),
                    Heard::Interrupted(open) => writer.interrupt(&teller.root, open),
                    // It never started, and so has logged no end.
                    Heard::Ended(ended) if teller.root.position() == Seq(0) => match ended.status() {
                        RunStatus::Cancelled => writer.lifecycle(&teller.root, "end", "interrupted", None),
                        _ => writer.lifecycle(&teller.root, "end", "failed", Some(&ended.stop_detail)),
                    },
                    Heard::Ended(_) | Heard::Nothing => {}
                }
                let mut sink = Vec::new();
                for event in writer.take() {
                    sse::event(&mut sink, event["method"].as_str().unwrap_or_default(), &event, &event["seq"]);
                }
                if !sink.is_empty() {
                    yield sink;
                }
                if matches!(heard, Heard::Ended(_)) {
                    break;
                }
            }
            if teller.root.position() > Seq(0) {
                after = teller.root.position();
            }
            next = next_run(&guest, &names.thread, after).await.map_err(|refusal| refusal.0)?;
        }
    };
    Ok(sse::events(Vec::new(), pieces))
}

/// No earlier one, or a client would take that one's end for the end of the run that it has just started.
async fn first_run(guest: &Guest, thread: &ThreadRecord, since: Option<Seq>) -> Answer<Option<RunId>> {
    if since.is_none() && thread.head.is_some() {
        return Ok(thread.head);
    }
    let log = state::log(guest, thread).await?;
    match log.run_at(since.unwrap_or(thread.seq)) {
        None => next_run(guest, thread.id.as_str(), Seq(0)).await,
        run => Ok(run),
    }
}

async fn next_run(guest: &Guest, thread: &str, after: Seq) -> Answer<Option<RunId>> {
    let Some(thread) = found(threads::record(guest, thread).await)? else { return Ok(None) };
    let later = guest.api.control.store().entries(thread.key, after, thread.seq).await?;
    Ok(later.iter().find_map(history::started).or(thread.head))
}
