//! The ways in which a request fails, by what they say of its effect.

use longrun_core::message::excerpt;
use tonic::{Code, Status};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// Not sent, and another connection may do better.
    #[error("{0}")]
    Down(String),
    /// Not sent, and waiting will not help.
    #[error("{0}")]
    Refused(String),
    /// Sent, and then the extension went away.
    #[error("{0}")]
    Broken(String),
    /// Sent, and the answer is late or cannot be read.
    #[error("{0}")]
    Unanswered(String),
    /// The handler ended with this status.
    #[error("{0}")]
    Raised(String),
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self::Refused(why)
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let text = format!("{:?}: {}", status.code(), excerpt(status.message(), 2000));
        match status.code() {
            // A proxy, or a server that shuts down, gives these for a handler that has not finished.
            Code::Unavailable | Code::Cancelled => Self::Broken(text),
            Code::DeadlineExceeded => Self::Unanswered(text),
            _ => Self::Raised(text),
        }
    }
}

/// The innermost cause, which is the one that says what happened.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    longrun_core::root_cause(error).to_string()
}
