//! What tests put around Longrun: a scripted model, tool servers, a receiver of webhooks, a Slack, private services
//! and a fault proxy.
//!
//! Internal and never published. Everything here listens on loopback only and stops when dropped.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

pub mod model;
pub mod node;
pub mod proxy;
pub mod receiver;
pub mod services;
pub mod slack;
pub mod tools;
