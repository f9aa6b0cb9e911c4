//! Bodies that take long. An error breaks the connection, since clients take a clean end for the run's.

use std::{io::Write, time::Duration};

use axum::{
    body::Body,
    response::{AppendHeaders, IntoResponse, Response},
};
use futures::{Stream, StreamExt, stream};
use http::{HeaderName, header};
use serde_json::Value;
use tonic::Status;

/// The JavaScript client gives a stream up after three times this.
const HEARTBEAT: Duration = Duration::from_secs(5);

pub(super) fn event(sink: &mut Vec<u8>, name: &str, data: &Value, id: impl std::fmt::Display) {
    // A subagent's namespace holds the id of its call, which a provider chose.
    let name = name.replace(char::is_control, "_");
    let _ = write!(sink, "event: {name}\ndata: ");
    let _ = serde_json::to_writer(&mut *sink, data);
    let _ = write!(sink, "\nid: {id}\n\n");
}

pub(super) fn events(
    headers: Vec<(HeaderName, String)>,
    pieces: impl Stream<Item = Result<Vec<u8>, Status>> + Send + 'static,
) -> Response {
    respond("text/event-stream; charset=utf-8", ": heartbeat\n\n", headers, pieces)
}

/// The headers go out at once, so that a client knows where to ask again.
pub(super) fn json(
    headers: Vec<(HeaderName, String)>,
    value: impl Future<Output = Result<Value, Status>> + Send + 'static,
) -> Response {
    respond("application/json", "\n", headers, stream::once(async { Ok(value.await?.to_string().into()) }))
}

fn respond(
    media_type: &'static str,
    heartbeat: &'static str,
    headers: Vec<(HeaderName, String)>,
    pieces: impl Stream<Item = Result<Vec<u8>, Status>> + Send + 'static,
) -> Response {
    let beating = stream::unfold(Box::pin(pieces), move |mut pieces| async move {
        let piece = tokio::time::timeout(HEARTBEAT, pieces.next())
            .await
            .unwrap_or_else(|_| Some(Ok(heartbeat.into())))?;
        // What is before an error must be sent first: the headers above all.
        if piece.is_err() {
            tokio::task::yield_now().await;
        }
        Some((piece, pieces))
    });
    let fixed = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (fixed, AppendHeaders(headers), Body::from_stream(beating)).into_response()
}
