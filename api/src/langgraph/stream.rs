//! One run's stream, until it ends or is interrupted.
//!
//! An event's id is a cursor. One item may give several events, whose ids are the cursor before it and then
//! `~RUN.POSITION.RANK`, so that a client resumes between them.

use async_stream::try_stream;
use axum::response::Response;
use futures::{Stream, TryStreamExt};
use http::header::{CONTENT_LOCATION, LOCATION};
use longrun_core::{id::Seq, invalid::Invalid};
use longrun_langgraph::{
    history, run,
    stream::{ModeWriter, Modes, Part},
};
use longrun_proto::v1::RunStatus;
use serde_json::json;
use tonic::Status;

use super::{
    Answer, Fields, Guest, Names, ending, options, runs, sse,
    start::Start,
    teller::{Heard, Teller},
};
use crate::follow::{self, Admitted, Watched};

/// Where a client's stream begins.
#[derive(Default)]
struct Opening {
    cursor: String,
    after: Seq,
    /// The item of which it has had a part, and the rank of that.
    partial: Option<(String, usize)>,
    /// Whether it has had any of this stream before.
    is_resumed: bool,
    /// The position up to which it has the thread's state.
    known: Option<Seq>,
}

pub(super) async fn create(guest: Guest, names: Names, fields: Fields) -> Answer<Response> {
    let start = Start::read(&guest, &names.thread, fields, true).await?;
    let modes = start.modes.clone();
    let (admitted, resumed) = start.launch_and_watch(&guest).await?;
    let (cursor, after) = resumed.unwrap_or_else(|| (follow::start(admitted.run.id), Seq(0)));
    respond(guest, admitted, modes, Opening { cursor, after, ..Opening::default() }).await
}

pub(super) async fn join(guest: Guest, names: Names, mut fields: Fields) -> Answer<Response> {
    let run = runs::record(&guest, &names).await?;
    let own = run.metadata.get(run::STREAM);
    if let Some(own) = own.filter(|_| !fields.has("stream_mode")) {
        fields.set("stream_mode", own.as_str());
    } else if own.is_some_and(|own| own.ends_with("subgraphs")) && !fields.has("stream_subgraphs") {
        fields.set("stream_subgraphs", true);
    }
    let (modes, cancels) =
        (options::modes(&mut fields)?, fields.flag("cancel_on_disconnect")?.unwrap_or(false));
    let known = history::position("checkpoint_id", &fields.value("checkpoint_id"))?;
    // For a client that reconnects before it has had any id.
    let from = fields.take("from")?.unwrap_or_else(|| follow::start(run.id));
    fields.finish()?;

    let last = guest.header("last-event-id").filter(|id| !["-1", "0", "0-0"].contains(id));
    let (cursor, partial) = last.map_or((from.as_str(), None), |id| {
        id.split_once('~').map_or((id, None), |(cursor, part)| (cursor, Some(part)))
    });
    let partial = partial.map(|part| {
        part.rsplit_once('.').and_then(|(item, rank)| Some((item.to_owned(), rank.parse().ok()?)))
    });
    let partial = partial
        .map(|read| read.ok_or_else(|| Invalid::new("Last-Event-ID", "did not come from a stream")))
        .transpose()?;
    let Watched { run, after, updates } = guest.api.watch(guest.tenant().clone(), run.id, cursor).await?;
    let known = known.filter(|seq| last.is_none() && *seq <= run.progress.seq);
    let opening = Opening { cursor: cursor.to_owned(), after, partial, is_resumed: last.is_some(), known };
    let tether = ending::tether_of_joiner(&guest, &run, cancels).await?;
    respond(guest, Admitted { run, tether, updates }, modes, opening).await
}

async fn respond(guest: Guest, admitted: Admitted, modes: Modes, opening: Opening) -> Answer<Response> {
    let path = runs::path(&admitted.run);
    // The Python client reconnects with no query but this one.
    let from = String::from_iter(url::form_urlencoded::byte_serialize(opening.cursor.as_bytes()));
    let location =
        format!("{path}/stream?stream_mode={modes}&stream_subgraphs={}&from={from}", modes.has_subgraphs());
    let teller = Teller::new(
        guest,
        admitted.run.clone(),
        opening.after,
        (modes.needs_history(), modes.has_subgraphs()),
    )
    .await?;
    Ok(sse::events(
        vec![(LOCATION, location), (CONTENT_LOCATION, path)],
        tell(teller, admitted, modes, opening),
    ))
}

fn tell(
    mut teller: Teller,
    admitted: Admitted,
    modes: Modes,
    opening: Opening,
) -> impl Stream<Item = Result<Vec<u8>, Status>> {
    let Admitted { run, mut tether, mut updates } = admitted;
    let Opening { mut cursor, after, mut partial, is_resumed, mut known } = opening;
    let (mut writer, mut sink) = (ModeWriter::new(modes, is_resumed), Vec::new());
    if !is_resumed {
        sse::event(
            &mut sink,
            "metadata",
            &json!({ "run_id": run.id, "thread_id": run.thread_id, "attempt": 1 }),
            &cursor,
        );
        if after > Seq(0) {
            write(&mut sink, writer.write(&teller.root, &teller.root.recap()), |_| cursor.clone());
        }
    }
    try_stream! {
        loop {
            if !sink.is_empty() {
                yield std::mem::take(&mut sink);
            }
            let next = async {
                let (update, cursor) = updates.try_next().await?.ok_or_else(|| Status::internal("the stream has no end"))?;
                Ok::<_, Status>((teller.hear(update).await.map_err(|refusal| refusal.0)?, cursor))
            };
            // From here on the stream ends because of the run or this node, and not because the client left.
            let (heard, next) = next.await.inspect_err(|_| tether.release())?;
            match heard {
                Heard::Told(of, position, told) => {
                    let mut parts = writer.write(teller.narrator(of), &told);
                    if let Some(seq) = known {
                        let is_reached = teller.root.position() >= seq;
                        parts = if is_reached { writer.write(&teller.root, &teller.root.recap()) } else { Vec::new() };
                        known = known.filter(|_| !is_reached);
                    }
                    let item = position.map(|seq| format!("{:x}.{seq}", of.0.as_u128() as u32));
                    if let Some((_, had)) = partial.take_if(|(partial, _)| Some(&*partial) == item.as_ref()) {
                        parts.retain(|part| part.rank > had);
                    }
                    write(&mut sink, parts, |rank| item.as_ref().map_or_else(|| next.clone(), |item| format!("{cursor}~{item}.{rank}")));
                }
                Heard::Interrupted(open) => break write(&mut sink, writer.interrupt(&teller.root, &open), |_| next.clone()),
                Heard::Ended(ended) => {
                    if matches!(ended.status(), RunStatus::Failed | RunStatus::TimedOut) {
                        let reason = ended.stop_reason().as_str_name().trim_start_matches("STOP_REASON_").to_lowercase();
                        let message = if ended.stop_detail.is_empty() { &reason } else { &ended.stop_detail };
                        sse::event(&mut sink, "error", &json!({ "error": reason, "message": message }), &next);
                    }
                    break;
                }
                Heard::Nothing => {}
            }
            cursor = next;
        }
        tether.release();
        yield sink;
    }
}

fn write(sink: &mut Vec<u8>, parts: Vec<Part>, id: impl Fn(usize) -> String) {
    parts.iter().for_each(|part| sse::event(sink, &part.event, &part.data, id(part.rank)));
}
