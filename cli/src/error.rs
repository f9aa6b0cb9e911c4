use std::{io, time::Duration};

use longrun_core::invalid::Invalid;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::FileError;

/// A result whose error is Longrun's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong around a run. A run that fails is no error: its status and stop reason say so.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A mistake in `longrun.yaml` or an agent file.
    #[error(transparent)]
    File(#[from] FileError),
    /// A mistake in a flag, a variable or an argument.
    #[error("{0}")]
    Usage(String),
    /// The API refused the call. The status carries `google.rpc` details.
    #[error("{}", if .0.message().is_empty() { .0.code().description() } else { .0.message() })]
    Refused(Box<Status>),
    /// The server has never answered this client.
    #[error("cannot reach {server}: {cause}; {}", remedy(server, cause))]
    Unreachable {
        /// Its address.
        server: String,
        /// The last failure.
        cause: String,
    },
    /// The server answered once, and has now been away for longer than the client's patience.
    #[error("gave up on {server} after {}: {cause}; accepted runs go on", humantime::format_duration(*patience))]
    Outage {
        /// Its address.
        server: String,
        /// How long the client tried.
        patience: Duration,
        /// The last failure.
        cause: String,
    },
    /// A call that is not safe to repeat got no answer.
    #[error("the call may or may not have taken effect ({cause}); check before you repeat it")]
    UnknownOutcome {
        /// The failure.
        cause: String,
    },
    /// The [`Longrun`](crate::Longrun) behind an in-process client was shut down.
    #[error("Longrun was shut down; accepted runs go on when it is started again")]
    Closed,
    /// The database cannot be opened.
    #[error("cannot open {database}: {cause}")]
    Database {
        /// Which one, without its password.
        database: String,
        /// The failure.
        cause: String,
        /// Whether waiting may help.
        transient: bool,
    },
    /// The plugins cannot be started.
    #[error(transparent)]
    Plugin(#[from] crate::plugin::PluginError),
    /// An address cannot be bound.
    #[error("cannot listen on {address}: {cause}; choose another address with --listen")]
    Listen {
        /// The address.
        address: String,
        /// The failure.
        cause: io::Error,
    },
}

impl Error {
    /// The gRPC code with which the API refused the call, if it did.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Refused(status) => Some(status.code()),
            _ => None,
        }
    }

    /// The field of the request that the API refused, and why.
    pub(crate) fn invalid(&self) -> Option<Invalid> {
        let Self::Refused(status) = self else { return None };
        let violation = status.get_details_bad_request()?.field_violations.pop()?;
        Some(Invalid::new(violation.field, violation.description))
    }

    /// The stable name of why the API refused the call, such as `RUN_ENDED`.
    pub(crate) fn reason(&self) -> Option<String> {
        let Self::Refused(status) = self else { return None };
        Some(status.get_details_error_info()?.reason)
    }

    /// An answer of the API lacks a field that it always has.
    pub(crate) fn missing(field: &str) -> Self {
        Status::internal(format!("the server's answer has no `{field}`; is it a Longrun API?")).into()
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self::Refused(Box::new(status))
    }
}

/// The connection's error has passed through libraries that keep only its text.
fn remedy(server: &str, cause: &str) -> &'static str {
    match (server.starts_with("https:"), cause.contains("certificate"), cause.contains("refused")) {
        (true, true, _) => "give the authority that signed its certificate as --ca-file",
        (true, _, false) => {
            "check that it speaks TLS, and that it trusts any client certificate that you show"
        }
        (false, _, false) => {
            "check the address, that `longrun serve` or `api` runs there, and whether it wants https://"
        }
        (_, _, true) => "check the address, and that `longrun serve` or `api` runs there",
    }
}
