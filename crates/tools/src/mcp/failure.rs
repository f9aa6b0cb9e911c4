//! What a request without an answer means: was it executed?

use std::io;

use rmcp::{
    ServiceError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// Not executed, and the connection is of no more use. A new one may take the request.
    #[error("{0}")]
    Disconnected(String),
    /// Not executed, and a new connection would change nothing.
    #[error("{0}")]
    Refused(String),
    /// It may have been executed.
    #[error("{0}")]
    Unanswered(String),
}

impl Failure {
    pub fn of(error: &ServiceError) -> Self {
        match error {
            ServiceError::TransportSend(error) => Self::of_send(error),
            // rmcp says the same of a request that was still in its queue, so that one is in doubt too.
            ServiceError::TransportClosed => Self::Unanswered("it exited, or the connection broke".into()),
            other => Self::Unanswered(other.to_string()),
        }
    }

    pub fn of_send(error: &DynamicTransportError) -> Self {
        if let Some(StreamableHttpError::<Self>::Client(failure)) = error.error.downcast_ref() {
            return failure.clone();
        }
        match error.error.downcast_ref::<io::Error>() {
            // Nothing reads the pipe any more, and the end of the request's line never entered it.
            Some(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                Self::Disconnected("it exited".into())
            }
            _ => Self::Unanswered(error.error.to_string()),
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        // The address may hold a token.
        let error = error.without_url();
        let cause = longrun_core::root_cause(&error);
        if error.is_connect() {
            Self::Disconnected(format!("cannot connect ({cause}); check that it is running, and its `url`"))
        } else {
            Self::Unanswered(format!("the connection broke ({cause})"))
        }
    }
}
