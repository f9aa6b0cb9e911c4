//! The routes that LangGraph's clients call. They keep nothing.
//!
//! A route first passes the rule of a gRPC call, through [`Guest::call`] or [`Guest::may`]. Only then may it use
//! `control` or the store itself.

mod assistants;
mod commands;
mod crons;
mod ending;
mod events;
mod fields;
mod listing;
mod options;
mod resume;
mod runs;
mod sse;
mod start;
mod state;
mod store;
mod stream;
mod teller;
mod threads;

use axum::{
    Json, Router,
    response::{IntoResponse, Response},
    routing::{get, patch, post},
};
use http::StatusCode;
use longrun_control::ControlError;
use longrun_core::invalid::Invalid;
use longrun_store::StoreError;
use serde_json::{Value, json};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use self::fields::{Fields, Names};
use crate::{
    Api,
    access::Guest,
    error::{HttpError, status},
};

type Answer<T = Json<Value>> = Result<T, Refusal>;

/// A status as these clients expect it.
struct Refusal(Status);

/// Fields of gRPC's requests, and the options that they come from.
const OPTIONS: [(&str, &str); 8] = [
    ("agent", "assistant_id"),
    ("pause_after", "interrupt_after"),
    ("pause_before", "interrupt_before"),
    ("start_time", "after_seconds"),
    ("step_limit", "config.recursion_limit"),
    ("timing.cron", "schedule"),
    ("timing.end_time", "end_time"),
    ("timing.tz", "timezone"),
];

pub(crate) fn routes(api: Api) -> Router {
    let run = Router::new()
        .route("/", get(runs::get).delete(runs::delete))
        .route("/cancel", post(runs::cancel))
        .route("/join", get(ending::join))
        .route("/stream", get(stream::join));
    let runs = Router::new()
        .route("/stream", post(stream::create))
        .route("/wait", post(ending::wait))
        .route("/crons", post(crons::create))
        .nest("/{run}", run);
    Router::new()
        .route("/assistants", post(assistants::create))
        .route("/assistants/search", post(assistants::search))
        .route("/assistants/count", post(assistants::count))
        .route(
            "/assistants/{name}",
            get(assistants::get).patch(assistants::update).delete(assistants::delete),
        )
        .route("/assistants/{name}/versions", post(assistants::versions))
        .route("/assistants/{name}/latest", post(assistants::set_latest))
        .route("/assistants/{name}/graph", get(assistants::graph))
        .route("/assistants/{name}/schemas", get(assistants::schemas))
        .route("/assistants/{name}/subgraphs", get(assistants::subgraphs))
        .route("/assistants/{name}/subgraphs/{namespace}", get(assistants::subgraphs))
        .route("/threads", post(threads::create))
        .route("/threads/search", post(threads::search))
        .route("/threads/count", post(threads::count))
        .route("/threads/prune", post(threads::prune))
        .route("/threads/{thread}", get(threads::get).patch(threads::update).delete(threads::delete))
        .route("/threads/{thread}/copy", post(threads::copy))
        .route("/threads/{thread}/state", get(state::get).post(state::update).patch(state::patch))
        .route("/threads/{thread}/state/checkpoint", post(state::get))
        .route("/threads/{thread}/state/{checkpoint}", get(state::get))
        .route("/threads/{thread}/history", get(state::history).post(state::history))
        .route("/threads/{thread}/commands", post(commands::command))
        .route("/threads/{thread}/stream", get(threads::join))
        .route("/threads/{thread}/stream/events", post(events::events))
        .route("/threads/{thread}/runs", get(runs::list).post(runs::create))
        .nest("/threads/{thread}/runs", runs.clone())
        .route("/runs", post(runs::create))
        .route("/runs/batch", post(runs::batch))
        .route("/runs/cancel", post(runs::cancel_many))
        .route("/runs/crons/search", post(crons::search))
        .route("/runs/crons/count", post(crons::count))
        .route("/runs/crons/{name}", patch(crons::update).get(crons::get).delete(crons::delete))
        .nest("/runs", runs)
        .route("/store/items", get(store::get).put(store::put).delete(store::delete))
        .route("/store/items/search", post(store::search))
        .route("/store/namespaces", post(store::namespaces))
        .with_state(api)
}

/// Front ends ask these before they have a key.
pub(crate) fn open_routes() -> Router {
    let info = json!({ "version": env!("CARGO_PKG_VERSION"), "flags": { "assistants": true, "crons": true }, "host": { "kind": "self-hosted" } });
    Router::new()
        .route("/ok", get(async || Json(json!({ "ok": true }))))
        .route("/info", get(async || Json(info)))
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = self.0.code();
        let mut response = HttpError::from(self.0).into_response();
        match code {
            Code::InvalidArgument | Code::OutOfRange => {
                *response.status_mut() = StatusCode::UNPROCESSABLE_ENTITY
            }
            Code::FailedPrecondition => *response.status_mut() = StatusCode::CONFLICT,
            _ => {}
        }
        response
    }
}

impl From<Status> for Refusal {
    fn from(refused: Status) -> Self {
        let renamed = refused.get_details_bad_request().and_then(|mut bad| {
            let fault = bad.field_violations.pop()?;
            let (_, option) =
                OPTIONS.iter().find(|(field, _)| *field == fault.field.trim_start_matches("run."))?;
            Some(status(Invalid::new(*option, fault.description).into()))
        });
        Self(renamed.unwrap_or(refused))
    }
}

macro_rules! refusals {
    ($($error:ty),*) => {$(
        impl From<$error> for Refusal {
            fn from(error: $error) -> Self {
                Self(status(error.into()))
            }
        }
    )*};
}

refusals!(Invalid, StoreError, ControlError);

/// What is not there is `None`.
fn found<T>(answer: Result<T, Status>) -> Result<Option<T>, Status> {
    match answer {
        Err(status) if status.code() == Code::NotFound => Ok(None),
        answer => answer.map(Some),
    }
}

fn time(time: Option<longrun_proto::well_known::Timestamp>) -> Option<String> {
    time.map(|time| crate::convert::read::time(time).rfc3339())
}
