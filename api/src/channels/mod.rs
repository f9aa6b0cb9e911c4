//! `POST /v1/channels/NAME`. A service has no login: its signature stands for one, and is checked before all else.

mod answers;
mod messages;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{Path, State},
    response::{IntoResponse, Response},
    routing::post,
};
use http::{HeaderMap, StatusCode};
use longrun_channels::{Channel, ChannelSettings, Channels, Inbound, Post, Receipt, Rejection};
use longrun_control::{Control, ControlError};
use longrun_core::invalid::Invalid;
use serde_json::json;

const BODY_BYTES: usize = 1024 * 1024;
const BODY_WITHIN: Duration = Duration::from_secs(10);
/// For a call to the service while it waits for the response. Slack waits three seconds.
const CALL_WITHIN: Duration = Duration::from_secs(2);

struct Reception {
    control: Control,
    channels: Channels,
}

/// Takes in what one channel is sent.
#[derive(Clone, Copy)]
struct Desk<'a> {
    control: &'a Control,
    channel: &'a Channel,
}

pub fn channel_routes(control: Control, settings: &ChannelSettings) -> Result<Router, Invalid> {
    let reception = Arc::new(Reception { control, channels: settings.open(CALL_WITHIN)? });
    Ok(Router::new().route("/v1/channels/{name}", post(receive)).with_state(reception))
}

async fn receive(
    State(reception): State<Arc<Reception>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let Some(channel) = reception.channels.get(&name) else {
        return refuse(StatusCode::NOT_FOUND, "there is no such channel");
    };
    let body = match tokio::time::timeout(BODY_WITHIN, to_bytes(body, BODY_BYTES)).await {
        Ok(Ok(body)) => body,
        Ok(Err(_)) => return refuse(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 1 MiB, or broke off"),
        Err(_) => return refuse(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive"),
    };
    let Post { content, origin } = match channel.service.read(&headers, &body) {
        Ok(post) => post,
        Err(Rejection::Unsigned) => {
            return refuse(
                StatusCode::UNAUTHORIZED,
                "the signature is missing, wrong, or over five minutes off",
            );
        }
        Err(Rejection::Malformed(problem)) => return refuse(StatusCode::BAD_REQUEST, &problem),
        Err(Rejection::NoSecret(why)) => {
            tracing::warn!(channel = name, why, "the secret of a channel cannot be used");
            return refuse(
                StatusCode::SERVICE_UNAVAILABLE,
                "the signature cannot be checked; the log says why",
            );
        }
    };
    let desk = Desk { control: &reception.control, channel };
    let receipt = match content {
        Inbound::Message(message) => Box::pin(desk.take(&message)).await,
        Inbound::Decision(decision) => Box::pin(desk.decide(&decision)).await,
        Inbound::Other => Ok(Receipt::Ignored),
    };
    match receipt {
        Ok(receipt) => {
            let (status, body) = channel.service.acknowledge(&origin, &receipt).await;
            (status, Json(body)).into_response()
        }
        Err(ControlError::Invalid(invalid)) => refuse(StatusCode::BAD_REQUEST, &invalid.to_string()),
        Err(error) => {
            tracing::warn!(channel = name, %error, "a post to a channel was not taken");
            refuse(StatusCode::SERVICE_UNAVAILABLE, "it cannot be taken now; send it again")
        }
    }
}

fn refuse(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({ "status": "refused", "message": message }))).into_response()
}
