//! Shells and file tools, on a cached copy of a thread's files.
//!
//! Internal: this crate has no stable API.
//!
//! A tool call is a conversation between its worker (`exchange`) and a [`Sandbox`], which is either in the same
//! process (`local`) or the same thing behind gRPC (`remote`).
//!
//! Invariants:
//! - A sandbox holds nothing that matters and no credential. All content passes through the worker, which checks it.
//! - A copy is used only at the revision that the log names. Any other is brought back to that first.
//! - While anything but a command works on a copy, no process of a command is alive there. So a path that has been
//!   resolved stays resolved.

mod exchange;
mod local;
mod remote;
mod settings;
mod tools;
mod wire;

use async_trait::async_trait;
use futures::stream::BoxStream;
use tokio::sync::mpsc;

use self::wire::{Job, Order, Report};
pub use self::{remote::Server, settings::SandboxSettings, tools::Sandboxes};

/// Where calls are carried out.
#[async_trait]
trait Sandbox: Send + Sync {
    async fn open(&self, job: Job) -> Result<Session, Unopened>;
}

/// One call under way. Dropping it stops the call, with all its processes.
struct Session {
    orders: mpsc::Sender<Order>,
    /// An error is for the operator's log.
    reports: BoxStream<'static, Result<Report, String>>,
}

/// The job was not begun. Both texts are for the operator.
#[derive(Debug, thiserror::Error)]
enum Unopened {
    #[error("{0}")]
    Away(String),
    /// Trying again will not help.
    #[error("{0}")]
    Refused(String),
}

/// Messages that wait in each direction.
const BACKLOG: usize = 4;
