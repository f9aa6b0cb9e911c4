//! The port to a language model.

use std::time::Duration;

use async_trait::async_trait;
use longrun_core::{
    frame::Channel,
    message::{Assistant, Finish, Usage},
    prompt::ModelRequest,
    run::{Stop, StopReason},
};

/// Receives what a model says while it says it.
pub type OnDelta<'a> = &'a mut (dyn FnMut(Channel, &str) + Send);

/// A provider of models.
#[async_trait]
pub trait Model: Send + Sync {
    /// Makes one attempt. The engine retries, and cancels by dropping the future.
    ///
    /// The deltas of each channel, joined, are the start of that channel's text in the completion.
    async fn complete(&self, request: &ModelRequest, on_delta: OnDelta<'_>)
    -> Result<Completion, ModelError>;
}

/// A whole reply. Call ids may be empty or repeated: the engine replaces those.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Completion {
    pub message: Assistant,
    pub finish: Finish,
    pub usage: Usage,
}

/// A failed attempt. The message is logged and shown to clients, so it never holds a secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub kind: ModelErrorKind,
    pub message: String,
    /// The provider said to slow down, as with a 429. If the error is transient, all workers then pause.
    pub is_rate_limit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelErrorKind {
    /// Overload, a rate limit, or a stream that broke, stalled or carried an error. Worth another try.
    Transient { retry_after: Option<Duration> },
    /// The key is missing, wrong or not allowed to use the model.
    Auth,
    /// The account's credit or quota is used up.
    Quota,
    /// The request does not fit the model's window.
    ContextOverflow,
    /// The provider will never accept this request.
    Rejected,
}

impl ModelError {
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), is_rate_limit: false }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::Transient { retry_after: None }, message)
    }

    /// A transient error that also holds every worker's next calls to the provider.
    pub fn rate_limit(retry_after: Option<Duration>, message: impl Into<String>) -> Self {
        Self { is_rate_limit: true, ..Self::new(ModelErrorKind::Transient { retry_after }, message) }
    }
}

impl ModelErrorKind {
    /// How a run ends when it gives up on this error.
    #[doc(hidden)]
    pub fn stop_reason(self) -> StopReason {
        match self {
            Self::Transient { .. } => StopReason::ModelUnavailable,
            Self::Auth => StopReason::ModelAuth,
            Self::Quota => StopReason::ModelQuota,
            Self::ContextOverflow => StopReason::ContextOverflow,
            Self::Rejected => StopReason::ModelRejected,
        }
    }
}

/// Why a run with a budget for cost cannot call this model.
pub fn unpriced(model: &str) -> Stop {
    Stop::new(
        StopReason::Misconfigured,
        format!("the run has a budget for cost, and `{model}` has no price under `models` in longrun.yaml"),
    )
}
