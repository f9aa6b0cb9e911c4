//! Between protobuf's types and `core`'s, for the API, extensions and observers alike.
//!
//! Internal: this crate has no stable API. `read` checks what comes in; `write` and `event` cannot fail.

pub mod event;
pub mod file;
pub mod read;
pub mod write;
