//! Threads, runs and streams in the shapes that LangGraph's clients send and expect.
//!
//! Internal: this crate has no stable API.
//!
//! Invariants:
//! - It does no I/O, and all that it says follows from the log. So any node gives a message the same id.
//! - A checkpoint is a position of the log at which the conversation or the state had just changed.
//! - Each attempt at a model call is a message of its own, which the state drops if the attempt is abandoned.

pub mod graph;
pub mod history;
pub mod input;
pub mod interrupt;
mod message;
pub mod metadata;
pub mod run;
pub mod stream;
mod view;

pub use self::view::View;
