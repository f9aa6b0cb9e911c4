//! The vocabulary of Longrun: ids, agent definitions, the log and its projections.
//!
//! Internal, but for the types that `longrun` re-exports: a change to those is a change to its API.
//!
//! Nothing here does I/O or is async. A thread is one append-only log of [`log::Event`]s; what the
//! model is sent, what people read and where a run resumes are all pure folds of it.

pub mod access;
pub mod agent;
pub mod archive;
pub mod brake;
pub mod breakpoints;
pub mod budget;
pub mod checkup;
pub mod delivery;
pub mod fairness;
pub mod files;
pub mod formula;
pub mod frame;
pub mod graph;
pub mod hosts;
pub mod id;
pub mod inbox;
pub mod invalid;
pub mod limits;
pub mod log;
pub mod memory;
pub mod message;
pub mod prompt;
pub mod request;
pub mod run;
pub mod schedule;
pub mod schema;
pub mod secrets;
mod shorthand;
pub mod skill;
pub mod state;
pub mod tenancy;
pub mod text;
pub mod time;
pub mod trace;
pub mod watch;

use std::error::Error;

/// A JSON object, in the order its keys were written.
pub type JsonObject = serde_json::Map<String, serde_json::Value>;

/// Lets serde leave a field out of stored payloads while it has its default value.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The innermost error, which is the one that says what happened.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error)
}
