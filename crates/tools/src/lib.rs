//! The tools that Longrun brings, and the clients of MCP servers and extensions.
//!
//! Internal: this crate has no stable API. Use `longrun` or `longrun-proto`.
//!
//! - A call is `NotSent` only when it certainly was not executed, and only then is it sent again
//!   here. Any doubt is an `UnknownOutcome`, which the engine's policy decides.
//! - All runs share one connection to a server, and one attempt at a time to make it. Only a call with a
//!   run's own headers has a session to itself.
//! - A stdio server inherits `PATH` and `HOME`, and nothing else of Longrun's environment.

mod builtin;
mod extension;
mod flight;
mod listing;
mod mcp;
mod web;

pub use builtin::builtins;
pub use extension::{Extension, ExtensionSettings};
pub use mcp::{McpServer, McpSettings};
pub use web::{WebFetch, WebFetchSettings};
