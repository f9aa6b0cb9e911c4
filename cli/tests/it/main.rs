#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod api;
mod cluster;
mod command_line;
mod embedding;
mod extensions;
mod faults;
mod plugins;
mod releases;
