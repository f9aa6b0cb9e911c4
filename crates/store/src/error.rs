use std::{io, path::PathBuf};

use longrun_core::{invalid::Invalid, log::codec::CodecError};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database URL is not valid: {0}")]
    BadUrl(String),
    #[error("cannot use {}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("the database's schema is version {found}, and this release knows only {known}; upgrade it")]
    NewerSchema { found: i64, known: i64 },
    #[error("the database did not answer in time")]
    Timeout,
    #[error("more is waiting for the database than this node can hold")]
    Overloaded,
    #[error("this node is shutting down")]
    Closed,
    #[error("database: {}", said(.0))]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Codec(#[from] CodecError),
    #[error("stored data is damaged: {0}")]
    Damaged(String),
}

/// Without the line of Postgres's own source, which sqlx adds.
fn said(error: &sqlx::Error) -> String {
    error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().to_owned())
}

impl StoreError {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Timeout | Self::Overloaded | Self::Closed => true,
            Self::Database(sqlx::Error::Database(error)) => {
                let code = error.code().unwrap_or_default();
                if error.try_downcast_ref::<sqlx::sqlite::SqliteError>().is_some() {
                    // Busy, locked, I/O error, full and lock protocol, under any extended code.
                    code.parse::<u32>().is_ok_and(|code| matches!(code & 0xff, 5 | 6 | 10 | 13 | 15))
                } else {
                    // Connection, transaction state, deadlock, resources, locks, shutdown and I/O.
                    ["08", "25", "40", "53", "55", "57", "58"].iter().any(|class| code.starts_with(class))
                }
            }
            // A failed TLS handshake arrives as invalid data.
            Self::Database(sqlx::Error::Io(error)) => error.kind() != io::ErrorKind::InvalidData,
            Self::Database(error) => matches!(error, sqlx::Error::Protocol(_) | sqlx::Error::WorkerCrashed),
            _ => false,
        }
    }

    /// The same for a node that has reached its database before. A refused login or certificate is then
    /// a rotation under way, and not a mistake in its settings.
    pub fn is_outage(&self) -> bool {
        self.is_transient()
            || match self {
                Self::Database(sqlx::Error::Database(error)) => {
                    error.code().is_some_and(|code| matches!(&*code, "28000" | "28P01"))
                }
                Self::Database(error) => matches!(error, sqlx::Error::Io(_) | sqlx::Error::Tls(_)),
                _ => false,
            }
    }

    /// Whether the connection that gave this error is gone.
    pub(crate) fn is_disconnect(&self) -> bool {
        match self {
            Self::Database(sqlx::Error::Database(error)) => {
                error.code().is_some_and(|code| code.starts_with("57P"))
            }
            Self::Database(error) => matches!(error, sqlx::Error::Io(_) | sqlx::Error::Protocol(_)),
            _ => false,
        }
    }
}

impl From<Invalid> for StoreError {
    fn from(invalid: Invalid) -> Self {
        Self::Damaged(invalid.to_string())
    }
}
