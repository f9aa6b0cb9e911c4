//! Errors as standard codes with `google.rpc` details. `docs/api.md` lists the reasons.

use std::{collections::HashMap, time::Duration};

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};
use longrun_blobs::BlobError;
use longrun_control::{Conflict, ControlError};
use longrun_core::invalid::Invalid;
use longrun_store::StoreError;
use serde_json::json;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Lets `?` end a call on any of the inner crates' errors.
pub(crate) trait OrStatus<T> {
    fn or_status(self) -> Result<T, Status>;
}

impl<T, E: Into<ControlError>> OrStatus<T> for Result<T, E> {
    fn or_status(self) -> Result<T, Status> {
        self.map_err(|error| status(error.into()))
    }
}

pub(crate) fn draining() -> Status {
    with_reason(
        Code::Unavailable,
        "DRAINING",
        "this node is shutting down; call again".into(),
        ErrorDetails::new(),
    )
}

pub(crate) fn unauthenticated(why: impl Into<String>) -> Status {
    with_reason(Code::Unauthenticated, "UNAUTHENTICATED", why.into(), ErrorDetails::new())
}

pub(crate) fn forbidden(why: impl Into<String>) -> Status {
    status(ControlError::forbidden(why))
}

pub(crate) fn issuer_unavailable() -> Status {
    with_reason(
        Code::Unavailable,
        "ISSUER_UNAVAILABLE",
        "the keys of the token's issuer cannot be fetched".into(),
        ErrorDetails::new(),
    )
}

pub(crate) fn out_of_space(cause: &dyn std::error::Error) -> Status {
    tracing::warn!(%cause, "an upload failed");
    with_reason(
        Code::ResourceExhausted,
        "NO_SPACE",
        "this node has no room for the upload".into(),
        ErrorDetails::new(),
    )
}

/// A status for a caller who speaks plain HTTP, as `google.rpc.Code` maps them.
pub(crate) struct HttpError(Status);

impl From<Status> for HttpError {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let code = match self.0.code() {
            Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange | Code::Cancelled => {
                StatusCode::BAD_REQUEST
            }
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
            Code::Ok | Code::Unknown | Code::Internal | Code::DataLoss => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let reason = self.0.get_details_error_info().map(|info| info.reason).unwrap_or_default();
        let challenge = (code == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (code, challenge, Json(json!({ "reason": reason, "message": self.0.message() }))).into_response()
    }
}

pub(crate) fn status(error: ControlError) -> Status {
    let mut details = ErrorDetails::new();
    let (code, reason) = match &error {
        ControlError::Invalid(Invalid { field, problem }) => {
            details.add_bad_request_violation(cut(field), cut(problem));
            (Code::InvalidArgument, "INVALID_ARGUMENT")
        }
        ControlError::NotFound { resource, name } => {
            details.set_resource_info(resource.as_str(), name, "", "");
            (Code::NotFound, "NOT_FOUND")
        }
        ControlError::Conflict { kind, .. } => match kind {
            Conflict::ThreadExists => (Code::AlreadyExists, "THREAD_EXISTS"),
            Conflict::AgentExists => (Code::AlreadyExists, "AGENT_EXISTS"),
            Conflict::ScheduleExists => (Code::AlreadyExists, "SCHEDULE_EXISTS"),
            Conflict::NoObjectStore => (Code::FailedPrecondition, "NO_OBJECT_STORE"),
            Conflict::KeyReused => (Code::AlreadyExists, "IDEMPOTENCY_KEY_REUSED"),
            Conflict::ThreadBusy => (Code::FailedPrecondition, "THREAD_BUSY"),
            Conflict::OtherUser => (Code::FailedPrecondition, "THREAD_OF_OTHER_USER"),
            Conflict::RunEnded => (Code::FailedPrecondition, "RUN_ENDED"),
            Conflict::NotRetryable => (Code::FailedPrecondition, "NOT_RETRYABLE"),
            Conflict::TooManyPauses => (Code::ResourceExhausted, "TOO_MANY_PAUSES"),
            Conflict::RequestNotOpen => (Code::FailedPrecondition, "REQUEST_NOT_OPEN"),
            Conflict::QueueFull => (Code::ResourceExhausted, "QUEUE_FULL"),
            Conflict::InboxFull => (Code::ResourceExhausted, "INBOX_FULL"),
            Conflict::MemoryFull => (Code::ResourceExhausted, "MEMORY_FULL"),
            Conflict::RateLimited => (Code::ResourceExhausted, "RATE_LIMITED"),
            Conflict::BudgetSpent => (Code::ResourceExhausted, "BUDGET_SPENT"),
            Conflict::NoSecretKey => (Code::FailedPrecondition, "NO_SECRET_KEY"),
            Conflict::Forbidden => (Code::PermissionDenied, "PERMISSION_DENIED"),
            Conflict::NotGranted => (Code::PermissionDenied, "NOT_GRANTED"),
            Conflict::Contended => (Code::Aborted, "CONTENDED"),
        },
        ControlError::Objects(BlobError::NotFound) => (Code::DataLoss, "OBJECT_LOST"),
        // The cause names the operator's addresses.
        ControlError::Objects(cause) => {
            tracing::warn!(%cause, "a call failed");
            return with_reason(
                Code::Unavailable,
                "OBJECT_STORE_UNAVAILABLE",
                "the object store does not answer".into(),
                details,
            );
        }
        ControlError::Store(StoreError::Overloaded) => (Code::ResourceExhausted, "OVERLOADED"),
        ControlError::Store(store) if store.is_outage() => (Code::Unavailable, "DATABASE_UNAVAILABLE"),
        ControlError::Store(store) => {
            tracing::error!(error = %store, "a call failed");
            (Code::Internal, "INTERNAL")
        }
    };
    with_reason(code, reason, cut(&error.to_string()), details)
}

fn with_reason(code: Code, reason: &str, message: String, mut details: ErrorDetails) -> Status {
    details.set_error_info(reason, "longrun", HashMap::new());
    if matches!(code, Code::Unavailable | Code::ResourceExhausted | Code::Aborted) && reason != "BUDGET_SPENT"
    {
        details.set_retry_info(Some(RETRY_AFTER));
    }
    Status::with_error_details(code, message, details)
}

/// A status travels in headers, and clients drop those beyond 8 KiB.
fn cut(text: &str) -> String {
    const BYTES: usize = 900;
    if text.len() <= BYTES {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(BYTES)])
    }
}
