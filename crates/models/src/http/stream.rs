//! Reads a response's events, with bounds on silence and on memory.

use std::{
    error::Error,
    fmt,
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use longrun_core::limits;
use reqwest::Response;
use sse_stream::SseByteStream;
use tokio::{
    task::yield_now,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;

use super::Failure;
use crate::draft::{Draft, Flow, Reader};

/// Keep-alives show that a server is there, not that its model is. They buy this many idle timeouts.
const KEEP_ALIVE_PERIODS: u32 = 3;
/// One event may hold a whole reply, with its escapes.
const EVENT_BYTES: usize = 2 * limits::MESSAGE_BYTES;
/// The wait for the body's end after the last event. Only a body that was read out frees its connection.
const DRAIN: Duration = Duration::from_millis(50);

const GATHERED_BYTES: usize = 16 * 1024;

/// What the loop over events tells the loop over bytes beneath it.
#[derive(Default)]
struct Pulse {
    bytes_since_event: AtomicUsize,
    progressed: AtomicBool,
}

/// Carries a failure through the event parser.
#[derive(Debug)]
struct Interrupted(Failure);

pub(super) async fn read(
    response: Response,
    idle: Duration,
    reader: &mut impl Reader,
    draft: &mut Draft<'_>,
) -> Result<(), Failure> {
    let pulse = Arc::new(Pulse::default());
    let mut events = SseByteStream::new(chunks(response, idle, pulse.clone()));
    while let Some(event) = next_event(&mut events, draft).await {
        let event = event.map_err(failure)?;
        pulse.bytes_since_event.store(0, Relaxed);
        let data = event.data.as_deref().unwrap_or_default().trim_ascii();
        let before = draft.bytes();
        match event.event.as_deref() {
            Some("error") => return Err(Failure::in_stream(data)),
            Some("ping") => {}
            _ if data.is_empty() => {}
            _ if reader.read(data, draft)? == Flow::Done => {
                let _ = timeout(DRAIN, next_event(&mut events, draft)).await;
                break;
            }
            _ => {}
        }
        pulse.progressed.fetch_or(draft.bytes() > before, Relaxed);
    }
    Ok(())
}

/// Deltas that have arrived together leave as one, and none waits for the next.
async fn next_event<S: Stream + Unpin>(events: &mut S, draft: &mut Draft<'_>) -> Option<S::Item> {
    poll_fn(|context| {
        let next = events.poll_next_unpin(context);
        if next.is_pending() {
            draft.tell();
        }
        next
    })
    .await
}

fn chunks(
    response: Response,
    idle: Duration,
    pulse: Arc<Pulse>,
) -> BoxStream<'static, Result<Bytes, Interrupted>> {
    let body = Body { response, idle, pulse, progress: Instant::now(), end: None };
    // In a task of its own, or each chunk that is gathered would poll the whole of the run.
    let step = |mut body: Box<Body>| async {
        let next = async { Ok(body.next().await?.map(|bytes| (bytes, body))) };
        let read = AbortOnDropHandle::new(tokio::spawn(next)).await;
        read.map_err(|error| Interrupted(Failure::unreadable(error)))?
    };
    stream::try_unfold(Box::new(body), step).boxed()
}

struct Body {
    response: Response,
    idle: Duration,
    pulse: Arc<Pulse>,
    /// When the reply last grew.
    progress: Instant,
    /// What followed the bytes that were last returned, if it was not more bytes.
    end: Option<reqwest::Result<Option<Bytes>>>,
}

impl Body {
    async fn next(&mut self) -> Result<Option<Bytes>, Interrupted> {
        let now = Instant::now();
        if self.pulse.progressed.swap(false, Relaxed) {
            self.progress = now;
        }
        let patience = self.idle * KEEP_ALIVE_PERIODS;
        let (deadline, waited) = (now + self.idle, self.idle).min((self.progress + patience, patience));
        let next = match self.end.take() {
            Some(end) => Ok(end),
            None => timeout_at(deadline, self.response.chunk()).await,
        };
        let bytes = match next {
            // A timeout never fires while chunks are always ready.
            Ok(Ok(Some(chunk))) if now < deadline => self.gather(chunk).await,
            Ok(Ok(None)) => return Ok(None),
            Ok(Err(error)) => {
                return Err(Interrupted(Failure::transport("broke the connection in mid-reply", error)));
            }
            _ => return Err(Interrupted(Failure::stalled(waited))),
        };
        if self.pulse.bytes_since_event.fetch_add(bytes.len(), Relaxed) > EVENT_BYTES {
            return Err(Interrupted(Failure::too_large()));
        }
        Ok(Some(bytes))
    }

    /// Adds the chunks that have arrived too, so that their deltas travel on as one. The connection's
    /// task hands them over one at a time, and needs a turn for each.
    async fn gather(&mut self, first: Bytes) -> Bytes {
        let mut bytes = Vec::from(first);
        while bytes.len() < GATHERED_BYTES && self.end.is_none() {
            tokio::select! {
                biased;
                next = self.response.chunk() => match next {
                    Ok(Some(chunk)) => bytes.extend_from_slice(&chunk),
                    end => self.end = Some(end),
                },
                () = yield_now() => break,
            }
        }
        bytes.into()
    }
}

fn failure(error: sse_stream::Error) -> Failure {
    match error {
        sse_stream::Error::Body(cause) => match cause.downcast::<Interrupted>() {
            Ok(interrupted) => interrupted.0,
            Err(other) => Failure::unreadable(&*other),
        },
        other => Failure::unreadable(other),
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the stream was interrupted")
    }
}

impl Error for Interrupted {}
